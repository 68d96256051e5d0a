// Lets checkpoints that are opened one after another, such as adapters of one base, read what they have in common once.

/** What has been read, while any `reusingReads` is under way. */
const shared = { scopes: 0, results: new Map<string, Promise<unknown>>() };

export async function reusingReads<T>(work: () => Promise<T>): Promise<T> {
  shared.scopes++;
  try {
    return await work();
  } finally {
    shared.scopes -= 1;
    if (shared.scopes === 0) shared.results.clear();
  }
}

/** The result of `read`, which is kept inside `reusingReads` unless it fails. `key` must name all that decides it. */
export function reused<T>(key: readonly unknown[], read: () => Promise<T>): Promise<T> {
  if (shared.scopes === 0) return read();
  const name = JSON.stringify(key);
  if (!shared.results.has(name)) {
    const result = read();
    shared.results.set(name, result);
    result.catch(() => shared.results.delete(name));
  }
  return shared.results.get(name) as Promise<T>;
}
