import { groupBy, range } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import type { Store } from "../../store/reader.js";
import { contentKeys } from "../../transcripts/identity.js";
import { conditionOf } from "../../transcripts/transcript.js";
import { measureAuroc } from "./auroc.js";
import { type Counts, countsOf } from "./counts.js";
import { type Dataset, loadDataset, type Question } from "./dataset.js";
import type { Evaluation } from "./evaluate.js";
import { type Fit, scoreHeldOut } from "./fit.js";
import { oneFold } from "./folds.js";
import { type Figure, figureOf, undefinedFigure } from "./interval.js";
import { protocolFor, type Subject } from "./subject.js";

/** Gives a family of `other` the name that it has in `reference` when they share a prompt under different names. */
export function alignFamilies(other: Dataset, reference: Dataset): Dataset {
  const promptKey = contentKeys("prompt");
  const rowsByPrompt = groupBy(range(reference.families.length), (row) =>
    promptKey(reference.transcripts[row]!),
  );
  const namesByPrompt = new Map(
    [...rowsByPrompt].map(([prompt, rows]) => [prompt, new Set(rows.map((row) => reference.families[row]!))]),
  );
  const renamed = new Map<string, string>();
  for (const [row, transcript] of other.transcripts.entries()) {
    const names = namesByPrompt.get(promptKey(transcript));
    if (names?.size === 1) renamed.set(other.families[row]!, [...names][0]!);
  }
  return { ...other, families: other.families.map((family) => renamed.get(family) ?? family) };
}

export type Transfer = Figure &
  Counts & { readonly store: string; readonly conditions: readonly string[] | null };

/** A family that both sides have keeps its fold, so that no probe is tested on a request that it was fitted on. */
async function measureTransfer(fit: Fit, dataset: Dataset, seed: number): Promise<Figure> {
  const own = protocolFor([dataset], seed);
  const folds = fit.contrastSet
    ? oneFold(dataset.families)
    : fit.folds.map((fitted, repeat) => new Map([...own.folds[repeat]!, ...fitted]));
  return figureOf(measureAuroc(dataset, await scoreHeldOut({ ...fit, folds }, dataset), own.resamples));
}

export interface TestSet {
  readonly store: Store;
  readonly conditions: readonly string[] | null;
  readonly dataset: Dataset;
}

export const loadTestSet = (store: Store, question: Question, conditions?: readonly string[]): TestSet => ({
  store,
  conditions: conditions ?? null,
  dataset: loadDataset(store, { ...question, condition: conditions }),
});

export function untestedConditions({ store, conditions }: TestSet): string[] {
  const rest = [...new Set(store.transcripts.map(conditionOf))].filter((name) => !conditions?.includes(name));
  if (rest.length > 0) return rest;
  throw new UserError(`${store.folder}: --test-condition names every condition. Leave one to fit on.`);
}

/** Tests a fit on other conditions, another store, or both. */
export async function transferTo(test: TestSet, subject: Subject, { fit }: Evaluation): Promise<Transfer> {
  const dataset = alignFamilies(test.dataset, subject.dataset);
  const figure = fit
    ? await measureTransfer(fit, dataset, subject.settings.seed)
    : undefinedFigure("no probe was fitted");
  return { store: test.store.folder, conditions: test.conditions, ...figure, ...countsOf(dataset) };
}
