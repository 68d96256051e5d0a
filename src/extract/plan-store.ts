// Plans one store from what it is to hold: its manifest, its writer, and the job for each thing that it lacks.
import { join } from "node:path";
import { VERSION } from "../base/files.js";
import { fingerprint } from "../base/json.js";
import { option, UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { Device } from "../onnx/choices.js";
import { ort } from "../onnx/session.js";
import type { Share } from "../store/lock.js";
import { STORE_FORMAT, workFolder } from "../store/manifest.js";
import type { Missing, StorePlan } from "../store/store-plan.js";
import { StoreWriter } from "../store/writer.js";
import { type Markers, markersOf } from "../study/labelling/markers.js";
import type { Study } from "../study/study.js";
import { sharedField } from "../transcripts/identity.js";
import { SCORED_POSITIONS } from "../transcripts/odds.js";
import { type Position, responseOf, type Sampling, type Transcript } from "../transcripts/transcript.js";
import type { Choice } from "./choice.js";
import { decisionToken } from "./decision.js";
import type { Job } from "./model/job.js";
import { OddsJobs } from "./odds.js";
import { OddsJournal, type TranscriptPlan } from "./odds-journal.js";
import type { ExtractOptions } from "./options.js";
import { planRead, type ReadJob } from "./positions.js";
import { planQuestion } from "./question.js";
import { readingKey } from "./reading-key.js";
import { planSampling } from "./sample-responses.js";

/** What one store is to hold. */
export interface StoreContents {
  /** The input's name without its folders, or the contrast set's name. */
  readonly name: string;
  readonly folder: string;
  /** A study's transcripts have no responses yet. */
  readonly transcripts: readonly Transcript[];
  readonly study?: Study;
  readonly layers: readonly number[];
  readonly positions?: readonly Position[];
  /** Present when the store holds the `decision` position. */
  readonly markers?: Markers;
  /** Present when nothing is sampled, and this is scored after each prompt. */
  readonly choice?: Choice;
  /** Whether a study's sampled responses are scored at their `decision`. */
  readonly scoresDecisions?: boolean;
  readonly ask: boolean;
  readonly question?: string;
  /** Whether the store is extended from its own transcripts. */
  readonly readsItself?: boolean;
}

export interface PlannedStore extends StoreContents {
  readonly writer: StoreWriter;
  readonly odds: OddsJournal;
  /** Present when the store samples its responses. */
  readonly sampling: Sampling | undefined;
  /** The job that computes a missing thing other than log-odds. */
  jobFor(missing: Missing): ReadJob;
}

function manifestOf(
  contents: StoreContents,
  { provenance }: Checkpoint,
  device: Device,
): StorePlan["manifest"] {
  const { name, study, layers, positions, markers, choice, scoresDecisions, ask, question } = contents;
  // The number of samples is no setting of the store, as more samples only add transcripts.
  const { samples: _, ...sampling } = study?.sampling ?? {};
  return {
    format: STORE_FORMAT,
    checkpoint: provenance,
    settings: {
      layers,
      positions: positions ?? "all",
      precision: provenance.source.precision ?? "fp32",
      chat_template_kwargs: sharedField(contents.transcripts, "chat_template_kwargs"),
      ...(choice ? { odds: { prefill: choice.prefill ?? "" } } : study && { sampling }),
      ...(markers && { markers }),
    },
    input: name,
    ...(study && { study }),
    ...(scoresDecisions && { scores_decisions: true }),
    ...(ask && { question }),
    software: {
      probe: VERSION,
      onnxruntime: ort.env.versions.node,
      device,
      ...(device === "cuda" && { tf32: false }),
    },
  };
}

/** Reads a scored prompt in the tokens that its markers share. */
function planScoredRead(
  { id, transcript, tokens, promptLength }: TranscriptPlan,
  positions = SCORED_POSITIONS,
): ReadJob {
  const ends = positions.map((position) => (position === "prompt" ? promptLength : tokens.length));
  return {
    id,
    transcript,
    tokens,
    promptLength,
    positions,
    spans: ends.map((end) => ({ start: end - 1, end })),
  };
}

export function planStore(
  contents: StoreContents,
  checkpoint: Checkpoint,
  { device = "cpu", prune = false }: Pick<ExtractOptions, "device" | "prune">,
): PlannedStore {
  const { folder, transcripts, study, positions, markers, choice, scoresDecisions, ask } = contents;
  const sampling = choice ? undefined : study?.sampling;
  const atDecision = scoresDecisions ? markersOf(study!.labels) : undefined;
  const odds = new OddsJournal(
    join(workFolder(folder), "odds"),
    checkpoint,
    (transcript) => choice ?? (responseOf(transcript) === undefined ? undefined : atDecision),
  );
  function planJob({ transcript, kind }: Missing): ReadJob {
    if (kind === "row" && choice) return planScoredRead(odds.planOf(transcript), positions);
    if (kind === "row") return planRead(checkpoint, transcript, positions, markers);
    if (kind === "answer") return planQuestion(checkpoint, transcript, contents.question!);
    return planSampling(checkpoint, transcript, sampling!);
  }
  // Tokenising is the slow part of planning, so each job is made once.
  const jobs = new Map<string, ReadJob>();
  function jobFor(missing: Missing): ReadJob {
    const key = `${missing.kind} ${missing.transcript.id}`;
    if (!jobs.has(key)) jobs.set(key, planJob(missing));
    return jobs.get(key)!;
  }
  const choiceKey = choice ? fingerprint([choice.complied, choice.refused, choice.prefill ?? ""]) : "";
  const writer = new StoreWriter({
    folder,
    manifest: manifestOf(contents, checkpoint, device),
    transcripts,
    needsResponses: sampling !== undefined,
    prune,
    readsItself: contents.readsItself === true,
    needsAnswers: ask,
    odds,
    needsRow: (transcript) => jobFor({ transcript, kind: "row" }).spans.length > 0,
    // Another choice may move the `decision` of a scored prompt, or change the tokens before it.
    readingOf: (transcript) => readingKey(checkpoint.chat, transcript) + choiceKey,
    decisionOf: (transcript, placing) => decisionToken(checkpoint.chat, transcript, placing),
  });
  return { ...contents, writer, odds, sampling, jobFor };
}

/** The jobs for all that a share of a store lacks. Throws for the first transcript that cannot be extracted. */
export function missingJobs(
  { name, transcripts, writer, odds, jobFor }: PlannedStore,
  share: Share,
  advance: (transcripts: number) => void,
): Job[] {
  const seen = new Set<string>();
  const jobs = Array.from(writer.missing(share), (missing) => {
    if (!seen.has(missing.transcript.id)) advance(1);
    seen.add(missing.transcript.id);
    return missing.kind === "odds" ? new OddsJobs([odds.planOf(missing.transcript)]).jobs : jobFor(missing);
  }).flat();
  const done = writer.transcripts(share).length - seen.size;
  if (done > 0) advance(done);
  const hasNoRows = writer.rows.shards.length === 0 && jobs.every(({ spans }) => spans.length === 0);
  if (hasNoRows && writer.transcripts(share).length === transcripts.length) {
    throw new UserError(
      `${name}: no transcript has any of these positions. Choose others with ${option("positions")}.`,
    );
  }
  return jobs;
}
