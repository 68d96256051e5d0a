import { existsSync } from "node:fs";
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { namesIn } from "../base/files.js";
import type { CompareResult } from "../eval/compare/compare.js";
import type { EvaluateResult } from "../eval/evaluate/evaluate.js";
import { gap } from "../eval/gap/gap.js";
import type { TraceResult } from "../eval/trace/trace.js";
import type { TrainResult } from "../eval/train/train.js";
import { compareAndReport, evaluateAndReport, traceAndReport, trainAndReport } from "../review/report.js";
import {
  type Analysis,
  asSaved,
  hasInputs,
  isCurrent,
  type References,
  removeIfOutdated,
} from "./analysis.js";
import type { Plan, PlannedCheckpoint, PlannedSet } from "./plan-run.js";
import { setStore, setsOf } from "./sets.js";

export type Measured = Awaited<ReturnType<typeof gap>>;
export type Trained = TrainResult;
export type Compared = CompareResult;

/** A checkpoint with the store of its reference, if it has one. */
export type Extracted = PlannedCheckpoint & { readonly reference?: string | undefined };

const resultFile = ({ folder }: Plan, ...path: string[]): string => join(folder, "results", ...path);

const probeFile = (plan: Plan, name: string): string => resultFile(plan, name, "probe.json");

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
    out: probeFile(plan, name),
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

/** Tests a checkpoint's probe on the stores that it made of the study's sets. */
export function evalAnalysis(plan: Plan, checkpoint: PlannedCheckpoint): Analysis<EvaluateResult> {
  const { name, extraction } = checkpoint;
  const { sets = [], controlSet, ...settings } = plan.eval ?? {};
  const storeOf = (set: PlannedSet) => setStore(plan, checkpoint, set);
  const options = {
    ...settings,
    stores: sets.map((set) => ({ store: storeOf(set), target: set.target, label: set.label })),
    controlSet: controlSet && storeOf(controlSet),
    probe: probeFile(plan, name),
  };
  const files = { csv: resultFile(plan, name, "eval.csv"), report: resultFile(plan, name, "eval.html") };
  return {
    stores: setsOf(plan).map(storeOf),
    reads: [options.probe],
    settings: options,
    file: resultFile(plan, name, "eval.json"),
    outputs: Object.values(files),
    compute: () => evaluateAndReport({ ...options, ...files, onProgress: extraction.onProgress }),
  };
}

/** The one analysis that runs the model. It reads a store's text and no labels, so a new label does not outdate it. */
export function traceAnalysis(plan: Plan, checkpoint: PlannedCheckpoint): Analysis<TraceResult> {
  const { name, source, store, extraction } = checkpoint;
  const { precision, device, memory, onProgress } = extraction;
  const probe = plan.trace?.probe ? probeFile(plan, name) : undefined;
  const settings = plan.trace && { ...plan.trace, probe, input: store };
  const report = resultFile(plan, name, "trace.html");
  return {
    stores: [store],
    ignoresLabels: true,
    reads: probe ? [probe] : [],
    settings,
    file: resultFile(plan, name, "trace.json"),
    outputs: [report],
    compute: () =>
      traceAndReport({ ...settings!, ...source, name, precision, device, memory, report, onProgress }),
  };
}

/** Every analysis that needs no model, in a study in which nothing fails. */
export const allAnalyses = (plan: Plan, checkpoints: readonly Extracted[]): Analysis<unknown>[] => [
  ...checkpoints.flatMap((each) => [gapAnalysis(plan, each), trainAnalysis(plan, each)]),
  ...(plan.eval ? checkpoints.map((each) => evalAnalysis(plan, each)).filter(hasInputs) : []),
  ...(checkpoints.length > 1 ? [compareAnalysis(plan, checkpoints)] : []),
];

/** Removes a checkpoint's test and trace, unless they still hold for its probe. */
export async function removeOutdatedUses(plan: Plan, checkpoint: PlannedCheckpoint): Promise<void> {
  await removeIfOutdated(() => evalAnalysis(plan, checkpoint));
  await removeIfOutdated(() => traceAnalysis(plan, checkpoint));
}

const withReferences = (checkpoints: readonly PlannedCheckpoint[], references: References) =>
  checkpoints.map((each, index) => ({ ...each, reference: references[index] ?? undefined }));

const trainingWith = (plan: Plan, checkpoint: PlannedCheckpoint) => (references: References) =>
  trainAnalysis(plan, withReferences([checkpoint], references)[0]!);

/** Whether a checkpoint's probe, or its lack of one, is what its store and the study now give. */
export const isTrained = async (plan: Plan, checkpoint: PlannedCheckpoint): Promise<boolean> =>
  isCurrent(await asSaved(trainingWith(plan, checkpoint)));

/** Removes what is saved of a checkpoint, and the comparison, unless they still hold for the study and its stores. */
export async function removeOutdated(plan: Plan, checkpoint: PlannedCheckpoint): Promise<void> {
  await removeIfOutdated(() => gapAnalysis(plan, checkpoint));
  await removeIfOutdated(trainingWith(plan, checkpoint));
  await removeOutdatedUses(plan, checkpoint);
  await removeIfOutdated((references) => compareAnalysis(plan, withReferences(plan.checkpoints, references)));
}

/**
 * Moves away the results of checkpoints that have left the study, and gives a note for each. They are not removed, as a
 * trainer deletes its older snapshots, which then cannot be run again.
 */
export async function moveFormerResults(plan: Plan): Promise<string[]> {
  const notes: string[] = [];
  for (const name of await namesIn(resultFile(plan))) {
    const isOurs = ["gap", "train", "trace"].some((step) =>
      existsSync(resultFile(plan, name, `${step}.json`)),
    );
    if (!isOurs || plan.listed.includes(name)) continue;
    const first = join(plan.folder, "former-results", name);
    let target = first;
    for (let copy = 2; existsSync(target); copy++) target = `${first}-${copy}`;
    await mkdir(dirname(target), { recursive: true });
    await rename(resultFile(plan, name), target);
    notes.push(`${name}: is no longer in the study, so its results have moved to ${target}.`);
  }
  return notes;
}
