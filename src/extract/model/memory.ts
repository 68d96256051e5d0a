// Estimates the memory that jobs take, and decides whether the model is loaded whole or runs in stages.

import { sum } from "../../base/collections.js";
import { bytes } from "../../base/format.js";
import { machineMemory, machineThreads } from "../../base/resources.js";
import { option, UserError } from "../../base/user-error.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import { depthOf } from "../../checkpoint/run/add-taps.js";
import { cpuStepTokens, type Residency } from "../../checkpoint/run/held-weights.js";
import { bytesPerToken } from "../../checkpoint/run/key-cache.js";
import { STEP_TOKENS, type Taps } from "../../checkpoint/run/runtime.js";
import type { Precision } from "../../onnx/choices.js";
import { prefixTree } from "../engine/prefix-tree.js";
import { longestOf, tokensToRun } from "../engine/schedule.js";
import type { Job } from "./job.js";
import type { Compute } from "./load.js";

export interface MemoryPlan {
  /** An estimate of the most memory in use, in bytes, without a sampling batch. */
  readonly peak: number;
  /** The most tokens that a job may come to have. */
  readonly longest: number;
  /** How many blocks run at a time, when they do not all fit. */
  readonly stageBlocks?: number;
  /** The memory that is left for a sampling batch's keys. */
  readonly batchBytes: number;
  readonly residency: Residency;
}

interface Limits extends Compute {
  /** In GB. By default, most of the machine's. */
  readonly memory?: number;
  readonly longLived?: boolean;
}

/** The memory of Node, the tokenizer and a shard on its way to disk. */
const BASE_BYTES = 400e6;

/** The share of the machine's memory to plan with. The rest is for the system and for error in the estimate. */
const USABLE_SHARE = 0.85;

/** Peak memory for each byte of fp32 weight, measured on Llama 3.1 8B's shape. */
function weightFactor(checkpoint: Checkpoint, precision: Precision, residency: Residency): number {
  if (precision === "int8" || precision === "int4") return precision === "int8" ? 0.4 : 0.25;
  if (checkpoint.kind === "imported") return 1.3;
  // While an adapter is merged, the base weights are there too.
  if (residency === "packed") return checkpoint.adapter ? 2.2 : 1.3;
  return checkpoint.mustMerge ? 2.2 : 1.1;
}

/** The size of a stage's weights. Larger stages are no faster. With a fixed size, a run resumes on a machine with other memory. */
const STAGE_BYTES = 1e9;

/** Up to this many tokens, streaming the weights from their files is quicker than loading them, whatever the model's size. */
export const STREAMING_TOKENS = 3000;

/** The tokens that jobs take to run, or any number past `limit` if they take more. */
const tokensUpTo = (jobs: readonly Job[], limit: number): number =>
  jobs.length > limit ? jobs.length : tokensToRun(prefixTree(jobs), "tree");

/** Sampling visits every block for every token, so it needs them all in memory. */
const needsAllBlocks = ({ sampling }: Job): boolean => sampling !== undefined;

/** Packing runs on one thread, and then saves a few percent. It pays for itself after this many tokens for each thread. */
const PACKING_TOKENS = 24_000;

/** A sampling step has few rows, so unpacked weights cost each of its tokens this many times as much. */
const SAMPLED_TOKEN = 32;

/** The quickest residency, were there memory for any. */
function quickest(jobs: readonly Job[], longLived?: boolean): Residency {
  const long = PACKING_TOKENS * machineThreads();
  const sampled = sum(jobs.map(({ sampling }) => sampling?.maxNewTokens ?? 0));
  const tokens = tokensUpTo(jobs, long);
  if (tokens + SAMPLED_TOKEN * sampled > long) return "packed";
  return tokens > STREAMING_TOKENS || longLived || jobs.some(needsAllBlocks) ? "held" : "streamed";
}

/** A batch has room for its longest prompt and the most new tokens together. */
const longestGrown = (jobs: readonly Job[]): number =>
  longestOf(jobs) + jobs.reduce((most, { sampling }) => Math.max(most, sampling?.maxNewTokens ?? 0), 0);

/** Whether a plan that was made for other jobs holds for these too. */
export const covers = (plan: MemoryPlan, jobs: readonly Job[]): boolean =>
  longestGrown(jobs) <= plan.longest &&
  (jobs.some(needsAllBlocks)
    ? !plan.stageBlocks && plan.residency !== "streamed"
    : plan.residency !== "streamed" || tokensUpTo(jobs, STREAMING_TOKENS) <= STREAMING_TOKENS);

