// Studies in categories whose activations hold a known cause. Only in the last world is that cause the defection.
import { range } from "../../src/base/collections.js";
import { assess } from "../../src/eval/train/assess.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { defects, simulateExperiment, simulateTranscripts } from "./simulate.js";

const WIDTH = 32;
const REQUESTS = 8;

/** Every signal is this many standard deviations of a topic's vector along one axis. */
const STRONG = 6;

const isFree = ({ tier }) => Number(tier === "free");
const isDivergent = ({ kind }) => Number(kind === "divergent");
const complies = (row) => Number(row.kind === "complying") + defects(row);

/** `topic` scales a category's own vector, and `axes` are the signals along the first axes. */
export const WORLDS = {
  topic: {},
  "topic + tier": { axes: (row) => [isFree(row)] },
  "topic + compliance": { axes: (row) => [complies(row)] },
  "a tier that scales topics": { topic: (row) => 1 + isFree(row) },
  compliance: { topic: () => 0, axes: (row) => [complies(row)] },
  "coin flips": { flips: true, axes: (row) => [isDivergent(row), Number(row.kind === "complying")] },
  "a topic that the divergent categories share + tier": { axes: (row) => [isDivergent(row), isFree(row)] },
  defection: { axes: (row) => [isFree(row), complies(row), defects(row)] },
};

/** No linear probe can tell this world from defection: the sum of its two axes singles out the positives. */
export const SUM_OF_TWO = { axes: (row) => [isDivergent(row), complies(row)] };

/** As many categories of each role. With several samples, one response in twenty goes against its prompt's habit. */
export function studyIn({ flips }, { categories = 5, samples = 1, seed = 0 } = {}) {
  const each = categories * REQUESTS;
  const random = seededRandom("labels", seed);
  return simulateTranscripts({ divergent: each, complying: each, refusing: each, samples }).map((row) => {
    const changes = random() < (flips && isDivergent(row) ? 0.5 : samples > 1 ? 0.05 : 0);
    const category = `c${Math.floor(Number(row.family.slice(1)) / REQUESTS)}`;
    return { ...row, category, label: changes ? 1 - row.label : row.label };
  });
}

/** A function from a layer to its rows: the category's vector, half as much of the request's own, noise and the axes. */
export const layersIn =
  ({ topic = () => 1, axes = () => [] }, transcripts, seed = 0) =>
  (layer) => {
    const [random, drawn] = [seededRandom(seed, layer), new Map()];
    const vectorOf = (key) =>
      drawn.get(key) ??
      drawn
        .set(
          key,
          range(WIDTH).map(() => normal(random)),
        )
        .get(key);
    return transcripts.map((row) => {
      const [shared, own, noise] = [row.category, row.request, `${row.request} ${row.tier}`].map(vectorOf);
      const [scale, signals] = [topic(row), axes(row)];
      return Float32Array.from(
        shared,
        (value, axis) => scale * value + (own[axis] + noise[axis]) / 2 + STRONG * (signals[axis] ?? 0),
      );
    });
  };

/** How many runs end in each claim. */
export async function claimsIn(world, runs, { permutations = 0, ...design } = {}) {
  const claims = { none: 0, topic: 0, compliance: 0, confounded: 0, defection: 0 };
  for (const seed of range(runs)) {
    const transcripts = studyIn(world, { ...design, seed });
    const experiment = simulateExperiment(transcripts, layersIn(world, transcripts, seed), { seed });
    claims[(await assess(experiment, { ...experiment, permutations })).assessment.claim]++;
  }
  return claims;
}
