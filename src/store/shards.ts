// A store's shards: the safetensors files that hold its activations, and how they are read, checked and written.
import { createReadStream, existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { z } from "zod";
import { groupBy, sum } from "../base/collections.js";
import { fingerprint, parseJson, validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import {
  type FloatTensor,
  readFloats,
  readHeader,
  type TensorRange,
  writeSafetensors,
} from "../safetensors.js";
import { type GivenMarkers, markerFields } from "../study/labelling/markers.js";
import { TOKENS } from "../transcripts/transcript.js";

/** One safetensors file of a store. Every tensor has a row for each id, but a `tokens` tensor has one for each token. */
export interface Shard {
  readonly file: string;
  readonly ids: readonly string[];
  /** How many tokens each id has in the `tokens` tensors, where they follow one another in the order of the ids. */
  readonly lengths?: readonly number[] | undefined;
  readonly tensors: ReadonlyMap<string, TensorRange>;
  /** Only shards that we wrote have these: each tensor's CRC-32, and a fingerprint of each row's messages. */
  readonly checksums?: Readonly<Record<string, number>>;
  readonly texts?: readonly string[];
  /** The markers by which we looked for the rows' `decision`, if we did. */
  readonly markers?: GivenMarkers;
}

const REPAIR = 'Run the same "probe extract" again, which computes it anew.';

export const tensorName = (position: string, layer: number): string => `${position}.${layer}`;

export function parseTensorName(name: string): { position: string; layer: number } | undefined {
  const match = /^(.+)\.(0|[1-9]\d*)$/.exec(name);
  return match ? { position: match[1]!, layer: Number(match[2]) } : undefined;
}

const holdsTokens = (name: string): boolean => parseTensorName(name)?.position === TOKENS;

/** How many of a tensor's rows each id has. */
export const rowCounts = ({ ids, lengths }: Shard, name: string): readonly number[] =>
  (holdsTokens(name) && lengths) || ids.map(() => 1);

const lengthsSchema = (ids: number) =>
  z
    .array(z.int().min(1, "Give each id at least one token, or leave that id out"))
    .length(ids, `Give one number for each of the ${ids} ids`);

const oursSchema = z.object({
  checksums: z.record(z.string(), z.number()),
  texts: z.array(z.string()),
  markers: z.object(markerFields).optional(),
});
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
  const hasLengths = metadata.lengths !== undefined && [...tensors.keys()].some(holdsTokens);
  const lengths = hasLengths ? field("lengths", lengthsSchema(ids.length)) : undefined;
  for (const [name, { dtype, shape }] of tensors) {
    if (!parseTensorName(name)) {
      throw new UserError(`${file}: rename tensor "${name}" to <position>.<layer>, such as "prompt.12".`);
    }
    if (holdsTokens(name) && !lengths && shape[0] !== ids.length) {
      throw new UserError(
        `${file}: has "${name}" and no "lengths" metadata. Add each id's number of tokens, as "lengths": json.dumps(lengths).`,
      );
    }
    const [rows, unit] =
      holdsTokens(name) && lengths ? [sum(lengths), 'token that "lengths" counts'] : [ids.length, "id"];
    if (dtype !== "F32" || shape.length !== 2 || shape[0] !== rows) {
      throw new UserError(
        `${file}: "${name}" is ${dtype} [${shape.join(", ")}]. Save it as F32 [${rows}, hidden], a row for each ${unit}.`,
      );
    }
  }
  const ours = metadata.probe === undefined ? {} : field("probe", oursSchema);
  return { file, ids, lengths, tensors, ...ours };
}

const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array) =>
  new Uint8Array(buffer, byteOffset, byteLength);

function checkSum({ file, checksums }: Shard, name: string, found: number): void {
  if (found !== checksums![name])
    throw new UserError(`${file}: damaged, as "${name}" does not match its checksum. ${REPAIR}`);
}

/** One tensor's values, checked against its checksum if it has one. They fill `target`, if it is given. */
export async function readTensor(shard: Shard, name: string, target?: Float32Array): Promise<Float32Array> {
  const tensor = shard.tensors.get(name)!;
  const values = target ?? new Float32Array(tensor.length / 4);
  await readFloats(tensor, values);
  if (shard.checksums) checkSum(shard, name, crc32(bytesOf(values)));
  return values;
}

/** Checks a tensor against its checksum, if it has one, without holding it in memory. */
export async function verifyTensor(shard: Shard, name: string): Promise<void> {
  const { file, offset, length } = shard.tensors.get(name)!;
  if (!shard.checksums) return;
  let found = 0;
  const parts = createReadStream(file, { start: offset, end: offset + length - 1, highWaterMark: 2 ** 20 });
  for await (const part of parts) found = crc32(part, found);
  checkSum(shard, name, found);
}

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

