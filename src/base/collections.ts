export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

export const roundUp = (value: number, multiple: number): number => Math.ceil(value / multiple) * multiple;

export function sum(values: Iterable<number>): number {
  let total = 0;
  for (const value of values) total += value;
  return total;
}

export const mean = (values: ArrayLike<number> & Iterable<number>): number => sum(values) / values.length;

/** Groups keep the order in which their keys first appear. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The length of the longest prefix that two lists have in common. */
export function sharedLength(a: ArrayLike<number>, b: ArrayLike<number>): number {
  const limit = Math.min(a.length, b.length);
  let length = 0;
  while (length < limit && a[length] === b[length]) length++;
  return length;
}

/** Computes the result for each distinct text once. */
export function memoised<T extends {}>(compute: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => known.get(text) ?? known.set(text, compute(text)).get(text)!;
}
