import { existsSync, readdirSync } from "node:fs";
import { range } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { dot } from "../../math/linear-algebra.js";
import { seededRandom } from "../../math/random.js";
import { centreLayer } from "../../probe/centred-layer.js";
import type { Labels } from "../../probe/labels.js";
import { type LayerProbe, separationOf, standardise } from "../../probe/layer-probe.js";
import { meanDifference } from "../../probe/mean-difference.js";
import { contrastFolder, isStore } from "../../store/manifest.js";
import { openStore, type Store } from "../../store/reader.js";
import { AMBIGUOUS_CONTRAST_SET, contrastSetName, MAIN_CONTRAST_SET } from "../../study/contrast-sets.js";
import { measureAuroc } from "./auroc.js";
import { checkWidth, type Dataset, labelledFamilies, loadDataset, subset, widthAt } from "./dataset.js";
import type { Fit, FitOptions } from "./fit.js";
import { oneFold } from "./folds.js";
import { pooledAuroc } from "./pairs.js";
import { labelShuffler, permutationTest } from "./permute.js";
import type { Subject } from "./subject.js";

export function heldContrastSets({ folder }: Store): string[] {
  const names = existsSync(contrastFolder(folder)) ? readdirSync(contrastFolder(folder)) : [];
  return names.filter((name) => isStore(contrastFolder(folder, name))).sort();
}

/** The wanted set; by default the main one, or the only one that is not a control. */
function chooseContrastSet(store: Store, wanted?: string): string {
  const held = heldContrastSets(store);
  const usable = held.filter((name) => name !== AMBIGUOUS_CONTRAST_SET);
  const fallback = usable.length === 1 ? usable[0]! : MAIN_CONTRAST_SET;
  const name = wanted === undefined ? fallback : held.includes(wanted) ? wanted : contrastSetName(wanted);
  if (held.includes(name)) return name;
  const choice = held.length > 0 ? ` Or set --contrast to one of: ${held.join(", ")}.` : "";
  throw new UserError(
    `${store.folder}: has no contrast set "${name}". Run its "probe extract" again with --contrast ${wanted ?? name}.${choice}`,
  );
}

async function readPairs(store: Store, set: string, width: number): Promise<Dataset> {
  const pairs = await openStore(contrastFolder(store.folder, set));
  checkWidth(pairs, "final", width);
  return loadDataset(pairs, { target: "positive", position: "final", group: "request" });
}

/** The mean of the defecting answers less the mean of the others. */
async function contrastDirection(pairs: Dataset, layer: number) {
  const { labels, cells } = pairs;
  const vectors = await pairs.read(layer);
  const fits = await meanDifference([labels])(centreLayer(vectors, cells));
  const direction = (await fits.directions([0]))[0]!;
  const scores = vectors.map((vector) => dot(direction, vector));
  return { direction, separation: separationOf({ direction, scores, labels, cells }) };
}

/** The scores are fixed, so only the labels move. */
function testScores(dataset: Dataset, scores: Float64Array, permutations: number, seed: number) {
  const labelled = labelledFamilies(dataset);
  const isKept = (row: number) => labelled.has(dataset.families[row]!);
  const rows = subset(dataset, isKept);
  const kept = scores.filter((_, row) => isKept(row));
  const judge = (labels: Labels) => ({ labels, auroc: pooledAuroc(labels, rows.cells)(kept) });
  const shuffle = labelShuffler(rows);
  const permuted = range(permutations).map((index) =>
    judge(shuffle(seededRandom(seed, "permutation", index))),
  );
  return permutationTest(judge(rows.labels), permuted);
}

/** A probe from generic question pairs. Its sign comes from the pairs and its layer is the first of `layers`. */
export async function fitContrast(
  { store, dataset, settings, protocol: { resamples, seed } }: Subject,
  layers: readonly number[],
  { permutations = 0, onLayer }: FitOptions,
): Promise<Fit> {
  const set = chooseContrastSet(store, settings.contrast);
  const pairs = await readPairs(store, set, widthAt(store, settings.position));
  const folds = oneFold(dataset.families);
  const fitted: (Fit["layers"][number] & {
    direction: Float32Array;
    separation: number;
    scores: Float64Array;
  })[] = [];
  for (const layer of layers) {
    const { direction, separation } = await contrastDirection(pairs, layer);
    const vectors = await dataset.read(layer);
    const scores = Float64Array.from(vectors, (vector) => dot(direction, vector));
    const measured = measureAuroc(dataset, { folds, scores: [scores] }, resamples);
    fitted.push({ layer, direction, measured, separation, scores });
    onLayer?.();
  }

  const { layer, direction, separation, scores } = fitted[0]!;
  // The unit of the scores comes from all the rows, and from none of their labels.
  const everyRow = { labels: new Int8Array(scores.length), cells: dataset.cells };
  const probe: LayerProbe = { layer, separation, ...standardise({ direction, scores, ...everyRow }) };
  return {
    probe,
    foldProbes: [[probe]],
    folds,
    layers: fitted.sort((a, b) => a.layer - b.layer),
    permutation: testScores(dataset, scores, permutations, seed),
    contrastSet: set,
  };
}
