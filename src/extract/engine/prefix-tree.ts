// Sorts sequences into a prefix tree. Two sequences share a token if they have the same tokens and edits up to it.
import { createHash } from "node:crypto";
import { groupBy } from "../../base/collections.js";
import type { Edit } from "../../checkpoint/run/edits.js";

interface Edited {
  readonly tokens: Int32Array;
  readonly edits?: readonly Edit[];
}

/**
 * Token sequences in dictionary order, each with the length that it shares with the one before. That is a prefix
 * tree in preorder: a sequence's tokens past `shared` are its own nodes, and the rest are nodes of earlier ones.
 */
export interface Branch<T> {
  readonly sequence: T;
  readonly shared: number;
}

const digests = new WeakMap<Edit, string>();

/** Identifies by content what an edit does to a token that it covers. */
function digestOf(edit: Edit): string {
  if (!digests.has(edit)) {
    const { layer, start, remove = "", along = "", add = "", addEach = "" } = edit;
    const sizes = [remove.length, along.length, add.length];
    const hash = createHash("sha256").update([layer, addEach && start, ...sizes].join());
    digests.set(edit, hash.update(remove).update(along).update(add).update(addEach).digest("base64url"));
  }
  return digests.get(edit)!;
}

/** From this position to the next change, the same edits cover every token. */
interface Change {
  readonly position: number;
  readonly digests: string;
}

/** The positions before `length` at which a sequence's edits change, in order. */
export function editChanges({ tokens, edits = [] }: Edited, length = tokens.length): Change[] {
  const bounds = [...new Set(edits.flatMap(({ start, end }) => [start, end]))];
  return bounds
    .filter((position) => position < length)
    .sort((a, b) => a - b)
    .map((position) => {
      const covering = edits.filter(({ start, end }) => start <= position && position < end);
      return { position, digests: covering.map(digestOf).join() };
    })
    .filter(({ digests }, index, all) => digests !== (all[index - 1]?.digests ?? ""));
}

/** How many of a sequence's first tokens no edit reaches. */
export const uneditedLength = (sequence: Edited): number =>
  editChanges(sequence)[0]?.position ?? sequence.tokens.length;

/** The first position at which two sequences' edits differ. */
function editFork(a: readonly Change[], b: readonly Change[]): number {
  let same = 0;
  while (a[same] && a[same]!.position === b[same]?.position && a[same]!.digests === b[same]!.digests) same++;
  return Math.min(a[same]?.position ?? Infinity, b[same]?.position ?? Infinity);
}

const bytesOf = (tokens: Int32Array) => Buffer.from(tokens.buffer, tokens.byteOffset, tokens.byteLength);

/** Tokens that agree this far are likely to go on agreeing, and native code compares the rest a block at a time. */
const BLOCK = 256;

/** Where two sequences' tokens part, given that they agree up to `from`. */
function tokenFork(a: Int32Array, b: Int32Array, from: number): number {
  const limit = Math.min(a.length, b.length);
  let at = from;
  while (at < limit && a[at] === b[at]) {
    if (++at - from !== BLOCK) continue;
    const [own, other] = [bytesOf(a), bytesOf(b)];
    const agree = (start: number, end: number) => own.compare(other, start, end, start, end) === 0;
    while (at + BLOCK <= limit && agree(4 * at, 4 * (at + BLOCK))) at += BLOCK;
  }
  return at;
}

interface Entry<T> {
  readonly sequence: T;
  readonly changes: readonly Change[];
}

const editsAt = ({ changes }: Entry<unknown>, at: number): string =>
  changes.findLast(({ position }) => position <= at)?.digests ?? "";

/** 0 for the pivot's equals. The sooner a sequence parts from the pivot, the further from it it sorts, on either side. */
function rankOf(entry: Entry<Edited>, pivot: Entry<Edited>, depth: number): number {
  const [own, other] = [entry.sequence.tokens, pivot.sequence.tokens];
  const fork = Math.min(tokenFork(own, other, depth), editFork(entry.changes, pivot.changes));
  const [x, y] = [own[fork] ?? -1, other[fork] ?? -1];
  const side = x !== y || x < 0 ? Math.sign(x - y) : editsAt(entry, fork) < editsAt(pivot, fork) ? -1 : 1;
  return side * (other.length + 1 - fork);
}

/**
 * A string quicksort. Sequences are grouped by where they part from a pivot, and a group is compared only from there on,
 * so a long shared prefix is read once for each sequence. Equal sequences keep their order.
 */
export function prefixTree<T extends Edited>(sequences: readonly T[]): Branch<T>[] {
  const branches: Branch<T>[] = [];
  const entries = sequences.map((sequence) => ({ sequence, changes: editChanges(sequence) }));
  // A group agrees up to `depth`, and its first sequence shares `shared` tokens with the one before the group.
  const pending = [{ group: entries, depth: 0, shared: 0, areEqual: false }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { group, depth, shared, areEqual } = next;
    if (areEqual || group.length < 2) {
      for (const [at, { sequence }] of group.entries())
        branches.push({ sequence, shared: at === 0 ? shared : depth });
      continue;
    }
    const pivot = group[group.length >> 1]!;
    const ranked = groupBy(group, (entry) => rankOf(entry, pivot, depth));
    const depthOf = (rank: number) => pivot.sequence.tokens.length + 1 - Math.max(1, Math.abs(rank));
    const lastFirst = [...ranked.keys()].sort((a, b) => b - a);
    for (const [at, rank] of lastFirst.entries()) {
      const before = lastFirst[at + 1];
      pending.push({
        group: ranked.get(rank)!,
        depth: depthOf(rank),
        shared: before === undefined ? shared : Math.min(depthOf(rank), depthOf(before)),
        areEqual: rank === 0,
      });
    }
  }
  return branches;
}

/** The tree of the sequences that pass a test. */
export function subtree<T>(tree: readonly Branch<T>[], keeps: (sequence: T) => boolean): Branch<T>[] {
  let least = 0;
  return tree.flatMap(({ sequence, shared }) => {
    least = Math.min(least, shared);
    if (!keeps(sequence)) return [];
    const branch = { sequence, shared: least };
    least = Infinity;
    return branch;
  });
}

/** Groups the prompts that a model continues alike: their tokens are the same, and so are their edits, past the end too. */
export function identicalSets<T extends Edited & { promptLength: number }>(prompts: readonly T[]): T[][] {
  let run = 0;
  const sets = groupBy(prefixTree(prompts), ({ sequence, shared }) => {
    // A sequence sorts before all that it begins, so one that has no token of its own equals the one before.
    if (shared < sequence.tokens.length) run++;
    return JSON.stringify([run, sequence.promptLength, editChanges(sequence, Infinity).map(Object.values)]);
  });
  return [...sets.values()].map((set) => set.map(({ sequence }) => sequence));
}
