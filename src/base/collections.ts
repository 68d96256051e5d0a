/** The whole numbers below `length`. A loop is several times quicker than `Array.from`. */
export function range(length: number): number[] {
  const numbers: number[] = [];
  for (let next = 1; next <= length; next++) numbers.push(next - 1);
  return numbers;
}

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

export const mean = (values: ArrayLike<number> & Iterable<number>): number => sum(values) / values.length;

/** V8 hashes a longer string by its length alone. */
const LONGEST_HASHED = 16_383;

/** The key that a `TextMap` holds in place of a long text. */
class LongText {
  constructor(readonly text: string) {}
}

/** A node of a PATRICIA trie: texts of one length, sorted by their character at a place where they differ. */
interface Fork {
  readonly at: number;
  readonly branches: Map<number, Fork | LongText>;
}

/** The first place at which two texts of one length differ. Bisection leaves the comparing to native code. */
function firstDifference(a: string, b: string): number {
  let [start, end] = [0, a.length];
  while (end - start > 1) {
    const middle = (start + end) >>> 1;
    if (a.slice(start, middle) === b.slice(start, middle)) start = middle;
    else end = middle;
  }
  return start;
}

/**
 * A Map for keys that may be a user's or a model's text. A plain Map or Set takes quadratic time on long texts of equal
 * length, such as a system prompt that ends in an id. This one finds a text with one comparison.
 */
export class TextMap<K, V> extends Map<K, V> {
  readonly #byLength: Fork["branches"] = new Map();

  constructor(entries: Iterable<readonly [K, V]> = []) {
    super();
    for (const [key, value] of entries) this.set(key, value);
  }

  /** The key under which an entry is held. Only `adding` makes room for a long text that is new. */
  #held(key: K, adding = false): K {
    if (typeof key !== "string" || key.length <= LONGEST_HASHED) return key;
    let [branches, branch] = [this.#byLength, key.length];
    let node = branches.get(branch);
    while (node && !(node instanceof LongText)) {
      [branches, branch] = [node.branches, key.charCodeAt(node.at)];
      node = branches.get(branch);
    }
    if (node?.text === key) return node as K;
    const leaf = new LongText(key);
    if (adding && node) {
      const at = firstDifference(node.text, key);
      const both = [node, leaf].map((each) => [each.text.charCodeAt(at), each] as const);
      branches.set(branch, { at, branches: new Map(both) });
    } else if (adding) branches.set(branch, leaf);
    return leaf as K;
  }

  override get(key: K): V | undefined {
    return super.get(this.#held(key));
  }

  override has(key: K): boolean {
    return super.has(this.#held(key));
  }

  override set(key: K, value: V): this {
    return super.set(this.#held(key, true), value);
  }

  /** A long text stays in memory until `clear`. */
  override delete(key: K): boolean {
    return super.delete(this.#held(key));
  }

  override clear(): void {
    this.#byLength.clear();
    super.clear();
  }

  override *entries(): MapIterator<[K, V]> {
    for (const entry of super.entries())
      yield entry[0] instanceof LongText ? [entry[0].text as K, entry[1]] : entry;
  }

  override *keys(): MapIterator<K> {
    for (const [key] of this.entries()) yield key;
  }

  override [Symbol.iterator](): MapIterator<[K, V]> {
    return this.entries();
  }

  override forEach(visit: (value: V, key: K, map: Map<K, V>) => void): void {
    for (const [key, value] of this.entries()) visit(value, key, this);
  }
}

/** Groups keep the order in which their keys first appear. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new TextMap<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Each item once, in the order in which they first appear. Unlike a Set, this is safe for long texts. */
export const distinct = <T>(items: Iterable<T>): T[] => [...groupBy(items, (item) => item).keys()];

/** The length of the longest prefix that two lists have in common. */
export function sharedLength<T>(a: ArrayLike<T>, b: ArrayLike<T>): number {
  const limit = Math.min(a.length, b.length);
  let length = 0;
  while (length < limit && a[length] === b[length]) length++;
  return length;
}

/** Computes the result for each distinct text once. */
export function memoised<T extends {}>(compute: (text: string) => T): (text: string) => T {
  const known = new TextMap<string, T>();
  return (text) => known.get(text) ?? known.set(text, compute(text)).get(text)!;
}
