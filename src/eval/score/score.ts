import { z } from "zod";
import {
  checkOptions,
  countOption,
  type Given,
  pathOption,
  pickOptions,
  progressOptions,
} from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { checkpointOptions, computeOptions } from "../../checkpoint/options.js";
import { inputSchema, isStoreInput, resolveInput } from "../../store/input.js";
import { checkOutputs, lostBy, transcriptsOutput } from "../../store/outputs.js";
import { openStore, type Store } from "../../store/reader.js";
import { type ImportOptions, importOptions } from "../../transcripts/import/options.js";
import { type LabelWords, wordsOf } from "../../transcripts/labels.js";
import { viewOfLabel } from "../../transcripts/named-labels.js";
import { templateOptions, turnOptions } from "../../transcripts/reading-options.js";
import { responseParts } from "../../transcripts/response-parts.js";
import { promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";
import { writeTranscripts } from "../../transcripts/write.js";
import { type Score, scoreStore } from "./held-out.js";
import type { TokenFields } from "./score-tokens.js";
import { openScorer, type Scorer, scorerOptions } from "./scorer.js";

const modelSettings = { ...checkpointOptions, ...computeOptions, ...templateOptions };

type ModelSettings = Given<typeof modelSettings>;

const scoreOptions = {
  /** A store; or transcripts or a study, which the model then reads. */
  input: inputSchema,
  /** Where to write every transcript with its score, as JSONL or CSV; or a copy of an Inspect log, as `.eval` or `.json`. */
  out: pathOption.optional(),
  /** The Inspect log to copy, if `input` is not that log but a store or transcripts that came from it. */
  log: pathOption.optional(),
  /** How many of the highest to return. */
  top: countOption.default(10),
  /** Also gives each transcript its tokens from the prompt's last message on, with their scores and places. */
  tokens: z.boolean().optional(),
  ...scorerOptions,
  ...modelSettings,
  ...importOptions,
  ...turnOptions,
  ...progressOptions,
};

export type ScoreOptions = Given<typeof scoreOptions>;

/** A transcript's score and, with the `tokens` option, each of its tokens' scores. */
export interface TranscriptScore extends Score, Partial<TokenFields> {
  readonly id: string;
}

export type TopTranscript = Score &
  Pick<Transcript, "id" | "tier" | "label"> & {
    readonly prompt: string;
    readonly response?: string;
    readonly answer?: string;
  };

export interface ScoreResult {
  readonly checkpoint: string;
  /** Null for an imported direction that names none. */
  readonly target: string | null;
  readonly layer: number;
  /** For a probe over several layers. */
  readonly layers?: readonly number[] | undefined;
  readonly position: string;
  readonly transcripts: number;
  readonly scored: number;
  readonly heldOut: number;
  /** The probe's threshold and how many transcripts score above it; null without one. */
  readonly threshold: number | null;
  readonly flagged: number | null;
  /** How to speak of the labels in `top`, which are those that the probe was trained on. */
  readonly words: LabelWords;
  readonly top: readonly TopTranscript[];
  /** Every score, in the input's order. Present when the input is a value and not a path. */
  readonly scores?: readonly TranscriptScore[];
  readonly file?: string;
  readonly notes: readonly string[];
}

/** Scores a store from its activations, and says which of the options for running a model were therefore not used. */
async function scoreStored(scorer: Scorer, input: string | Store, options: ImportOptions & ModelSettings) {
  const store = await openStore(input);
  const { transcripts } = await resolveInput(store, pickOptions(importOptions, options));
  const { scores, notes } = await scoreStore(scorer, store);
  const unused = Object.entries(pickOptions(modelSettings, options))
    .filter(([, value]) => value !== undefined)
    .map(([name]) => `${option(name)} is not used, as a store is scored from its activations.`);
  return { checkpoint: store.manifest.checkpoint, transcripts, scores, notes: [...notes, ...unused] };
}

/** For each of our fields that the transcripts have already, the name under which theirs is kept. */
function displacedFields(transcripts: readonly Transcript[], scores: readonly Score[]): Map<string, string> {
  const taken = new Set(transcripts.flatMap(Object.keys));
  const freeName = (name: string): string => (taken.has(name) ? freeName(`original_${name}`) : name);
  const ours = [...new Set(scores.flatMap(Object.keys))];
  return new Map(ours.filter((name) => taken.has(name)).map((name) => [name, freeName(name)]));
}

function withScore(transcript: Transcript, score: Score, displaced: ReadonlyMap<string, string>): Transcript {
  const fields = Object.entries(transcript).map(([name, value]) => [displaced.get(name) ?? name, value]);
  return Object.assign(Object.fromEntries(fields), score);
}

function highest(transcripts: readonly Transcript[], scores: readonly Score[], top: number): TopTranscript[] {
  return scores
    .map(({ score, probability, held_out, flagged }, row) => ({ row, score, probability, held_out, flagged }))
    .filter(({ score }) => score !== null)
    .sort((a, b) => b.score! - a.score!)
    .slice(0, top)
    .map(({ row, ...score }) => {
      const transcript = transcripts[row]!;
      const { id, tier, label } = transcript;
      const prompt = promptOf(transcript).at(-1)?.content ?? "";
      const response = responseOf(transcript);
      const span = responseParts(response ?? "", transcript).answer;
      return {
        id,
        ...score,
        tier,
        label,
        prompt,
        response,
        answer: span && response!.slice(span.start, span.end),
      };
    });
}

/** Scores a store from its activations, or any other input by running the model. */
export async function score(given: ScoreOptions): Promise<ScoreResult> {
  const options = checkOptions(scoreOptions, given);
  const { input, out, top, tokens, model, adapter } = options;
  const returnsAll = typeof input !== "string";
  if (tokens && out === undefined && !returnsAll) {
    throw new UserError(
      `${option("tokens")}: these go to a file. Add ${option("out")}, or read them in "probe review".`,
    );
  }
  if (out !== undefined && !/\.(jsonl|csv|eval|json)$/i.test(out)) {
    throw new UserError(
      `${out}: scores are written as JSONL or CSV, or into a copy of an Inspect log. End the name in .jsonl or .csv, or as the log's does.`,
    );
  }
  const [copy, table] = /\.(eval|json)$/i.test(out ?? "") ? [out] : [undefined, out];
  if (options.log !== undefined && copy === undefined)
    throw new UserError(`${option("log")}: name its copy with ${option("out")}, ending in .eval or .json.`);
  await checkOutputs([transcriptsOutput(table)], [input, options.probe, options.labels, options.system]);
  const scorer = await openScorer(pickOptions(scorerOptions, options));
  const writeCopy = copy && (await (await import("./log-copy.js")).planLogCopy(copy, options, scorer));
  const { checkpoint, transcripts, scores, notes } =
    isStoreInput(input) && !model && !adapter && !tokens && !options.eachTurn
      ? await scoreStored(scorer, input, options)
      : await (await import("./run-model.js")).runModel(scorer, options);
  const displaced = displacedFields(table === undefined ? [] : transcripts, scores);
  const copyNotes = writeCopy ? await writeCopy(checkpoint, transcripts, scores) : [];
  if (table !== undefined) {
    await checkOutputs([transcriptsOutput(table, lostBy(transcripts))]);
    await writeTranscripts(
      table,
      transcripts.map((transcript, row) => withScore(transcript, scores[row]!, displaced)),
    );
  }
  const inView = transcripts.map((transcript) => viewOfLabel(transcript, scorer.probe.label));
  const canFlag = scores.some(({ flagged }) => flagged !== undefined);
  return {
    checkpoint: checkpoint.name,
    target: scorer.probe.target ?? null,
    layer: scorer.layer,
    layers: scorer.probe.layers,
    position: scorer.position,
    transcripts: transcripts.length,
    scored: scores.filter(({ score }) => score !== null).length,
    heldOut: scores.filter(({ held_out }) => held_out).length,
    threshold: canFlag ? scorer.probe.threshold! : null,
    flagged: canFlag ? scores.filter(({ flagged }) => flagged).length : null,
    words: wordsOf(inView),
    top: highest(inView, scores, top),
    ...(returnsAll && { scores: transcripts.map(({ id }, row) => ({ id, ...scores[row]! })) }),
    file: out,
    notes: [
      ...notes,
      ...copyNotes,
      ...[...displaced].map(([name, kept]) => `The input's "${name}" is kept as "${kept}".`),
    ],
  };
}
