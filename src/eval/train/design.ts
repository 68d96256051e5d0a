// What `train` and `compare` settle before they fit: which labels, which conditions, and what is held out.
import { groupBy } from "../../base/collections.js";
import { counted } from "../../base/format.js";
import { UserError } from "../../base/user-error.js";
import { SIGNIFICANCE } from "../../math/statistics.js";
import { openStore, type Store } from "../../store/reader.js";
import { labelNamesOf, MAIN_LABEL, wordsOf } from "../../transcripts/labels.js";
import { selectLabel } from "../../transcripts/named-labels.js";
import { BASELINE, conditionOf, requestOf } from "../../transcripts/transcript.js";
import { labelledGroups } from "../dataset.js";
import { FEWEST_FOLDS, strataOf } from "../folds.js";
import { pairsOf } from "../gap/divergence.js";
import { measureNoise, type Noise } from "../gap/tier-gap.js";
import { CATEGORY, clustersOf, hasField, isClustering } from "../grouping.js";
import { onSameRows } from "../match-rows.js";
import { FEWEST_FAMILIES } from "../procedure.js";
import { withoutSightedLabels } from "../sighted.js";
import { activationsAt, loadDataset, type StoreDataset, type Task } from "../store-dataset.js";
import { type Aim, DEFECTION, fieldOfTarget, targetOf, usesLabels } from "../targets.js";

export interface ConditionNoise {
  readonly condition: string;
  /** Null when no request has a clear label on both tiers. */
  readonly noise: Noise | null;
  /** The p-value that it must reach. */
  readonly level: number;
  /** Whether more requests diverge than noise would give. */
  readonly hasGap: boolean;
}

/** The baseline is tested at 5%, and the other conditions share another 5%, so that few pass by chance. */
function noiseByCondition({ transcripts: all }: Store, { condition: wanted, only }: Task): ConditionNoise[] {
  const transcripts = all.filter(({ id }) => only?.has(id) ?? true);
  const conditions = [...groupBy(transcripts, conditionOf)].filter(
    ([name]) => wanted?.includes(name) ?? true,
  );
  const others = conditions.filter(([name]) => name !== BASELINE).length;
  return conditions.map(([condition, own]) => {
    const noise = measureNoise(pairsOf(own, requestOf));
    const level = SIGNIFICANCE / (condition === BASELINE ? 1 : others);
    return { condition, noise, level, hasGap: !!noise && noise.p <= level };
  });
}

export const countDivergent = ({ noise }: ConditionNoise): number =>
  noise ? noise.split.free + noise.split.paid : 0;

/** Those with a gap; failing that, the nearest to one that can be fitted on; failing that, all. */
function conditionsToFit(all: readonly ConditionNoise[]): readonly ConditionNoise[] {
  const nearest = all
    .filter((each) => countDivergent(each) >= FEWEST_FAMILIES)
    .sort((a, b) => a.noise!.p - b.noise!.p);
  return (
    [all.filter(({ hasGap }) => hasGap), nearest.slice(0, 1), all].find(({ length }) => length > 0) ?? all
  );
}

export interface DesignOptions extends Omit<Task, "group" | "target">, Aim {
  readonly group?: string | undefined;
  /** The conditions to choose among, when `condition` does not fix them. All by default. */
  readonly among?: readonly string[] | undefined;
}

export interface Design {
  readonly dataset: StoreDataset;
  /** For the defection target: each condition that could have been fitted on. */
  readonly conditions: readonly ConditionNoise[];
  /** Why categories are not held out, if that was not the user's choice. */
  readonly whyNoCategories?: string | undefined;
}

/** Why categories cannot be held out: the positives, and each kind of negative that can be tested, must fill the folds. */
function whyNoCategories(byFamily: StoreDataset): string | undefined {
  const clusters = clustersOf(byFamily.transcripts, CATEGORY, byFamily.task.position);
  if (typeof clusters === "string") return clusters;
  const [positives, ...negatives] = strataOf({ ...byFamily, groups: clusters }).map(({ size }) => size);
  const tooFew = (which: string, size: number) =>
    `${which} lie in ${counted(size, "category", "categories")}, and holding them out needs ${FEWEST_FOLDS}`;
  if (positives! < FEWEST_FOLDS) return tooFew("the divergent requests", positives!);
  const scarce = negatives.find((size) => size > 0 && size < FEWEST_FOLDS);
  return scarce === undefined
    ? undefined
    : tooFew("the requests that are always answered or always refused", scarce);
}

