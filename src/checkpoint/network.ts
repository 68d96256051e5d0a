import type { Arithmetic } from "./graph/products.js";
import type { Repository } from "./repository.js";
import type { Decoder } from "./run/decoder.js";

interface Weights {
  readonly repository: Repository;
  /** The most tokens that a transcript may have. */
  readonly context: number;
  /** Each file that holds weights or says how to compute with them: its name in the repository, and its path here. */
  readonly files: ReadonlyMap<string, string>;
  /** The size of the weights: as fp32 in our own graph, and as stored in an imported one, whose head is not told apart. */
  readonly weightBytes: { readonly block: number; readonly head: number };
}

/** Weights in safetensors, run by a graph that we build. */
interface OwnNetwork extends Weights {
  readonly kind: "own";
  readonly adapter?: Repository;
  /** The exact graph: fp32, for a CPU. */
  readonly decoders: readonly [Decoder];
  /** Builds the graph again with another precision or for a device. */
  readonly rebuild: (arithmetic: Arithmetic) => Decoder;

  /** Whether the adapter can only be merged into the weights, and not applied beside them. */
  readonly mustMerge: boolean;
}

/** An ONNX graph that someone else exported. */
interface ImportedNetwork extends Weights {
  readonly kind: "imported";
  /** The graph's name in the repository. */
  readonly graphFile: string;
  /** The ways to run the graph, fastest first. */
  readonly decoders: readonly [Decoder, ...Decoder[]];
}

/** A checkpoint without its tokenizer. */
export type Network = OwnNetwork | ImportedNetwork;
