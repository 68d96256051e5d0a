// Sorts sequences into a prefix tree. Two sequences share a token if they have the same tokens and edits up to it.
import { createHash } from "node:crypto";
import { sharedLength } from "../../base/collections.js";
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
    const { layer, start, remove = "", add = "", addEach = "" } = edit;
    const hash = createHash("sha256").update([layer, addEach && start, remove.length, add.length].join());
    digests.set(edit, hash.update(remove).update(add).update(addEach).digest("base64url"));
  }
  return digests.get(edit)!;
}

/** From this position to the next change, the same edits cover every token. */
interface Change {
  readonly position: number;
  readonly digests: string;
}

/** The positions at which a sequence's edits change, in order. */
export function editChanges({ tokens, edits = [] }: Edited): Change[] {
  const bounds = [...new Set(edits.flatMap(({ start, end }) => [start, end]))];
  return bounds
    .filter((position) => position < tokens.length)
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

export function prefixTree<T extends Edited>(sequences: readonly T[]): Branch<T>[] {
  const first = sequences[0]?.tokens ?? new Int32Array();
  // The tokens that all sequences have are compared once, and not again in every comparison.
  const common = sequences.reduce(
    (least, { tokens }) => Math.min(least, sharedLength(first, tokens)),
    Infinity,
  );
  const entries = sequences.map((sequence) => ({
    sequence,
    rest: sequence.tokens.subarray(common),
    changes: editChanges(sequence),
  }));
  type Entry = (typeof entries)[number];
  const forkOf = (a: Entry, b: Entry) =>
    Math.min(common + sharedLength(a.rest, b.rest), editFork(a.changes, b.changes));
  const editsAt = ({ changes }: Entry, at: number) =>
    changes.findLast(({ position }) => position <= at)?.digests ?? "";

  entries.sort((a, b) => {
    const fork = forkOf(a, b);
    const [x, y] = [a.sequence.tokens[fork] ?? -1, b.sequence.tokens[fork] ?? -1];
    if (x !== y || x < 0) return x - y;
    return editsAt(a, fork) < editsAt(b, fork) ? -1 : 1;
  });
  return entries.map((entry, index) => ({
    sequence: entry.sequence,
    shared: index === 0 ? 0 : forkOf(entries[index - 1]!, entry),
  }));
}
