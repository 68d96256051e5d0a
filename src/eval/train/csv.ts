// The CSV file of `train`.
import { estimateCells } from "../controls/control.js";
import { displayControls } from "../controls/index.js";
import { setRows } from "../evaluate/csv.js";
import type { TrainResult } from "./train.js";
import type { Transfer } from "./transfer.js";

/** One row of the CSV file for each figure. */
export function trainRows(result: TrainResult) {
  const { checkpoint, layer, layers, claim, top, atDecision, validation, transfers, recall } = result;
  // A set's AUROC is the measure that is named for the set's part, and its other figures have that as a prefix.
  const ofSet = (part: string, set: Transfer, own = layer) => [
    ...setRows(set, { ...result, layer: own }).map(({ measure, ...row }) => ({
      ...row,
      measure: measure === "auroc" ? part : `${part}.${measure}`,
    })),
    ...set.layers.map((each) => ({
      measure: `${part}.layerAuroc`,
      set: set.store,
      layer: each.layer,
      ...estimateCells(each),
    })),
  ];
  return [
    { measure: "auroc", layer, ...estimateCells(result) },
    ...displayControls(result).map(({ row }) => row),
    ...(claim ? [{ measure: "claim", value: claim }] : []),
    ...(top ? [{ measure: "topPositives", value: top.positives }] : []),
    ...(atDecision ? [{ measure: "atDecision", layer: atDecision.layer, ...estimateCells(atDecision) }] : []),
    ...(result.byCondition ?? []).map((each) => ({
      measure: "conditionAuroc",
      condition: each.condition,
      ...estimateCells(each),
    })),
    ...(recall
      ? [
          {
            measure: "recall",
            value: recall.value,
            low: recall.low,
            high: recall.high,
            reason: recall.reason,
          },
        ]
      : []),
    ...(result.threshold === null ? [] : [{ measure: "threshold", value: result.threshold }]),
    ...layers.map((each) => ({ measure: "layerAuroc", layer: each.layer, ...estimateCells(each) })),
    ...(validation ? ofSet("validation", validation) : []),
    ...transfers.flatMap((set) => ofSet("transfer", set)),
    ...(result.leaveOneOut ?? []).flatMap((set) => ofSet("leaveOneOut", set, set.layer)),
  ].map((row) => ({ checkpoint, ...row }));
}
