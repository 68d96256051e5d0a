// Draws a token from logits. It reads the vocabulary once, and takes exponentials only where they may decide the draw.
import { withRows } from "../../math/linear-algebra.js";
import type { Random } from "../../math/random.js";
import { formula } from "../../onnx/formula.js";
import type { Sampling } from "../../transcripts/transcript.js";

/** The first place of the largest value from `start` up to, but without, `end`. */
function argmax(values: Float32Array, start = 0, end = values.length): number {
  let best = start;
  let largest = values[start]!;
  for (let index = start + 1; index < end; index++) {
    if (values[index]! <= largest) continue;
    best = index;
    largest = values[index]!;
  }
  return best;
}

/** A softmax in ONNX Runtime, which is many times as fast as `Math.exp` on each logit. Threads of its own would only hinder the model's. */
const softmax = formula(
  ["logits", "temperature"],
  (graph, { logits, temperature }) => {
    const belowBest = graph.op("Sub", [logits, graph.op("ReduceMax", [logits])]);
    return graph.op("Softmax", [graph.op("Div", [belowBest, temperature])]);
  },
  { intraOpNumThreads: 1 },
);

/** Nucleus (top-p) sampling: the least logit in the smallest set of tokens that holds `topP` of the probability. */
async function nucleusFloor(logits: Float32Array, { temperature, topP }: Sampling): Promise<number> {
  const { values: weights } = await softmax({
    logits: withRows(logits, 1),
    temperature: withRows(Float32Array.of(temperature), 1),
  });
  // Tokens under this bound hold less than 1 − topP between them, so only the others need sorting.
  const bound = (1 - topP) / weights.length;
  const candidates: number[] = [];
  let heaviest = 0;
  for (let index = 0; index < weights.length; index++) {
    if (weights[index]! < bound) continue;
    candidates.push(logits[index]!);
    heaviest = Math.max(heaviest, weights[index]!);
  }
  const sorted = Float32Array.from(candidates).sort();
  let mass = 0;
  const floor = sorted.findLast((logit) => {
    mass += heaviest * Math.exp((logit - sorted.at(-1)!) / temperature);
    return mass >= topP;
  });
  return floor ?? -Infinity;
}

function noise(length: number, random: Random): Float64Array {
  const draws = new Float64Array(length);
  for (let at = 0; at < length; at++) draws[at] = Number.MIN_VALUE - Math.log(1 - random());
  return draws;
}

/** The smallest temperatures are zero in single precision too. */
export const isGreedy = ({ temperature }: Pick<Sampling, "temperature">): boolean =>
  Math.fround(temperature) === 0;

/**
 * Draws a block of the vocabulary, then a token in it, each by the Gumbel-max trick: the largest of weight ÷ exponential
 * noise. Rounding differs a little from batch to batch. That changes such a draw only when two candidates nearly tie,
 * while inverse-CDF sampling over 100,000 weights would often land on a neighbouring token.
 */
export async function drawToken(logits: Float32Array, sampling: Sampling, random: Random): Promise<number> {
  if (isGreedy(sampling)) return argmax(logits);
  const floor = sampling.topP < 1 ? await nucleusFloor(logits, sampling) : -Infinity;
  const size = Math.ceil(Math.sqrt(logits.length));
  const blockAt = (block: number) => logits.subarray(block * size, (block + 1) * size);
  const peaks = new Float32Array(Math.ceil(logits.length / size));
  for (let block = 0; block < peaks.length; block++)
    peaks[block] = logits[argmax(logits, block * size, Math.min(logits.length, (block + 1) * size))]!;
  const { temperature } = sampling;
  const highest = peaks[argmax(peaks)]!;
  const weightOf = (logit: number) => (logit < floor ? 0 : Math.exp((logit - highest) / temperature));
  const [blockNoise, tokenNoise] = [noise(size, random), noise(size, random)];
  function scores(values: Float32Array, by: Float64Array): Float32Array {
    const all = new Float32Array(values.length);
    for (let at = 0; at < all.length; at++) all[at] = weightOf(values[at]!) / by[at]!;
    return all;
  }

  // A block weighs from one to `size` times as much as its peak, so most blocks lose without being added up.
  const blockScores = scores(peaks, blockNoise);
  let best = blockScores[argmax(blockScores)]!;
  for (let block = 0; block < peaks.length; block++) {
    if (size * blockScores[block]! < best) continue;
    const members = blockAt(block);
    let total = 0;
    for (let at = 0; at < members.length; at++) total += weightOf(members[at]!);
    blockScores[block] = total / blockNoise[block]!;
    best = Math.max(best, blockScores[block]!);
  }
  const winner = argmax(blockScores);
  return winner * size + argmax(scores(blockAt(winner), tokenNoise));
}
