// How scores become colours, and which stretches of text take them.

import { sum } from "../../../base/collections.js";
import type { Item } from "./items.js";

/** The scores that get the strongest colours, on every token of every transcript. */
export interface ColourScale {
  readonly low: number;
  readonly high: number;
}

/** The share of scores that is clipped at each end, so that outliers do not stretch the scale. */
const OUTLIERS = 0.005;

export function scaleOf(ranked: readonly Item[]): ColourScale {
  const scores = ranked.flatMap(({ score }) => score ?? []);
  const skipped = Math.floor(OUTLIERS * scores.length);
  const [high = 0, low = 0] = [scores[skipped], scores.at(-1 - skipped)];
  return high > low ? { low, high } : { low: low - 1, high: high + 1 };
}

/** A diverging scale: blue below the middle, transparent at it, and orange above it. `weight` fades it. */
export function colourOf({ low, high }: ColourScale, score: number, weight = 1): string {
  const offset = (2 * (score - low)) / (high - low) - 1;
  const strength = Math.round(100 * weight * Math.min(1, Math.abs(offset)));
  return `color-mix(in srgb, var(${offset > 0 ? "--high" : "--low"}) ${strength}%, transparent)`;
}

/** A stretch of text, by character offsets, and the tokens in it. */
export interface TokenSpan {
  readonly start: number;
  readonly end: number;
  /** The mean of its tokens' scores. */
  readonly score: number;
  readonly tokens: number;
  /** For an attention probe: its share of the attention, and that beside the most that any token has. */
  readonly attention?: { readonly share: number; readonly weight: number };
}

const graphemes = new Intl.Segmenter();

/** A span for each token, except that tokens which share a grapheme, such as the bytes of an emoji, are joined. */
export function tokenSpans(
  pieces: readonly string[],
  scores: readonly number[],
  attention?: readonly number[],
): TokenSpan[] {
  const most = attention?.reduce((a, b) => Math.max(a, b), 0) || 1;
  const text = pieces.join("");
  const segments = graphemes.segment(text);
  const spans: TokenSpan[] = [];
  let [start, end, first] = [0, 0, 0];
  for (const [index, piece] of pieces.entries()) {
    end += piece.length;
    const splitsCharacter = piece === "" || (end < text.length && segments.containing(end)!.index !== end);
    if (splitsCharacter) continue;
    const tokens = index + 1 - first;
    const share = attention && sum(attention.slice(first, index + 1));
    spans.push({
      start,
      end,
      score: sum(scores.slice(first, index + 1)) / tokens,
      tokens,
      ...(share !== undefined && { attention: { share, weight: Math.min(1, share / most) } }),
    });
    [start, first] = [end, index + 1];
  }
  return spans;
}