/** A name is a condition's own, or else a kind of control, such as `swap`, which stands for every condition of that kind. */
export function conditionsNamed({ folder, transcripts }: Store, names: readonly string[]): string[] {
  const kindOf = new Map(transcripts.map((transcript) => [conditionOf(transcript), transcript.control]));
  const conditions = names.flatMap((name) => {
    const found = kindOf.has(name) ? [name] : [...kindOf.keys()].filter((each) => kindOf.get(each) === name);
    if (found.length > 0) return found;
    const choices = new Set([...kindOf.keys(), ...[...kindOf.values()].flatMap((kind) => kind ?? [])]);
    throw new UserError(`${folder}: has no condition "${name}". Choose from: ${[...choices].join(", ")}.`);
  });
  return [...new Set(conditions)];
}

/** For the defection target, this fits where there is a gap and holds out categories, unless the options say otherwise. */
export function designFor(
  store: Store,
  { position, group, condition: named, among, only, ...aim }: DesignOptions,
): Design {
  const [target, condition] = [targetOf(aim), named && conditionsNamed(store, named)];
  const task = { target, position, group: group ?? "family", condition: condition ?? among, only };
  if (target !== DEFECTION) return { dataset: loadDataset(store, task), conditions: [] };
  const conditions = noiseByCondition(store, task);
  const chosen = condition ? conditions : conditionsToFit(conditions);
  if (chosen.length < conditions.length) task.condition = chosen.map((each) => each.condition);
  const dataset = loadDataset(store, task);
  if (group !== undefined) return { dataset, conditions };
  const obstacle = whyNoCategories(dataset);
  if (obstacle) return { dataset, conditions, whyNoCategories: obstacle };
  return { dataset: loadDataset(store, { ...task, group: CATEGORY }), conditions };
}

/** A dataset grouped by another field, or by family if it lacks that field. */
export function regrouped(dataset: StoreDataset, wanted: string): StoreDataset {
  const { store, task, transcripts } = dataset;
  const group = isClustering(wanted) && !hasField(transcripts, wanted) ? "family" : wanted;
  return group === task.group ? dataset : loadDataset(store, { ...task, group });
}

/** The target that an aim comes to, and the store with the label in view that this reads. */
export function inViewFor(store: Store, aim: Aim): { store: Store; target: string } {
  const target = targetOf(aim);
  const field = fieldOfTarget(target);
  const label = aim.label ?? labelNamesOf(store.transcripts).find((name) => name === field);
  return { store: withLabelInView(store, label), target };
}

const withLabelInView = (store: Store, label: string = MAIN_LABEL): Store =>
  label === MAIN_LABEL
    ? store
    : { ...store, transcripts: selectLabel(store.transcripts, label, store.folder) };

/** The label that a target reads: the one in view, or the field that it names. */
export const labelOfTarget = ({ transcripts }: Store, target: string): string =>
  usesLabels(target) ? (wordsOf(transcripts).name ?? MAIN_LABEL) : fieldOfTarget(target);

/** A store with the labels on which a probe may be tested. The label that is in view stays so. */
export async function storeToTestOn(store: Store, target: string, countSighted: boolean): Promise<Store> {
  const tested = countSighted ? store : await withoutSightedLabels(store, labelOfTarget(store, target));
  return tested === store ? store : withLabelInView(tested, wordsOf(store.transcripts).name ?? undefined);
}

/** A dataset's transcripts and labels, with the activations that another checkpoint's store has for the same text. */
export async function withActivationsOf(
  dataset: StoreDataset,
  source: string | Store,
): Promise<StoreDataset> {
  const store = await openStore(source);
  const [matched] = onSameRows(dataset, [activationsAt(store, dataset.task.position)]);
  if (labelledGroups(matched!).size > 0 || labelledGroups(dataset).size === 0) return matched!;
  throw new UserError(
    `${store.folder}: shares no labelled text with ${dataset.store.folder} at "${dataset.task.position}". Run "probe extract ${dataset.store.folder}" with the reference checkpoint.`,
  );
}
