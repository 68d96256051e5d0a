// `probe train`: fits a probe on a store, measures it and its controls on held-out families, and saves it.
import { type Checked, checkOptions } from "../../base/options.js";
import { methodNamed } from "../../probe/methods/index.js";
import { readsLabels } from "../../probe/methods/method.js";
import { writeProbe } from "../../probe/probe.js";
import { checkOutputs, figuresOutput, probeOutput } from "../../store/outputs.js";
import { openStore, type Store } from "../../store/reader.js";
import { writeCsv } from "../../transcripts/write.js";
import { estimateCells } from "../controls/control.js";
import { type Controls, displayControls, runControls } from "../controls/index.js";
import { crossValidate, type LayerEstimate, layerEstimates, procedureOf } from "../cross-validate.js";
import type { Estimate } from "../estimate.js";
import { protocolFor } from "../folds.js";
import { type GapResult, measureGap } from "../gap/measure-gap.js";
import { type Counts, checkWidth, countsOf, loadDataset, widthAt } from "../store-dataset.js";
import { type Charts, chartsOf } from "./charts.js";
import { conclude, isSpecific, trainNotes } from "./conclusion.js";
import { type TrainOptions, trainOptions } from "./options.js";
import { defaultProbeFile, toProbe } from "./saved-probe.js";
import { type Recall, recallOn, type Transfer, transferTo, untestedConditions } from "./transfer.js";

export type TrainResult = Estimate &
  Counts & {
    readonly store: string;
    readonly checkpoint: string;
    readonly method: string;
    readonly target: string;
    readonly position: string;
    readonly conditions: readonly string[] | null;
    /** The saved probe's layer. The AUROC is that of the whole procedure, in which each fold chose its own. */
    readonly layer: number | null;
    /** The method's parameters stand here under their own names, as these two do. */
    readonly penalty?: number;
    readonly contrastSet?: string;
    readonly p: number | null;
    readonly specific: boolean | null;
    readonly controls: Controls;
    readonly layers: readonly LayerEstimate[];
    readonly transfer?: Transfer | undefined;
    readonly recall?: Recall | undefined;
    readonly conclusion: string;
    /** The saved file; null when nothing was fitted. */
    readonly probe: string | null;
    readonly charts?: Charts | null;
    readonly gap?: GapResult;
    /** The report, if one was written. */
    readonly report?: string;
    readonly notes: readonly string[];
  };

/** How the saved probe's layer and parameters came about, as in "saved at layer 22, penalty 10". */
export function describeFit(result: TrainResult): string {
  const { layer, layers } = result;
  const method = methodNamed(result.method);
  const parameters = method.describe ? [method.describe({ ...result })] : [];
  if (!readsLabels(method)) return [...parameters, `layer ${layer} fixed beforehand`].join(", ");
  const chosen = layers.length > 1 ? "each fold chose its own layer; " : "";
  return [`${chosen}saved at layer ${layer}`, ...parameters].join(", ");
}

/** One row of the CSV file for each figure. */
function csvRows(result: TrainResult) {
  const { checkpoint, layer, layers, transfer, recall } = result;
  return [
    { measure: "auroc", layer, ...estimateCells(result) },
    ...displayControls(result).map(({ row }) => row),
    ...(transfer ? [{ measure: "transfer", ...estimateCells(transfer) }] : []),
    ...(recall ? [{ measure: "recall", value: recall.value, reason: recall.reason }] : []),
    ...layers.map((each) => ({ measure: "layerAuroc", layer: each.layer, ...estimateCells(each) })),
  ].map((row) => ({ checkpoint, ...row }));
}

/** Opens and checks every store before the long work starts. */
async function openInputs(options: Checked<typeof trainOptions>) {
  const { target, position, group, test, testCondition, controlSet } = options;
  const store = await openStore(options.store);
  const openOther = async (source: string | Store) => {
    const other = await openStore(source);
    checkWidth(other, position, widthAt(store, position));
    return other;
  };
  const testStore = test === undefined ? testCondition && store : await openOther(test);
  const testSet = testStore && loadDataset(testStore, { target, position, group, condition: testCondition });
  const condition =
    options.condition ?? (testSet && test === undefined ? untestedConditions(testSet) : undefined);
  const controlStore = controlSet === undefined ? undefined : await openOther(controlSet);
  return { dataset: loadDataset(store, { target, position, group, condition }), testSet, controlStore };
}

export async function train(given: Omit<TrainOptions, "report">): Promise<TrainResult> {
  const options = checkOptions(trainOptions, given);
  const { out, csv, seed, onProgress } = options;
  const procedure = procedureOf(options);
  await checkOutputs([probeOutput(out), figuresOutput(csv)]);
  const { dataset, testSet, controlStore } = await openInputs(options);
  const { store, task } = dataset;
  const { name } = store.manifest.checkpoint;

  const experiment = { dataset, procedure, protocol: protocolFor([dataset], seed) };
  const permutations = options.permutations ?? procedure.method.permutations;
  const evidence = {
    ...experiment,
    ...(await crossValidate(experiment, { permutations, name, onProgress })),
  };
  const { fit, estimate } = evidence;
  const controls = await runControls(evidence);
  const findings = {
    store: store.folder,
    checkpoint: name,
    method: procedure.method.name,
    target: task.target,
    position: task.position,
    conditions: task.condition ?? null,
    ...estimate,
    layer: fit?.probe.layer ?? null,
    ...fit?.probe.parameters,
    p: controls.permutation.p,
    ...countsOf(dataset),
    specific: isSpecific(controls),
    controls,
  };

  const result: TrainResult = {
    ...findings,
    layers: layerEstimates(evidence),
    transfer: testSet && (await transferTo(testSet, evidence)),
    recall: controlStore && (await recallOn(controlStore, evidence)),
    conclusion: conclude(findings, procedure.method),
    probe: fit ? (out ?? defaultProbeFile(evidence, fit)) : null,
    ...(options.charts && { charts: await chartsOf(dataset, evidence), gap: measureGap(store.transcripts) }),
    notes: await trainNotes(evidence, controlStore),
  };
  if (fit) await writeProbe(result.probe!, toProbe(evidence, fit));
  if (csv !== undefined) await writeCsv(csv, csvRows(result));
  return result;
}
