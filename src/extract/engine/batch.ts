import { range, roundUp } from "../../base/collections.js";
import type { Edit } from "../../checkpoint/run/edits.js";
import { KeyCache, type Prefix } from "../../checkpoint/run/key-cache.js";
import type { Runtime } from "../../checkpoint/run/runtime.js";
import { rowsOf, withRows } from "../../math/linear-algebra.js";

/** Room for a row's own keys grows by this many tokens at a time, as a step attends to all of the room. */
const GROWTH = 16;

/** In a packed call each row attends over all rows' own keys, so past this many keys a second call is quicker. */
const PACKED_KEYS = 6144;

/** Rows that advance one token a step behind a shared prefix. Rows may join and leave between steps. */
export class Batch<Row extends { readonly edits?: readonly Edit[] }> {
  private readonly members: { readonly row: Row; length: number }[] = [];
  private own: KeyCache;

  constructor(
    private readonly runtime: Runtime,
    private readonly shared: Prefix,
    maxRows: number,
    longest: number,
  ) {
    this.own = KeyCache.withRoom(runtime.keyShape, maxRows, roundUp(longest - shared.length, GROWTH));
  }

  get rows(): Row[] {
    return this.members.map(({ row }) => row);
  }

  get isFull(): boolean {
    return this.members.length === this.own.rows;
  }

  /** `path` holds the keys of the row's first `length` tokens. */
  add(row: Row, path: KeyCache, length: number): void {
    const start = this.shared.length;
    this.reserve(length - start);
    this.own.write({ row: this.members.length }, path, { start }, length - start);
    this.members.push({ row, length: length - start });
  }

  /** Removes a row, and moves the last row into its place. */
  remove(row: Row): void {
    const gap = this.members.findIndex((member) => member.row === row);
    const last = this.members.pop()!;
    if (last.row === row) return;
    this.own.write({ row: gap }, this.own, { row: this.members.length }, last.length);
    this.members[gap] = last;
  }

  /** Feeds each row a token, and returns each row's logits for the next. */
  async step(tokens: readonly number[]): Promise<readonly Float32Array[]> {
    const { members, shared } = this;
    this.reserve(Math.max(...members.map(({ length }) => length)) + 1);
    const all: Float32Array[] = [];
    while (all.length < members.length) {
      const first = all.length;
      const part = members.slice(first, this.endOfCall(first));
      const own = this.own.fromRow(first);
      const { keys, logits } = await this.runtime.run({
        rows: part.length,
        tokens: Int32Array.from(tokens.slice(first, first + part.length)),
        positions: Int32Array.from(part, ({ length }) => shared.length + length),
        shared,
        own,
        pool: new Float32Array(part.length),
        logitsAt: range(part.length),
        edited: part.map(({ row: { edits = [] }, length }, offset) => {
          const start = shared.length + length;
          return { edits, start, end: start + 1, offset };
        }),
      });
      for (const [row, member] of part.entries())
        own.write({ row, start: member.length++ }, keys, { row }, 1);
      all.push(...rowsOf(withRows(logits!, part.length)));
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

  private reserve(length: number): void {
    if (length > this.own.capacity) this.own = this.own.grown(roundUp(length, GROWTH));
  }
}
