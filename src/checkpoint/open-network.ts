// Finds the weights that `model`, `adapter` and `variant` name, and opens them as our own graph or an imported one.

import { createReadStream, existsSync, statSync } from "node:fs";
import { basename, dirname, join, posix, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { ModelProtoSchema } from "onnx-buf";
import type { Given } from "../base/options.js";
import type { ProgressOptions } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import { PRODUCER } from "../onnx/graph-builder.js";
import { ADAPTER_CONFIG, type Adapter, readAdapter } from "./graph/adapter.js";
import { openLlama } from "./graph/llama.js";
import { hasWeights } from "./graph/weights.js";
import { parseHubName } from "./hub/hub-name.js";
import { chooseGraph, graphFiles } from "./imported/graph-files.js";
import { openImported } from "./imported/open-imported.js";
import type { Network } from "./network.js";
import type { checkpointOptions } from "./options.js";
import { openFolder, type Repository } from "./repository.js";

type NetworkOptions = Pick<Given<typeof checkpointOptions>, "model" | "adapter" | "variant"> &
  ProgressOptions;

/** A folder that exists wins over a hub id of the same spelling. */
export async function openRepository(name: string, options: ProgressOptions): Promise<Repository> {
  if (existsSync(name)) {
    if (statSync(name).isDirectory()) return openFolder(name);
    throw new UserError(`${name}: this is a file. Give the folder that holds it.`);
  }
  const onHub = parseHubName(name);
  if (!onHub || (onHub.folder && existsSync(onHub.id)) || /^checkpoints\/|\.onnx$/.test(name)) {
    throw new UserError(
      `${name}: no such file or folder. Give a path, or a Hugging Face id as owner/name or owner/name/folder.`,
    );
  }
  const { openHubRepository } = await import("./hub/open-hub-repository.js");
  return openHubRepository(onHub, options);
}

/** Holds the fields that come before the graph in an ONNX file, which are a few short strings and numbers. */
const HEADER_BYTES = 2 ** 12;

/** An ONNX file's `producer_name`, read without the graph that follows it, which may take gigabytes. */
async function producerOf(file: string): Promise<string | undefined> {
  const header = new BinaryReader(await buffer(createReadStream(file, { end: HEADER_BYTES - 1 })));
  try {
    for (;;) {
      const [field, type] = header.tag();
      if (field === ModelProtoSchema.field.producerName.number) return header.string();
      header.skip(type);
    }
  } catch {
    // The header ended before any such field.
    return undefined;
  }
}

/** Whether a graph is from `probe export`, and so is rebuilt from the files beside it. */
const isExport = async (repository: Repository, graphFile: string): Promise<boolean> =>
  hasWeights(repository, "model") && (await producerOf(await repository.fetch(graphFile))) === PRODUCER;

const holdsAdapter = ({ files }: Repository) => files.includes(ADAPTER_CONFIG);

/** The repository of an adapter's base model. */
async function openBase({ base, repository }: Adapter, options: ProgressOptions): Promise<Repository> {
  if (hasWeights(repository, "model")) return repository;
  const remedy = `Give the base model with ${option("model")}, and the adapter with ${option("adapter")}.`;
  if (!base) throw new UserError(`${repository.location}: the adapter names no base model. ${remedy}`);
  return openRepository(base, options).catch((error) => {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(
      `${repository.location}: its base model cannot be opened. ${error.message} ${remedy}`,
    );
  });
}

/** The repository that `model` names, and the ONNX file in it that was asked for, if one was. */
async function locate(
  model: string,
  options: NetworkOptions,
): Promise<{ repository: Repository; graphFile?: string }> {
  if (!model.endsWith(".onnx") || !existsSync(model) || statSync(model).isDirectory()) {
    const repository = await openRepository(model, options);
    const isOnnx =
      options.variant !== undefined ||
      (graphFiles(repository).length > 0 && !hasWeights(repository, "model"));
    return { repository, graphFile: isOnnx ? chooseGraph(repository, options.variant) : undefined };
  }
  if (options.variant)
    throw new UserError(`${model}: this names one graph already. Leave out ${option("variant")}.`);
  // On the hub, graphs lie in onnx/ and the tokenizer one folder up.
  const folder = dirname(resolve(model));
  const isNested =
    !existsSync(join(folder, "tokenizer.json")) && existsSync(join(folder, "..", "tokenizer.json"));
  return isNested
    ? {
        repository: await openFolder(dirname(folder)),
        graphFile: posix.join(basename(folder), basename(model)),
      }
    : { repository: await openFolder(folder), graphFile: basename(model) };
}

export async function openNetwork(options: NetworkOptions): Promise<Network> {
  const { model } = options;
  const adapter = options.adapter
    ? await readAdapter(await openRepository(options.adapter, options))
    : undefined;
  if (!model) {
    if (!adapter)
      throw new UserError(`Name a checkpoint with ${option("model")}, ${option("adapter")} or both.`);
    if (options.variant)
      throw new UserError(`An adapter cannot be added to an ONNX graph. Leave out ${option("variant")}.`);
    return openLlama(await openBase(adapter, options), adapter);
  }

  const { repository, graphFile } = await locate(model, options);
  if (graphFile && !(await isExport(repository, graphFile))) {
    if (!adapter) return openImported(repository, graphFile);
    throw new UserError(
      `${model}: an adapter cannot be added to an ONNX graph. Give the safetensors checkpoint with ${option("model")}.`,
    );
  }
  if (!holdsAdapter(repository) || repository.location === adapter?.repository.location) {
    return openLlama(repository, adapter);
  }
  // As in transformers, an adapter in the model's folder is part of the model.
  if (adapter)
    throw new UserError(`${model}: holds an adapter of its own. Give a base model with ${option("model")}.`);
  const own = await readAdapter(repository);
  return openLlama(await openBase(own, options), own);
}
