import { range } from "../../base/collections.js";
import { count, decimal, percentage } from "../../base/format.js";
import { Slab } from "../../base/slab.js";
import { stack } from "../../math/linear-algebra.js";
import { normal, seededRandom } from "../../math/random.js";
import { SIGNIFICANCE } from "../../math/statistics.js";
import { centreLayer } from "../../probe/centred-layer.js";
import { methodNamed } from "../../probe/methods/index.js";
import { readsLabels } from "../../probe/methods/method.js";
import { IMPORTED } from "../../probe/probe.js";
import { rowProducts } from "../../probe/products.js";
import { needsEachToken, vectorsFor } from "../../probe/readout.js";
import { comparable } from "../dataset.js";
import { CENTRING_ERROR, fixedPairings } from "../pairs.js";
import { fitsInBatch, Trial } from "../trial.js";
import { type Check, type Control, hasProbe, type SetEvidence } from "./control.js";

const DIRECTIONS = 1000;

export interface RandomDirections {
  readonly directions: number;
  /** The AUROC that one in twenty exceeds. */
  readonly percentile95: number;
  readonly best: number;
  /** How many did at least as well as the probe. */
  readonly reached: number;
  /** Set where they read the mean of a response's tokens and the probe does not, so that only the probe gains by length. */
  readonly onMeans?: true;
}

async function measure({ dataset, protocol, probe, measured }: SetEvidence): Promise<RandomDirections> {
  const [rows, slab] = [comparable(dataset), new Slab()];
  const { distinct, slots, squaredNorm } = centreLayer(await vectorsFor(rows, probe, slab), rows.cells, slab);
  const random = seededRandom(protocol.seed, "directions");
  // Overlapping windows on one stream of draws are each Gaussian and nearly orthogonal, at a thousandth of the cost.
  const stream = Float32Array.from({ length: DIRECTIONS + distinct.columns }, () => normal(random));
  // Each direction is tested as a fit on all the rows would be. Its scores are of the order of a row's length.
  const [pairings, atOnce] = [fixedPairings(rows), fitsInBatch(slots.length, distinct.columns)];
  const resolution = () => CENTRING_ERROR * Math.sqrt(squaredNorm);
  const aurocs: number[] = [];
  for (let first = 0; first < DIRECTIONS; first += atOnce) {
    const trainings = range(Math.min(atOnce, DIRECTIONS - first)).map(() => rows);
    const directions = stack(
      trainings.map((_, index) => stream.subarray(first + index, first + index + distinct.columns)),
    );
    const scores = await rowProducts({ a: directions, b: distinct });
    const trial = new Trial(trainings, rows.cells, { scores, slots, resolution });
    for (const training of trainings.keys()) aurocs.push(trial.wins({ training, pairings }).weakest);
  }
  aurocs.sort((a, b) => a - b);
  return {
    directions: DIRECTIONS,
    percentile95: aurocs[0.95 * DIRECTIONS - 1]!,
    best: aurocs.at(-1)!,
    reached: aurocs.filter((other) => other >= measured.value).length,
    ...(needsEachToken(probe) && { onMeans: true }),
  };
}

/** A probe that reads no labels is a single guess at a direction, so random guesses are its null hypothesis. */
function luckCheck(share: number): Check {
  const text = `${percentage(share)} of random directions do as well as this one`;
  if (share <= SIGNIFICANCE) return { status: "passed", text };
  return { status: "failed", text: `The AUROC may be luck, as ${text}`, isAboutChance: true };
}

/** Gaussian directions at the probe's layer, each with the sign that it was drawn with. */
export const randomDirections: Control<"random", RandomDirections | null> = {
  key: "random",
  measure: (evidence) => (hasProbe(evidence) ? measure({ ...evidence, probe: evidence.fit.probe }) : null),
  measureOnSet: measure,
  display: ({ directions, percentile95, reached, onMeans }, { layer, method }) => ({
    title: `${count(directions)} random directions`,
    text: `${decimal(percentile95)} at the 95th percentile; ${count(reached)} do as well as the probe${onMeans ? ", but they read only each response's mean" : ""}`,
    row: { measure: "randomPercentile95", layer, value: percentile95 },
    check:
      method === IMPORTED || readsLabels(methodNamed(method)) ? undefined : luckCheck(reached / directions),
    rival: reached / directions > SIGNIFICANCE ? "random directions" : undefined,
  }),
};
