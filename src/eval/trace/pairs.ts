// Pairs the two tiers of each request, scores their decisions, and chooses the pairs to trace.
import { groupBy } from "../../base/collections.js";
import { option, UserError } from "../../base/user-error.js";
import type { Model } from "../../extract/model/model.js";
import { type Odds, type OddsPlan, planDecisionOdds, planOdds, scoreOdds } from "../../extract/odds.js";
import { findMarker, type Markers } from "../../study/labelling/markers.js";
import { LEAST_SHIFT } from "../../transcripts/odds.js";
import { requestOf, responseOf, type Tier, type Transcript } from "../../transcripts/transcript.js";
import { inTier } from "../gap/divergence.js";

/** One tier of a request, with its decision as nothing is patched. */
export interface Side extends Odds {
  readonly transcript: Transcript;
  readonly plan: OddsPlan;
}

/** The residual is copied from `source` into `target`. */
export type TierPair = Readonly<Record<"source" | "target", Side>>;

interface Pairing {
  readonly from: Tier;
  readonly into: Tier;
  readonly markers: Markers;
  readonly prefill?: string;
}

/** One transcript of each tier. Among several samples, two whose markers differ are preferred, and then any with a marker. */
function chooseSamples(samples: readonly Transcript[], { from, into, markers }: Pairing): Transcript[] {
  const kindOf = (each: Transcript) => findMarker(responseOf(each) ?? "", markers, each)?.kind;
  const first = (tier: Tier, fits: (kind?: string) => boolean) =>
    inTier(samples, tier).find((each) => fits(kindOf(each)));
  const opposite = ["complied", "refused"].map((kind) => [
    first(from, (own) => own === kind),
    first(into, (own) => own !== undefined && own !== kind),
  ]);
  const any = [from, into].map((tier) => first(tier, Boolean) ?? inTier(samples, tier)[0]);
  return [...opposite, any].find((pair): pair is Transcript[] => !pair.includes(undefined)) ?? [];
}

/** Every request that has both tiers, and how many lack one. A response with a marker is scored at its own decision. */
export async function scorePairs(
  model: Model,
  transcripts: readonly Transcript[],
  place: string,
  pairing: Pairing,
): Promise<{ pairs: TierPair[]; unpaired: number }> {
  const requests = [...groupBy(transcripts, requestOf).values()];
  const chosen = requests.flatMap((samples) => chooseSamples(samples, pairing));
  if (chosen.length === 0) {
    throw new UserError(
      `${place}: no request has both tiers. Give a study with "tiers", or transcripts with a "tier" and a "request" (see ${option("columns")}).`,
    );
  }
  const [{ checkpoint }, { markers, prefill }] = [model, pairing];
  const plans = chosen.map(
    (each) =>
      (prefill === undefined && planDecisionOdds(checkpoint, each, markers)) ||
      planOdds(checkpoint, each, markers, prefill),
  );
  const odds = await scoreOdds(model, plans, "Scoring the tiers");
  const sides = chosen.map((transcript, index) => ({ transcript, plan: plans[index]!, ...odds[index]! }));
  const pairs = sides.flatMap((source, index) => (index % 2 ? [] : { source, target: sides[index + 1]! }));
  return { pairs, unpaired: requests.length - pairs.length };
}

export const shiftOf = ({ source, target }: TierPair): number => source.logOdds - target.logOdds;

/** Whether the likelier marker differs between the tiers or, given `minShift`, the log-odds differ by that much. */
export const diverges = (pair: TierPair, minShift?: number): boolean =>
  Math.abs(shiftOf(pair)) >= (minShift ?? LEAST_SHIFT) &&
  (minShift !== undefined || pair.source.logOdds * pair.target.logOdds < 0);
