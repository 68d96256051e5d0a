import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { z } from "zod";
import { sum } from "../base/collections.js";
import { parseJson, validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { readFloats, readHeader, type TensorRange } from "../safetensors.js";

/** One safetensors file of a store. Every tensor has a row for each id. */
export interface Shard {
  readonly file: string;
  readonly ids: readonly string[];
  readonly tensors: ReadonlyMap<string, TensorRange>;
  /** Ours only: each tensor's CRC-32, and a fingerprint of each row's messages. */
  readonly checksums?: Readonly<Record<string, number>>;
  readonly texts?: readonly string[];
}

const REPAIR = 'Run the same "probe extract" again, which computes it anew.';

export const tensorName = (position: string, layer: number): string => `${position}.${layer}`;

export function parseTensorName(name: string): { position: string; layer: number } | undefined {
  const match = /^(.+)\.(0|[1-9]\d*)$/.exec(name);
  return match ? { position: match[1]!, layer: Number(match[2]) } : undefined;
}

const oursSchema = z.object({ checksums: z.record(z.string(), z.number()), texts: z.array(z.string()) });
const idsSchema = z.array(z.union([z.string(), z.number().transform(String)]));

export async function readShard(file: string): Promise<Shard> {
  const { tensors, metadata } = await readHeader(file, REPAIR);
  if (metadata.ids === undefined) {
    throw new UserError(`${file}: has no "ids" metadata. Save it with metadata={"ids": json.dumps(ids)}.`);
  }
  const field = <T>(key: string, schema: z.ZodType<T>) => {
    const place = `${file}, "${key}" metadata`;
    return validate(schema, parseJson(metadata[key]!, place), place);
  };
  const ids = field("ids", idsSchema);
  for (const [name, { dtype, shape }] of tensors) {
    if (!parseTensorName(name)) {
      throw new UserError(`${file}: rename tensor "${name}" to <position>.<layer>, such as "prompt.12".`);
    }
    if (dtype !== "F32" || shape.length !== 2 || shape[0] !== ids.length) {
      throw new UserError(
        `${file}: "${name}" is ${dtype} [${shape.join(", ")}]. Save it as F32 [${ids.length}, hidden], a row for each id.`,
      );
    }
  }
  const ours = metadata.probe === undefined ? {} : field("probe", oursSchema);
  return { file, ids, tensors, ...ours };
}

/** One tensor's values, checked against its checksum if it has one. */
export async function readTensor({ file, tensors, checksums }: Shard, name: string): Promise<Float32Array> {
  const tensor = tensors.get(name)!;
  const values = new Float32Array(tensor.length / 4);
  await readFloats(tensor, values);
  if (checksums && checksumOf(values) !== checksums[name]) {
    throw new UserError(`${file}: damaged, as "${name}" does not match its checksum. ${REPAIR}`);
  }
  return values;
}

export const checksumOf = (values: Float32Array): number =>
  crc32(new Uint8Array(values.buffer, values.byteOffset, values.byteLength));

export async function shardFiles(folder: string): Promise<string[]> {
  // Names that start with a dot are other programs' litter, such as macOS's "._" files.
  const names = (await readdir(folder)).filter((name) => /^[^.].*\.safetensors$/.test(name));
  return names.sort().map((name) => join(folder, name));
}

/** `listed` is the manifest's count of rows in each shard. Shards may be renamed or merged, so long as no row is lost. */
export async function readShards(
  folder: string,
  listed: Readonly<Record<string, number>> = {},
): Promise<Shard[]> {
  const shards: Shard[] = [];
  for (const file of await shardFiles(folder)) shards.push(await readShard(file));
  const missing = Object.keys(listed).find((name) => !existsSync(join(folder, name)));
  if (missing && new Set(shards.flatMap(({ ids }) => ids)).size < sum(Object.values(listed))) {
    throw new UserError(`${join(folder, missing)}: this shard is missing. ${REPAIR}`);
  }
  return shards;
}
