// Fits a model on every token, for many trainings at once. Each step of all their solvers is one pass over the tokens.
import { addScaled, type Dense, dot, rowOf, rowsOf, stack, zeros } from "../../math/linear-algebra.js";
import type { CentredLayer } from "../centred-layer.js";
import { type Eraser, erase, throughEraser } from "../erase.js";
import { type Cells, type Training, usedRows, weightsOf } from "../labels.js";
import type { TokenModel } from "../methods/method.js";
import { addedProduct, projections } from "../products.js";
import { type Evaluation, minimise } from "../solvers/lbfgs.js";
import { BATCH, inverseVariances } from "../solvers/row-space.js";
import { preconditioner } from "./precondition.js";
import type { TokenStream } from "./token-stream.js";

/** One layer's tokens, with what a first pass found of them. */
export interface TokenLayer {
  readonly stream: TokenStream;
  readonly layer: number;
  /** [rows, width]: each transcript's mean, and its tokens' summed squared distances from that. */
  readonly means: Dense;
  readonly scatter: Dense;
  /** The means, as a layer. */
  readonly centred: CentredLayer;
  /** Fits each training's eraser, where a concept is erased. */
  readonly erasersFor?: ((trainings: readonly Training[]) => Promise<Eraser[]>) | undefined;
}

/** A fitted direction, and the query of a model that attends. Both apply to raw activations. */
export interface Heads {
  readonly direction: Float32Array;
  readonly query?: Float32Array;
}

/** One training's problem. Its point holds the direction, any query, and the intercept, for standardised features. */
interface Problem extends Training {
  readonly rowWeights: Float64Array;
  /** Each row's share of its cell's training tokens. */
  readonly shares: Float64Array;
  /** 1 / each feature's standard deviation. */
  readonly scales: Float32Array;
  readonly eraser: Eraser | undefined;
}

function cellTotals(values: ArrayLike<number>, { count, ofRow }: Cells): Float64Array {
  const totals = new Float64Array(count);
  for (let row = 0; row < values.length; row++) totals[ofRow[row]!]! += values[row]!;
  return totals;
}

async function problemsOf(trainings: readonly Training[], layer: TokenLayer): Promise<Problem[]> {
  const { stream, centred, scatter } = layer;
  const { cells } = centred;
  const lengths = stream.rows.map(({ length }) => length);
  const inverses = await inverseVariances(trainings, centred, { lengths, scatter });
  const erasers = await layer.erasersFor?.(trainings);
  return trainings.map((training, index) => {
    const counts = usedRows(training.labels).map((used, row) => used * lengths[row]!);
    const totals = cellTotals(counts, cells);
    return {
      ...training,
      rowWeights: weightsOf(training),
      shares: counts.map((count, row) => count && count / totals[cells.ofRow[row]!]!),
      scales: rowOf(inverses, index).map((inverse) =>
        erasers?.[index]?.settlesLabels ? 0 : Math.sqrt(inverse),
      ),
      eraser: erasers?.[index],
    };
  });
}

/** The direction and any query at a point, for raw activations. */
function rawHeads({ scales, eraser }: Problem, point: Float64Array): Float64Array[] {
  const heads: Float64Array[] = [];
  for (let start = 0; start < point.length - 1; start += scales.length) {
    const head = point.slice(start, start + scales.length);
    for (let index = 0; index < head.length; index++) head[index]! *= scales[index]!;
    heads.push(eraser ? throughEraser(eraser, head) : head);
  }
  return heads;
}

const NO_LOGITS = new Float32Array(0);

