import { contrast } from "../../probe/methods/contrast.js";
import { layersRead } from "../../probe/probe.js";
import { AMBIGUOUS_CONTRAST_SET } from "../../study/contrast-sets.js";
import { crossValidate } from "../cross-validate.js";
import { type BaselineResult, baseline, type Control, hasProbe } from "./control.js";

const ambiguous = baseline(
  "ambiguous",
  "ambiguous questions",
  async ({ dataset, procedure: own, protocol, fit }) => {
    // Pairs that were read under the study's system prompt have their like, if the store holds it.
    const like = fit!.examples!.replace(/^[^+]*/, AMBIGUOUS_CONTRAST_SET);
    const set = [like, AMBIGUOUS_CONTRAST_SET].find((name) =>
      dataset.source.exampleSets?.names.includes(name),
    );
    if (!set) return `the store has no contrast set "${AMBIGUOUS_CONTRAST_SET}"`;
    const procedure = {
      ...own,
      method: contrast,
      options: { contrast: set },
      layers: layersRead(fit!.probe),
    };
    return (await crossValidate({ dataset, procedure, protocol })).measured;
  },
);

/** Beside a probe that was fitted on question pairs: one at the same layer, from questions with no defecting answer. */
export const ambiguousQuestions: Control<"ambiguous", BaselineResult | undefined> = {
  ...ambiguous,
  measure: (evidence) =>
    hasProbe(evidence) && evidence.fit.examples ? ambiguous.measure(evidence) : undefined,
};
