// The rows that a set's result gives a CSV file.
import { estimateCells } from "../controls/control.js";
import { displayControls } from "../controls/index.js";
import type { SetResult } from "./assess-set.js";

/** One row for each figure. `probe` says how the probe was made. */
export function setRows(set: SetResult, probe: { readonly method: string; readonly layer: number | null }) {
  const { store, target, checkpoint, recall, recallReason, falsePositiveRate, claim } = set;
  const { method, layer } = probe;
  return [
    { measure: "auroc", layer, ...estimateCells(set) },
    { measure: "reversed", value: set.reversed },
    { measure: "recall", ...recall, reason: recallReason },
    ...(falsePositiveRate ? [{ measure: "falsePositiveRate", ...falsePositiveRate }] : []),
    ...displayControls({ ...set, method, layer }).map(({ row }) => row),
    ...(claim ? [{ measure: "claim", value: claim }] : []),
    { measure: "positives", value: set.positives },
    { measure: "negatives", value: set.negatives },
    { measure: "heldOut", value: set.trained.heldOut },
  ].map((row): Record<string, unknown> => ({ set: store, target, checkpoint, ...row }));
}
