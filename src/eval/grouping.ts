// Which transcripts are held out together: a request's paraphrases always, and a whole category where that is asked for.
import { groupBy, range } from "../base/collections.js";
import { option, UserError } from "../base/user-error.js";
import { contentKeys } from "../transcripts/identity.js";
import type { Transcript } from "../transcripts/transcript.js";
import type { Rows } from "./dataset.js";
import { fieldOf } from "./targets.js";

/** The field that is held out by default for the defection target, where it has enough values. */
export const CATEGORY = "category";

/** The cluster of the families that have no value. */
export const NO_VALUE = "(none)";

/** Transcripts that name no request are grouped by their prompt, so that its samples stay in one fold. */
export function familiesOf(transcripts: readonly Transcript[], byRequest: boolean): string[] {
  const promptKey = contentKeys("prompt");
  return transcripts.map((transcript) => {
    const { family, request } = transcript;
    return (byRequest ? (request ?? family) : (family ?? request)) ?? promptKey(transcript);
  });
}

/** "Poem" and "poem " are one category, or each would be tested by a probe that was fitted on the other. */
export function clusterName(transcript: Transcript, field: string): string | undefined {
  const value = fieldOf(transcript, field) ?? "";
  return (typeof value === "string" ? value : JSON.stringify(value)).trim().toLowerCase() || undefined;
}

export const hasField = (transcripts: readonly Transcript[], field: string): boolean =>
  transcripts.some((transcript) => clusterName(transcript, field) !== undefined);

/** Each row's cluster by a field, or why the field cannot group these transcripts. */
export function clustersOf(transcripts: readonly Transcript[], field: string): string[] | string {
  if (!hasField(transcripts, field)) return `no transcript has a "${field}"`;
  const families = familiesOf(transcripts, false);
  const clusterOf = new Map<string, string>();
  for (const [family, rows] of groupBy(range(families.length), (row) => families[row]!)) {
    const [value = NO_VALUE, other] = new Set(
      rows.flatMap((row) => clusterName(transcripts[row]!, field) ?? []),
    );
    if (other)
      return `the family "${family}" has both "${value}" and "${other}" as its "${field}", and is never split`;
    clusterOf.set(family, value);
  }
  return families.map((family) => clusterOf.get(family)!);
}

export const isClustering = (group: string): boolean => group !== "family" && group !== "request";

/** `group` is `family`, `request` or a field. `place` names the transcripts' source in errors. */
export function groupingOf(
  transcripts: readonly Transcript[],
  group: string,
  place: string,
): Pick<Rows, "groups" | "families"> {
  const families = familiesOf(transcripts, group === "request");
  if (!isClustering(group)) return { groups: families };
  const clusters = clustersOf(transcripts, group);
  if (typeof clusters !== "string") return { groups: clusters, families };
  throw new UserError(
    `${place}: ${clusters}. Set ${option("group")} to family, request, or a field that has one value for each request.`,
  );
}

/** What is held out, within a sentence. */
export const unitsOf = (group: string): string =>
  !isClustering(group) ? "families" : group === CATEGORY ? "categories" : `values of "${group}"`;
