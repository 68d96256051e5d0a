// Opens and checks every store that `train` is given, before the long work starts.
import { resolve } from "node:path";
import type { Checked } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { openStore, type Store } from "../../store/reader.js";
import { conditionOf } from "../../transcripts/transcript.js";
import { type TestSet, testSetOf } from "../evaluate/assess-set.js";
import { designSet, firstAim, type NamedSet, namedSet } from "../evaluate/sets.js";
import { checkWidth, widthAt } from "../store-dataset.js";
import { labelNotes } from "./conclusion.js";
import { conditionsNamed, type Design, designFor, inViewFor, storeToTestOn } from "./design.js";
import { mergeStores, storeNames } from "./merge-stores.js";
import type { trainOptions } from "./options.js";

type Options = Checked<typeof trainOptions>;

export interface Inputs {
  /** The folders of the training stores, and their short names. */
  readonly stores: readonly string[];
  readonly names: readonly string[];
  /** Those stores as one, with every label. The design's store lacks those that were given with scores in sight. */
  readonly given: Store;
  readonly design: Design;
  /** The conditions to fit on, where the user's options decide them. */
  readonly chosenConditions: readonly string[] | undefined;
  readonly validation: TestSet | undefined;
  readonly tests: readonly TestSet[];
  /** For leaving each store out: that store, and the design of the others. */
  readonly leftOut: readonly { readonly set: TestSet; readonly others: Design }[];
  readonly control: Store | undefined;
  readonly notes: readonly string[];
}

function untestedConditions(store: Store, tested: readonly string[]): string[] {
  const named = conditionsNamed(store, tested);
  const rest = [...new Set(store.transcripts.map(conditionOf))].filter((name) => !named.includes(name));
  if (rest.length > 0) return rest;
  throw new UserError(
    `${store.folder}: ${option("testCondition")} names every condition. Leave one to fit on.`,
  );
}

function trainingStores(options: Options): readonly (string | Store)[] {
  const { store, stores, leaveOneOut, fpr, controlSet, validation, concatenate } = options;
  if (store !== undefined && stores)
    throw new UserError(`Give ${option("store")} or ${option("stores")}, and not both.`);
  if (store === undefined && !stores) throw new UserError(`${option("store")} is required. Give it.`);
  if (leaveOneOut && (stores?.length ?? 1) < 2)
    throw new UserError(`${option("leaveOneOut")}: this leaves out a store. Give two or more.`);
  if (fpr !== undefined && controlSet === undefined)
    throw new UserError(
      `${option("fpr")}: the rate is measured on a control set. Give ${option("controlSet")}.`,
    );
  if (validation !== undefined && concatenate)
    throw new UserError(
      `${option("concatenate")} leaves no layer for ${option("validation")} to choose. Leave one out.`,
    );
  return stores ?? [store!];
}

/** A set that chose the layer cannot also test it, and the inner folds already choose on the training stores. */
function checkValidation(validation: TestSet, others: readonly string[]): void {
  if (others.some((folder) => resolve(folder) === resolve(validation.name))) {
    throw new UserError(
      `${validation.name}: is also trained or tested on, so choosing the layer on it would flatter that figure. Give ${option("validation")} a store of its own.`,
    );
  }
}

export async function openInputs(options: Options): Promise<Inputs> {
  const { position, group, condition, countSighted, test, testCondition, controlSet, seed } = options;
  const opened = await Promise.all(trainingStores(options).map((store) => openStore(store)));
  const views = opened.map((store) => inViewFor(store, options));
  const task = { target: views[0]!.target, position };
  const blind = await Promise.all(views.map(({ store }) => storeToTestOn(store, task.target, countSighted)));
  const given = mergeStores(
    views.map(({ store }) => store),
    task,
  );
  const store = blind.every((each, index) => each === views[index]!.store) ? given : mergeStores(blind, task);
  const among = testCondition && !test && !condition ? untestedConditions(store, testCondition) : undefined;
  const designOf = (merged: Store) => designFor(merged, { ...task, group, condition, among });
  const design = designOf(store);

  const notes: string[] = [];
  for (const [index, { store: own }] of views.entries()) {
    const ofStore = await labelNotes({ store: blind[index]!, task: design.dataset.task }, own);
    notes.push(...ofStore.map((note) => (views.length > 1 ? `${own.folder}: ${note}` : note)));
  }
  const openOther = async (source: string | Store) => {
    const other = await openStore(source);
    checkWidth(other, position, widthAt(store, position));
    return other;
  };
  const setOf = async (source: string | Store | NamedSet<string | Store>, conditions?: readonly string[]) => {
    const named = namedSet(source);
    const other = await openOther(named.store);
    const { target, label } = firstAim(named, options);
    const own = await designSet(other, {
      target,
      label,
      position,
      groupIfAny: group,
      condition: conditions,
      countSighted,
    });
    if (!opened.includes(other))
      notes.push(...(await labelNotes(own.dataset, own.given)).map((note) => `${other.folder}: ${note}`));
    return testSetOf(other.folder, own, seed);
  };

  const tests: TestSet[] = [];
  for (const source of test ?? []) tests.push(await setOf(source, testCondition));
  if (testCondition && !test)
    tests.push(testSetOf(store.folder, designFor(store, { ...task, group, condition: testCondition }), seed));
  const stores = opened.map(({ folder }) => folder);
  const validation = options.validation === undefined ? undefined : await setOf(options.validation);
  if (validation) checkValidation(validation, [...stores, ...tests.map(({ name }) => name)]);
  const leftOut = [];
  for (const [index, each] of options.leaveOneOut ? opened.entries() : []) {
    const others = designOf(mergeStores(blind.toSpliced(index, 1), task));
    leftOut.push({ set: await setOf(each, condition), others });
  }
  return {
    stores,
    names: storeNames(opened),
    given,
    design,
    chosenConditions: condition ?? among,
    validation,
    tests,
    leftOut,
    control: controlSet === undefined ? undefined : await openOther(controlSet),
    notes,
  };
}
