// Passes over transcripts' tokens a chunk at a time, and keeps in memory only as many chunks as it is allowed to.
import { type Dense, rowOf, withRows, zeros } from "../../math/linear-algebra.js";
import { seededRandom, shuffled } from "../../math/random.js";
import type { TokenRow } from "../../store/tokens.js";

/** Where a transcript's tokens lie in its chunk. */
export interface Segment {
  readonly row: number;
  readonly start: number;
  readonly end: number;
}

/** Some whole transcripts. */
export interface Chunk {
  readonly segments: readonly Segment[];
  /** [tokens, width] */
  readonly tokens: Dense;
}

/** A chunk's rows, with the memory that keeps its tokens and the layer that is in there, if it has any. */
interface Slot {
  readonly segments: Segment[];
  kept?: Float32Array;
  holds?: number;
}

/** A chunk of this size stays in the processor's cache between the two products of a pass. */
const CHUNK_BYTES = 2 ** 22;

const READS_AT_ONCE = 16;

export class TokenStream {
  readonly width: number;
  private readonly chunks: Slot[] = [];
  /** Takes in turn the chunks that are not kept. */
  private spare = new Float32Array(0);

  /**
   * Up to `keptBytes` of the tokens are read only once for each layer. The chunks are the same whatever that is.
   * `isShuffled` puts the rows in a fixed random order, so that any run of chunks is a fair sample of them.
   */
  constructor(
    readonly rows: readonly TokenRow[],
    private keptBytes = 0,
    isShuffled = false,
  ) {
    this.width = rows[0]?.width ?? 0;
    let start = 0;
    for (const row of isShuffled ? shuffled([...rows.keys()], seededRandom("chunks")) : rows.keys()) {
      const { length } = rows[row]!;
      if (this.chunks.length === 0 || 4 * (start + length) * this.width > CHUNK_BYTES) {
        this.chunks.push({ segments: [] });
        start = 0;
      }
      this.chunks.at(-1)!.segments.push({ row, start, end: start + length });
      start += length;
    }
  }

  get chunkCount(): number {
    return this.chunks.length;
  }

  /** A chunk's tokens are valid until the next chunk is asked for, and must not be changed. */
  async *pass(layer: number): AsyncGenerator<Chunk> {
    for (const chunk of this.chunks) {
      const { segments } = chunk;
      const values = this.inPlace(segments, layer) ?? (await this.load(chunk, layer));
      yield { segments, tokens: withRows(values, segments.at(-1)!.end) };
    }
  }

  /** A chunk's tokens with no copy, where they lie in memory one after another. */
  private inPlace(segments: readonly Segment[], layer: number): Float32Array | undefined {
    const first = this.rows[segments[0]!.row]!.inMemory?.(layer);
    if (!first) return undefined;
    const follows = ({ row, start }: Segment) => {
      const { buffer, byteOffset } = this.rows[row]!.inMemory!(layer);
      return buffer === first.buffer && byteOffset === first.byteOffset + 4 * start * this.width;
    };
    const size = segments.at(-1)!.end * this.width;
    return segments.every(follows) ? new Float32Array(first.buffer, first.byteOffset, size) : undefined;
  }

  private async load(chunk: Slot, layer: number): Promise<Float32Array> {
    const size = chunk.segments.at(-1)!.end * this.width;
    if (!chunk.kept && 4 * size <= this.keptBytes) {
      chunk.kept = new Float32Array(size);
      this.keptBytes -= 4 * size;
    }
    if (!chunk.kept && size > this.spare.length) this.spare = new Float32Array(size);
    const values = chunk.kept ?? this.spare.subarray(0, size);
    if (!chunk.kept || chunk.holds !== layer) await this.fill(values, chunk.segments, layer);
    chunk.holds = layer;
    return values;
  }

  private async fill(values: Float32Array, segments: readonly Segment[], layer: number): Promise<void> {
    const read = ({ row, start, end }: Segment) =>
      this.rows[row]!.read(layer, values.subarray(start * this.width, end * this.width));
    for (let first = 0; first < segments.length; first += READS_AT_ONCE)
      await Promise.all(segments.slice(first, first + READS_AT_ONCE).map(read));
  }
}

/** Writes the mean of some tokens, and their summed squared distances from it, for each feature. */
function writeMoments(tokens: Float32Array, mean: Float32Array, scatter: Float32Array): void {
  const { length: width } = mean;
  const count = tokens.length / width;
  const [sums, squares] = [new Float64Array(width), new Float64Array(width)];
  // Distances are from the first token. Four tokens go at a time, and that one stands in for any past the end.
  const tokenAt = (token: number) => tokens.subarray(token < count ? token * width : 0);
  for (let token = 1; token < count; token += 4) {
    const [first, second, third, fourth] = [
      tokenAt(token),
      tokenAt(token + 1),
      tokenAt(token + 2),
      tokenAt(token + 3),
    ];
    for (let index = 0; index < width; index++) {
      const origin = tokens[index]!;
      const a = first[index]! - origin;
      const b = second[index]! - origin;
      const c = third[index]! - origin;
      const d = fourth[index]! - origin;
      sums[index]! += a + b + (c + d);
      squares[index]! += a * a + b * b + (c * c + d * d);
    }
  }
  for (let index = 0; index < width; index++) {
    mean[index] = tokens[index]! + sums[index]! / count;
    scatter[index] = squares[index]! - sums[index]! ** 2 / count;
  }
}

/** For each transcript, the mean of its tokens and their scatter about it. Both are [rows, width]. */
export async function tokenMoments(stream: TokenStream, layer: number) {
  const { rows, width } = stream;
  const [means, scatter] = [zeros(rows.length, width), zeros(rows.length, width)];
  for await (const { segments, tokens } of stream.pass(layer)) {
    for (const { row, start, end } of segments)
      writeMoments(
        tokens.values.subarray(start * width, end * width),
        rowOf(means, row),
        rowOf(scatter, row),
      );
  }
  return { means, scatter };
}
