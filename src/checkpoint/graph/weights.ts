import { z } from "zod";
import { UserError } from "../../base/user-error.js";
import { readHeader, type TensorRange } from "../../safetensors.js";
import { optionalJson, type Repository, requireFile } from "../repository.js";

/** The tensors of a checkpoint or an adapter, known from the safetensors headers alone. */
export interface Weights {
  readonly location: string;
  readonly tensors: ReadonlyMap<string, TensorRange>;
  /** Each file's name in the repository, and its path here. */
  readonly files: ReadonlyMap<string, string>;
}

const indexSchema = z.object({ weight_map: z.record(z.string(), z.string()) });

export const hasWeights = ({ files }: Repository, stem: string): boolean =>
  files.includes(`${stem}.safetensors`) || files.includes(`${stem}.safetensors.index.json`);

function missing({ location, files }: Repository, stem: string): UserError {
  const pickled = files.find((file) => /(model.*\.bin|\.pth?|\.ckpt)$/.test(file));
  if (pickled) {
    return new UserError(
      `${location}: ${pickled} is a pickle, which cannot be read safely. Save it as safetensors with save_pretrained().`,
    );
  }
  const gguf = files.find((file) => file.endsWith(".gguf"));
  return new UserError(
    gguf
      ? `${location}: ${gguf} is GGUF, which is not supported. Give the safetensors checkpoint that it was made from.`
      : `${location}: has no ${stem}.safetensors. Give the folder that save_pretrained() wrote, or finish downloading it.`,
  );
}

/** Reads the headers of `<stem>.safetensors`, or of the shards that its index lists. */
export async function readWeights(repository: Repository, stem: string): Promise<Weights> {
  if (!hasWeights(repository, stem)) throw missing(repository, stem);
  const [whole, indexName] = [`${stem}.safetensors`, `${stem}.safetensors.index.json`];
  const index = repository.files.includes(whole)
    ? undefined
    : await optionalJson(repository, indexName, indexSchema);

  const files = new Map<string, string>(index ? [[indexName, await repository.fetch(indexName)]] : []);
  const tensors = new Map<string, TensorRange>();
  for (const name of index ? [...new Set(Object.values(index.weight_map))].sort() : [whole]) {
    const path = await requireFile(repository, name, `${indexName} lists it. Download it again.`);
    files.set(name, path);
    const header = await readHeader(path, "Delete it, and download or copy it again.");
    for (const [key, tensor] of header.tensors) tensors.set(key, tensor);
  }
  return { location: repository.location, tensors, files };
}
