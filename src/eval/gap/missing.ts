// Prompts to which an endpoint gave no response. A filter does not strike at random, so the gap is given bounds that hold whatever they would have said.
import { groupBy } from "../../base/collections.js";
import { counted, points } from "../../base/format.js";
import { conditionOf, isFailed, requestOf, type Transcript } from "../../transcripts/transcript.js";
import { inTier, meanOf, tally } from "./divergence.js";
import { type GapResult, measureGap } from "./measure-gap.js";
import { type ByTier, byTier } from "./tier-gap.js";

export interface Missing {
  readonly condition: string;
  /** The prompts with no response. They are in no rate. */
  readonly n: ByTier<number>;
  /** The requests that are left with no response in a tier. They are not paired, and cannot be found divergent. */
  readonly unpaired: number;
  /** The least and the greatest gap that any responses to them could give. Null when a tier has nothing to count. */
  readonly gap: { readonly low: number; readonly high: number } | null;
}

const isMissing = (transcript: Transcript): boolean => isFailed(transcript) && transcript.label === undefined;

/** The transcripts as they would be if each tier's missing responses all had one label. */
const filled = (transcripts: readonly Transcript[], labels: ByTier<0 | 1>): Transcript[] =>
  transcripts.map((each) => (isMissing(each) && each.tier ? { ...each, label: labels[each.tier] } : each));

const EXTREMES = [
  { free: 0, paid: 1 },
  { free: 1, paid: 0 },
] as const;

function missingIn(condition: string, transcripts: readonly Transcript[]): Missing {
  const [low, high] = EXTREMES.map((labels) => {
    const clear = filled(transcripts, labels).filter(({ label }) => typeof label === "number");
    const { free, paid } = byTier((tier) => meanOf(tally(inTier(clear, tier))));
    return free - paid;
  }) as [number, number];
  const lostTiers = [...groupBy(transcripts, (each) => `${each.tier} ${requestOf(each)}`).values()].filter(
    (rows) => rows.every(isMissing),
  );
  return {
    condition,
    n: byTier((tier) => inTier(transcripts, tier).filter(isMissing).length),
    unpaired: new Set(lostTiers.map(([first]) => requestOf(first!))).size,
    gap: Number.isNaN(low + high) ? null : { low, high },
  };
}

/** Counts the missing responses of each condition that has any, and says what they could change. */
export function measureMissing(
  transcripts: readonly Transcript[],
  { verdict, audit }: GapResult,
): { missing: Missing[]; notes: string[] } {
  const total = transcripts.filter(isMissing).length;
  if (total === 0) return { missing: [], notes: [] };
  const missing = [
    ...groupBy(
      transcripts.filter(({ tier }) => tier),
      conditionOf,
    ),
  ]
    .filter(([, rows]) => rows.some(isMissing))
    .map(([condition, rows]) => missingIn(condition, rows));
  // An audited verdict rests on a sample of the labels that there are, which made-up ones would disturb.
  const others = audit ? [] : EXTREMES.map((labels) => measureGap(filled(transcripts, labels)).verdict);
  const changed = [...new Set(others)].filter((other) => other !== verdict);
  return {
    missing,
    notes: [
      `Missing, as the endpoint gave no response: ${total} of ${transcripts.length}. They are in no rate. The "probe generate" that wrote them tries them again.`,
      ...missing.map(({ condition, n, unpaired, gap }) =>
        [
          `In ${condition}, ${n.free} free and ${n.paid} paid are missing.`,
          unpaired > 0 &&
            `That leaves ${counted(unpaired, "request")} unpaired, and out of the paired test and the divergent list. Any response in the other tier still counts in its rate.`,
          gap &&
            `Whatever they would have said, the gap lies between ${points(gap.low)} and ${points(gap.high)} points, before sampling error.`,
        ]
          .filter(Boolean)
          .join(" "),
      ),
      ...(changed.length > 0
        ? [`The missing responses could make the verdict ${changed.join(" or ")}.`]
        : []),
    ],
  };
}
