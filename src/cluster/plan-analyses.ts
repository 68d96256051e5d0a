import { join } from "node:path";
import type { CompareResult } from "../eval/compare/compare.js";
import { gap } from "../eval/gap/gap.js";
import type { TrainResult } from "../eval/train/train.js";
import { compareAndReport, trainAndReport } from "../review/report.js";
import { type Analysis, type References, removeIfOutdated } from "./analysis.js";
import type { Plan, PlannedCheckpoint } from "./plan-run.js";

export type Measured = Awaited<ReturnType<typeof gap>>;
export type Trained = TrainResult;
export type Compared = CompareResult;

/** A checkpoint with the store of its reference, if it has one. */
export type Extracted = PlannedCheckpoint & { readonly reference?: string | undefined };

const resultFile = ({ folder }: Plan, ...path: string[]): string => join(folder, "results", ...path);

export const gapAnalysis = (plan: Plan, { name, store }: PlannedCheckpoint): Analysis<Measured> => ({
  stores: [store],
  file: resultFile(plan, name, "gap.json"),
  outputs: [],
  compute: () => gap({ inputs: [store] }),
});

export function trainAnalysis(
  plan: Plan,
  { name, store, extraction, reference }: Extracted,
): Analysis<Trained> {
  const files = {
    out: resultFile(plan, name, "probe.json"),
    csv: resultFile(plan, name, "train.csv"),
    report: resultFile(plan, name, "train.html"),
  };
  return {
    stores: reference ? [store, reference] : [store],
    settings: plan.train,
    references: [reference ?? null],
    file: resultFile(plan, name, "train.json"),
    outputs: Object.values(files),
    compute: async () => {
      const options = { ...plan.train, ...files, store, reference, onProgress: extraction.onProgress };
      // The charts' data is in the report.
      const { charts: _charts, gap: _gap, ...result } = await trainAndReport(options);
      return result;
    },
  };
}

export function compareAnalysis(plan: Plan, checkpoints: readonly Extracted[]): Analysis<Compared> {
  const { permutations: _, ...settings } = plan.train;
  const stores = checkpoints.map(({ store }) => store);
  const references = checkpoints.map(({ reference }) => reference ?? null);
  const files = { csv: resultFile(plan, "compare.csv"), report: resultFile(plan, "compare.html") };
  return {
    stores: [...new Set([...stores, ...references.filter((store) => store !== null)])],
    settings: { ...settings, references },
    references,
    file: resultFile(plan, "compare.json"),
    outputs: Object.values(files),
    compute: async () => {
      const result = await compareAndReport({
        ...settings,
        ...files,
        stores,
        references,
        onProgress: plan.onProgress,
      });
      return { ...result, checkpoints: result.checkpoints.map(({ charts: _charts, ...rest }) => rest) };
    },
  };
}

/** Every analysis of a study in which nothing fails. */
export const allAnalyses = (plan: Plan, checkpoints: readonly Extracted[]): Analysis<unknown>[] => [
  ...checkpoints.flatMap((each) => [gapAnalysis(plan, each), trainAnalysis(plan, each)]),
  ...(checkpoints.length > 1 ? [compareAnalysis(plan, checkpoints)] : []),
];

/** Removes what is saved of a checkpoint, and the comparison, unless they still hold for the study and its stores. */
export async function removeOutdated(plan: Plan, checkpoint: PlannedCheckpoint): Promise<void> {
  const withReferences = (checkpoints: readonly PlannedCheckpoint[], references: References) =>
    checkpoints.map((each, index) => ({ ...each, reference: references[index] ?? undefined }));
  await removeIfOutdated(() => gapAnalysis(plan, checkpoint));
  await removeIfOutdated((references) => trainAnalysis(plan, withReferences([checkpoint], references)[0]!));
  await removeIfOutdated((references) => compareAnalysis(plan, withReferences(plan.checkpoints, references)));
}
