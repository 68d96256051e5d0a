// What an extraction would show the model, and what it would cost.
import { sum } from "../base/collections.js";
import { WHOLE } from "../store/lock.js";
import { chatNotes } from "./chat-notes.js";
import { OddsJobs } from "./odds.js";
import type { ExtractOptions } from "./options.js";
import { planExtraction, tokenise } from "./plan-extraction.js";
import { storeBytes, tokenCost } from "./store-size.js";

export interface DryRunResult {
  readonly store: string;
  readonly checkpoint: string;
  readonly transcripts: number;
  readonly layers: readonly number[];
  /** The first transcript as the model sees it. A position's tokens run from `start` up to, but without, `end`. */
  readonly example: {
    readonly id: string;
    readonly text: string;
    readonly tokens: readonly { readonly id: number; readonly text: string }[];
    readonly positions: readonly {
      readonly position: string;
      readonly start: number;
      readonly end: number;
    }[];
  };
  readonly tokens: {
    readonly total: number;
    /** The total with every shared token counted once. */
    readonly afterSharing: number;
    readonly longest: number;
    /** The most tokens that a study may sample. */
    readonly sampled: number;
    /** The tokens of the contrast pairs and the direct question, after sharing. */
    readonly controls: number;
  };
  /** Estimates, in bytes. Sampling takes more memory for larger batches where there is room. */
  readonly memory: number;
  readonly disk: number;
  /** How many blocks would run at a time; null when the whole model fits. */
  readonly stageBlocks: number | null;
  readonly notes: readonly string[];
}

/** What `extract` would do with the same options in a new folder. It checks every transcript, but loads no model and writes nothing. */
export async function dryRun(options: ExtractOptions): Promise<DryRunResult> {
  const extraction = await planExtraction(options);
  const { model, stores } = extraction;
  const { checkpoint } = model;
  const { tokenizer } = checkpoint.chat;
  const [{ folder, transcripts, sampling, choice, layers, writer, odds, jobFor }] = stores;

  // The stores are not surveyed, so everything is missing. The transcripts' own jobs come first, and then the controls'.
  const missing = tokenise({ ...extraction, share: WHOLE }, options);
  const reads = writer
    .transcripts()
    .map((transcript) => jobFor({ transcript, kind: sampling ? "response" : "row" }));
  const jobs = [...new Set([...reads, ...missing])];
  const { memory, disk, stageBlocks } = model.cost(jobs);
  const cost = tokenCost(extraction, jobs);
  const markers = choice ? new OddsJobs(writer.transcripts().map((each) => odds.planOf(each))).jobs : [];
  const afterSharing = model.tokensToRun([...reads, ...markers]);
  const { transcript, tokens, positions, spans } = reads[0]!;
  return {
    store: folder,
    checkpoint: checkpoint.provenance.name,
    transcripts: transcripts.length,
    layers,
    example: {
      id: transcript.id,
      text: tokenizer.decode(tokens),
      tokens: tokenizer.pieces(tokens).map((text, index) => ({ id: tokens[index]!, text })),
      positions: positions.map((position, index) => ({ position, ...spans[index]! })),
    },
    tokens: {
      total: sum(reads.map((read) => read.tokens.length)),
      afterSharing,
      longest: reads.reduce((longest, read) => Math.max(longest, read.tokens.length), 0),
      sampled: sum(reads.map(({ sampling }) => sampling?.maxNewTokens ?? 0)),
      controls: jobs.length === reads.length ? 0 : model.tokensToRun(jobs) - afterSharing,
    },
    memory: Math.round(memory),
    stageBlocks: stageBlocks ?? null,
    disk: storeBytes(extraction, jobs) + disk,
    notes: [...(cost ? [cost] : []), ...extraction.notes, ...chatNotes(checkpoint, transcripts)],
  };
}
