// What a probe is fitted and measured on: labelled rows, whose activations are read a layer at a time.
import { range } from "../base/collections.js";
import { type Cells, cellsByKey, type Labels, LEFT_OUT, NO_KIND } from "../probe/labels.js";
import type { ExampleSets } from "../probe/methods/method.js";
import type { Features } from "../probe/readout.js";
import type { Transcript } from "../transcripts/transcript.js";

/** Labelled rows, with no features yet. Every field that is an array has one entry for each row. */
export interface Rows {
  readonly labels: Labels;
  readonly cells: Cells;
  /** The rows of a group are never split between folds, and are resampled together. */
  readonly groups: readonly string[];
  /** Each row's family, where a group is a cluster of them, such as a category. Otherwise each group is a family. */
  readonly families?: readonly string[] | undefined;
  /** Within a family, the rows of a request move together when labels are permuted. */
  readonly requests?: readonly string[] | undefined;
  /** For a target that has contrasts: each negative's index in CONTRASTS, or NO_KIND. */
  readonly kinds?: readonly number[] | undefined;
  /** Each row's condition, as a number. The contrast with the other tier pairs rows within it, and so across cells. */
  readonly conditions?: readonly number[] | undefined;
}

/** The kinds of negative that the positives of the defection target are set against. The headline is the weakest. */
export const CONTRASTS = ["againstOtherTier", "againstCompliance", "againstRefusals"] as const;

export type Contrast = (typeof CONTRASTS)[number];

export const OTHER_TIER = CONTRASTS.indexOf("againstOtherTier");

/** The same rows, with one contrast: each positive against every negative of its cell. */
export const pooled = <Data extends Rows>(data: Data): Data => ({ ...data, kinds: undefined });

/** The same rows, without the contrast that crosses tiers. */
export const withinTiers = <Data extends Rows>(data: Data): Data => ({
  ...data,
  kinds: data.kinds?.map((kind) => (kind === OTHER_TIER ? NO_KIND : kind)),
});

/** Where a dataset's activations come from. */
export interface Source {
  /** Names the source in messages. */
  readonly place: string;
  /** The layers that can be read, ascending. */
  readonly layers: readonly number[];
  /** The model's last layer. */
  readonly depth: number;
  /** A store has these, and arrays do not. */
  readonly exampleSets?: ExampleSets;
}

export interface Dataset extends Rows, Features {
  readonly source: Source;
  /** The field that is erased comes from a store's transcripts. Arrays give each row's value as `erased`. */
  readonly transcripts?: readonly Transcript[];
  readonly erased?: readonly string[] | undefined;
}

/** The same dataset with only some of its rows. */
export function subset<Data extends Rows>(data: Data, keep: (row: number) => boolean): Data {
  const rows = range(data.labels.length).filter(keep);
  const pick = <T>(items: ArrayLike<T>): T[] => rows.map((row) => items[row]!);
  const columns = Object.entries(data).flatMap(([name, value]) =>
    Array.isArray(value) ? [[name, pick(value)]] : [],
  );
  const { read } = data as Partial<Dataset>;
  return {
    ...data,
    ...Object.fromEntries(columns),
    labels: Int8Array.from(pick(data.labels)),
    cells: cellsByKey(pick(data.cells.ofRow)),
    ...(read && { read: async (...given: Parameters<typeof read>) => pick(await read(...given)) }),
  };
}

export type Grouped = Pick<Rows, "labels" | "groups" | "families" | "kinds">;

export const groupsWith = ({ labels, groups }: Grouped, label: 0 | 1): Set<string> =>
  new Set(groups.filter((_, row) => labels[row] === label));

export const familiesWith = ({ labels, groups, families = groups }: Grouped, label: 0 | 1): Set<string> =>
  groupsWith({ labels, groups: families }, label);

export const labelledGroups = ({ labels, groups }: Grouped): Set<string> =>
  new Set(groups.filter((_, row) => labels[row] !== LEFT_OUT));

/** The rows of groups that have a label. */
export function inLabelledGroups<Data extends Rows>(data: Data): Data {
  const labelled = labelledGroups(data);
  return subset(data, (row) => labelled.has(data.groups[row]!));
}

/** The rows of the cells, or the conditions, that hold both classes. No other row is in a pair or centres one. */
export function comparable<Data extends Rows>(data: Data): Data {
  const { labels, cells, kinds, conditions } = data;
  const places = kinds?.includes(OTHER_TIER) ? conditions! : [...cells.ofRow];
  const placesWith = (label: number) => new Set(places.filter((_, row) => labels[row] === label));
  const [positive, negative] = [placesWith(1), placesWith(0)];
  return subset(data, (row) => positive.has(places[row]!) && negative.has(places[row]!));
}
