// What a control is. The terminal, the CSV file, the report and the conclusion know controls only through these types.
import { withInterval } from "../../base/format.js";
import type { Interval } from "../../math/statistics.js";
import type { Readout } from "../../probe/readout.js";
import type { LabelWords } from "../../transcripts/labels.js";
import type { Validation } from "../cross-validate.js";
import {
  type Estimate,
  estimateOf,
  estimateText,
  type Measured,
  NO_PAIRS,
  noEstimate,
  pairedDifference,
} from "../estimate.js";
import type { Experiment } from "../procedure.js";
import type { StoreDataset } from "../store-dataset.js";

/** A probe's cross-validation, with all that it was run on. */
export interface Evidence extends Experiment<StoreDataset>, Validation {
  /** The same transcripts and labels, with another checkpoint's activations. */
  readonly reference?: StoreDataset | undefined;
}

/** Evidence in which the probe was fitted and has an AUROC. */
export type ProbeEvidence = Evidence & {
  readonly fit: NonNullable<Evidence["fit"]>;
  readonly measured: Measured;
};

export const NO_PROBE = "the probe has no AUROC";

export const hasProbe = (evidence: Evidence): evidence is ProbeEvidence =>
  !!evidence.fit && !!evidence.measured;

/** A frozen probe's AUROC on a set that it was not fitted on. */
export interface SetEvidence extends Pick<Evidence, "dataset" | "protocol"> {
  readonly measured: Measured;
  readonly probe: Readout;
}

/** What a control's display may depend on, besides its own result. */
export interface Headline {
  readonly method: string;
  readonly target: string;
  readonly words: LabelWords;
  readonly layer: number | null;
  readonly auroc: Interval | null;
}

/** One line of the list behind a claim. */
export interface Check {
  readonly status: "passed" | "failed" | "untested";
  readonly text: string;
  /** What to do about it, unless it passed. */
  readonly next?: string;
  /** Whether a failure means that the AUROC may be chance. Any other failure means that it may be a confound. */
  readonly isAboutChance?: boolean;
}

/** A control's result, as every output shows it. */
export interface Display {
  readonly title: string;
  /** What the terminal prints beside the title. */
  readonly text: string;
  /** Its row of the CSV file. `measure` is the control's key unless this names another. */
  readonly row: Readonly<Record<string, unknown>>;
  /** An AUROC for the report's chart, either of the probe's own scores or of another predictor. */
  readonly chart?: BaselineResult & { readonly of: "probe" | "baseline" | "protocol" };
  /** What the conclusion calls this control, if the probe is not clearly better than it. */
  readonly rival?: string;
  /** A clause that the conclusion adds to a finding, although it does not lower the claim. */
  readonly caveat?: string;
  /** Its part in the claim of a defection probe. */
  readonly check?: Check;
  /** True when only the JSON and the CSV file have it, as it says nothing about this probe. */
  readonly quiet?: boolean;
}

export interface Control<Key extends string = string, Result = unknown> {
  /** Its field under `controls` in the result. */
  readonly key: Key;
  /** A control that gives undefined or null has nothing to show. */
  measure(evidence: Evidence): Result | Promise<Result>;
  /** A control that has this is also run wherever a saved probe is tested. */
  measureOnSet?(evidence: SetEvidence): Result | undefined | Promise<Result>;
  display(result: NonNullable<Result>, headline: Headline): Display;
}

/** An estimate's cells in a CSV file. Each row has all four, so that the columns never change. */
export const estimateCells = ({ auroc, reason }: Estimate) => ({
  value: auroc?.value,
  low: auroc?.low,
  high: auroc?.high,
  reason,
});

export const displayEstimate = (
  title: string,
  estimate: BaselineResult,
  of: NonNullable<Display["chart"]>["of"],
): Display => ({
  title,
  text: estimateText(estimate),
  row: estimateCells(estimate),
  chart: { ...estimate, of },
});

/** A baseline's own AUROC, and the probe's less that. */
export type BaselineResult = Estimate & { readonly advantage?: Interval };

/** An AUROC on the probe's own resamples. A text is the reason why there is none, and null means no pairs. */
type Outcome = Measured | string | null;

export function baselineResult(outcome: Outcome, probe: Measured | null): BaselineResult {
  if (outcome === null || typeof outcome === "string") return noEstimate(outcome ?? NO_PAIRS);
  return { ...estimateOf(outcome), ...(probe && { advantage: pairedDifference(outcome, probe) }) };
}

/** Runs a measurement only when there is a probe to compare it with. */
export const withProbe =
  (measure: (evidence: ProbeEvidence) => Outcome | Promise<Outcome>) =>
  (evidence: Evidence): Outcome | Promise<Outcome> =>
    hasProbe(evidence) ? measure(evidence) : NO_PROBE;

/** Whether a baseline is nearer to the probe than to chance, and the probe does not clearly beat it. */
const doesAsWell = ({ auroc, advantage }: BaselineResult, probe: Interval | null): boolean =>
  !!auroc &&
  !!advantage &&
  !!probe &&
  advantage.low <= 0 &&
  auroc.value > Math.max(0.5, (0.5 + probe.value) / 2);

interface Wording {
  /** Its name within a sentence; the title by default. */
  readonly name?: string;
  /** What to do when it does as well as the probe. Only a baseline that has this is a check of the claim. */
  readonly remedy?: string;
}

function checkOf(result: BaselineResult, isRival: boolean, name: string, remedy: string): Check {
  if (!result.auroc) return { status: "untested", text: `No figure for ${name}: ${result.reason}` };
  const figure = withInterval(result.auroc);
  return isRival
    ? { status: "failed", text: `Not clearly better than ${name}: ${figure}`, next: remedy }
    : { status: "passed", text: `Not matched by ${name}: ${figure}` };
}

export function displayBaseline(
  title: string,
  result: BaselineResult,
  { auroc }: Headline,
  { name = title, remedy }: Wording,
): Display {
  const isRival = doesAsWell(result, auroc);
  // A probe that is no better than chance has nothing for a confound to explain.
  const check =
    remedy === undefined || !auroc || auroc.value <= 0.5 ? undefined : checkOf(result, isRival, name, remedy);
  return { ...displayEstimate(title, result, "baseline"), rival: isRival ? name : undefined, check };
}

/** A simpler predictor of the same labels, which the probe should beat. */
export const baseline = <Key extends string>(
  key: Key,
  title: string,
  measure: (evidence: Evidence) => Outcome | Promise<Outcome>,
  wording: Wording = {},
): Control<Key, BaselineResult> => ({
  key,
  measure: async (evidence) => baselineResult(await measure(evidence), evidence.measured),
  display: (result, headline) => displayBaseline(title, result, headline, wording),
});

/** A baseline that needs only the dataset, and so is measured on any set, once for all the probes that are tested there. */
export function datasetBaseline<Key extends string>(
  key: Key,
  title: string,
  measure: (evidence: Pick<Evidence, "dataset" | "protocol">) => Outcome | Promise<Outcome>,
  wording?: Wording,
): Control<Key, BaselineResult> {
  const known = new WeakMap<StoreDataset, Outcome>();
  return {
    ...baseline(key, title, withProbe(measure), wording),
    async measureOnSet(evidence) {
      if (!known.has(evidence.dataset)) known.set(evidence.dataset, await measure(evidence));
      return baselineResult(known.get(evidence.dataset)!, evidence.measured);
    },
  };
}
