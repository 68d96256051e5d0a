import { Matrix, SingularValueDecomposition } from "ml-matrix";
import { range } from "../base/collections.js";
import { dot, rowsOf, stack } from "../math/linear-algebra.js";
import { normal, seededRandom } from "../math/random.js";
import { centreLayer } from "./centred-layer.js";
import { cellsByKey } from "./labels.js";
import { gramProduct } from "./products.js";

/** Iterating on more directions than are wanted speeds up the leading ones. */
const BLOCK = 10;
const ITERATIONS = 12;

export interface Components {
  /** Each row's place on the first two components. */
  readonly points: [number, number][];
  /** The share of the variance on each. */
  readonly explained: [number, number];
}

/** By subspace iteration on the Gram matrix. Repeated samples of a prompt count once. */
export async function principalComponents(vectors: readonly Float32Array[]): Promise<Components> {
  const { distinct, slots } = centreLayer(vectors, cellsByKey(vectors.map(() => 0)));
  const random = seededRandom("components");
  let basis = Matrix.from1DArray(
    Math.min(BLOCK, distinct.rows),
    distinct.rows,
    range(Math.min(BLOCK, distinct.rows) * distinct.rows).map(() => normal(random)),
  );
  let eigenvalues: number[] = [];
  for (let iteration = 0; iteration < ITERATIONS; iteration++) {
    const image = new Matrix(rowsOf(await gramProduct(stack(basis.to2DArray()), distinct)));
    const { leftSingularVectors, diagonal } = new SingularValueDecomposition(image.transpose());
    basis = leftSingularVectors.transpose();
    eigenvalues = diagonal;
  }

  const total = dot(distinct.values, distinct.values);
  const share = (component: number) => (total > 0 ? (eigenvalues[component] ?? 0) / total : 0);
  const place = (component: number, slot: number) =>
    share(component) > 0 ? basis.get(component, slot) * Math.sqrt(eigenvalues[component]!) : 0;
  return {
    points: Array.from(slots, (slot) => [place(0, slot), place(1, slot)]),
    explained: [share(0), share(1)],
  };
}
