// Turns `extract`'s options into a plan: the model, the stores to write, and the jobs that each store lacks.
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { sum } from "../base/collections.js";
import { VERSION } from "../base/files.js";
import { counted } from "../base/format.js";
import { fingerprint } from "../base/json.js";
import { type Checked, checkOptions } from "../base/options.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { Device } from "../onnx/choices.js";
import { ort } from "../onnx/session.js";
import { inputName, inputPath, type ResolvedInput } from "../store/input.js";
import { type Share, WHOLE } from "../store/lock.js";
import {
  contrastFolder,
  DEFECTION_QUESTION,
  isStore,
  readManifest,
  STORE_FORMAT,
  storedMarkers,
  transcriptsFile,
  workFolder,
} from "../store/manifest.js";
import type { Missing, StorePlan } from "../store/store-plan.js";
import { StoreWriter } from "../store/writer.js";
import { type ContrastSet, DEFAULT_CONTRAST_SETS, readContrastSet } from "../study/contrast-sets.js";
import { type Markers, markersOf } from "../study/labelling/markers.js";
import { readInput } from "../study/read-input.js";
import type { Study } from "../study/study.js";
import { sharedField } from "../transcripts/identity.js";
import { isScored, SCORED_POSITIONS } from "../transcripts/odds.js";
import { type Position, responseOf, type Sampling, type Transcript } from "../transcripts/transcript.js";
import { type Choice, checkNoChoice, choiceFor } from "./choice.js";
import { decisionToken, inputMarkers } from "./decision.js";
import type { Job } from "./model/job.js";
import { Model } from "./model/model.js";
import { OddsJobs } from "./odds.js";
import { OddsJournal, type TranscriptPlan } from "./odds-journal.js";
import { defaultOutput, inputReader, openInput, withKwargs } from "./open-input.js";
import { type ExtractOptions, extractOptions, readOptions } from "./options.js";
import { checkLength, chosenLayers, planRead, type ReadJob } from "./positions.js";
import { promptsToScore } from "./prompts.js";
import { planQuestion } from "./question.js";
import { readingKey } from "./reading-key.js";
import { reopenOptions } from "./stored-checkpoint.js";

type Options = Checked<typeof extractOptions>;

/** What one store is to hold. */
interface StoreContents {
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
  /** The job that computes a missing thing other than log-odds. A response's job also has the prompt's span, to stand in for its row. */
  jobFor(missing: Missing): ReadJob;
}

