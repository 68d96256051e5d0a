import { type Checked, checkOptions } from "../../base/options.js";
import type { ProgressOptions } from "../../base/progress.js";
import { methodNamed } from "../../probe/methods/index.js";
import { readsLabels } from "../../probe/methods/method.js";
import { layersRead, type Probe, writeProbe } from "../../probe/probe.js";
import { checkOutputs, figuresOutput, probeOutput } from "../../store/outputs.js";
import type { Store } from "../../store/reader.js";
import { writeCsv } from "../../transcripts/write.js";
import type { Evidence } from "../controls/control.js";
import { crossValidate, type LayerEstimate, layerEstimates } from "../cross-validate.js";
import { noEstimate } from "../estimate.js";
import { assessSet, otherCheckpointNotes, type TestSet } from "../evaluate/assess-set.js";
import { withThreshold } from "../evaluate/threshold.js";
import { protocolFor } from "../folds.js";
import { type GapResult, measureGap } from "../gap/measure-gap.js";
import { describeSettings, procedureOf } from "../procedure.js";
import { loadDataset, type StoreDataset } from "../store-dataset.js";
import { type Assessment, assess } from "./assess.js";
import { repeatOn } from "./beside.js";
import { type Charts, chartsOf } from "./charts.js";
import { concludeWithTests, dataNotes, probeNotes } from "./conclusion.js";
import { trainRows } from "./csv.js";
import { type Inputs, openInputs } from "./inputs.js";
import { DEFAULT_FPR, type TrainOptions, trainOptions } from "./options.js";
import { defaultProbeFile, toProbe } from "./saved-probe.js";
import {
  bestLayer,
  heldOutRecall,
  type LayerTransfer,
  layersOf,
  NOT_FITTED,
  type Recall,
  type Transfer,
  transferByLayer,
} from "./transfer.js";
import { setName } from "./wording.js";

/** One of the training stores, with the result there of a probe from the others, and that probe's layer. */
export type LeftOut = Transfer & { readonly layer: number };

/** `layer` is the saved probe's. The AUROC is that of the whole procedure, in which each fold chose its own. */
export type TrainResult = Assessment & {
  /** The first of `stores`. */
  readonly store: string;
  readonly stores: readonly string[];
  readonly checkpoint: string;
  readonly method: string;
  readonly target: string;
  readonly position: string;
  /** The method's parameters stand here under their own names, as these two do. */
  readonly penalty?: number;
  readonly contrastSet?: string;
  /** For a probe over several layers: those layers, as in "8,12". `layer` is the last. */
  readonly concatenated?: string;
  readonly p: number | null;
  readonly layers: readonly LayerEstimate[];
  /** The set that chose the layer. Its figures are flattered by that choice. */
  readonly validation?: Transfer | undefined;
  /** The saved probe on each test set. `transfer` is the first. */
  readonly transfers: readonly Transfer[];
  readonly transfer?: Transfer | undefined;
  readonly leaveOneOut?: readonly LeftOut[] | undefined;
  /** The saved probe's; null with no control set. */
  readonly threshold: number | null;
  /** On the training data's held-out positives. Each other set has its own. */
  readonly recall?: Recall | undefined;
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
  if (layer === null) return "no probe was saved";
  const method = methodNamed(result.method);
  const parameters = [
    ...(method.describe ? [method.describe({ ...result })] : []),
    ...describeSettings({ ...result }),
  ];
  if (result.concatenated) return [`layers ${result.concatenated} together`, ...parameters].join(", ");
  if (result.validation)
    return [`layer ${layer} chosen on ${result.validation.store}`, ...parameters].join(", ");
  if (!readsLabels(method)) return [...parameters, `layer ${layer} fixed beforehand`].join(", ");
  const chosen = layers.length > 1 ? "each fold chose its own layer; " : "";
  return [`${chosen}saved at layer ${layer}`, ...parameters].join(", ");
}

/** Labels that were given with scores in sight train the saved probe, in the conditions and at the layer that were tested. */
async function onEveryLabel(store: Store, tested: Evidence, progress: ProgressOptions): Promise<Evidence> {
  const { dataset, procedure, fit } = tested;
  const fixed = {
    ...tested,
    procedure: { ...procedure, layers: fit ? layersRead(fit.probe) : procedure.layers },
  };
  const trained = await repeatOn(loadDataset(store, dataset.task), fixed, "with every label", progress);
  return trained.fit ? trained : tested;
}

type Options = Checked<typeof trainOptions>;

/** A design's cross-validation is at the layer that does best on the validation set, if there is one. */
async function withLayerChosen(
  dataset: StoreDataset,
  tests: readonly TestSet[],
  inputs: Inputs,
  options: Options,
) {
  const { validation } = inputs;
  const experiment = {
    dataset,
    procedure: procedureOf(options),
    protocol: protocolFor([dataset], options.seed),
  };
  const byLayer = await transferByLayer(experiment, [...(validation ? [validation] : []), ...tests], options);
  if (!validation || byLayer.length === 0) return { experiment, byLayer };
  const procedure = { ...experiment.procedure, layers: [bestLayer(byLayer, validation)] };
  return { experiment: { ...experiment, procedure }, byLayer };
}

/** The probe of a fit, with a threshold if there is a control set. */
async function finish(
  evidence: Evidence,
  tested: Evidence,
  { control }: Inputs,
  { fpr = DEFAULT_FPR }: Options,
) {
  const probe = await toProbe(evidence, evidence.fit!, tested);
  return control ? withThreshold(probe, control, fpr) : { probe, transcripts: 0, notes: [] };
}

