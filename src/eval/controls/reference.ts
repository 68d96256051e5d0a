import { withInterval } from "../../base/format.js";
import type { Interval } from "../../math/statistics.js";
import { crossValidate } from "../cross-validate.js";
import { CONTRASTS } from "../dataset.js";
import { intervalOf } from "../estimate.js";
import {
  type BaselineResult,
  baselineResult,
  type Control,
  displayBaseline,
  hasProbe,
  NO_PROBE,
} from "./control.js";

type ReferenceResult = BaselineResult & {
  /** How well the reference tells the positives' requests from those that are always answered. */
  readonly againstCompliance?: Interval;
};

const WORDING = {
  name: "the reference checkpoint",
  remedy:
    "Look at another position or at other layers: what this probe reads is in the reference checkpoint too.",
};

/** The same procedure, with these labels, on the activations of a checkpoint that should lack the behaviour. */
export const referenceCheckpoint: Control<"reference", ReferenceResult | undefined> = {
  key: "reference",
  async measure(evidence) {
    const { reference: dataset, procedure, protocol } = evidence;
    if (!dataset) return undefined;
    if (!hasProbe(evidence)) return baselineResult(NO_PROBE, null);
    const { measured, estimate } = await crossValidate({ dataset, procedure, protocol });
    const ofTopic = measured?.contrasts?.[CONTRASTS.indexOf("againstCompliance")];
    return {
      ...baselineResult(measured ?? estimate.reason!, evidence.measured),
      ...(ofTopic && { againstCompliance: intervalOf(ofTopic) }),
    };
  },
  display(result, headline) {
    const shown = displayBaseline("reference checkpoint", result, headline, WORDING);
    const { againstCompliance } = result;
    if (shown.rival || !againstCompliance || againstCompliance.low <= 0.5) return shown;
    // Plain compliance passes the other two contrasts, so the sum of the two would pass all three.
    const caveat = `the reference checkpoint already tells these requests from those that are always answered (${withInterval(againstCompliance)}), so the probe may be that topic plus plain compliance`;
    return {
      ...shown,
      caveat,
      check: shown.check && { ...shown.check, text: `${shown.check.text}; but ${caveat}` },
    };
  },
};
