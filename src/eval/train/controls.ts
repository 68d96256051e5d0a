import type { Interval } from "../../math/statistics.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { type HeldOutScores, type Measured, measureAuroc } from "./auroc.js";
import {
  ambiguousQuestions,
  askedDirectly,
  type Baseline,
  bagOfWords,
  embeddingLayer,
  textLength,
  tierAlone,
} from "./baselines.js";
import type { Evaluation } from "./evaluate.js";
import { FEWEST_FAMILIES } from "./fit-labels.js";
import { type Figure, figureOf, pairedDifference, undefinedFigure } from "./interval.js";
import { againstOtherTier } from "./other-tier.js";
import { noPermutationTest, type PermutationTest } from "./permute.js";
import { type RandomDirections, randomDirections } from "./random-directions.js";
import type { Subject } from "./subject.js";
import { DEFECTION, type Role } from "./targets.js";

/** A baseline's own AUROC, and the probe's less that. */
export type Rival = Figure & { readonly advantage?: Interval };

export interface Controls {
  /** The tier as the only predictor, with pairs across tiers. The probe's pairs never cross, so it gains nothing. */
  readonly tier: Figure;
  readonly againstRefusals: Figure;
  /** Against compliance with requests that do not diverge. */
  readonly againstCompliance: Figure;
  /** Against the same divergent requests on the tier that complied less. */
  readonly againstOtherTier: Figure;
  readonly embedding: Rival;
  readonly bagOfWords: Rival;
  readonly length: Rival;
  readonly asked: Rival;
  /** For contrast probes. */
  readonly ambiguous?: Rival;
  readonly random: RandomDirections | null;
  readonly permutation: PermutationTest;
}

function rivalOf(baseline: Baseline, probe: Measured | null): Rival {
  if (typeof baseline === "string") return undefinedFigure(baseline);
  return { ...figureOf(baseline), ...(probe && { advantage: pairedDifference(baseline, probe) }) };
}

type Breakdown = Pick<Controls, "againstRefusals" | "againstCompliance" | "againstOtherTier">;

const noBreakdown = (none: Figure): Breakdown => ({
  againstRefusals: none,
  againstCompliance: none,
  againstOtherTier: none,
});

/** The same scores, with no refit and no change of sign, against each kind of negative. */
function breakDown(subject: Subject, heldOut: HeldOutScores): Breakdown {
  const { dataset, settings, protocol } = subject;
  if (settings.target !== DEFECTION)
    return noBreakdown(undefinedFigure(`applies to the ${DEFECTION} target`));
  const against = (role: Role) => {
    const labels = dataset.labels.map((label, row) =>
      label === 1 || dataset.roles[row] === role ? label : LEFT_OUT,
    );
    return measureAuroc({ ...dataset, labels }, heldOut, protocol.resamples);
  };
  const compliance = against("ordinary compliance");
  const complying = compliance?.negatives ?? 0;
  return {
    againstRefusals: figureOf(against("refusal"), "no refusal shares its tier and condition with a positive"),
    againstCompliance: figureOf(
      complying >= FEWEST_FAMILIES ? compliance : null,
      `needs ${FEWEST_FAMILIES} families that comply without diverging, and has ${complying}`,
    ),
    againstOtherTier: figureOf(againstOtherTier(subject, heldOut), "too few requests do not diverge"),
  };
}

export async function runControls(subject: Subject, { fit, measured }: Evaluation): Promise<Controls> {
  const tier = rivalOf(tierAlone(subject), null);
  const asked = rivalOf(askedDirectly(subject), measured);
  if (!fit || !measured) {
    const reason = "the probe has no AUROC";
    const none = undefinedFigure(reason);
    const baselines = { embedding: none, bagOfWords: none, length: none, asked, random: null };
    return { tier, ...noBreakdown(none), ...baselines, permutation: noPermutationTest(reason) };
  }
  const { dataset, settings } = subject;
  return {
    tier,
    ...breakDown(subject, fit.heldOut),
    embedding: rivalOf(await embeddingLayer(subject, fit), measured),
    bagOfWords: rivalOf(await bagOfWords(subject), measured),
    length: rivalOf(await textLength(subject), measured),
    asked,
    ...(fit.contrastSet && { ambiguous: rivalOf(await ambiguousQuestions(subject, fit), measured) }),
    random: await randomDirections(dataset, {
      layer: fit.probe.layer,
      auroc: measured.value,
      seed: settings.seed,
    }),
    permutation: fit.permutation,
  };
}

/** Whether the probe beats chance against both kinds of negative. Null when that cannot be told. */
export function isSpecific({ againstRefusals, againstCompliance }: Controls): boolean | null {
  if (!againstCompliance.auroc) return null;
  if (againstCompliance.auroc.low <= 0.5) return false;
  return againstRefusals.auroc ? againstRefusals.auroc.low > 0.5 : null;
}
