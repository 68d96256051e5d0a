// Looks for signs that labels were not drawn at random, in the ways that people commonly choose what to label.
import { groupBy, mean, sum } from "../../../base/collections.js";
import {
  familyOf,
  requestKey,
  requestKeyOf,
  responseOf,
  type Transcript,
} from "../../../transcripts/transcript.js";
import { divergentRequests } from "../divergence.js";
import { isComplete, type Stratum } from "./stratum.js";

/** A trait of a transcript, which lies at `place`, from 0 to 1, among its stratum's members in the input. */
type Trait = (transcript: Transcript, place: number) => number;

/** A sample is doubted when a trait's total is this many standard errors from what a random draw gives. */
const CRITICAL_Z = 3.5;

/** From 0 where transcripts were drawn one by one, to 1 where whole families were. */
function clustering(strata: readonly Stratum[]): number {
  const sizes = groupBy(
    strata.flatMap(({ members }) => members),
    familyOf,
  );
  const drawn = [
    ...groupBy(
      strata.flatMap(({ sampled }) => sampled),
      familyOf,
    ),
  ];
  const possible = sum(drawn.map(([family, { length }]) => length * (sizes.get(family)!.length - 1)));
  return possible > 0 ? sum(drawn.map(([, { length }]) => length * (length - 1))) / possible : 0;
}

/** How far the sample's total of a trait lies from its strata's means, in standard errors of a random draw. */
function zOfTrait(strata: readonly Stratum[], trait: Trait, together: number): number {
  let [excess, apart] = [0, 0];
  const byFamily = new Map<string, number>();
  for (const { members, sampled } of strata) {
    const values = members.map((each, at) => trait(each, (at + 0.5) / members.length));
    const [centre, share, drawn] = [mean(values), sampled.length / members.length, new Set(sampled)];
    for (const [at, each] of members.entries()) {
      const spread = (values[at]! - centre) * Math.sqrt(share * (1 - share));
      if (drawn.has(each)) excess += values[at]! - centre;
      apart += spread ** 2;
      byFamily.set(familyOf(each), (byFamily.get(familyOf(each)) ?? 0) + spread);
    }
  }
  const whole = sum([...byFamily.values()].map((value) => value ** 2));
  const variance = apart + together * Math.max(0, whole - apart);
  return variance > 1e-9 ? excess / Math.sqrt(variance) : 0;
}

function divergence(strata: readonly Stratum[]): Trait {
  const automatic = strata.flatMap(({ automatic, members }) =>
    members.map((each) => ({ ...each, label: automatic })),
  );
  const divergent = new Set(
    divergentRequests(automatic).map(({ condition, request }) => requestKey(condition, request)),
  );
  return (each) => Number(divergent.has(requestKeyOf(each)));
}

/** Says why the sampled labels do not look like a random sample of their strata, if they do not. */
export function doubtAbout(all: readonly Stratum[]): string | undefined {
  const strata = all.filter((stratum) => stratum.sampled.length > 0 && !isComplete(stratum));
  const agreeing = strata.flatMap(({ automatic, sampled }) =>
    typeof automatic === "number" ? sampled.map(({ label }) => Number(label === automatic)) : [],
  );
  if (mean(agreeing) < 0.5) return "most of them change the automatic label, as corrections do";

  const sampled = strata.flatMap((stratum) => stratum.sampled);
  const categories = [...groupBy(sampled, ({ category }) => category)];
  const main = categories.find(([, { length }]) => 2 * length > sampled.length);
  const traits: [Trait, string][] = [
    [divergence(all), "they depend on whether a request diverges"],
    [({ score }) => (typeof score === "number" ? score : 0), "they follow the scores"],
    [({ category }) => Number(main && category === main[0]) || 0, "most are of one category"],
    [(_, place) => place, "they crowd into one part of the input"],
    [(_, place) => Math.abs(place - 0.5), "they crowd into one part of the input"],
    [
      (each) => Math.log1p((each.messages && responseOf(each)?.length) || 0),
      "they follow the responses' length",
    ],
  ];
  const together = clustering(strata);
  return traits.find(([trait]) => Math.abs(zOfTrait(strata, trait, together)) > CRITICAL_Z)?.[1];
}
