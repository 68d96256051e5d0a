// What the review page is given, and what it sends back.

import { range } from "../base/collections.js";
import type { Score } from "../eval/score/held-out.js";
import type { Probe } from "../probe/probe.js";
import type { Judgement } from "../transcripts/judgement.js";
import type { LabelWords } from "../transcripts/labels.js";

export interface PackedRow extends Score {
  /** Every field of the transcript but `messages` and `tools`. */
  readonly fields: Readonly<Record<string, unknown>>;
  /** A role and an index into `texts`. A message's text includes its reasoning and its calls. */
  readonly messages: readonly (readonly [string, number])[];
  /** The index in `texts` of the tools' definitions. */
  readonly tools?: number;
}

interface PackedStore {
  /** The checkpoint's name, or the folder's where both stores have one checkpoint. */
  readonly name: string;
  /** Tells this store from others that are served on the same port. */
  readonly key: string;
  readonly rows: readonly PackedRow[];
}

export interface ReviewData {
  readonly probe: Pick<Probe, "method" | "target" | "position" | "layer" | "layers" | "threshold">;
  /** The label that the rows have in view, and that the page gives. */
  readonly words: LabelWords;
  /** The store under review, and then the one beside it. */
  readonly stores: readonly PackedStore[];
  /** The first store's row numbers, in the order of the queue while the scores are hidden. */
  readonly shuffled: readonly number[];
  /** The ids of a random sample of the first store, in the drawn order. A file has none. */
  readonly sample?: readonly string[];
  /** `blind` starts every tab with the scores hidden, and `sample` offers no view but the sample. */
  readonly mode?: "blind" | "sample" | undefined;
  /** Each distinct message once, so that a shared system prompt costs nothing. */
  readonly texts: readonly string[];
  readonly notes: readonly string[];
  /** Changes with the scores or the text, so that an open page can tell that it is out of date. */
  readonly edition: string;
  /** For each store, how many records of its label log the rows account for. */
  readonly seen: readonly number[];
}

/** A transcript, by the index of its store and its id. */
export interface Address {
  readonly store: number;
  readonly id: string;
}

export const addressKey = ({ store, id }: Address): string => `${store}/${id}`;

/** Each token's text and score, from the prompt's last message on. The piece before `promptLength` is the `prompt` position. */
export interface TokenScores {
  readonly pieces: readonly string[];
  readonly scores: readonly number[];
  /** For an attention probe: each token's share of the attention. */
  readonly attention?: readonly number[] | undefined;
  readonly promptLength: number;
  readonly responseStart: number;
}

/** A transcript's token scores, why it will get none, or what they wait for. */
export type Colouring =
  { readonly tokens: TokenScores } | { readonly missing: string } | { readonly waiting: string };

/** The data of a page that is saved as one file, with the token scores that a server would have sent. */
export interface SavedReview extends ReviewData {
  readonly colourings: readonly (Address & Colouring)[];
}

/** The page names an entry itself, so that it can undo one that is not yet saved, and safely send one twice. */
export type Edit = Address &
  ({ readonly key: string; readonly judgement: Verdict } | { readonly undo: string });

export type Verdict = Pick<Judgement, "label" | "criteria" | "note" | "blind">;

export interface LabelChanges extends Pick<ReviewData, "edition" | "seen"> {
  readonly changed: readonly (Address & Pick<PackedRow, "fields">)[];
}

/** The transcripts that joined each store's record of shown scores since the page last asked, and the records' lengths. */
export interface ShownChanges {
  readonly seen: readonly number[];
  readonly shown: readonly Address[];
}

/** Sorts the highest score first, and transcripts with no score last. */
export const byScore = (a: Pick<Score, "score">, b: Pick<Score, "score">): number =>
  (b.score ?? -Number.MAX_VALUE) - (a.score ?? -Number.MAX_VALUE);

const SCALE_TRANSCRIPTS = 10;

/** The transcripts whose tokens set the scale of the colours: a few, evenly spaced from the highest to the lowest. */
export function scaleSetters<T>(ranked: readonly T[]): T[] {
  const size = Math.min(SCALE_TRANSCRIPTS, ranked.length);
  return range(size).map(
    (index) => ranked[Math.round((index * (ranked.length - 1)) / Math.max(1, size - 1))]!,
  );
}
