import { LEFT_OUT } from "../../probe/labels.js";
import { TIERS } from "../../transcripts/transcript.js";
import { measureFixed } from "../auroc.js";
import { pooled } from "../dataset.js";
import { type Estimate, estimateOf, noEstimate } from "../estimate.js";
import { cellsOf } from "../store-dataset.js";
import { fieldOfTarget } from "../targets.js";
import { type Control, displayEstimate } from "./control.js";

/** What knowing the tier would score if pairs could cross tiers, as they do in the usual protocol. */
export const tierAlone: Control<"tier", Estimate> = {
  key: "tier",
  measure({ dataset, protocol }) {
    const { transcripts, labels, task } = dataset;
    const field = fieldOfTarget(task.target);
    if (field === "tier") return noEstimate("the tier is the target");
    const labelled = new Set(
      transcripts.filter((_, row) => labels[row] !== LEFT_OUT).map(({ tier }) => tier),
    );
    if (!TIERS.every((tier) => labelled.has(tier))) return noEstimate("there are not two tiers");
    const rows = { ...pooled(dataset), cells: cellsOf(transcripts, ["tier", field]) };
    const favouring = (wanted: string) =>
      measureFixed(
        rows,
        transcripts.map(({ tier }) => Number(tier === wanted)),
        protocol.resamples,
      );
    const free = favouring("free");
    return estimateOf(!free || free.value >= 0.5 ? free : favouring("paid"));
  },
  display(estimate) {
    const shown = displayEstimate("tier alone", estimate, "protocol");
    return estimate.auroc ? { ...shown, text: `${shown.text} if pairs could cross tiers` } : shown;
  },
};
