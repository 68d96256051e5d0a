import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, posix, resolve } from "node:path";
import type { Given } from "../base/options.js";
import type { ProgressOptions } from "../base/progress.js";
import { UserError } from "../base/user-error.js";
import { ADAPTER_CONFIG, type Adapter, readAdapter } from "./graph/adapter.js";
import { openLlama } from "./graph/llama.js";
import { hasWeights } from "./graph/weights.js";
import { chooseGraph, graphFiles } from "./imported/graph-files.js";
import { openImported } from "./imported/open-imported.js";
import { isExport } from "./is-export.js";
import type { Network } from "./network.js";
import { openRepository } from "./open-repository.js";
import type { checkpointOptions } from "./options.js";
import { openFolder, type Repository } from "./repository.js";

type NetworkOptions = Pick<Given<typeof checkpointOptions>, "model" | "adapter" | "variant"> &
  ProgressOptions;

const holdsAdapter = ({ files }: Repository) => files.includes(ADAPTER_CONFIG);

async function openBase({ base, repository }: Adapter, options: ProgressOptions): Promise<Repository> {
  if (hasWeights(repository, "model")) return repository;
  const remedy = "Give the base model with --model, and the adapter with --adapter.";
  if (!base) throw new UserError(`${repository.location}: the adapter names no base model. ${remedy}`);
  return openRepository(base, options).catch((error) => {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(
      `${repository.location}: its base model cannot be opened. ${error.message} ${remedy}`,
    );
  });
}

/** The repository behind `--model`, and the ONNX file in it that was asked for, if one was. */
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
  if (options.variant) throw new UserError(`${model}: this names one graph already. Leave out --variant.`);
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
    if (!adapter) throw new UserError("Name a checkpoint with --model, --adapter or both.");
    if (options.variant)
      throw new UserError("An adapter cannot be added to an ONNX graph. Leave out --variant.");
    return openLlama(await openBase(adapter, options), adapter);
  }

  const { repository, graphFile } = await locate(model, options);
  if (graphFile && !(await isExport(repository, graphFile))) {
    if (!adapter) return openImported(repository, graphFile);
    throw new UserError(
      `${model}: an adapter cannot be added to an ONNX graph. Give the safetensors checkpoint with --model.`,
    );
  }
  if (!holdsAdapter(repository) || repository.location === adapter?.repository.location) {
    return openLlama(repository, adapter);
  }
  // As in transformers, an adapter in the model's folder is part of the model.
  if (adapter) throw new UserError(`${model}: holds an adapter of its own. Give a base model with --model.`);
  const own = await readAdapter(repository);
  return openLlama(await openBase(own, options), own);
}
