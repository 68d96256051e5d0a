// The data behind a report's charts.
import { range, sum } from "../../base/collections.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { principalComponents } from "../../probe/principal-components.js";
import { conditionOf, type Label, type Tier } from "../../transcripts/transcript.js";
import { type HeldOutScores, meanScores } from "../auroc.js";
import type { Validation } from "../cross-validate.js";
import { type Rows, subset } from "../dataset.js";
import { foldsOfRows } from "../folds.js";
import { pairingsOf, pairsIn } from "../pairs.js";
import type { StoreDataset } from "../store-dataset.js";
import type { Role } from "../targets.js";

const ROC_STEPS = 200;

export interface RocPoint {
  readonly falsePositiveRate: number;
  readonly truePositiveRate: number;
}

export interface ChartPoint {
  readonly id: string;
  readonly tier: Tier | null;
  readonly condition: string;
  readonly label: Label;
  readonly role: Role;
  /** Held out, and averaged over the repeats. */
  readonly score: number;
  /** On the first two principal components of the probe's layer. */
  readonly components: readonly [number, number];
}

/** What a report draws of one probe, beyond the figures that every result has. */
export interface Charts {
  readonly roc: readonly RocPoint[];
  /** One for each positive and negative. */
  readonly points: readonly ChartPoint[];
  /** The share of the variance on each of the two components. */
  readonly explained: readonly [number, number];
}

/** One contrast's curves in all folds and cells, averaged by their pairs, so that the area under the result is its AUROC. */
export function rocCurve(rows: Rows, { folds, scores }: HeldOutScores, wanted = 0): RocPoint[] {
  const caught = new Float64Array(ROC_STEPS + 1);
  let pairs = 0;
  for (const [repeat, foldOfRow] of foldsOfRows(folds, rows.groups).entries()) {
    const pairings = pairingsOf(rows, foldOfRow).filter(({ contrast }) => contrast === wanted);
    pairs += sum(pairings.map(pairsIn));
    for (const { positives, negatives } of pairings) {
      const others = negatives.map((row) => scores[repeat]![row]!);
      for (const score of positives.map((row) => scores[repeat]![row]!)) {
        const above = others.filter((other) => other > score).length;
        const tied = others.filter((other) => other === score).length;
        for (let step = 0; step <= ROC_STEPS; step++) {
          const room = (step * others.length) / ROC_STEPS - above;
          if (room >= 0) caught[step]! += others.length * (room >= tied ? 1 : room / tied);
        }
      }
    }
  }
  if (pairs === 0) return [];
  const curve = range(ROC_STEPS + 1).map((step) => ({
    falsePositiveRate: step / ROC_STEPS,
    truePositiveRate: caught[step]! / pairs,
  }));
  return [{ falsePositiveRate: 0, truePositiveRate: 0 }, ...curve];
}

/** Null when no probe was measured. */
export async function chartsOf(dataset: StoreDataset, { fit, measured }: Validation): Promise<Charts | null> {
  if (!fit || !measured) return null;
  const isLabelled = (row: number) => dataset.labels[row] !== LEFT_OUT;
  const { transcripts, roles, read } = subset(dataset, isLabelled);
  const scores = meanScores(fit.heldOut.raw).filter((_, row) => isLabelled(row));
  const { points, explained } = await principalComponents(await read(fit.probe.layer));
  return {
    roc: rocCurve(
      dataset,
      fit.heldOut,
      measured.contrasts?.findIndex((each) => each?.value === measured.value),
    ),
    points: transcripts.map((transcript, row) => ({
      id: transcript.id,
      tier: transcript.tier ?? null,
      condition: conditionOf(transcript),
      label: transcript.label ?? null,
      role: roles[row]!,
      score: scores[row]!,
      components: points[row]!,
    })),
    explained,
  };
}
