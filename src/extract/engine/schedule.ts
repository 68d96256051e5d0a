// Cuts a prefix tree of sequences into steps. Nothing here knows how a model runs.
import { sum } from "../../base/collections.js";
import type { Edit } from "../../checkpoint/run/edits.js";
import type { Sharing } from "../../checkpoint/run/runtime.js";
import { type Branch, prefixTree } from "./prefix-tree.js";

/** Token positions from `start` up to, but without, `end`. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** A span that is read: as the mean over its tokens, unless `eachToken` keeps them apart. */
export interface ReadSpan extends Span {
  readonly eachToken?: boolean;
}

/** How many vectors some spans give at each layer. */
export const vectorsIn = (spans: readonly ReadSpan[]): number =>
  sum(spans.map(({ start, end, eachToken }) => (eachToken ? end - start : 1)));

export interface Sequence {
  readonly tokens: Int32Array;
  readonly promptLength: number;
  readonly spans: readonly ReadSpan[];
  /** Whether the logits for its next token are wanted. */
  readonly wantsLogits?: boolean;
  /** The tokens whose log-probabilities are wanted. Each follows one of the last `tokens`, and the last follows them all. */
  readonly scored?: Int32Array;
  /** Changes to the residual stream, at layers that the model's taps list in `editAt`. */
  readonly edits?: readonly Edit[];
}

/** The tokens that predict a sequence's `scored` ones, if it has any. */
export const scoredSpans = ({ tokens: { length }, scored }: Sequence): ReadSpan[] =>
  scored ? [{ start: length - scored.length, end: length, eachToken: true }] : [];

/** Consecutive tokens of one branch. It is empty when all of the branch's tokens are an earlier one's. */
export interface Segment extends Span {
  readonly branch: number;
  /** Its tokens before this position were read in an earlier step. */
  readonly readFrom?: number;
}

/** Whether one step may hold several branches. */
export const takesBranches = (sharing: Sharing): boolean => sharing === "tree" || sharing === "packed";

/** Whether a sequence may run on the keys of a prefix that another one computed. */
export const sharesTokens = (sharing: Sharing): boolean => takesBranches(sharing) || sharing === "branch";

export const longestOf = (sequences: readonly Pick<Sequence, "tokens">[]): number =>
  sequences.reduce((longest, { tokens }) => Math.max(longest, tokens.length), 0);

/** The prefix tree that a graph can run. Where it cannot share tokens, every branch starts from the root. */
export function branchesOf<T extends Sequence>(sequences: readonly T[], sharing: Sharing): Branch<T>[] {
  const branches = prefixTree(sequences);
  if (sharesTokens(sharing)) return branches;
  return branches.map(({ sequence }) => ({ sequence, shared: 0 }));
}

/** Cuts the tree, in preorder, into steps. `chunk` bounds a step's tokens wherever the graph lets a sequence be cut. */
export function* schedule(
  branches: readonly Branch<Sequence>[],
  sharing: Sharing,
  chunk: number,
): Generator<Segment[]> {
  let step: Segment[] = [];
  let used = 0;
  for (const [branch, { sequence, shared }] of branches.entries()) {
    const { length } = sequence.tokens;
    if (sharing === "apart" && sequence.promptLength < length) {
      if (step.length > 0) yield step;
      yield [{ branch, start: 0, end: sequence.promptLength }];
      step = [{ branch, start: 0, end: length, readFrom: sequence.promptLength }];
      continue;
    }
    // A repeat joins the step that ran its tokens.
    if (shared === length && step.length > 0) step.push({ branch, start: length, end: length });
    for (let start = shared; start < length; ) {
      // All of a step's tokens pay for the part of its first branch that an earlier step ran, so few branches are cut.
      const waits = used + length - start > chunk && used > chunk / 2;
      if (waits || (step.length > 0 && !takesBranches(sharing))) {
        yield step;
        [step, used] = [[], 0];
      }
      const end = sharesTokens(sharing) ? Math.min(length, start + chunk - used) : length;
      step.push({ branch, start, end });
      used += end - start;
      start = end;
    }
  }
  if (step.length > 0) yield step;
}

/** How many tokens a walk of the tree computes. */
export const tokensToRun = (branches: readonly Branch<Sequence>[], sharing: Sharing): number =>
  sum([...schedule(branches, sharing, Number.POSITIVE_INFINITY)].flat().map(({ start, end }) => end - start));
