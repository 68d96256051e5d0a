// What the engine asks of a loaded graph: one step, which runs some tokens on a past of keys and values.
import type { EditedRun } from "./edits.js";
import type { KeyCache, KeyShape, Prefix } from "./key-cache.js";

/**
 * What a step may hold, which is as much as the graph allows.
 * - `tree`: any number of branches, in one row.
 * - `packed`: the same, and a batch too goes in one row, behind a copy of its past. That row must fit in `room`.
 * - `branch`: one run of consecutive tokens on a past.
 * - `whole`: one whole transcript.
 * - `apart`: the same, but a prompt is read in a step without its response, which would change it.
 */
export type Sharing = "tree" | "packed" | "branch" | "whole" | "apart";

/**
 * The tokens in a step. On a CPU more are no faster, and their scores take memory. Where each call costs more, it is
 * doubled.
 */
export const STEP_TOKENS = 256;

/** Asks for the log-probability that `token` follows the step's token at index `at`. */
export interface Score {
  readonly at: number;
  readonly token: number;
}

/** One forward pass: the new tokens, the past that they attend to, and what to read from them. */
export interface Step {
  readonly rows: number;
  /** [rows, tokens]. A row is part of a prefix tree in preorder, so its positions tell its shape. */
  readonly tokens: Int32Array;
  readonly positions: Int32Array;
  /** The past that every token sees, from position 0. */
  readonly shared: Prefix;
  /** The rest of each row's past, up to its first token. There may be spare rows and room. */
  readonly own: KeyCache;
  /** [vectors, rows × tokens]: each vector's weights over the tokens. */
  readonly pool: Float32Array;
  /** The tokens whose logits are wanted, as indices into `tokens`. */
  readonly logitsAt: readonly number[];
  readonly scores?: readonly Score[];
  readonly edited?: readonly EditedRun[];
  /** [rows × tokens, hidden]: the stream as the stage before left it. */
  readonly carry?: Float32Array;
}

export interface StepResult {
  /** The new tokens' keys and values. */
  readonly keys: KeyCache;
  /** [layers, vectors, hidden] */
  readonly pooled?: Float32Array;
  /** [logitsAt, vocabulary] */
  readonly logits?: Float32Array;
  /** For each of `scores`. */
  readonly logProbs?: Float32Array;
  /** The stream after a stage's last block. */
  readonly carry?: Float32Array;
}

/** What to take from the graph. Whatever feeds none of it is left out. */
export interface Taps {
  readonly layers?: readonly number[];
  /** Whether to run the head, for logits and for log-probabilities. */
  readonly logits?: boolean;
  /** The layers that may be edited. A layer is read after its edits. */
  readonly editAt?: readonly number[];
  /** Runs only the blocks between these two layers. */
  readonly stage?: { readonly from: number; readonly to: number; readonly isLast?: boolean };
}

/** A loaded graph. No step's result depends on an earlier one. */
export interface Runtime {
  readonly sharing: Sharing;
  /** The most tokens, past and new, in a `packed` step. */
  readonly room?: number;
  /** Whether a step may have several rows, of one token each. */
  readonly batches: boolean;
  /** The most tokens in a step, wherever the graph lets a sequence be cut. */
  readonly chunk: number;
  readonly keyShape: KeyShape;
  /** How many layers a pooled vector has. */
  readonly layerCount: number;
  run(step: Step): Promise<StepResult>;
  release(): Promise<void>;
}

/** Added to the score of a key that a token must not see. */
export const MASKED = -1e30;

/** How a step's tokens descend from one another. */
export interface StepTree {
  /** Each token's parent, or −1 where that is in the past. */
  readonly parents: Int32Array;
  /** How many of each token's ancestors are in the step. */
  readonly depths: Int32Array;
}

/**
 * Rebuilds a step's tree from its positions. A row's tokens come in preorder, so the latest one at the position
 * before is the parent.
 */
export function stepTree({ rows, positions }: Pick<Step, "rows" | "positions">): StepTree {
  const [parents, depths] = [new Int32Array(positions.length), new Int32Array(positions.length)];
  const latest = new Map<number, number>();
  for (const [token, position] of positions.entries()) {
    if (token % (positions.length / rows) === 0) latest.clear();
    const parent = latest.get(position - 1) ?? -1;
    parents[token] = parent;
    depths[token] = (depths[parent] ?? -1) + 1;
    latest.set(position, token);
  }
  return { parents, depths };
}

/** A token, and then its ancestors in the step. */
export function pathToRoot({ parents }: StepTree, token: number): number[] {
  const line: number[] = [];
  for (let next = token; next >= 0; next = parents[next]!) line.push(next);
  return line;
}
