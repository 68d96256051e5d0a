// The ONNX files of a repository: which graph to take, and reading it with its external data.

import { readFile, stat } from "node:fs/promises";
import { posix } from "node:path";
import { clone, create, fromBinary } from "@bufbuild/protobuf";
import { type ModelProto, ModelProtoSchema, TensorProtoSchema } from "onnx-buf";
import { sum } from "../../base/collections.js";
import { isContained } from "../../base/files.js";
import { messageOf, option, UserError } from "../../base/user-error.js";
import { allGraphs, externalTensor, externalTensors, locationOf } from "../../onnx/edit-graph.js";
import { type Repository, requireFile } from "../repository.js";

/** The stems of a whole decoder, best first. What follows a stem names the variant. */
const STEMS = ["model", "decoder_model_merged", "decoder_model"];

export const graphFiles = ({ files }: Repository): string[] => files.filter((file) => file.endsWith(".onnx"));

/** "q4" for onnx/model_q4.onnx, "fp32" for model.onnx, and the file's own name when it follows no convention. */
export function variantOf(file: string): string {
  const name = posix.basename(file, ".onnx");
  return STEMS.includes(name) ? "fp32" : name.replace(/^(decoder_model_merged|decoder_model|model)_/, "");
}

const rankOf = (file: string): number => STEMS.findIndex((stem) => posix.basename(file).startsWith(stem));

/** `variant` is a variant's name or a file's path. Without one, only an unquantised graph or a sole one is chosen. */
export function chooseGraph(repository: Repository, variant?: string): string {
  const files = graphFiles(repository);
  if (files.length === 0)
    throw new UserError(`${repository.location}: has no ONNX files. Leave out ${option("variant")}.`);
  if (variant === undefined && files.length === 1 && !repository.isPartial) return files[0]!;
  if (variant !== undefined && files.includes(variant)) return variant;

  const wanted = (variant ?? "fp32").replace(/\.onnx$/, "");
  const matches = files.filter((file) => [variantOf(file), posix.basename(file, ".onnx")].includes(wanted));
  const [best, next] = matches.sort((a, b) => rankOf(a) - rankOf(b));
  if (best && (!next || rankOf(best) < rankOf(next))) return best;
  const choices = best ? matches : [...new Set(files.map(variantOf))];
  throw new UserError(
    `${repository.location}: has ${best ? "several graphs" : "no graph"} for variant "${wanted}". Give ${option("variant")} one of: ${choices.join(", ")}.`,
  );
}

/** The repository as seen from a graph: a tokenizer or config beside the graph wins over the one at the top. */
export function besideGraph(repository: Repository, graphFile: string): Repository {
  const folder = `${posix.dirname(graphFile)}/`;
  const near = repository.files
    .filter((file) => file.startsWith(folder))
    .map((file) => file.slice(folder.length));
  return {
    ...repository,
    files: [...repository.files, ...near],
    fetch: (file) => repository.fetch(near.includes(file) && !file.endsWith(".onnx") ? folder + file : file),
  };
}

/** The largest message that protobuf allows. */
const MAX_GRAPH_BYTES = 2 ** 31 - 1;

/** Smaller tensors may be shapes, which the runtime wants inline. */
const MIN_REFERENCE_BYTES = 1024;

const AGAIN = "Download or export it again.";

function parse(bytes: Uint8Array, path: string): ModelProto {
  try {
    const model = fromBinary(ModelProtoSchema, bytes);
    if (model.graph?.node.length) return model;
    throw new Error("it holds no graph");
  } catch (error) {
    throw new UserError(`${path}: truncated, or not an ONNX model (${messageOf(error)}). ${AGAIN}`);
  }
}

/** Weights that are inside the file become references to it, so that copies of the graph are small. */
function referToWeights(model: ModelProto, bytes: Uint8Array, file: string): void {
  for (const graph of allGraphs(model.graph!)) {
    graph.initializer = graph.initializer.map((tensor) => {
      const { name, dims, dataType, rawData } = tensor;
      if (rawData.length < MIN_REFERENCE_BYTES || rawData.buffer !== bytes.buffer) return tensor;
      const range = { file, offset: rawData.byteOffset - bytes.byteOffset, length: rawData.length };
      return create(TensorProtoSchema, { name, dims, dataType, ...externalTensor(range) });
    });
  }
}

/** Reads a graph, fetches the data files that it names, and points its tensors at their paths here. */
export async function readGraph(repository: Repository, graphFile: string) {
  const path = await repository.fetch(graphFile);
  const files = new Map([[graphFile, path]]);
  const sizes = new Map([[path, (await stat(path)).size]]);
  if (sizes.get(path)! > MAX_GRAPH_BYTES) {
    throw new UserError(`${path}: an ONNX file cannot pass 2 GB. Export the model with external data.`);
  }
  const bytes = await readFile(path);
  const model = parse(bytes, path);

  for (const tensor of externalTensors(model)) {
    const location = locationOf(tensor);
    if (!isContained(location.value)) {
      throw new UserError(
        `${path}: its data file "${location.value}" lies outside its folder. Export it again.`,
      );
    }
    const name = posix.join(posix.dirname(graphFile), location.value);
    const data = files.get(name) ?? (await requireFile(repository, name, `${graphFile} needs it. ${AGAIN}`));
    files.set(name, data);
    const size = sizes.get(data) ?? (await stat(data)).size;
    sizes.set(data, size);
    const field = (key: string) => Number(tensor.externalData.find((entry) => entry.key === key)?.value ?? 0);
    if (field("offset") + field("length") > size) {
      throw new UserError(
        `${data}: truncated at ${size} bytes, before the end of "${tensor.name}". ${AGAIN}`,
      );
    }
    location.value = data;
  }
  referToWeights(model, bytes, path);
  // The small tensors are still views of the whole file, and would keep it in memory.
  return { model: clone(ModelProtoSchema, model), files, bytes: sum(sizes.values()) };
}
