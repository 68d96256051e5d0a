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

/** On a CPU, larger steps are no faster, and their scores take memory. Twice as many pay where each call costs more. */
export const STEP_TOKENS = 256;

/** "Run these tokens on this past." */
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
  /** [rows × tokens]: each token's projection on the tapped direction. */
  readonly scores?: Float32Array;
  /** The stream after a stage's last block. */
  readonly carry?: Float32Array;
}

/** What to take from the graph. Whatever feeds none of it is left out. */
export interface Taps {
  readonly layers?: readonly number[];
  readonly logits?: boolean;
  readonly project?: { readonly layer: number; readonly direction: readonly number[] };
  /** The layer at which `steered` acts. */
  readonly steerAt?: number;
  /** Runs only the blocks between these two layers, for a model that does not fit in memory. */
  readonly stage?: { readonly from: number; readonly to: number; readonly isLast?: boolean };
}

/** Each token's residual x becomes x − (x·remove) remove + add. */
export interface Steering {
  readonly add: Float32Array;
  /** A unit vector, or zeros. */
  readonly remove: Float32Array;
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
  /** The same session, steered. */
  steered(steering: Steering): Runtime;
  release(): Promise<void>;
}
