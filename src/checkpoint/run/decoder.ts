import type { ModelProto } from "onnx-buf";
import type { DataType, Value } from "../../onnx/graph-builder.js";
import type { Tensor } from "../../onnx/session.js";
import type { Linear } from "../graph/products.js";
import type { Quantised } from "../quantise/quantised.js";
import type { KeyCache } from "./key-cache.js";
import type { Sharing, Step } from "./runtime.js";

/** Turns one session's steps into the graph's inputs, which are good until its next call. */
export type Feeder = (step: Step) => Record<string, Tensor>;

/** A language model's graph, ours or an imported one, with its residual stream, logits and keys identified. It has no outputs yet. */
export interface Decoder {
  readonly model: ModelProto;
  /** By layer: the embedding, then the residual stream after each block. The last axis is `hidden`. */
  readonly residuals: readonly Value[];
  readonly residualTypes: readonly DataType[];
  /** By block: the [tokens, width] values from which the rest of it computes each token alone. */
  readonly afterAttention?: readonly (readonly Value[])[];
  /** fp32, for the tokens at `Step.logitsAt`. Absent when the graph has no head. */
  readonly logits?: Value;
  /** fp32, [rows, heads, tokens, headSize], in block order. */
  readonly newKeys: readonly Value[];
  /** How many of `newKeys` each block has: 2, or 0 when `newKeys` does not go by block. */
  readonly keysPerBlock: number;
  readonly keyShape: { readonly heads: number; readonly headSize: number };
  readonly hidden: number;
  readonly sharing: Sharing;
  readonly room?: number;
  readonly batches: boolean;
  /**
   * A merged decoder's other half, for steps with no past. The cached half was traced on one token, and masks
   * nothing.
   */
  readonly opening?: Decoder;
  /** The linear layers of our own graph. */
  readonly linears?: readonly Linear[];
  /** Files that must be written before the graph can load. */
  readonly quantised?: readonly Quantised[];
  /** How far two runs of the same tokens may differ, for a graph that must be checked against itself. */
  readonly tolerance?: number;
  /** `firstKey` is the place among `newKeys` of the session's first tensor. */
  feeder(firstKey: number): Feeder;
  /** Picks the step's own keys out of `newKeys`, where those hold more. */
  trimKeys?(keys: KeyCache, step: Step): KeyCache;
}
