import { bytes } from "../base/format.js";
import { machineMemory } from "../base/resources.js";
import { UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import { depthOf } from "../checkpoint/run/add-taps.js";
import { bytesPerToken } from "../checkpoint/run/key-cache.js";
import { STEP_TOKENS, type Taps } from "../checkpoint/run/runtime.js";
import type { Precision } from "../onnx/choices.js";
import { prefixTree } from "./engine/prefix-tree.js";
import { longestOf, type Sequence, tokensToRun } from "./engine/schedule.js";

export interface MemoryPlan {
  /** An estimate, in bytes, without a sampling batch. */
  readonly peak: number;
  /** How many blocks run at a time, when they do not all fit. */
  readonly stageBlocks?: number;
  /** What is left for a sampling batch's keys. */
  readonly batchBytes: number;
  /** Whether the job would end before loading the weights had paid for itself. */
  readonly brief: boolean;
}

export interface Load {
  readonly sequences: readonly Sequence[];
  /** The most that each may grow by. Sampling visits every block for every token, so it needs them all in memory. */
  readonly newTokens?: number;
}

/** Node, the tokenizer and a shard on its way to disk. */
const BASE_BYTES = 400e6;

/** The rest is for the system and for error in the estimate. */
const USABLE_SHARE = 0.85;

/** Peak memory for each byte of fp32 weight, measured on Llama 3.1 8B's shape. */
function weightFactor(precision: Precision, merges: boolean): number {
  if (precision === "int8" || precision === "int4") return precision === "int8" ? 0.4 : 0.25;
  // While an adapter is merged, the base weights are there too.
  return merges ? 2.2 : 1.3;
}

/** Larger stages are no faster. With a fixed size, a run resumes on a machine with other memory. */
const STAGE_BYTES = 1e9;

/** Loading costs about as much as leaving the weights in their files costs this many tokens, whatever the model's size. */
const BRIEF_TOKENS = 3000;

const areFew = (sequences: readonly Sequence[]): boolean =>
  sequences.length <= BRIEF_TOKENS && tokensToRun(prefixTree(sequences), "tree") <= BRIEF_TOKENS;

function peakOf(
  checkpoint: Checkpoint,
  blocks: number,
  head: boolean,
  longest: number,
  precision: Precision,
) {
  const {
    decoders: [decoder],
    weightBytes,
  } = checkpoint;
  const isOwn = checkpoint.kind === "own";
  const weights =
    weightFactor(precision, isOwn && !!checkpoint.adapter) *
    (blocks * weightBytes.block + (head ? weightBytes.head : 0));
  const keys = bytesPerToken({ ...decoder.keyShape, tensors: decoder.keysPerBlock * blocks });
  // Our graph holds a path and a copy of its shared start. Someone else's copies it again, and returns one.
  const copies = isOwn ? 2 : 5;
  const scores = isOwn ? (2 * 4 * STEP_TOKENS * longest * decoder.hidden) / decoder.keyShape.headSize : 0;
  return BASE_BYTES + weights + copies * longest * keys + scores;
}

/** Decides whether the model stays in memory or runs in stages, and refuses what cannot run either way. */
export function planMemory(
  checkpoint: Checkpoint,
  taps: Taps,
  { sequences, newTokens = 0 }: Load,
  options: ComputeOptions,
): MemoryPlan {
  const { precision = "fp32", device = "cpu" } = options;
  const longest = longestOf(sequences) + newTokens;
  const isPlain = checkpoint.kind === "own" && precision === "fp32" && device === "cpu";
  const brief = isPlain && newTokens === 0 && areFew(sequences);
  const budget = options.memory === undefined ? USABLE_SHARE * machineMemory() : options.memory * 1e9;
  const depth = depthOf(checkpoint.decoders[0], taps);
  const resident = (at: Precision) => peakOf(checkpoint, depth, !!taps.logits, longest, at);
  const peak = resident(precision);
  if (peak <= budget) return { peak, batchBytes: (budget - peak) / 3, brief };

  const refusal = (doing: string, needed: number, ways: readonly string[]) =>
    new UserError(
      `${checkpoint.provenance.name}: ${doing} needs about ${bytes(needed)} of memory, and ${bytes(budget)} may be used. ${ways.join(", or ")}.`,
    );
  const larger = "use a larger machine (--memory sets the limit)";
  if (checkpoint.kind === "imported")
    throw refusal("this graph", peak, ["Give the safetensors checkpoint, which can run in stages", larger]);
  if (newTokens > 0) {
    const smaller = (["int8", "int4"] as const).filter((at) => resident(at) <= budget);
    throw refusal("sampling", peak, [
      'Sample with "probe generate --endpoint" and extract from its transcripts',
      ...smaller.slice(0, 1).map((at) => `use --precision ${at} (about ${bytes(resident(at))})`),
      larger,
    ]);
  }

  const staged = (blocks: number) =>
    Math.max(
      peakOf(checkpoint, blocks, false, longest, precision),
      peakOf(checkpoint, 0, !!taps.logits, 0, precision),
    );
  let stageBlocks = Math.max(1, Math.min(depth, Math.floor(STAGE_BYTES / checkpoint.weightBytes.block)));
  while (stageBlocks > 1 && staged(stageBlocks) > budget) stageBlocks--;
  if (staged(stageBlocks) > budget)
    throw refusal("one block at a time", staged(1), ["Use --precision int8", larger]);
  return { peak: staged(stageBlocks), stageBlocks, batchBytes: 0, brief };
}
