import { groupBy, range } from "../../base/collections.js";
import { scoreVector } from "../../probe/probe.js";
import type { HeldOutScores, Measured } from "./auroc.js";
import type { Dataset } from "./dataset.js";
import { type Folds, foldsOfRows } from "./folds.js";
import { mergeTies } from "./pairs.js";
import type { PermutationTest } from "./permute.js";
import type { Selection } from "./sweep.js";

/** What every method gives. */
export interface Fit extends Selection {
  readonly folds: Folds;
  /** Each layer alone, ascending. */
  readonly layers: readonly {
    readonly layer: number;
    readonly direction: ArrayLike<number>;
    readonly measured: Measured | null;
  }[];
  readonly permutation: PermutationTest;
  readonly contrastSet?: string;
}

export interface FitOptions {
  readonly permutations?: number;
  readonly onLayer?: () => void;
}

/** Reads each layer that a fold chose, and visits those folds with its vectors. */
export async function visitFolds(
  foldProbes: Fit["foldProbes"],
  read: Dataset["read"],
  visit: (place: { repeat: number; fold: number }, vectors: readonly Float32Array[]) => void,
): Promise<void> {
  const places = foldProbes.flatMap((probes, repeat) =>
    probes.map((probe, fold) => ({ repeat, fold, probe })),
  );
  for (const [layer, group] of groupBy(places, ({ probe }) => probe.layer)) {
    const vectors = await read(layer);
    for (const place of group) visit(place, vectors);
  }
}

/** Scores each row of any dataset with the probes that never saw its family. A family with no fold gets NaN. */
export async function scoreHeldOut(
  { folds, foldProbes }: Pick<Fit, "folds" | "foldProbes">,
  { families, read }: Pick<Dataset, "families" | "read">,
): Promise<HeldOutScores> {
  const foldOfRow = foldsOfRows(folds, families);
  const scores = folds.map(() => new Float64Array(families.length).fill(Number.NaN));
  await visitFolds(foldProbes, read, ({ repeat, fold }, vectors) => {
    const probe = foldProbes[repeat]![fold]!;
    const rows = range(families.length).filter((row) => foldOfRow[repeat]![row] === fold);
    for (const row of rows) scores[repeat]![row] = scoreVector(probe, vectors[row]!);
    mergeTies(rows, scores[repeat]!, probe.resolution);
  });
  return { folds, scores };
}

/** One score for each row: its mean over the repeats. */
export const meanScores = ({ scores }: HeldOutScores): Float64Array =>
  scores[0]!.map((_, row) => scores.reduce((total, repeat) => total + repeat[row]!, 0) / scores.length);
