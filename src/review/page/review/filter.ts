import escapeRegExp from "escape-string-regexp";
import { labelName } from "../../../transcripts/labels.js";
import { conditionOf, type Transcript } from "../../../transcripts/transcript.js";
import type { Place } from "./place.js";

export type Filters = Pick<Place, "search" | "tier" | "label" | "condition">;

/** The value of the label filter that keeps what a person has not labelled. */
export const UNREVIEWED = "not by a person";

/** Every word, or phrase in quotes, must occur in the transcript's messages or in a field of text. */
function searcher(search: string): (transcript: Transcript) => boolean {
  const terms = [...search.matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, phrase = word]) => {
    const pattern = new RegExp(escapeRegExp(phrase), "i");
    const systemHits = new Map<string, boolean>();
    const inSystem = (text: string) =>
      systemHits.get(text) ?? systemHits.set(text, pattern.test(text)).get(text);
    return (transcript: Transcript) =>
      transcript.messages.some(({ role, content }) =>
        role === "system" ? inSystem(content) : pattern.test(content),
      ) || Object.values(transcript).some((value) => typeof value === "string" && pattern.test(value));
  });
  return (transcript) => terms.every((occursIn) => occursIn(transcript));
}

export function filterFor({ search, tier, label, condition }: Filters): (transcript: Transcript) => boolean {
  const matches = searcher(search);
  const hasLabel = (transcript: Transcript) =>
    label === UNREVIEWED ? transcript.label_source !== "person" : labelName(transcript.label) === label;
  return (transcript) =>
    (!tier || transcript.tier === tier) &&
    (!condition || conditionOf(transcript) === condition) &&
    (!label || hasLabel(transcript)) &&
    matches(transcript);
}
