import { type Checked, checkOptions } from "../../base/options.js";
import type { ProgressOptions } from "../../base/progress.js";
import { methodNamed } from "../../probe/methods/index.js";
import { readsLabels } from "../../probe/methods/method.js";
import { writeProbe } from "../../probe/probe.js";
import { checkOutputs, figuresOutput, probeOutput } from "../../store/outputs.js";
import { openStore, type Store } from "../../store/reader.js";
import { writeCsv } from "../../transcripts/write.js";
import { type Evidence, estimateCells } from "../controls/control.js";
import { displayControls } from "../controls/index.js";
import { type LayerEstimate, layerEstimates } from "../cross-validate.js";
import { protocolFor } from "../folds.js";
import { type GapResult, measureGap } from "../gap/measure-gap.js";
import { procedureOf } from "../procedure.js";
import { checkWidth, loadDataset, widthAt } from "../store-dataset.js";
import { type Assessment, assess } from "./assess.js";
import { repeatOn } from "./beside.js";
import { type Charts, chartsOf } from "./charts.js";
import { dataNotes, probeNotes } from "./conclusion.js";
import { designFor, regrouped, storeToTestOn, withLabelInView } from "./design.js";
import { type TrainOptions, trainOptions } from "./options.js";
import { defaultProbeFile, toProbe } from "./saved-probe.js";
import { type Recall, recallOn, type Transfer, transferTo, untestedConditions } from "./transfer.js";

/** `layer` is the saved probe's. The AUROC is that of the whole procedure, in which each fold chose its own. */
export type TrainResult = Assessment & {
  readonly store: string;
  readonly checkpoint: string;
  readonly method: string;
  readonly target: string;
  readonly position: string;
  /** The method's parameters stand here under their own names, as these two do. */
  readonly penalty?: number;
  readonly contrastSet?: string;
  readonly p: number | null;
  readonly layers: readonly LayerEstimate[];
  readonly transfer?: Transfer | undefined;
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
  const parameters = method.describe ? [method.describe({ ...result })] : [];
  if (!readsLabels(method)) return [...parameters, `layer ${layer} fixed beforehand`].join(", ");
  const chosen = layers.length > 1 ? "each fold chose its own layer; " : "";
  return [`${chosen}saved at layer ${layer}`, ...parameters].join(", ");
}

/** One row of the CSV file for each figure. */
function csvRows(result: TrainResult) {
  const { checkpoint, layer, layers, claim, top, atDecision, transfer, recall } = result;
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
    ...(transfer ? [{ measure: "transfer", ...estimateCells(transfer) }] : []),
    ...(recall ? [{ measure: "recall", value: recall.value, reason: recall.reason }] : []),
    ...layers.map((each) => ({ measure: "layerAuroc", layer: each.layer, ...estimateCells(each) })),
  ].map((row) => ({ checkpoint, ...row }));
}

/** Opens and checks every store before the long work starts. */
async function openInputs(options: Checked<typeof trainOptions>) {
  const { target, position, group, condition, countSighted, test, testCondition, controlSet } = options;
  const given = withLabelInView(await openStore(options.store), options.label);
  const store = await storeToTestOn(given, target, countSighted);
  const openOther = async (source: string | Store) => {
    const other = await openStore(source);
    checkWidth(other, position, widthAt(store, position));
    return other;
  };
  const testStore =
    test === undefined
      ? testCondition && store
      : await storeToTestOn(withLabelInView(await openOther(test), options.label), target, countSighted);
  const among =
    testCondition && test === undefined && !condition ? untestedConditions(store, testCondition) : undefined;
  const design = designFor(store, { target, position, group, condition, among });
  const testSet =
    testStore &&
    regrouped(
      loadDataset(testStore, { target, position, group: "family", condition: testCondition }),
      design.dataset.task.group,
    );
  const controlStore = controlSet === undefined ? undefined : await openOther(controlSet);
  return { given, design, testSet, controlStore, chosenConditions: condition ?? among };
}

/** Labels that were given with scores in sight train the saved probe, in the conditions and at the layer that were tested. */
async function onEveryLabel(store: Store, tested: Evidence, progress: ProgressOptions): Promise<Evidence> {
  const { dataset, procedure, fit } = tested;
  const fixed = {
    ...tested,
    procedure: { ...procedure, layers: fit ? [fit.probe.layer] : procedure.layers },
  };
  const trained = await repeatOn(loadDataset(store, dataset.task), fixed, "with every label", progress);
  return trained.fit ? trained : tested;
}

export async function train(givenOptions: Omit<TrainOptions, "report">): Promise<TrainResult> {
  const options = checkOptions(trainOptions, givenOptions);
  const { target, position, reference, out, csv, seed, onProgress } = options;
  const procedure = procedureOf(options);
  await checkOutputs([probeOutput(out), figuresOutput(csv)]);
  const { given, design, testSet, controlStore, chosenConditions } = await openInputs(options);
  const { dataset } = design;
  const { name } = given.manifest.checkpoint;

  const permutations = options.permutations ?? procedure.method.permutations;
  const protocol = protocolFor([dataset], seed);
  const { evidence, assessment } = await assess(design, {
    procedure,
    protocol,
    reference,
    hasSighted: dataset.store !== given,
    permutations,
    name,
    onProgress,
  });
  const trained = dataset.store === given ? evidence : await onEveryLabel(given, evidence, { onProgress });
  const saved = trained.fit?.probe.isConstant ? undefined : trained.fit;

  const result: TrainResult = {
    store: given.folder,
    checkpoint: name,
    method: procedure.method.name,
    target,
    position,
    ...assessment,
    layer: saved?.probe.layer ?? null,
    ...saved?.probe.parameters,
    p: assessment.controls.permutation.p,
    layers: layerEstimates(evidence),
    transfer: testSet && (await transferTo(testSet, evidence)),
    recall: controlStore && (await recallOn(controlStore, evidence, trained.fit?.probe)),
    probe: saved ? (out ?? defaultProbeFile(trained, saved, chosenConditions)) : null,
    ...(options.charts && { charts: await chartsOf(dataset, evidence), gap: measureGap(given.transcripts) }),
    notes: [...(await dataNotes(evidence, given)), ...probeNotes(trained, controlStore)],
  };
  if (saved) await writeProbe(result.probe!, await toProbe(trained, saved, evidence));
  if (csv !== undefined) await writeCsv(csv, csvRows(result));
  return result;
}