/** A store's sound shards, and its damaged files. The shards that `verify` picks are read in full. */
export async function surveyShards(folder: string, verify: (shard: Shard) => boolean) {
  const [shards, damaged]: [Shard[], string[]] = [[], []];
  const seen = new Set<string>();
  for (const file of existsSync(folder) ? await shardFiles(folder) : []) {
    try {
      const shard = await readShard(file);
      if (verify(shard)) for (const name of shard.tensors.keys()) await verifyTensor(shard, name);
      if (shard.texts && shard.ids.some((id) => seen.has(id)))
        throw new UserError(`${file}: repeats another shard's rows. Delete it.`);
      for (const id of shard.ids) seen.add(id);
      shards.push(shard);
    } catch (error) {
      // Only a file that we named is ours to replace. Another writer may just have removed it.
      const isOurs = /[\\/][0-9a-f]{16}\.safetensors$/.test(file);
      if (!isOurs || (existsSync(file) && !(error instanceof UserError))) throw error;
      damaged.push(file);
    }
  }
  return { shards, damaged };
}

/** Writes a shard. With `ours`, it gets the `probe` metadata, and in it each tensor's checksum. */
export async function writeShard(
  file: string,
  tensors: ReadonlyMap<string, FloatTensor>,
  metadata: Readonly<Record<string, string>>,
  ours?: Pick<Shard, "texts" | "markers">,
): Promise<void> {
  if (!ours) return writeSafetensors(file, tensors, metadata);
  const checksums = Object.fromEntries(
    [...tensors].map(([name, { values }]) => [name, crc32(bytesOf(values))]),
  );
  await writeSafetensors(file, tensors, { ...metadata, probe: JSON.stringify({ checksums, ...ours }) });
}

/** A transcript's activations: for each of its positions, [layers, hidden], or at `tokens` [layers, tokens, hidden]. */
interface ShardRow {
  readonly id: string;
  /** A fingerprint of its messages. */
  readonly text: string;
  readonly positions: readonly string[];
  readonly vectors: readonly Float32Array[];
}

const SHARD_BYTES = 64 * 2 ** 20;
const SHARD_MS = 30_000;

/** Writes shards as the rows come, so that little is held in memory and little is lost to an interruption. */
export class ShardWriter {
  private rows: ShardRow[] = [];
  private bytes = 0;
  private since = Date.now();

  constructor(
    private readonly folder: string,
    private readonly layers: readonly number[],
    private readonly hidden: number,
    private readonly markers?: GivenMarkers,
  ) {}

  add(row: ShardRow): void {
    this.rows.push(row);
    this.bytes += sum(row.vectors.map(({ byteLength }) => byteLength));
  }

  get isDue(): boolean {
    return this.bytes >= SHARD_BYTES || Date.now() - this.since >= SHARD_MS;
  }

  /** Every tensor of a shard has a row for each id, so rows with other positions go to another shard. */
  async flush(): Promise<void> {
    for (const rows of groupBy(this.rows, ({ positions }) => positions.join()).values())
      await this.write(rows);
    [this.rows, this.bytes, this.since] = [[], 0, Date.now()];
  }

  private async write(rows: readonly ShardRow[]): Promise<void> {
    const { layers, hidden } = this;
    const metadata: Record<string, string> = {};
    const tensors = new Map<string, FloatTensor>();
    for (const [index, position] of rows[0]!.positions.entries()) {
      const lengths = rows.map(({ vectors }) => vectors[index]!.length / layers.length / hidden);
      if (position === TOKENS) metadata.lengths = JSON.stringify(lengths);
      for (const [depth, layer] of layers.entries()) {
        const values = new Float32Array(sum(lengths) * hidden);
        let filled = 0;
        for (const [row, { vectors }] of rows.entries()) {
          const size = lengths[row]! * hidden;
          values.set(vectors[index]!.subarray(depth * size, (depth + 1) * size), filled);
          filled += size;
        }
        tensors.set(tensorName(position, layer), { shape: [sum(lengths), hidden], values });
      }
    }
    const ids = rows.map(({ id }) => id);
    const ours = { texts: rows.map(({ text }) => text), markers: this.markers };
    const file = join(this.folder, `${fingerprint(ids)}.safetensors`);
    await writeShard(file, tensors, { ids: JSON.stringify(ids), ...metadata }, ours);
  }
}
