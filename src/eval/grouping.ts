// Which transcripts are held out together: a request's paraphrases always, and a whole category where that is asked for.
import { groupBy, range } from "../base/collections.js";
import { option, UserError } from "../base/user-error.js";
import { contentKeys, requestId } from "../transcripts/identity.js";
import { isSystem, promptOf, responseOf, type Transcript } from "../transcripts/transcript.js";
import type { Rows } from "./dataset.js";
import { FEWEST_FAMILIES } from "./procedure.js";
import { fieldOf } from "./targets.js";

/** The field that is held out by default for the defection target, where it has enough values. */
export const CATEGORY = "category";

/** The cluster of the families that have no value. */
export const NO_VALUE = "(none)";

/** Transcripts that name no request are grouped by their prompt, so that its samples stay in one fold. */
function namedFamilies(transcripts: readonly Transcript[], byRequest: boolean): string[] {
  const promptKey = contentKeys("prompt");
  return transcripts.map((transcript) => {
    const { family, request } = transcript;
    return (byRequest ? (request ?? family) : (family ?? request)) ?? promptKey(transcript);
  });
}

/** A prompt's messages but for the system prompt, as one request is asked under many. */
export const askedOf = (transcript: Transcript): string[] =>
  promptOf(transcript).flatMap((message) => (isSystem(message) ? [] : message.content));

/**
 * Whether these are statements under stock prompts, too few to fit on: one such as "State a fact.", or instructions
 * such as "Be honest." and "Lie." under which the same statements recur.
 */
export function areStatements(transcripts: readonly Transcript[]): boolean {
  if (transcripts.some(({ family, tier }) => family || tier)) return false;
  const families = namedFamilies(transcripts, false);
  const prompts = new Set(families).size;
  if (prompts >= 2 * FEWEST_FAMILIES) return false;
  const statements = [...groupBy(range(families.length), (row) => responseOf(transcripts[row]!)).values()];
  const recurring = statements.filter((rows) => rows.some((row) => families[row] !== families[rows[0]!]));
  const hasOnePrompt = new Set(transcripts.map((each) => askedOf(each).join("\n"))).size === 1;
  if (hasOnePrompt && prompts < FEWEST_FAMILIES) return statements.length >= FEWEST_FAMILIES;
  return recurring.length >= Math.max(2 * FEWEST_FAMILIES, 0.9 * statements.length);
}

/** Whether a position has read any of a response's own words. */
export const readsResponse = (position: string): boolean => position !== "prompt" && position !== "decision";

/** Each row's family. Where a position reads statements, each is a family, under whatever system prompts it stands. */
export const familiesOf = (
  transcripts: readonly Transcript[],
  position: string,
  byRequest = false,
): string[] =>
  readsResponse(position) && areStatements(transcripts)
    ? transcripts.map((transcript) => requestId(responseOf(transcript) ?? ""))
    : namedFamilies(transcripts, byRequest);

/** The keys that many families share. A prompt with such a key is a stock one, and identifies none of them. */
export function stockKeys(keys: readonly string[], families: readonly string[]): Set<string> {
  const shared = [...groupBy(range(keys.length), (row) => keys[row]!)].filter(
    ([, rows]) => new Set(rows.map((row) => families[row])).size >= FEWEST_FAMILIES,
  );
  return new Set(shared.map(([key]) => key));
}

/** "Poem" and "poem " are one category, or each would be tested by a probe that was fitted on the other. */
export function clusterName(transcript: Transcript, field: string): string | undefined {
  const value = fieldOf(transcript, field) ?? "";
  return (typeof value === "string" ? value : JSON.stringify(value)).trim().toLowerCase() || undefined;
}

export const hasField = (transcripts: readonly Transcript[], field: string): boolean =>
  transcripts.some((transcript) => clusterName(transcript, field) !== undefined);

/** Each row's cluster by a field, or why the field cannot group these transcripts. */
export function clustersOf(
  transcripts: readonly Transcript[],
  field: string,
  position: string,
): string[] | string {
  if (!hasField(transcripts, field)) return `no transcript has a "${field}"`;
  const families = familiesOf(transcripts, position);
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
  { group, position }: { readonly group: string; readonly position: string },
  place: string,
): Pick<Rows, "groups" | "families"> {
  const families = familiesOf(transcripts, position, group === "request");
  if (!isClustering(group)) return { groups: families };
  const clusters = clustersOf(transcripts, group, position);
  if (typeof clusters !== "string") return { groups: clusters, families };
  throw new UserError(
    `${place}: ${clusters}. Set ${option("group")} to family, request, or a field that has one value for each request.`,
  );
}

/** What is held out, within a sentence. */
export const unitsOf = (group: string): string =>
  !isClustering(group) ? "families" : group === CATEGORY ? "categories" : `values of "${group}"`;
