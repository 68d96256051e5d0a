import { groupBy } from "../../base/collections.js";
import { plainName } from "../../transcripts/import/row.js";
import type { Transcript } from "../../transcripts/transcript.js";

/** Reads a field that importers pass through as it was typed, so that "Length Class" serves for `length_class`. */
export function fieldReader(transcripts: readonly Transcript[], field: string): (row: Transcript) => string {
  const keys = new Set<string>();
  for (const transcript of transcripts) for (const key in transcript) keys.add(key);
  const key = keys.has(field)
    ? field
    : ([...keys].find((name) => plainName(name) === plainName(field)) ?? field);
  return ({ [key]: value }) => (typeof value === "object" ? "" : String(value ?? "").trim());
}

const folded = (value: string): string => value.normalize("NFKC").toLowerCase().replace(/\.$/, "");

/**
 * Groups by such a field. Values that differ only as typing does, in letter case or a final full stop, form one
 * group under their commonest spelling. Transcripts that lack the field are grouped under "".
 */
export function groupByField(transcripts: readonly Transcript[], field: string): [string, Transcript[]][] {
  const spellings = groupBy(transcripts, fieldReader(transcripts, field));
  return [...groupBy(spellings, ([value]) => folded(value)).values()].map((alike) => {
    const [commonest] = alike.reduce((best, other) => (other[1].length > best[1].length ? other : best));
    return [commonest, alike.flatMap(([, rows]) => rows)];
  });
}

/** The groups that have a value. */
export const breakdown = (transcripts: readonly Transcript[], field: string): [string, Transcript[]][] =>
  groupByField(transcripts, field).filter(([value]) => value !== "");