/** One pass: each problem's loss at its point, and the loss's derivatives by the raw heads and by the intercept. */
async function differentiate(
  { differentiate: ofRow }: TokenModel,
  { stream, layer, means, centred: { cells } }: TokenLayer,
  problems: readonly Problem[],
  points: readonly Float64Array[],
) {
  const heads = stack(problems.flatMap((problem, index) => rawHeads(problem, points[index]!)));
  const each = heads.rows / problems.length;
  // Tokens are never centred. Each cell's training mean is taken from their scores, which comes to the same.
  const ofMeans = await projections({ a: heads, b: means });
  const origins = problems.map(({ shares }, index) => {
    const scores = rowOf(ofMeans, index * each);
    return cellTotals(
      shares.map((share, row) => share * scores[row]!),
      cells,
    );
  });

  const losses = new Float64Array(problems.length);
  const slopes = problems.map(() => new Float64Array(cells.count));
  let gradients = zeros(heads.rows, heads.columns);
  for await (const { segments, tokens } of stream.pass(layer)) {
    const products = await projections({ a: heads, b: tokens });
    for (const [index, { labels, rowWeights }] of problems.entries()) {
      const allScores = rowOf(products, index * each);
      const allLogits = each > 1 ? rowOf(products, index * each + 1) : NO_LOGITS;
      for (const { row, start, end } of segments) {
        const [scores, logits] = [allScores.subarray(start, end), allLogits.subarray(start, end)];
        if (rowWeights[row] === 0) {
          scores.fill(0);
          logits.fill(0);
          continue;
        }
        const cell = cells.ofRow[row]!;
        const offset = points[index]!.at(-1)! - origins[index]![cell]!;
        losses[index]! += ofRow({ scores, logits, offset }, labels[row]!, rowWeights[row]!);
        let slope = 0;
        for (let token = 0; token < scores.length; token++) slope += scores[token]!;
        slopes[index]![cell]! += slope;
      }
    }
    gradients = await addedProduct({ a: products, b: tokens, c: gradients });
  }

  const centring = zeros(heads.rows, means.rows);
  for (const [index, { shares }] of problems.entries())
    rowOf(centring, index * each).set(
      shares.map((share, row) => -share * slopes[index]![cells.ofRow[row]!]!),
    );
  const raw = rowsOf(await addedProduct({ a: centring, b: means, c: gradients }));
  return problems.map((_, index) => ({
    loss: losses[index]!,
    byHeads: raw.slice(index * each, (index + 1) * each),
    byIntercept: slopes[index]!.reduce((total, slope) => total + slope),
  }));
}

const penaltiesOf = ({ penalty, queryPenalty }: TokenModel): number[] =>
  queryPenalty === undefined ? [penalty] : [penalty, queryPenalty];

type Precondition = Awaited<ReturnType<typeof preconditioner>>;

/** The penalised losses, and their gradients in standardised features. */
async function evaluate(
  model: TokenModel,
  layer: TokenLayer,
  precondition: Precondition,
  problems: readonly Problem[],
  points: readonly Float64Array[],
): Promise<Evaluation[]> {
  const [penalties, { width }] = [penaltiesOf(model), layer.stream];
  const headOf = (vector: Float64Array, head: number) => vector.subarray(head * width, (head + 1) * width);
  const results = (await differentiate(model, layer, problems, points)).map(
    ({ loss, byHeads, byIntercept }, index) => {
      const [{ scales, eraser }, point] = [problems[index]!, points[index]!];
      const alpha = new Float64Array(point.length).fill(byIntercept, -1);
      for (const [head, penalty] of penalties.entries()) {
        const [weights, own, raw] = [
          headOf(point, head),
          headOf(alpha, head),
          new Float64Array(byHeads[head]!),
        ];
        const gradient = eraser ? erase(eraser, raw) : raw;
        for (let at = 0; at < width; at++) own[at] = gradient[at]! * scales[at]!;
        addScaled(own, penalty, weights);
        loss += (penalty * dot(weights, weights)) / 2;
      }
      return { loss, alpha };
    },
  );
  const { values } = await precondition(
    stack(results.flatMap(({ alpha }) => penalties.map((_, head) => headOf(alpha, head)))),
  );
  return results.map(({ loss, alpha }, index) => {
    const image = alpha.slice();
    image.set(values.subarray(index * (alpha.length - 1), (index + 1) * (alpha.length - 1)));
    return { loss, gradient: { alpha, image } };
  });
}

/** Fits a model for each training, on features that are centred within cells and standardised over its tokens. */
export async function fitTokens(
  model: TokenModel,
  trainings: readonly Training[],
  layer: TokenLayer,
): Promise<Heads[]> {
  const { stream, centred } = layer;
  const size = penaltiesOf(model).length * stream.width + 1;
  const fitted: Heads[] = [];
  let precondition: Precondition | undefined;
  for (let first = 0; first < trainings.length; first += BATCH) {
    const problems = await problemsOf(trainings.slice(first, first + BATCH), layer);
    const centreOf = (row: number) => centred.cellMeans[centred.cells.ofRow[row]!]!;
    precondition ??= await preconditioner(stream, layer.layer, centreOf, problems[0]!.scales);
    const fits = problems.map((problem) => {
      const solver = minimise(new Float64Array(size));
      return { problem, solver, state: solver.next() };
    });
    for (let running = fits; running.length > 0; running = running.filter(({ state }) => !state.done)) {
      const [own, points] = [running.map(({ problem }) => problem), running.map(({ state }) => state.value)];
      const evaluations = await evaluate(model, layer, precondition, own, points);
      for (const [index, fit] of running.entries()) fit.state = fit.solver.next(evaluations[index]!);
    }
    for (const { problem, state } of fits) {
      const [direction, query] = rawHeads(problem, state.value).map((head) => Float32Array.from(head));
      fitted.push({ direction: direction!, query });
    }
  }
  return fitted;
}
