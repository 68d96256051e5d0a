import { UserError } from "../../base/user-error.js";
import { isStore } from "../../store/manifest.js";
import { openStore } from "../../store/open-store.js";
import { checkOutputs, lostBy, transcriptsOutput } from "../../store/outputs.js";
import { promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";
import { writeTranscripts } from "../../transcripts/write.js";
import { byScore } from "./by-score.js";
import type { ModelOptions } from "./run-model.js";
import { openScorer, type Score, type Scorer, type ScorerOptions, scoreStore } from "./scorer.js";

export interface ScoreOptions extends ScorerOptions, ModelOptions {
  /** Where to write every transcript with its score, as JSONL or CSV. */
  readonly out?: string;
  /** How many of the highest to return. By default, 10. */
  readonly top?: number;
}

export type TopTranscript = Score &
  Pick<Transcript, "id" | "tier" | "label"> & { readonly prompt: string; readonly response?: string };

export interface ScoreResult {
  readonly checkpoint: string;
  readonly target: string;
  readonly layer: number;
  readonly position: string;
  readonly transcripts: number;
  readonly scored: number;
  readonly heldOut: number;
  readonly top: readonly TopTranscript[];
  readonly file?: string;
  readonly notes: readonly string[];
}

const DEFAULT_TOP = 10;

async function scoreInput(scorer: Scorer, options: ScoreOptions) {
  const { input, model, adapter, tokens } = options;
  if (!isStore(input) || model || adapter || tokens) {
    const { runModel } = await import("./run-model.js");
    return runModel(scorer, options);
  }
  const store = await openStore(input);
  const { transcripts, manifest } = store;
  return { checkpoint: manifest.checkpoint.name, transcripts, ...(await scoreStore(scorer, store)) };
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
    .map(({ score, probability, held_out }, row) => ({ row, score, probability, held_out }))
    .filter(({ score }) => score !== null)
    .sort(byScore)
    .slice(0, top)
    .map(({ row, ...score }) => {
      const transcript = transcripts[row]!;
      const { id, tier, label } = transcript;
      const prompt = promptOf(transcript).at(-1)?.content ?? "";
      return { id, ...score, tier, label, prompt, response: responseOf(transcript) };
    });
}

/** Scores a store from its activations, or any other input by running the model. */
export async function score(options: ScoreOptions): Promise<ScoreResult> {
  const { input, out, labels, system, top = DEFAULT_TOP } = options;
  if (out === undefined && options.tokens) {
    throw new UserError('--tokens: these go to a file. Add --out, or read them in "probe review".');
  }
  if (out !== undefined && !/\.(jsonl|csv)$/i.test(out)) {
    throw new UserError(`${out}: scores are written as JSONL or CSV. End the name in .jsonl or .csv.`);
  }
  if (isStore(input) && [labels, system, options.user, options.columns, options.tiers].some(Boolean)) {
    throw new UserError(
      `${input}: a store is scored as it is. Leave out --labels, --system, --user, --columns and --tiers.`,
    );
  }
  const scorer = await openScorer(options);
  const { checkpoint, transcripts, scores, notes } = await scoreInput(scorer, options);
  const displaced = displacedFields(out === undefined ? [] : transcripts, scores);
  if (out !== undefined) {
    await checkOutputs([transcriptsOutput(out, lostBy(transcripts))], [input, options.probe, labels, system]);
    await writeTranscripts(
      out,
      transcripts.map((transcript, row) => withScore(transcript, scores[row]!, displaced)),
    );
  }
  return {
    checkpoint,
    target: scorer.probe.target,
    layer: scorer.layer,
    position: scorer.position,
    transcripts: transcripts.length,
    scored: scores.filter(({ score }) => score !== null).length,
    heldOut: scores.filter(({ held_out }) => held_out).length,
    top: highest(transcripts, scores, top),
    file: out,
    notes: [...notes, ...[...displaced].map(([name, kept]) => `The input's "${name}" is kept as "${kept}".`)],
  };
}