/** Tests a probe on sets. They are the last of those that `byLayer` was measured on. */
async function testOn(probe: Probe, sets: readonly TestSet[], byLayer: readonly LayerTransfer[]) {
  const [results, notes]: [Transfer[], string[]] = [[], otherCheckpointNotes([probe], sets)];
  for (const [index, set] of sets.entries()) {
    const assessed = await assessSet(probe, set);
    const { result } = assessed;
    const own = {
      layer: probe.layer,
      ...(result.auroc ? { auroc: result.auroc } : noEstimate(result.reason)),
    };
    const layers = layersOf(byLayer, (each) => each.sets.at(index - sets.length)!);
    results.push({ ...result, layers: layers.length > 0 ? layers : [own] });
    notes.push(...assessed.notes);
  }
  return { results, notes };
}

/** Tests on each store a probe that was fitted, and had its layer chosen, without it. */
async function leaveEachOut(inputs: Inputs, options: Options) {
  const [results, notes]: [LeftOut[], string[]] = [[], []];
  for (const { others, set } of inputs.leftOut) {
    const { experiment, byLayer } = await withLayerChosen(others.dataset, [set], inputs, options);
    const name = `all but ${set.name}`;
    const evidence = {
      ...experiment,
      ...(await crossValidate(experiment, { name, onProgress: options.onProgress })),
    };
    if (!evidence.fit) {
      notes.push(
        `${set.name} was not tested, as no probe could be fitted without it: ${evidence.estimate.reason}.`,
      );
      continue;
    }
    const { probe } = await finish(evidence, evidence, inputs, options);
    const tested = await testOn(probe, [set], byLayer);
    results.push({ ...tested.results[0]!, layer: probe.layer });
    notes.push(...tested.notes);
  }
  return { results, notes };
}

export async function train(givenOptions: Omit<TrainOptions, "report">): Promise<TrainResult> {
  const options = checkOptions(trainOptions, givenOptions);
  const { position, reference, out, csv, fpr = DEFAULT_FPR, onProgress } = options;
  const { method } = procedureOf(options);
  await checkOutputs([probeOutput(out), figuresOutput(csv)]);
  const inputs = await openInputs(options);
  const { stores, given, design, validation, tests, control } = inputs;
  const { dataset } = design;
  const { name } = given.manifest.checkpoint;

  const { experiment, byLayer } = await withLayerChosen(dataset, tests, inputs, options);
  const { evidence, assessment } = await assess(design, {
    ...experiment,
    reference,
    hasSighted: dataset.store !== given,
    permutations: options.permutations ?? method.permutations,
    name,
    onProgress,
  });
  const trained = dataset.store === given ? evidence : await onEveryLabel(given, evidence, { onProgress });
  const fit = trained.fit?.probe.isConstant ? undefined : trained.fit;
  const saved = fit && (await finish(trained, evidence, inputs, options));
  // No figure comes from a probe that learned from labels which were given with scores in sight.
  const tested =
    trained === evidence ? saved : evidence.fit && (await finish(evidence, evidence, inputs, options));
  const elsewhere =
    tested && (await testOn(tested.probe, [...(validation ? [validation] : []), ...tests], byLayer));
  const transfers = elsewhere?.results.slice(validation ? 1 : 0) ?? [];
  const leftOut = await leaveEachOut(inputs, options);
  const outcomes = [
    ...transfers.map((each) => ({ ...each, name: setName(each) })),
    ...leftOut.results.map((each) => ({ ...each, name: `${each.store} when that is left out` })),
  ].map((each) => ({ layer: null, ...each, method: method.name }));

  const result: TrainResult = {
    store: given.folder,
    stores,
    checkpoint: name,
    method: method.name,
    target: dataset.task.target,
    position,
    ...assessment,
    conclusion: concludeWithTests(assessment.conclusion, outcomes),
    layer: fit?.probe.layer ?? null,
    ...fit?.probe.parameters,
    p: assessment.controls.permutation.p,
    layers: validation && byLayer.length > 0 ? layersOf(byLayer, ({ own }) => own) : layerEstimates(evidence),
    validation: validation && elsewhere?.results[0],
    transfer: transfers[0],
    transfers,
    leaveOneOut: options.leaveOneOut ? leftOut.results : undefined,
    threshold: saved?.probe.threshold ?? null,
    recall: control && {
      store: control.folder,
      transcripts: tested?.transcripts ?? control.transcripts.length,
      fpr,
      threshold: saved?.probe.threshold ?? null,
      ...(tested ? await heldOutRecall(tested, evidence) : { value: null, reason: NOT_FITTED }),
    },
    probe: fit
      ? (out ?? defaultProbeFile(trained, fit, inputs.chosenConditions, inputs.names.slice(1)))
      : null,
    ...(options.charts && { charts: await chartsOf(dataset, evidence), gap: measureGap(given.transcripts) }),
    notes: [
      ...dataNotes(evidence),
      ...inputs.notes,
      ...probeNotes(trained),
      ...(saved?.notes ?? []),
      ...(elsewhere?.notes ??
        (validation || tests.length > 0 ? ["With no probe, no other set was tested."] : [])),
      ...leftOut.notes,
    ],
  };
  if (saved)
    await writeProbe(result.probe!, {
      ...saved.probe,
      trainedOn: { ...saved.probe.trainedOn!, stores: [...stores] },
    });
  if (csv !== undefined) await writeCsv(csv, trainRows(result));
  return result;
}
