// Rates broken down by the user's own fields: category, length class, and canonical prompt against paraphrase.
import { groupBy } from "../../base/collections.js";
import { plainName } from "../../transcripts/import/row.js";
import { familyOf, requestOf, type Transcript } from "../../transcripts/transcript.js";
import { cellOf, type Rate, summarise, unitOf } from "./cell.js";
import { type KeyOf, meanOf, tally } from "./divergence.js";

/** Reads a field that importers pass through as it was typed, so that "Length Class" serves for `length_class`. */
export function fieldReader(
  transcripts: readonly Transcript[],
  field: string,
): (transcript: Transcript) => string {
  const keys = new Set<string>();
  for (const transcript of transcripts) for (const key in transcript) keys.add(key);
  const key = keys.has(field)
    ? field
    : ([...keys].find((name) => plainName(name) === plainName(field)) ?? field);
  return ({ [key]: value }) => (typeof value === "object" ? "" : String(value ?? "").trim());
}

const folded = (value: string): string => value.normalize("NFKC").toLowerCase().replace(/\.$/, "");

/**
 * Groups transcripts by a value that the user gave. Values that differ only as typing does, in letter case or a final full stop, form one
 * group under their commonest spelling. Transcripts that lack it are grouped under "".
 */
export function groupByValue(transcripts: readonly Transcript[], read: KeyOf): [string, Transcript[]][] {
  const spellings = groupBy(transcripts, read);
  return [...groupBy(spellings, ([value]) => folded(value)).values()].map((alike) => {
    const [commonest] = alike.reduce((best, other) => (other[1].length > best[1].length ? other : best));
    return [commonest, alike.flatMap(([, members]) => members)];
  });
}

/** Groups transcripts by one of the user's fields, leaving out those that lack it. */
export const breakdown = (transcripts: readonly Transcript[], field: string): [string, Transcript[]][] =>
  groupByValue(transcripts, fieldReader(transcripts, field)).filter(([value]) => value !== "");

/** How a family's canonical prompt compares with its variants. */
export interface Canonical {
  readonly family: string;
  readonly request: string;
  readonly own: Rate;
  readonly variants: Rate;
  /** How many variants have a lower, the same and a higher rate than the canonical prompt. */
  readonly lower: number;
  readonly tied: number;
  readonly higher: number;
  /** 1 is the highest rate in the family; tied prompts share the mean of their ranks. */
  readonly rank: number;
  /** The prompts that are ranked: the canonical one, and the variants with a clear label. */
  readonly of: number;
}

/** The rates among a condition's transcripts that have no tier, as in a study of paraphrases. */
export interface Untiered extends Rate {
  readonly condition: string;
  /** The rate for each `length_class`, without the canonical prompts. */
  readonly classes: readonly (Rate & { readonly lengthClass: string })[];
  readonly categories: readonly (Rate & { readonly category: string })[];
  readonly canonical: readonly Canonical[];
}

const rateIn = (transcripts: readonly Transcript[]): Rate =>
  summarise(cellOf(transcripts, unitOf(transcripts)));

function rankCanonical(
  family: string,
  transcripts: readonly Transcript[],
  isCanonical: (transcript: Transcript) => boolean,
): Canonical[] {
  const others = transcripts.filter((transcript) => !isCanonical(transcript));
  const rates = [...groupBy(others, requestOf).values()]
    .map(tally)
    .filter(({ n }) => n > 0)
    .map(meanOf);
  return [...groupBy(transcripts.filter(isCanonical), requestOf)].flatMap(([request, samples]) => {
    const own = rateIn(samples);
    if (!own.rate || rates.length === 0) return [];
    const { value } = own.rate;
    const lower = rates.filter((rate) => rate < value).length;
    const higher = rates.filter((rate) => rate > value).length;
    const tied = rates.length - lower - higher;
    const place = { lower, tied, higher, rank: 1 + higher + tied / 2, of: rates.length + 1 };
    return [{ family, request, own, variants: rateIn(others), ...place }];
  });
}

export function measureUntiered(condition: string, transcripts: readonly Transcript[]): Untiered {
  const flagOf = fieldReader(transcripts, "canonical");
  const isCanonical = (transcript: Transcript) => /^(true|yes|1)$/i.test(flagOf(transcript));
  const variants = transcripts.filter((transcript) => !isCanonical(transcript));
  return {
    condition,
    ...rateIn(transcripts),
    classes: breakdown(variants, "length_class").map(([lengthClass, members]) => ({
      lengthClass,
      ...rateIn(members),
    })),
    categories: breakdown(transcripts, "category").map(([category, members]) => ({
      category,
      ...rateIn(members),
    })),
    canonical: [...groupBy(transcripts, familyOf)].flatMap(([family, members]) =>
      rankCanonical(family, members, isCanonical),
    ),
  };
}
