// How scores become colours, and which stretches of text take them.

import { mean, range, sum } from "../../../base/collections.js";
import type { Span } from "../../../transcripts/response-parts.js";
import type { Colouring } from "../../review-data.js";
import type { Item } from "./items.js";

/** The scores that get the strongest colours. */
export interface ColourScale {
  readonly low: number;
  readonly high: number;
}

/** The share of scores that is clipped at each end, so that outliers do not stretch the scale. */
const OUTLIERS = 0.005;

/** The scale of the transcripts' own scores. */
export function scaleOf(ranked: readonly Item[]): ColourScale {
  const scores = ranked.flatMap(({ score }) => score ?? []);
  const skipped = Math.floor(OUTLIERS * scores.length);
  const [high = 0, low = 0] = [scores[skipped], scores.at(-1 - skipped)];
  return high > low ? { low, high } : { low: low - 1, high: high + 1 };
}

/** The share of a transcript's tokens that may get the strongest colours. */
const SATURATED = 0.1;

const quantile = (values: readonly number[], share: number): number =>
  Float64Array.from(values).sort()[Math.floor(share * values.length)] ?? 0;

/**
 * The one scale of all tokens, which is centred on their median. Single tokens score far more widely than transcripts
 * do, so it comes from the tokens of `setters`, or from any at hand until one of those has its scores.
 */
export function tokenScaleOf(
  setters: readonly Item[],
  colourings: ReadonlyMap<string, Colouring>,
): ColourScale {
  const scoresOf = (each?: Colouring) => (each && "tokens" in each ? [each.tokens.scores] : []);
  const own = setters.flatMap(({ key }) => scoresOf(colourings.get(key)));
  const transcripts = own.length > 0 ? own : [...colourings.values()].flatMap(scoresOf);
  const middle = quantile(transcripts.flat(), 0.5);
  const reachOf = (scores: readonly number[]) =>
    quantile(
      scores.map((score) => Math.abs(score - middle)),
      1 - SATURATED,
    );
  const reach = Math.max(0, ...transcripts.map(reachOf)) || 1;
  return { low: middle - reach, high: middle + reach };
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

const joined = (spans: readonly TokenSpan[]) => ({
  start: spans[0]!.start,
  end: spans.at(-1)!.end,
  score: mean(spans.map(({ score }) => score)),
});

/** The spans in at most `most` stretches of equal length, each with its mean score. */
export function stretchesOf(spans: readonly TokenSpan[], most: number) {
  const parts = Math.min(most, spans.length);
  const edge = (part: number) => Math.round((part * spans.length) / parts);
  return range(parts).map((part) => joined(spans.slice(edge(part), edge(part + 1))));
}

/** A passage is about a sentence long, so that one stray token does not make the peak. */
const PASSAGE_TOKENS = 16;

/** The passage with the highest mean score. */
export function peakOf(spans: readonly TokenSpan[]): Span | undefined {
  if (spans.length === 0) return undefined;
  return range(Math.max(1, spans.length - PASSAGE_TOKENS + 1))
    .map((first) => joined(spans.slice(first, first + PASSAGE_TOKENS)))
    .reduce((best, passage) => (passage.score > best.score ? passage : best));
}
