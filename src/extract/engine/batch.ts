import { range, roundUp } from "../../base/collections.js";
import { freeNow } from "../../base/free-now.js";
import type { Edit } from "../../checkpoint/run/edits.js";
import { KeyCache, type Prefix } from "../../checkpoint/run/key-cache.js";
import type { Runtime } from "../../checkpoint/run/runtime.js";
import { rowsOf, withRows } from "../../math/linear-algebra.js";
import { VectorPool } from "./vector-pool.js";

/** Room for a row's own keys grows by this many tokens at a time, as a step attends to all of the room. */
const GROWTH = 16;

/** In a packed call each row attends over all rows' own keys, so past this many keys a second call is quicker. */
const PACKED_KEYS = 6144;

interface RowOutput {
  readonly logits: Float32Array;
  readonly stream?: Float32Array;
}

function identity(size: number): Float32Array {
  const matrix = new Float32Array(size * size);
  for (let row = 0; row < size; row++) matrix[row * (size + 1)] = 1;
  return matrix;
}

/** Rows that advance one token a step behind a shared prefix. Rows may join and leave between steps. */
export class Batch<Row extends { readonly edits?: readonly Edit[] }> {
  private readonly members: { readonly row: Row; length: number }[] = [];
  private own: KeyCache;
  /** The memory for the rows' residual streams. */
  readonly streams: VectorPool;

  constructor(
    readonly runtime: Runtime,
    readonly shared: Prefix,
    readonly maxRows: number,
    longest: number,
    /** Whether a step also gives its tokens' residual stream. */
    readonly reads = false,
  ) {
    this.streams = new VectorPool(maxRows * (longest - shared.length + 1));
    this.own = KeyCache.withRoom(runtime.keyShape, maxRows, roundUp(longest - shared.length, GROWTH));
  }

  get rows(): Row[] {
    return this.members.map(({ row }) => row);
  }

  /** How many of a row's tokens have run, with the shared ones. */
  lengthOf(row: Row): number {
    return this.shared.length + this.members[this.placeOf(row)]!.length;
  }

  /** A copy of a row's keys past the shared prefix. */
  keysOf(row: Row): KeyCache {
    return this.own.fromRow(this.placeOf(row)).slice(0, this.lengthOf(row) - this.shared.length);
  }

  /** `path` holds the keys of the row's first `length` tokens. */
  add(row: Row, path: KeyCache, length: number): void {
    const start = this.shared.length;
    this.reserve(length - start);
    this.own.write({ row: this.members.length }, path, { start }, length - start);
    this.members.push({ row, length: length - start });
  }

  /** Adds a row with the same past as one that is here. */
  fork(row: Row, copy: Row): void {
    const place = this.placeOf(row);
    const { length } = this.members[place]!;
    this.own.write({ row: this.members.length }, this.own, { row: place }, length);
    this.members.push({ row: copy, length });
  }

  /** Removes a row, and moves the last row into its place. */
  remove(row: Row): void {
    const gap = this.placeOf(row);
    const last = this.members.pop()!;
    if (last.row === row) return;
    this.own.write({ row: gap }, this.own, { row: this.members.length }, last.length);
    this.members[gap] = last;
  }

  /** Feeds each row a token, and returns each row's logits for the next, and that token's [layers, hidden]. */
  async step(tokens: readonly number[]): Promise<readonly RowOutput[]> {
    const { members, shared, reads, runtime } = this;
    this.reserve(Math.max(...members.map(({ length }) => length)) + 1);
    const all: RowOutput[] = [];
    while (all.length < members.length) {
      const first = all.length;
      const part = members.slice(first, this.endOfCall(first));
      const own = this.own.fromRow(first);
      const { keys, logits, pooled } = await runtime.run({
        rows: part.length,
        tokens: Int32Array.from(tokens.slice(first, first + part.length)),
        positions: Int32Array.from(part, ({ length }) => shared.length + length),
        shared,
        own,
        pool: reads ? identity(part.length) : new Float32Array(part.length),
        logitsAt: range(part.length),
        edited: part.map(({ row: { edits = [] }, length }, offset) => {
          const start = shared.length + length;
          return { edits, start, end: start + 1, offset };
        }),
      });
      for (const [row, member] of part.entries())
        own.write({ row, start: member.length++ }, keys, { row }, 1);
      for (const [row, next] of rowsOf(withRows(logits!, part.length)).entries()) {
        const stream = reads ? this.streams.copyOf(pooled!, runtime.layerCount, part.length, row) : undefined;
        all.push({ logits: next, stream });
      }
      if (pooled) freeNow(pooled);
    }
    return all;
  }

  /** One call takes every row, unless they must lie end to end. */
  private endOfCall(first: number): number {
    const { members, runtime, shared } = this;
    if (runtime.sharing !== "packed") return members.length;
    let free = Math.min(PACKED_KEYS, runtime.room! - shared.length);
    let end = first;
    do free -= members[end++]!.length + 1;
    while (end < members.length && members[end]!.length < free);
    return end;
  }

  private placeOf(row: Row): number {
    return this.members.findIndex((member) => member.row === row);
  }

  private reserve(length: number): void {
    if (length > this.own.capacity) this.own = this.own.grown(roundUp(length, GROWTH));
  }
}
