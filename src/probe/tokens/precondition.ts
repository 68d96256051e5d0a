// A few directions hold most of a residual stream's variance. Shrinking those saves most of a solver's passes.
import { inverse, Matrix } from "ml-matrix";
import { sum } from "../../base/collections.js";
import {
  type Dense,
  dot,
  norm,
  orthonormal,
  rowOf,
  rowsOf,
  stack,
  zeros,
} from "../../math/linear-algebra.js";
import { lessLowRank, product, rowProducts } from "../products.js";
import type { TokenStream } from "./token-stream.js";

export const SAMPLED_TOKENS = 4096;
const RANK = 128;
const POWER_ITERATIONS = 2;

/** Evenly spaced tokens, each less its row's centre and times the scales. */
async function sampleTokens(
  stream: TokenStream,
  layer: number,
  centreOf: (row: number) => Float64Array,
  scales: Float32Array,
): Promise<Dense> {
  const total = sum(stream.rows.map(({ length }) => length));
  const sample = zeros(Math.min(total, SAMPLED_TOKENS), stream.width);
  let [taken, passed] = [0, 0];
  for await (const { segments, tokens } of stream.pass(layer)) {
    for (const { row, start, end } of segments) {
      for (let token = start; token < end; token++) {
        if (passed++ * sample.rows < taken * total) continue;
        const [source, centre, target] = [rowOf(tokens, token), centreOf(row), rowOf(sample, taken++)];
        for (let index = 0; index < target.length; index++)
          target[index] = (source[index]! - centre[index]!) * scales[index]!;
      }
    }
  }
  return sample;
}

/**
 * Makes the function that multiplies rows by roughly the inverse covariance of the standardised tokens. It is exact on
 * their leading directions, which subspace iteration finds, and takes one variance for all the others, of at least
 * `leastVariance`. It reads no labels, and changes a solver's path but not the loss.
 */
export async function preconditioner(
  leastVariance: number,
  ...source: Parameters<typeof sampleTokens>
): Promise<(rows: Dense) => Promise<Dense>> {
  const sample = await sampleTokens(...source);
  const wanted = Math.min(RANK, sample.columns, Math.ceil(sample.rows / 8));
  let basis = stack(
    rowsOf(sample)
      .filter((_, row) => row % Math.floor(sample.rows / wanted) === 0)
      .slice(0, wanted),
  );
  for (let iteration = 0; iteration < POWER_ITERATIONS; iteration++) {
    const images = rowsOf(await product({ a: await rowProducts({ a: basis, b: sample }), b: sample }));
    basis = stack(orthonormal(images, 1e-5 * Math.max(...images.map(norm))));
    if (basis.rows === 0) return async (rows) => rows;
  }
  const along = await rowProducts({ a: basis, b: sample });
  const leading = new Matrix(rowsOf(await rowProducts({ a: along, b: along }))).div(sample.rows);
  const left = dot(sample.values, sample.values) / sample.rows - leading.trace();
  const rest = Math.max(leastVariance, left / Math.max(1, sample.columns - basis.rows));
  const identity = Matrix.eye(basis.rows);
  const shrinking = Matrix.sub(identity, inverse(leading.div(rest).add(identity)));
  const l = await product({ a: stack(shrinking.to2DArray()), b: basis });
  return async (x) => {
    const result = await lessLowRank({ x, r: basis, l });
    return { ...result, values: result.values.map((value) => value / rest) };
  };
}
