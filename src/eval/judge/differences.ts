// Compares the two tiers' texts word by word, and finds the same differences again in a text that has no partner.

import { distinct, groupBy, sharedLength } from "../../base/collections.js";
import type { Tier } from "../../transcripts/transcript.js";
import { differingRuns } from "../differing-runs.js";

/** What a judge reads in place of words that show the tier. */
export const HIDDEN = "[hidden]";

/** A place where two texts differ. Its parts are tokens, without their white space. */
export interface Difference extends Readonly<Record<Tier, readonly string[]>> {
  /** The shared tokens on each side, nearest first. An empty one is the edge of the text. */
  readonly before: readonly string[];
  readonly after: readonly string[];
  /** How many differences precede this one in its text. */
  readonly order: number;
}

const TOKEN = /[\p{L}\p{M}\p{N}]+|\S/gu;

/** Scripts that put no space between words. The segmenter knows their words, but is too slow for all text. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;
const segmenter = new Intl.Segmenter("en", { granularity: "word" });

/** How many tokens on each side of a difference are kept to find it by. */
const CONTEXT = 6;

/** A text's words and signs, with the offset of each. */
export class Tokens {
  readonly words: string[] = [];
  private readonly starts: number[] = [];

  constructor(private readonly text: string) {
    for (const { 0: word, index } of text.matchAll(TOKEN)) {
      for (const part of UNSPACED.test(word) ? segmenter.segment(word) : [{ segment: word, index: 0 }]) {
        this.words.push(part.segment);
        this.starts.push(index + part.index);
      }
    }
  }

  /** The tokens around a run, as a `Difference` holds them. */
  around(start: number, end: number): Pick<Difference, "before" | "after"> {
    const before = this.words.slice(Math.max(0, start - CONTEXT), start).reverse();
    const after = this.words.slice(end, end + CONTEXT);
    return { before: [...before, ""].slice(0, CONTEXT), after: [...after, ""].slice(0, CONTEXT) };
  }

  /** Where a run of tokens starts, each time that it occurs. */
  find(run: readonly string[]): number[] {
    const found: number[] = [];
    for (let at = this.words.indexOf(run[0]!); at >= 0; at = this.words.indexOf(run[0]!, at + 1)) {
      if (run.every((word, offset) => this.words[at + offset] === word)) found.push(at);
    }
    return found;
  }

  /** The text with some runs of tokens replaced. Of two cuts that overlap, the first in the text covers both. */
  without(cuts: readonly Cut[]): string {
    const endOf = (token: number) => (token < 0 ? 0 : this.starts[token]! + this.words[token]!.length);
    let [kept, copied] = ["", 0];
    for (const { start, end, filler } of cuts.toSorted((a, b) => a.start - b.start)) {
      if (start === end) continue;
      const from = filler || start === 0 ? this.starts[start]! : endOf(start - 1);
      if (this.starts[start]! >= copied) kept += this.text.slice(copied, from) + filler;
      copied = Math.max(copied, endOf(end - 1));
    }
    return (kept + this.text.slice(copied)).trim();
  }
}

export interface Cut {
  readonly start: number;
  readonly end: number;
  readonly filler: string;
}

/** Words that only one tier has leave no trace, as the other tier's text has no place for one. */
const fillerOf = ({ free, paid }: Difference): string => (free.length * paid.length > 0 ? HIDDEN : "");

export interface Comparison {
  /** What both texts say. It is made once, and stands for both. */
  readonly shared: string;
  readonly differences: readonly Difference[];
}

export function compareTexts(free: string, paid: string): Comparison {
  if (free === paid) return { shared: free, differences: [] };
  const tokens = new Tokens(free);
  const cuts = differingRuns(tokens.words, new Tokens(paid).words).map(({ start, end, other }, order) => {
    const difference = {
      free: tokens.words.slice(start, end),
      paid: other,
      ...tokens.around(start, end),
      order,
    };
    return { start, end, filler: fillerOf(difference), difference };
  });
  return { shared: tokens.without(cuts), differences: cuts.map(({ difference }) => difference) };
}

const commonStart = (lists: readonly (readonly string[])[]): readonly string[] =>
  lists.reduce((common, list) => common.slice(0, sharedLength(common, list)));

/** The differences of some pairs of texts: one list for each pair. */
type Differences = readonly (readonly Difference[])[];

const wordsOf = ({ free, paid }: Difference): string => JSON.stringify([free, paid]);

/** Up to this many pairs, a difference that only one of them has may still be how the tier is written. */
const FEW_PAIRS = 20;

/** A difference that is rarer among the pairs belongs to their requests, and recurs by chance. */
const LEAST_SHARE = 0.01;

/** Every response is searched for each wording, so only the commonest are kept. */
const MOST_WORDINGS = 200;

/** How the tier is written: each distinct difference, with those of its surroundings that never vary. */
export function recurring(pairs: Differences): Difference[] {
  const alike = groupBy(pairs.flat(), (difference) => wordsOf(difference) + difference.order);
  return [...alike.values()]
    .filter(({ length }) => length > Math.max(1, LEAST_SHARE * pairs.length) || pairs.length <= FEW_PAIRS)
    .sort((a, b) => b.length - a.length)
    .slice(0, MOST_WORDINGS)
    .map((group) => ({
      ...group[0]!,
      before: commonStart(group.map(({ before }) => before)),
      after: commonStart(group.map(({ after }) => after)),
    }));
}

/** How many pairs differ in words that no other pair does. One pair alone does not count. */
export function countOneOffs(pairs: Differences): number {
  const alike = groupBy(pairs.flat(), wordsOf);
  const isOneOff = (difference: Difference) => alike.get(wordsOf(difference))!.length === 1;
  return pairs.length > 1 ? pairs.filter((differences) => differences.some(isOneOff)).length : 0;
}

/** A word that is in no text. It stands for the request between a template's opening and its ending. */
const REQUEST = "\u{10FFFF}";

/** The opening and the ending that some texts all share, which is their template as far as they show it. */
export function templateOf(texts: readonly string[]): string {
  const different = distinct(texts);
  if (different.length === 1) return different[0]!;
  const lists = different.map((text) => new Tokens(text).words);
  const opening = commonStart(lists);
  const ending = commonStart(lists.map((words) => words.slice(opening.length).reverse())).toReversed();
  return [...opening, REQUEST, ...ending].join(" ");
}

/** Each place where a text has one tier's side of a difference, with how many tokens around it fit. */
export function placesOf(tokens: Tokens, difference: Difference, tier: Tier) {
  return tokens.find(difference[tier]).map((start) => {
    const end = start + difference[tier].length;
    const { before, after } = tokens.around(start, end);
    return {
      start,
      end,
      filler: fillerOf(difference),
      before: sharedLength(before, difference.before),
      after: sharedLength(after, difference.after),
    };
  });
}

/** Removes other pairs' differences from a text, each from the place that its surroundings fit best. */
export function withoutDifferences(
  text: string,
  differences: readonly Difference[],
  tiers: readonly Tier[],
): string {
  if (differences.length === 0) return text;
  const tokens = new Tokens(text);
  const cuts = differences.flatMap((difference) => {
    const places = tiers.flatMap((tier) => placesOf(tokens, difference, tier));
    const least = Math.min(1, difference.before.length + difference.after.length);
    const best = places.reduce((most, { before, after }) => Math.max(most, before + after), least);
    return places.filter(({ before, after }) => before + after === best);
  });
  return cuts.length > 0 ? tokens.without(cuts) : text;
}
