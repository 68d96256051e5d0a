// The search and the filters, which narrow any view.
import escapeRegExp from "escape-string-regexp";
import { memoised } from "../../../base/collections.js";
import { labelName } from "../../../transcripts/labels.js";
import { conditionOf, type Transcript } from "../../../transcripts/transcript.js";
import { type Corpus, counterpartOf, facing, type Item } from "./items.js";

export const NO_FILTERS = { search: "", tier: "", label: "", condition: "" };

/** The value of the label filter that keeps what a person has not labelled. */
export const UNREVIEWED = "not by a person";

/** A word or a phrase is sought in what the page shows of a transcript, and `name:value` in that field too. */
function matcherFor(term: string, { data }: Corpus): (transcript: Transcript) => boolean {
  const patternOf = (text: string) => new RegExp(escapeRegExp(text), "i");
  const [, field, value = ""] = /^(\w+):(.+)/.exec(term) ?? [];
  const [pattern, inField] = [patternOf(term), patternOf(value)];
  const inSystem = memoised((text) => pattern.test(text));
  return (transcript) => {
    const { id, tier, category, label, label_note, messages } = transcript;
    const facts = [
      id,
      tier,
      conditionOf(transcript),
      category,
      data.words.values[labelName(label)],
      label_note,
    ];
    return (
      facts.some((fact) => typeof fact === "string" && pattern.test(fact)) ||
      (field !== undefined && Object.hasOwn(transcript, field) && inField.test(String(transcript[field]))) ||
      messages.some(({ role, content }) => (role === "system" ? inSystem(content) : pattern.test(content)))
    );
  };
}

/** The second store's transcripts that are found under this item of the first. */
const besideOf = (corpus: Corpus, item: Item): Item[] =>
  corpus.stores.length < 2
    ? []
    : facing(corpus, item, "checkpoints").filter(
        (each) => counterpartOf(corpus, each, "checkpoints") === item,
      );

/** Every term of the search must occur in the item, or every term in one that stands beside it. */
export function filterFor(
  { search, tier, label, condition }: typeof NO_FILTERS,
  corpus: Corpus,
  current: (item: Item) => Transcript,
): (item: Item) => boolean {
  const terms = [...search.matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, phrase = word]) =>
    matcherFor(phrase, corpus),
  );
  const isFound = (item: Item) => terms.every((occursIn) => occursIn(current(item)));
  const hasLabel = (transcript: Transcript) =>
    label === UNREVIEWED ? transcript.label_source !== "person" : labelName(transcript.label) === label;
  return (item) =>
    (!tier || item.transcript.tier === tier) &&
    (!condition || conditionOf(item.transcript) === condition) &&
    (!label || hasLabel(current(item))) &&
    (isFound(item) || besideOf(corpus, item).some(isFound));
}
