import type { Method } from "../../probe/method.js";
import { writeProbe } from "../../probe/probe.js";
import { checkOutputs, figuresOutput, probeOutput } from "../../store/outputs.js";
import { openStore } from "../../store/reader.js";
import { writeCsv } from "../../transcripts/write.js";
import { type GapResult, measureGap } from "../gap/measure-gap.js";
import { type Charts, chartsOf } from "./charts.js";
import { conclude } from "./conclusion.js";
import { type Controls, isSpecific, runControls } from "./controls.js";
import { type Counts, countsOf } from "./counts.js";
import { checkWidth, loadDataset, widthAt } from "./dataset.js";
import { evaluate, type LayerFigure, layerFigures } from "./evaluate.js";
import type { Figure } from "./interval.js";
import { trainNotes } from "./notes.js";
import { type Recall, recallOn } from "./recall.js";
import { defaultProbeFile, toProbe } from "./saved-probe.js";
import { type ProbeOptions, settingsOf } from "./settings.js";
import { protocolFor } from "./subject.js";
import { trainRows } from "./train-rows.js";
import { loadTestSet, type Transfer, transferTo, untestedConditions } from "./transfer.js";

export interface TrainOptions extends ProbeOptions {
  readonly store: string;
  /** 199 by default, and none for `logistic`, where each costs as much as the fit itself. */
  readonly permutations?: number;
  /** Another store to test on. */
  readonly test?: string;
  /** Conditions to test on: in `test`, or else in the same store, whose other conditions are then fitted on. */
  readonly testCondition?: string[];
  /** A store of ordinary transcripts, for recall at 1% false positives. */
  readonly controlSet?: string;
  /** Where to save the probe; by default, under `probes/` in the store. */
  readonly out?: string;
  /** Where to write the figures as a table. */
  readonly csv?: string;
  /** Adds `charts` and `gap` to the result. */
  readonly charts?: boolean;
}

export type TrainResult = Figure &
  Counts & {
    readonly store: string;
    readonly checkpoint: string;
    readonly method: Method;
    readonly target: string;
    readonly position: string;
    readonly conditions: readonly string[] | null;
    /** The saved probe's layer. The AUROC is that of the whole procedure, in which each fold chose its own. */
    readonly layer: number | null;
    readonly penalty?: number | undefined;
    readonly contrastSet?: string | undefined;
    readonly p: number | null;
    readonly specific: boolean | null;
    readonly controls: Controls;
    readonly layers: readonly LayerFigure[];
    readonly transfer?: Transfer | undefined;
    readonly recall?: Recall | undefined;
    readonly conclusion: string;
    /** The saved file; null when nothing was fitted. */
    readonly probe: string | null;
    readonly charts?: Charts | null;
    readonly gap?: GapResult;
    readonly notes: readonly string[];
  };

const DEFAULT_PERMUTATIONS = 199;

/** Opens and checks every store before the long work starts. */
async function openInputs({ test, testCondition, controlSet, ...options }: TrainOptions) {
  const settings = settingsOf(options);
  const store = await openStore(options.store);
  const openOther = async (folder: string) => {
    const other = await openStore(folder);
    checkWidth(other, settings.position, widthAt(store, settings.position));
    return other;
  };
  const testStore = test === undefined ? testCondition && store : await openOther(test);
  const testSet = testStore && loadTestSet(testStore, settings, testCondition);
  const condition = settings.condition ?? (testStore === store ? untestedConditions(testSet!) : undefined);
  const controlStore = controlSet === undefined ? undefined : await openOther(controlSet);
  return { store, settings: { ...settings, condition }, testSet, controlStore };
}

/** Fits a probe on a store, measures it and its controls on held-out families, and saves it. */
export async function train(options: TrainOptions): Promise<TrainResult> {
  const { out, csv } = options;
  await checkOutputs([probeOutput(out), figuresOutput(csv)]);
  const { store, settings, testSet, controlStore } = await openInputs(options);
  const { method, target, position } = settings;
  const dataset = loadDataset(store, settings);
  const subject = { store, dataset, settings, protocol: protocolFor([dataset], settings.seed) };
  const permutations = options.permutations ?? (method === "logistic" ? 0 : DEFAULT_PERMUTATIONS);
  const evaluation = await evaluate(subject, permutations);
  const { fit, figure } = evaluation;
  const controls = await runControls(subject, evaluation);
  const counts = countsOf(dataset);
  const probe = fit && toProbe(subject, fit);

  const result: TrainResult = {
    store: store.folder,
    checkpoint: store.manifest.checkpoint.name,
    method,
    target,
    position,
    conditions: settings.condition ?? null,
    ...figure,
    layer: probe?.layer ?? null,
    penalty: probe?.penalty,
    contrastSet: probe?.contrastSet,
    p: controls.permutation.p,
    ...counts,
    specific: isSpecific(controls),
    controls,
    layers: layerFigures(evaluation),
    transfer: testSet && (await transferTo(testSet, subject, evaluation)),
    recall: controlStore && (await recallOn(controlStore, subject, evaluation)),
    conclusion: conclude(figure, controls, { method, target, exploratory: counts.exploratory }),
    probe: probe ? (out ?? defaultProbeFile(subject, probe)) : null,
    ...(options.charts && {
      charts: await chartsOf(dataset, evaluation),
      gap: measureGap(store.transcripts),
    }),
    notes: await trainNotes(subject, evaluation, controlStore),
  };
  if (probe && result.probe) await writeProbe(result.probe, probe);
  if (csv !== undefined) await writeCsv(csv, trainRows(result));
  return result;
}
