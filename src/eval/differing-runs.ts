import { diffArrays } from "diff";
import { sharedLength } from "../base/collections.js";

/** A diff takes time in the square of its edits. Past this many, all from the first difference to the last is one. */
const MOST_EDITS = 1500;

/** The runs in which two lists differ, as a start and an end in the first and the tokens of the second. */
export function differingRuns<T>(a: readonly T[], b: readonly T[]) {
  const head = sharedLength(a, b);
  const tail = sharedLength(a.slice(head).reverse(), b.slice(head).reverse());
  const [left, right] = [a.slice(head, a.length - tail), b.slice(head, b.length - tail)];
  const changes = diffArrays(left, right, { maxEditLength: MOST_EDITS });
  if (!changes) return [{ start: head, end: a.length - tail, other: right }];
  const runs: { start: number; end: number; other: T[] }[] = [];
  let at = head;
  for (const { added, removed, value } of changes) {
    if ((added || removed) && runs.at(-1)?.end !== at) runs.push({ start: at, end: at, other: [] });
    if (added) runs.at(-1)!.other = value;
    else at += value.length;
    if (removed) runs.at(-1)!.end = at;
  }
  return runs;
}
