// Says in words when the gap, the probe's signal and its claim appear.
import { distinct } from "../../base/collections.js";
import { SIGNIFICANCE } from "../../math/statistics.js";
import { CLAIMS } from "../train/claim.js";
import { againstChance } from "../train/conclusion.js";
import { hasManyUnclear } from "../unclear.js";
import type { CheckpointResult, CompareResult } from "./compare.js";
import { listed, type Moment, stretchesOf } from "./timeline.js";

type Figures = Pick<CompareResult, "method" | "target" | "checkpoints" | "sameLabels">;

/** The conditions with a gap on record that some probe was fitted on, or would have been if none could be. */
export function probedConditions(checkpoints: readonly CheckpointResult[]): string[] {
  const probed = checkpoints.filter(({ auroc }) => auroc);
  const fitted = (probed.length > 0 ? probed : checkpoints).map(({ conditions }) => conditions);
  const measured = checkpoints.flatMap(({ gap }) => gap?.conditions.map(({ condition }) => condition) ?? []);
  return distinct(measured).filter((name) => fitted.some((own) => own?.includes(name) ?? true));
}

/** Where something holds, as in "at step 200 and from step 500 on". Null where it never does. */
function when(moments: readonly Moment[], holds: (moment: Moment) => boolean): string | null {
  if (moments.every(holds)) return moments.length === 2 ? "at both checkpoints" : "at every checkpoint";
  const places = stretchesOf(moments, holds).map((stretch) => {
    const [first, last] = [stretch[0]!, stretch.at(-1)!];
    if (first === last) return `at ${first.label}`;
    if (last === moments.at(-1)) return `from ${first.label} on`;
    return stretch.length > 2
      ? `from ${first.label} to ${last.label}`
      : `at ${first.label} and ${last.label}`;
  });
  return places.length > 0 ? listed(places) : null;
}

function gapFinding(moments: readonly Moment[], { checkpoints }: Figures): string | false {
  const conditions = probedConditions(checkpoints);
  if (conditions.length === 0) return false;
  const gapsAt = ({ index }: Moment) =>
    checkpoints[index]!.gap?.conditions.filter(({ condition }) => conditions.includes(condition)) ?? [];
  // Any of the conditions may show the gap, so they share the level of the test.
  const isShown = (moment: Moment) =>
    gapsAt(moment).some(
      ({ p, logOdds }) => ((logOdds ? logOdds.p : p) ?? 1) < SIGNIFICANCE / conditions.length,
    );
  const found = when(moments, isShown);
  const isMeasured = (moment: Moment) => gapsAt(moment).some(({ gap, logOdds }) => gap !== null || logOdds);
  const unmeasured = when(moments, (moment) => !isMeasured(moment));
  const hidden = when(
    moments,
    (moment) =>
      isMeasured(moment) && !isShown(moment) && hasManyUnclear(checkpoints[moment.index]!.gap!.labels),
  );
  const clauses = [
    found ? `The tiers differ ${found}` : "No gap between the tiers is shown",
    hidden && `unclear labels may hide a gap ${hidden}`,
    unmeasured && `no gap was measured ${unmeasured}`,
  ];
  return `${clauses.filter(Boolean).join("; ")}.`;
}

function probeFinding(moments: readonly Moment[], { checkpoints, method, target }: Figures): string {
  const at = ({ index }: Moment) => checkpoints[index]!;
  if (checkpoints.every(({ auroc }) => !auroc)) return "No probe could be tested.";
  const untested = when(moments, (moment) => !at(moment).auroc);
  const beats = (moment: Moment) => againstChance({ ...at(moment), method, target }) === "beats chance";
  const found = when(moments, beats);
  const best = CLAIMS.findLast((claim) => checkpoints.some((each) => each.claim === claim));
  const claimed = best && best !== "none" && when(moments, (moment) => at(moment).claim === best);
  const isExploratory = moments.some((moment) => beats(moment) && at(moment).exploratory);
  const chance = found
    ? `The probe beats chance ${found}${isExploratory ? " (exploratory)" : ""}`
    : "The probe is not shown to beat chance at any checkpoint";
  const claim = claimed ? ` The strongest claim, "${best}", is reached ${claimed}.` : "";
  return `${chance}${untested ? `; it could not be tested ${untested}` : ""}.${claim}`;
}

/** That one checkpoint beats chance and another does not is no test of their difference. This is. */
function differenceFinding(moments: readonly Moment[], { sameLabels }: Figures): string | false {
  const pairs = sameLabels?.pairs.filter(({ onLabelsOfA, onLabelsOfB }) => onLabelsOfA && onLabelsOfB) ?? [];
  if (pairs.length === 0) return false;
  const found = when(moments, ({ name }) => pairs.some(({ higher }) => higher === name));
  return found
    ? `On shared labels, the AUROC is clearly above another checkpoint's ${found}.`
    : "On shared labels, no two AUROCs clearly differ.";
}

export const concludeComparison = (moments: readonly Moment[], figures: Figures): string =>
  [gapFinding, probeFinding, differenceFinding].flatMap((find) => find(moments, figures) || []).join(" ");
