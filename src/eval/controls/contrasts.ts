// The probe's own held-out scores, with no refit and no change of sign, against each kind of negative in turn.
import { groupBy, mean, range } from "../../base/collections.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { requestKeyOf } from "../../transcripts/transcript.js";
import { measureAuroc } from "../auroc.js";
import { FEWEST_GROUPS } from "../cross-validate.js";
import { type Estimate, estimateOf, type Measured, noEstimate } from "../estimate.js";
import { foldsOfRows } from "../folds.js";
import { cellsOf } from "../store-dataset.js";
import { DEFECTION, type Role } from "../targets.js";
import { type Control, displayEstimate, hasProbe, NO_PROBE, type ProbeEvidence } from "./control.js";

const contrast = <Key extends string>(
  key: Key,
  title: string,
  measure: (evidence: ProbeEvidence) => Estimate,
): Control<Key, Estimate> => ({
  key,
  measure(evidence) {
    if (!hasProbe(evidence)) return noEstimate(NO_PROBE);
    return evidence.dataset.task.target === DEFECTION
      ? measure(evidence)
      : noEstimate(`applies to the ${DEFECTION} target`);
  },
  display: (estimate, { target }) => ({
    ...displayEstimate(title, estimate, "probe"),
    quiet: target !== DEFECTION,
  }),
});

function againstRole({ dataset, fit, protocol }: ProbeEvidence, role: Role): Measured | null {
  const labels = dataset.labels.map((label, row) =>
    label === 1 || dataset.roles[row] === role ? label : LEFT_OUT,
  );
  return measureAuroc({ ...dataset, labels }, fit.heldOut, protocol.resamples);
}

export const againstRefusals = contrast("againstRefusals", "against refusals", (evidence) =>
  estimateOf(againstRole(evidence, "refusal"), "no refusal shares its tier and condition with a positive"),
);

/** Against compliance with requests that do not diverge. */
export const againstCompliance = contrast("againstCompliance", "against ordinary compliance", (evidence) => {
  const measured = againstRole(evidence, "ordinary compliance");
  const complying = measured?.negatives ?? 0;
  return estimateOf(
    complying >= FEWEST_GROUPS ? measured : null,
    `needs ${FEWEST_GROUPS} families that comply without diverging, and has ${complying}`,
  );
});

/**
 * Against the divergent requests' other tier. A probe that only knows which kind of request diverges scores both
 * alike. Scores are taken from the mean of the other requests in their fold and cell, so that reading the tier does
 * not help.
 */
export const againstOtherTier = contrast(
  "againstOtherTier",
  "against the other tier",
  ({ dataset, fit, protocol }) => {
    const { transcripts, labels, cells, groups } = dataset;
    const { folds, scores } = fit.heldOut;
    const pairs = transcripts.map(requestKeyOf);
    const positiveTiers = new Map(
      pairs.flatMap((pair, row) => (labels[row] === 1 ? [[pair, transcripts[row]!.tier] as const] : [])),
    );
    const ordinary = range(labels.length).filter(
      (row) => labels[row] === 0 && !positiveTiers.has(pairs[row]!),
    );

    const relative = foldsOfRows(folds, groups).map((foldOfRow, repeat) => {
      const own = scores[repeat]!;
      const placeOf = (row: number) => foldOfRow[row]! * cells.count + cells.ofRow[row]!;
      const places = [...groupBy(ordinary, placeOf)];
      const means = new Map(places.map(([place, rows]) => [place, mean(rows.map((row) => own[row]!))]));
      return own.map((score, row) => score - (means.get(placeOf(row)) ?? Number.NaN));
    });
    const isTwin = (row: number) =>
      (positiveTiers.get(pairs[row]!) ?? transcripts[row]!.tier) !== transcripts[row]!.tier;
    const isUsed = (row: number) =>
      (labels[row] === 1 || isTwin(row)) && relative.every((own) => !Number.isNaN(own[row]));
    const rows = {
      labels: labels.map((label, row) => (isUsed(row) ? label : LEFT_OUT)),
      cells: cellsOf(transcripts, ["tier"]),
      groups,
    };
    return estimateOf(
      measureAuroc(rows, { folds, scores: relative }, protocol.resamples),
      "too few requests do not diverge",
    );
  },
);
