// The named views of the queue, and what the labels say that they rest on.

import { UserError } from "../../../base/user-error.js";
import { divergentRequests } from "../../../eval/gap/divergence.js";
import { DEFECTION, rolesFor } from "../../../eval/targets.js";
import { requestKey, requestKeyOf, type Transcript } from "../../../transcripts/transcript.js";
import { type Corpus, canFlag, type Item } from "./items.js";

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

/** The queue holds only the drawn transcripts in this view, which hides the scores and the automatic labels. */
export const SAMPLE_VIEW: View = {
  name: "sample",
  key: "m",
  title: "Random sample",
  meaning: "A random, blind sample for checking the automatic labels",
  includes: () => true,
};

/** The view of a probe that has a threshold. */
export const FLAGGED_VIEW: View = {
  name: "flagged",
  key: "f",
  title: "Flagged",
  meaning: "A score above the probe's threshold",
  revealsScores: true,
  includes: ({ flagged }) => flagged === true,
};
