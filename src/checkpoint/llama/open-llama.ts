import { sum } from "../../base/collections.js";
import type { Network } from "../network.js";
import { type Repository, requireFile } from "../repository.js";
import { ADAPTER_CONFIG, type Adapter } from "./adapter.js";
import { readArchitecture } from "./architecture.js";
import { buildLlama } from "./build-graph.js";
import { type Arithmetic, EXACT } from "./products.js";
import { readWeights } from "./weights.js";

/** A checkpoint in safetensors, as a graph of our own. */
export async function openLlama(repository: Repository, adapter?: Adapter): Promise<Network> {
  const config = await requireFile(
    repository,
    "config.json",
    "Give the folder that save_pretrained() wrote.",
  );
  const architecture = await readArchitecture(config);
  const weights = await readWeights(repository, "model");
  const files = new Map([["config.json", config], ...weights.files, ...(adapter?.weights.files ?? [])]);
  if (adapter) files.set(ADAPTER_CONFIG, await adapter.repository.fetch(ADAPTER_CONFIG));
  const rebuild = (arithmetic: Arithmetic) => buildLlama(architecture, weights, adapter, arithmetic);
  const bytesOf = (part: RegExp) =>
    sum(
      [...weights.tensors].map(([name, { shape }]) =>
        part.test(name) ? shape.reduce((bytes, n) => bytes * n, 4) : 0,
      ),
    );
  return {
    kind: "own",
    repository,
    adapter: adapter?.repository,
    decoders: [rebuild(EXACT)],
    rebuild,
    context: architecture.rope.context,
    files,
    weightBytes: { block: bytesOf(/layers\.0\./), head: bytesOf(/embed_tokens/) },
  };
}