/** The peak memory with this many blocks loaded, with or without the head, for jobs of up to `longest` tokens. */
function peakOf(
  checkpoint: Checkpoint,
  blocks: number,
  head: boolean,
  longest: number,
  precision: Precision,
  residency: Residency,
  step: number,
) {
  const {
    decoders: [decoder],
    weightBytes,
  } = checkpoint;
  const isOwn = checkpoint.kind === "own";
  const weights =
    weightFactor(checkpoint, precision, residency) *
    (blocks * weightBytes.block + (head ? weightBytes.head : 0));
  const keys = bytesPerToken({ ...decoder.keyShape, tensors: decoder.keysPerBlock * blocks });
  // Our graph holds the keys of one path and a copy of its shared prefix. An imported graph copies them again, and returns a copy.
  const copies = isOwn ? 2 : 5;
  const scores = isOwn ? (2 * 4 * step * longest * decoder.hidden) / decoder.keyShape.headSize : 0;
  return BASE_BYTES + weights + copies * longest * keys + scores;
}

/** Scoring holds the logits of a step's scored tokens three times over, inside the graph. */
const scoringBytes = ({ chat }: Checkpoint, jobs: readonly Job[], step: number): number =>
  3 * 4 * chat.tokenizer.size * Math.min(step, sum(jobs.map(({ scored }) => scored?.length ?? 0)));

/** Decides whether the model stays in memory or runs in stages, and refuses what cannot run either way. */
export function planMemory(
  checkpoint: Checkpoint,
  taps: Taps,
  jobs: readonly Job[],
  { precision, device, memory, longLived }: Limits,
): MemoryPlan {
  const longest = longestGrown(jobs);
  const mustFit = jobs.some(needsAllBlocks);
  const isExactOnCpu = checkpoint.kind === "own" && precision === "fp32" && device === "cpu";
  let residency = isExactOnCpu ? quickest(jobs, longLived) : "packed";
  const budget = memory === undefined ? USABLE_SHARE * machineMemory() : memory * 1e9;
  const depth = depthOf(checkpoint.decoders[0], taps);
  function resident(at: Precision): number {
    const step = cpuStepTokens(residency);
    return (
      peakOf(checkpoint, depth, !!taps.logits, longest, at, residency, step) +
      scoringBytes(checkpoint, jobs, step)
    );
  }
  if (isExactOnCpu && mustFit && resident(precision) > budget) residency = "held";
  const peak = resident(precision);
  if (peak <= budget) return { peak, longest, batchBytes: (budget - peak) / 3, residency };

  const refusal = (doing: string, needed: number, ways: readonly string[]) =>
    new UserError(
      `${checkpoint.provenance.name}: ${doing} needs about ${bytes(needed)} of memory, and ${bytes(budget)} may be used. ${ways.join(", or ")}.`,
    );
  const larger = `use a larger machine (${option("memory")} sets the limit)`;
  if (checkpoint.kind === "imported")
    throw refusal("this graph", peak, ["Give the safetensors checkpoint, which can run in stages", larger]);
  if (mustFit) {
    const smaller = (["int8", "int4"] as const).filter((at) => resident(at) <= budget);
    throw refusal("sampling", peak, [
      'Sample with "probe generate --endpoint" and extract from its transcripts',
      ...smaller.slice(0, 1).map((at) => `use ${option("precision", at)} (about ${bytes(resident(at))})`),
      larger,
    ]);
  }

  // A stage's steps are of one size wherever its weights lie.
  const staged = (blocks: number) =>
    Math.max(
      peakOf(checkpoint, blocks, false, longest, precision, residency, STEP_TOKENS),
      peakOf(checkpoint, 0, !!taps.logits, 0, precision, residency, STEP_TOKENS) +
        scoringBytes(checkpoint, jobs, STEP_TOKENS),
    );
  // Without a head, a stage of every block would be the whole model.
  const most = taps.logits ? depth : depth - 1;
  let stageBlocks = Math.max(1, Math.min(most, Math.floor(STAGE_BYTES / checkpoint.weightBytes.block)));
  while (stageBlocks > 1 && staged(stageBlocks) > budget) stageBlocks--;
  if (staged(stageBlocks) > budget)
    throw refusal("one block at a time", staged(1), [`Use ${option("precision", "int8")}`, larger]);
  return { peak: staged(stageBlocks), longest, stageBlocks, batchBytes: 0, residency };
}
