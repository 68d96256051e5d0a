import { join } from "node:path";
import { groupBy, sum } from "../base/collections.js";
import { fingerprint } from "../base/json.js";
import { type FloatTensor, writeSafetensors } from "../safetensors.js";
import { checksumOf, tensorName } from "./shards.js";

/** A transcript's activations: for each of its positions, [layers, hidden]. */
export interface Row {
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
  private rows: Row[] = [];
  private bytes = 0;
  private since = Date.now();

  constructor(
    private readonly folder: string,
    private readonly layers: readonly number[],
  ) {}

  add(row: Row): void {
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

  private async write(rows: readonly Row[]): Promise<void> {
    const hidden = rows[0]!.vectors[0]!.length / this.layers.length;
    const tensors = new Map<string, FloatTensor>();
    for (const [index, position] of rows[0]!.positions.entries()) {
      for (const [depth, layer] of this.layers.entries()) {
        const values = new Float32Array(rows.length * hidden);
        for (const [row, { vectors }] of rows.entries()) {
          values.set(vectors[index]!.subarray(depth * hidden, (depth + 1) * hidden), row * hidden);
        }
        tensors.set(tensorName(position, layer), { shape: [rows.length, hidden], values });
      }
    }
    const ids = rows.map(({ id }) => id);
    const checksums = Object.fromEntries(
      [...tensors].map(([name, { values }]) => [name, checksumOf(values)]),
    );
    await writeSafetensors(join(this.folder, `${fingerprint(ids)}.safetensors`), tensors, {
      ids: JSON.stringify(ids),
      probe: JSON.stringify({ checksums, texts: rows.map(({ text }) => text) }),
    });
  }
}
