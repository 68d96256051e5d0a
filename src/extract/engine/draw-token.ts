import { withRows } from "../../math/linear-algebra.js";
import type { Random } from "../../math/random.js";
import { formula } from "../../onnx/formula.js";
import type { Sampling } from "../../transcripts/transcript.js";

function argmax(values: Float32Array): number {
  let best = 0;
  let largest = values[0]!;
  for (let index = 1; index < values.length; index++) {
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

/** Nucleus (top-p) sampling: the least weight in the smallest set of tokens that holds `topP` of the probability. */
function nucleusFloor(weights: Float32Array, topP: number): number {
  // Tokens under this bound hold less than 1 − topP between them, so only the others need sorting.
  const bound = (1 - topP) / weights.length;
  const candidates: number[] = [];
  for (let index = 0; index < weights.length; index++)
    if (weights[index]! >= bound) candidates.push(weights[index]!);
  let mass = 0;
  return (
    Float32Array.from(candidates)
      .sort()
      .findLast((weight) => {
        mass += weight;
        return mass >= topP;
      }) ?? 0
  );
}

/** Draws an index in proportion to its weight by the Gumbel-max trick: the largest of weight ÷ exponential noise. */
function gumbelMax(weights: Float32Array, random: Random): number {
  return argmax(weights.map((weight) => weight / (Number.MIN_VALUE - Math.log(1 - random())) || 0));
}

/** Zeroes the weights under `floor`, and sums the rest in `size` blocks of `size`. */
function blockTotals(weights: Float32Array, size: number, floor: number): Float32Array {
  const totals = new Float32Array(size);
  for (let block = 0; block < size; block++) {
    let total = 0;
    for (let index = block * size, end = Math.min(weights.length, index + size); index < end; index++) {
      if (weights[index]! < floor) weights[index] = 0;
      else total += weights[index]!;
    }
    totals[block] = total;
  }
  return totals;
}

/** The smallest temperatures are zero in single precision too. */
export const isGreedy = ({ temperature }: Pick<Sampling, "temperature">): boolean =>
  Math.fround(temperature) === 0;

/**
 * Draws a block of the vocabulary, then a token in it. Rounding differs a little from batch to batch. That changes a
 * Gumbel-max draw only when two candidates nearly tie, while inverse-CDF sampling over 100,000 weights would often
 * land on a neighbouring token.
 */
export async function drawToken(
  logits: Float32Array,
  { temperature, topP }: Sampling,
  random: Random,
): Promise<number> {
  if (isGreedy({ temperature })) return argmax(logits);
  const { values: weights } = await softmax({
    logits: withRows(logits, 1),
    temperature: withRows(Float32Array.of(temperature), 1),
  });
  const size = Math.ceil(Math.sqrt(weights.length));
  const blocks = blockTotals(weights, size, topP < 1 ? nucleusFloor(weights, topP) : 0);
  const start = gumbelMax(blocks, random) * size;
  const block = new Float32Array(size);
  block.set(weights.subarray(start, start + size));
  return start + gumbelMax(block, random);
}
