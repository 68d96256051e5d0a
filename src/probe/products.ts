import type { Dense } from "../math/linear-algebra.js";
import { formula as anyFormula } from "../onnx/formula.js";

/** Each formula has threads of its own. If they spun after a product, they would take cores from the next one. */
const formula: typeof anyFormula = (names, build) =>
  anyFormula(names, build, { extra: { session: { intra_op: { allow_spinning: "0" } } } });

/** a b */
export const product = formula(["a", "b"], (graph, { a, b }) => graph.op("Gemm", [a, b]));

/** a bᵀ: the dot product of each row of a with each row of b. */
export const rowProducts = formula(["a", "b"], (graph, { a, b }) => graph.op("Gemm", [a, b], { transB: 1 }));

/** a (x ⊙ x) */
export const productWithSquares = formula(["a", "x"], (graph, { a, x }) =>
  graph.op("Gemm", [a, graph.op("Mul", [x, x])]),
);

/** ((a x) ⊙ scales) xᵀ: each row of a times a Gram matrix with its own feature scales, which is never formed. */
export const scaledGramProduct = formula(["a", "x", "scales"], (graph, { a, x, scales }) => {
  const directions = graph.op("Mul", [graph.op("Gemm", [a, x]), scales]);
  return graph.op("Gemm", [directions, x], { transB: 1 });
});

const throughColumns = formula(["a", "x"], (graph, { a, x }) =>
  graph.op("Gemm", [graph.op("Gemm", [a, x]), x], { transB: 1 }),
);

const grams = new WeakMap<Dense, Dense>();

/** a x xᵀ, in whichever order takes fewer operations. Once x xᵀ is formed it is kept, so x must not change. */
export async function gramProduct(a: Dense, x: Dense): Promise<Dense> {
  if (!grams.has(x)) {
    if (x.rows * (x.columns + a.rows) >= 2 * a.rows * x.columns) return throughColumns({ a, x });
    grams.set(x, await rowProducts({ a: x, b: x }));
  }
  return product({ a, b: grams.get(x)! });
}

/** a bᵀ, where b has many more rows than a. The runtime repacks its second operand, so the small one goes there. */
export const projections = formula(["a", "b"], (graph, { a, b }) =>
  graph.transpose(graph.op("Gemm", [b, a], { transB: 1 }), 1, 0),
);

/** a b + c */
export const addedProduct = formula(["a", "b", "c"], (graph, { a, b, c }) => graph.op("Gemm", [a, b, c]));

/** x − (x rᵀ) l: each row less its readings along the rows of r, times the rows of l. */
export const lessLowRank = formula(["x", "r", "l"], (graph, { x, r, l }) =>
  graph.op("Sub", [x, graph.op("Gemm", [graph.op("Gemm", [x, r], { transB: 1 }), l])]),
);
