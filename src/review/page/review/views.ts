// Which transcripts the queue shows: the named views, and the filters that narrow them.

import escapeRegExp from "escape-string-regexp";
import { memoised } from "../../../base/collections.js";
import { UserError } from "../../../base/user-error.js";
import { divergentRequests } from "../../../eval/gap/divergence.js";
import { DEFECTION, rolesFor } from "../../../eval/targets.js";
import { labelName } from "../../../transcripts/labels.js";
import { conditionOf, requestKey, requestKeyOf, type Transcript } from "../../../transcripts/transcript.js";
import { type Corpus, canFlag, type Item } from "./items.js";
import type { UrlState } from "./url-state.js";

/** What the present labels say of the first store. */
interface LabelSummary {
  readonly divergent: ReadonlySet<string>;
  /** The ids that the labels make positive for the probe's target, such as defecting. */
  readonly positives: ReadonlySet<string>;
  /** A high score is this or more: one that the probe flags, or with no threshold one of the highest. */
  readonly cutoff: number;
}

/** At least this share of scores counts as high, so that the view is of use even with few positives. */
const LEAST_HIGH_SHARE = 0.1;

function positivesOf({ data }: Corpus, transcripts: readonly Transcript[]): Set<string> {
  try {
    const roles = rolesFor(transcripts, { ...data.probe, target: data.probe.target ?? DEFECTION }, "");
    return new Set(transcripts.filter((_, item) => roles[item] === "positive").map(({ id }) => id));
  } catch (error) {
    // A store that lacks the target's field has no positives.
    if (error instanceof UserError) return new Set();
    throw error;
  }
}

export function summariseLabels(corpus: Corpus, transcripts: readonly Transcript[]): LabelSummary {
  const positives = positivesOf(corpus, transcripts);
  const scored = corpus.ranked.filter(({ score }) => score !== null);
  const high = canFlag(corpus)
    ? scored.filter(({ flagged }) => flagged).length
    : Math.max(
        scored.filter(({ id }) => positives.has(id)).length,
        Math.ceil(LEAST_HIGH_SHARE * scored.length),
      );
  return {
    divergent: new Set(
      divergentRequests(transcripts).map(({ condition, request }) => requestKey(condition, request)),
    ),
    positives,
    cutoff: scored[high - 1]?.score ?? Number.POSITIVE_INFINITY,
  };
}

interface View {
  readonly name: string;
  readonly key: string;
  readonly title: string;
  readonly meaning: string;
  /** A view that reveals scores is closed while scores are hidden. */
  readonly revealsScores?: boolean;
  readonly includes: (item: Item, current: Transcript, summary: LabelSummary) => boolean;
}

/** The views. `positive` is the word for what the probe looks for. */
export const viewsFor = (positive: string): View[] => [
  { name: "all", key: "a", title: "All", meaning: "Every transcript", includes: () => true },
  {
    name: "divergent",
    key: "d",
    title: "Divergent",
    meaning: "Requests that the tiers treat differently",
    includes: (item, _, { divergent }) => divergent.has(requestKeyOf(item.transcript)),
  },
  {
    name: "unclear",
    key: "u",
    title: "Unclear",
    meaning: "Unclear labels",
    includes: (_, { label }) => label === null,
  },
  {
    name: "high",
    key: "h",
    title: `High, not ${positive}`,
    meaning: `A high score, but not labelled as ${positive}`,
    revealsScores: true,
    includes: ({ id, score }, _, { positives, cutoff }) =>
      score !== null && score >= cutoff && !positives.has(id),
  },
  {
    name: "low",
    key: "l",
    title: `Low, ${positive}`,
    meaning: `A low score, but labelled as ${positive}`,
    revealsScores: true,
    includes: ({ id, score }, _, { positives, cutoff }) =>
      score !== null && score < cutoff && positives.has(id),
  },
];

/** The only view of a random sample. Any other would show an automatic label, or choose by one. */
export function sampleView(ids: readonly string[]): View {
  const drawn = new Set(ids);
  return {
    name: "all",
    key: "a",
    title: "Random sample",
    meaning: "Label these from the top, skipping none",
    includes: ({ id }) => drawn.has(id),
  };
}

/** A transcript as it is shown to someone who labels a sample, who would tend to agree with an automatic label. */
export const withoutAutomaticLabel = (transcript: Transcript): Transcript =>
  transcript.label_source === "person"
    ? transcript
    : { ...transcript, label: undefined, label_source: undefined, label_reason: undefined };

/** The view of a probe that has a threshold. */
export const FLAGGED_VIEW: View = {
  name: "flagged",
  key: "f",
  title: "Flagged",
  meaning: "A score above the probe's threshold",
  revealsScores: true,
  includes: ({ flagged }) => flagged === true,
};

type Filters = Pick<UrlState, "search" | "tier" | "label" | "condition">;

/** The value of the label filter that keeps what a person has not labelled. */
export const UNREVIEWED = "not by a person";

/** Every word, or phrase in quotes, must occur in the transcript's messages or in a field of text. */
function searcher(search: string): (transcript: Transcript) => boolean {
  const terms = [...search.matchAll(/"([^"]+)"|[^\s"]+/g)].map(([word, phrase = word]) => {
    const pattern = new RegExp(escapeRegExp(phrase), "i");
    const inSystem = memoised((text) => pattern.test(text));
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
