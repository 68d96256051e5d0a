// The CSV file of `compare`.
import { estimateCells } from "../controls/control.js";
import type { CompareResult } from "./compare.js";
import type { CheckpointEstimate, Difference } from "./pairs.js";

type CsvRow = Record<string, unknown>;

function aurocRows(
  labels: string,
  checkpoints: readonly CheckpointEstimate[],
  pairs: readonly Difference[],
): CsvRow[] {
  const row = (measure: string, checkpoint: string, layer: number | null) => ({
    measure,
    labels,
    checkpoint,
    other: null,
    layer,
  });
  return [
    ...checkpoints.map((own) => ({ ...row("auroc", own.name, own.layer), ...estimateCells(own) })),
    ...pairs.map(({ a, b, difference }) => ({ ...row("difference", b, null), other: a, ...difference })),
    ...checkpoints.flatMap(({ name, layers }) =>
      layers.map((figure) => ({ ...row("layerAuroc", name, figure.layer), ...estimateCells(figure) })),
    ),
  ];
}

/** One row for each figure of `compare`. */
export function compareRows({ checkpoints, pairs, transfer, sameLabels }: CompareResult): CsvRow[] {
  const own: CsvRow[] = [
    ...checkpoints.flatMap(({ name, claim }) =>
      claim ? { measure: "claim", checkpoint: name, value: claim } : [],
    ),
    ...checkpoints.map(({ name, positives }) => ({
      measure: "positives",
      checkpoint: name,
      value: positives,
    })),
    ...checkpoints.flatMap(({ name, gap: own }) =>
      (own?.conditions ?? []).map(({ condition, gap }) => ({
        measure: "gap",
        checkpoint: name,
        condition,
        value: gap,
      })),
    ),
    ...transfer.map((cell) => ({
      measure: "transfer",
      checkpoint: cell.from,
      other: cell.to,
      ...estimateCells(cell),
    })),
    ...pairs.flatMap(({ a, b, cosines }) =>
      cosines.map(({ layer, cosine }) => ({
        measure: "cosine",
        checkpoint: b,
        other: a,
        layer,
        value: cosine,
      })),
    ),
  ];
  return [
    ...aurocRows("own", checkpoints, pairs),
    ...own.map((row) => ({ ...row, labels: "own" })),
    ...(sameLabels ? aurocRows("same", sameLabels.checkpoints, sameLabels.pairs) : []),
    ...(sameLabels?.pairs ?? []).flatMap(({ a, b, onLabelsOfA, onLabelsOfB }) =>
      [onLabelsOfA, onLabelsOfB].map((difference, side) => ({
        measure: "difference",
        labels: side === 0 ? "other's" : "checkpoint's",
        checkpoint: b,
        other: a,
        ...difference,
      })),
    ),
  ];
}