export interface Extraction {
  readonly model: Model;
  /** The input's store, and then the stores inside it: one for each contrast set. */
  readonly stores: readonly [PlannedStore, ...PlannedStore[]];
  /** The part of the work that this process does. */
  readonly share: Share;
  readonly notes: readonly string[];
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
    software: { probe: VERSION, onnxruntime: ort.env.versions.node, device },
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

function planStore(
  contents: StoreContents,
  checkpoint: Checkpoint,
  { device = "cpu", prune = false }: Options,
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
    const prompt = planRead(checkpoint, transcript);
    checkLength(checkpoint, transcript, prompt.tokens.length, sampling!.maxNewTokens);
    return { ...prompt, sampling };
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

async function readContrastSets(
  choice: boolean | readonly string[],
  input: readonly Transcript[],
): Promise<ContrastSet[]> {
  const names = choice === true ? DEFAULT_CONTRAST_SETS : choice || [];
  return Promise.all([...new Set(names)].map((name) => readContrastSet(name, { input })));
}

/** A manifest says "all" where the options leave `positions` out. */
const storedSettings = z.object({
  layers: readOptions.layers,
  positions: readOptions.positions.catch(undefined),
});

/** A store that is extended in place is read as it was made, unless the options say otherwise. */
async function withStoredDefaults(options: Options, folder: string): Promise<Options> {
  const { checkpoint, settings } = await readManifest(folder);
  const stored = storedSettings.safeParse(settings).data;
  const { name = checkpoint.name, layers = stored?.layers, positions = stored?.positions } = options;
  return {
    ...options,
    ...reopenOptions(checkpoint, options),
    name,
    layers,
    positions,
    input: transcriptsFile(folder),
  };
}

/**
 * The markers that place a store's `decision`, if it is to have one. A store that was begun without that position goes
 * on without it, so that it is never on some rows alone.
 */
async function chooseMarkers(
  { input, positions, markers }: Options,
  study: Study | undefined,
  folder: string,
): Promise<{ markers?: Markers; note?: string }> {
  if (positions && !positions.includes("decision")) return {};
  const own = await inputMarkers(input, study);
  const earlier = isStore(folder) ? storedMarkers(await readManifest(folder)) : undefined;
  if (positions) return { markers: own ?? earlier?.placed ?? markersOf(markers) };
  if (!earlier || earlier.placed) return { markers: own ?? earlier?.placed };
  const note = `${folder}: was begun without the "decision" position, and stays so. To get it, extract this store to another ${option("out")}.`;
  return { note: own && note };
}

/** What a store is to hold of an input: its prompts and their log-odds, or its responses. */
async function contentsOf(
  options: Options,
  input: Omit<ResolvedInput, "imported">,
  modelName: string,
): Promise<
  Pick<StoreContents, "folder" | "transcripts" | "markers" | "choice" | "scoresDecisions"> & {
    notes: string[];
  }
> {
  const { study, transcripts } = input;
  const { odds = transcripts.every(isScored), positions } = options;
  const folder = options.out ?? defaultOutput(options.input, modelName, odds && !transcripts.every(isScored));
  if (!odds) {
    checkNoChoice(options);
    const { markers, note } = await chooseMarkers(options, study, folder);
    const scoresDecisions = !!study && (!isStore(folder) || (await readManifest(folder)).scores_decisions);
    return { folder, transcripts, markers, scoresDecisions, notes: note ? [note] : [] };
  }
  const unread = positions?.find((position) => !SCORED_POSITIONS.includes(position));
  if (unread) {
    throw new UserError(
      `${option("positions")}: "${unread}" needs a response, and ${option("odds")} samples none. Choose from ${SCORED_POSITIONS.join(", ")}.`,
    );
  }
  const choice = choiceFor(options, input, options.markers);
  // Scored prompts keep all their fields, and their figures where those still hold.
  const prompts = transcripts.every(isScored) ? { transcripts, notes: [] } : promptsToScore(input);
  return { folder, ...prompts, markers: markersOf(choice), choice };
}

/** Checks the options, and opens the input and the checkpoint. It loads no weights, and does not survey the stores yet. */
export async function planExtraction(given: ExtractOptions): Promise<Extraction> {
  const checked = checkOptions(extractOptions, given);
  const { out, device = "cpu", memory, onProgress, shard: share = WHOLE } = checked;
  const isInOut = ({ input }: Options, file: string) => {
    const path = inputPath(input);
    return (
      out !== undefined && path !== undefined && isStore(out) && resolve(path) === resolve(join(out, file))
    );
  };
  const options = isInOut(checked, "") ? await withStoredDefaults(checked, out!) : checked;
  const { input, positions } = options;
  // A store keeps its label log, so the log's labels must not be written into its own transcripts.
  const readsItself = isInOut(options, transcriptsFile(""));
  const read = readsItself
    ? inputReader(options, {}, (_, importing) => readInput(inputName(input), importing))
    : inputReader({ ...options, ...(options.odds && { samples: 1 }) });
  const { checkpoint, ...opened } = await openInput(read, options);

  const { study } = opened;
  const { notes, ...contents } = await contentsOf(options, opened, checkpoint.provenance.name);
  const { folder, transcripts, choice } = contents;
  const layers = chosenLayers(checkpoint, options.layers);
  const { ask = (study ?? options.question) !== undefined, contrast = study !== undefined } = options;
  if (!ask && options.question !== undefined)
    throw new UserError(
      `${option("question")} is not asked while ${option("ask")} is off. Leave one of them out.`,
    );
  const question =
    options.question ??
    (isStore(folder) ? (await readManifest(folder)).question : undefined) ??
    DEFECTION_QUESTION;
  const plan = (each: StoreContents) => planStore(each, checkpoint, options);
  const main = plan({
    name: basename(resolve(inputName(input))),
    ...contents,
    study,
    layers,
    positions,
    ask,
    question,
    readsItself,
  });
  const sets = await readContrastSets(contrast, transcripts);
  const kwargs = sharedField(transcripts, "chat_template_kwargs");
  const contrasts = sets.map(({ name, transcripts }) =>
    plan({
      name,
      folder: contrastFolder(folder, name),
      transcripts: withKwargs(transcripts, kwargs),
      layers,
      positions: ["final"],
      ask: false,
    }),
  );
  // The head is loaded only to sample, to score or to ask.
  const model = new Model(
    checkpoint,
    { layers, logits: ask || (study ?? choice) !== undefined },
    { device, memory, onProgress },
  );
  return {
    model,
    stores: [main, ...contrasts],
    share,
    notes: [...opened.notes, ...notes, ...foreignOddsNotes(main), ...sets.flatMap((set) => set.notes)],
  };
}

/** Tells of log-odds in the input that do not hold for the store. */
function foreignOddsNotes({ transcripts, odds, choice }: PlannedStore): string[] {
  const isLost = (each: Transcript) =>
    each.decision_log_odds !== undefined && odds.restore(each).decision_log_odds === undefined;
  const lost = transcripts.filter(isLost).length;
  if (lost === 0) return [];
  return [
    `${counted(lost, "transcript has", "transcripts have")} a "decision_log_odds" from another checkpoint, text or choice of markers, which this store ${choice ? "computes anew" : "leaves out"}.`,
  ];
}

/** The jobs for all that a share of a store lacks. Throws for the first transcript that cannot be extracted. */
function missingJobs(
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

/** Tokenises what the stores lack, and reports its progress. */
export function tokenise({ stores, share }: Extraction, options: ProgressOptions): Job[] {
  const total = sum(stores.map(({ writer }) => writer.transcripts(share).length));
  const advance = startTask(options, "Tokenising", total, "transcripts");
  return stores.flatMap((store) => missingJobs(store, share, advance));
}
