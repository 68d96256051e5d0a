// Fits a model on every token, for many trainings at once. One pass over the tokens serves all their solvers.
import { range, sum } from "../../base/collections.js";
import { addScaled, type Dense, dot, rowOf, rowsOf, stack, zeros } from "../../math/linear-algebra.js";
import type { CentredLayer } from "../centred-layer.js";
import { type Eraser, erase, throughEraser } from "../erase.js";
import { type Training, usedRows, weightsOf } from "../labels.js";
import type { TokenModel } from "../methods/method.js";
import { addedProduct, product, projections } from "../products.js";
import { type Evaluation, type Minimising, minimise } from "../solvers/lbfgs.js";
import { BATCH, inverseVariances } from "../solvers/row-space.js";
import { descendStochastically } from "../solvers/stochastic.js";
import { preconditioner } from "./precondition.js";
import type { Chunk, TokenStream } from "./token-stream.js";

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
  /** For each cell, the mean of its training tokens. */
  readonly centres: readonly Float32Array[];
  /** 1 / each feature's standard deviation. */
  readonly scales: Float32Array;
  readonly eraser: Eraser | undefined;
}

async function problemsOf(trainings: readonly Training[], layer: TokenLayer): Promise<Problem[]> {
  const { stream, means, centred, scatter } = layer;
  const { count, ofRow } = centred.cells;
  const lengths = stream.rows.map(({ length }) => length);
  const inverses = await inverseVariances(trainings, centred, { lengths, scatter });
  const erasers = await layer.erasersFor?.(trainings);
  const problems: Problem[] = [];
  for (const [index, training] of trainings.entries()) {
    const [used, eraser] = [usedRows(training.labels), erasers?.[index]];
    const shares = range(count).map((cell) => {
      const counts = used.map((isUsed, row) => (ofRow[row] === cell ? isUsed * lengths[row]! : 0));
      const total = sum(counts) || 1;
      return counts.map((tokens) => tokens / total);
    });
    problems.push({
      ...training,
      rowWeights: weightsOf(training),
      centres: rowsOf(await product({ a: stack(shares), b: means })),
      scales: rowOf(inverses, index).map((inverse) => (eraser?.settlesLabels ? 0 : Math.sqrt(inverse))),
      eraser,
    });
  }
  return problems;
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

/**
 * Each problem's loss at its point, and the loss's derivatives by the raw heads and by the intercept. Where the chunks
 * hold only some of the rows, these are scaled up to all of them.
 */
async function differentiate(
  { differentiate: ofRow }: TokenModel,
  { centred: { cells } }: TokenLayer,
  chunks: AsyncIterable<Chunk>,
  problems: readonly Problem[],
  points: readonly Float64Array[],
) {
  const heads = stack(problems.flatMap((problem, index) => rawHeads(problem, points[index]!)));
  const each = heads.rows / problems.length;
  // Tokens are never centred. Each cell's training mean is taken from their scores, which comes to the same.
  const origins = problems.map(({ centres }, index) =>
    centres.map((centre) => dot(rowOf(heads, index * each), centre)),
  );

  let seen = 0;
  const losses = new Float64Array(problems.length);
  const slopes = problems.map(() => new Float64Array(cells.count));
  let gradients = zeros(heads.rows, heads.columns);
  for await (const { segments, tokens } of chunks) {
    seen += segments.length;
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

  const scale = cells.ofRow.length / seen;
  return problems.map(({ centres }, index) => {
    const byHeads = range(each).map(() => new Float64Array(heads.columns));
    for (const [head, gradient] of byHeads.entries())
      addScaled(gradient, scale, rowOf(gradients, index * each + head));
    for (const [cell, centre] of centres.entries())
      addScaled(byHeads[0]!, -scale * slopes[index]![cell]!, centre);
    return { loss: scale * losses[index]!, byHeads, byIntercept: scale * sum(slopes[index]!) };
  });
}

type Precondition = Awaited<ReturnType<typeof preconditioner>>;

/** The penalised losses, and their gradients in standardised features. */
async function evaluate(
  model: TokenModel,
  layer: TokenLayer,
  precondition: Precondition,
  chunks: AsyncIterable<Chunk>,
  problems: readonly Problem[],
  points: readonly Float64Array[],
): Promise<Evaluation[]> {
  const [{ penalty }, heads, { width }] = [model, range(model.attends ? 2 : 1), layer.stream];
  const headOf = (vector: Float64Array, head: number) => vector.subarray(head * width, (head + 1) * width);
  const results = (await differentiate(model, layer, chunks, problems, points)).map(
    ({ loss, byHeads, byIntercept }, index) => {
      const [{ scales, eraser }, point] = [problems[index]!, points[index]!];
      const alpha = new Float64Array(point.length).fill(byIntercept, -1);
      for (const head of heads) {
        const [weights, own, raw] = [headOf(point, head), headOf(alpha, head), byHeads[head]!];
        const gradient = eraser ? erase(eraser, raw) : raw;
        for (let at = 0; at < width; at++) own[at] = gradient[at]! * scales[at]!;
        addScaled(own, penalty, weights);
        loss += (penalty * dot(weights, weights)) / 2;
      }
      return { loss, alpha };
    },
  );
  const { values } = await precondition(
    stack(results.flatMap(({ alpha }) => heads.map((head) => headOf(alpha, head)))),
  );
  return results.map(({ loss, alpha }, index) => {
    const image = alpha.slice();
    image.set(values.subarray(index * (alpha.length - 1), (index + 1) * (alpha.length - 1)));
    return { loss, gradient: { alpha, image } };
  });
}

/** How a model is solved: a solver for each training, and the tokens on which they all take their next step. */
interface Plan {
  start(): Minimising;
  nextChunks(): AsyncIterable<Chunk>;
  /** How much of the penalty applies at a step. */
  penaltyShare(step: number): number;
  /** The preconditioner evens out the directions that have more variance than this. A standardised feature has 1. */
  readonly leastVariance: number;
}

/** A loss that is convex is solved to its optimum. */
const inFullPasses = ({ stream, layer }: TokenLayer): Plan => ({
  start: () => minimise(stream.width + 1),
  nextChunks: () => stream.pass(layer),
  penaltyShare: () => 1,
  leastVariance: 0.05,
});

const BATCH_ROWS = 32;
const LEAST_STEPS = 200;
const LEAST_PASSES = 4;

/** The penalty is whole from this share of the steps on. */
const WARM_UP = 0.8;

/** A model that attends is not convex. Small batches take it as far in a few passes as full ones do in fifty. */
function inBatches({ stream, layer }: TokenLayer): Plan {
  // A step takes whole chunks, and a chunk of short transcripts holds more than a batch.
  const stepsInPass = Math.min(stream.rows.length / BATCH_ROWS, stream.chunkCount);
  const steps = Math.max(LEAST_STEPS, Math.ceil(LEAST_PASSES * stepsInPass));
  let pass = stream.pass(layer);
  return {
    start: () => descendStochastically([stream.width, stream.width, 1], steps),
    // Under the whole penalty, even attention is a local optimum, from which a signal in few tokens is never found.
    penaltyShare: (step) => Math.min(1, step / steps / WARM_UP) ** 2,
    // Evening out the lesser directions too would let a batch's noise fill them.
    leastVariance: 10,
    async *nextChunks() {
      for (let rows = 0; rows < Math.min(BATCH_ROWS, stream.rows.length); ) {
        const { done, value } = await pass.next();
        if (done) pass = stream.pass(layer);
        else {
          rows += value.segments.length;
          yield value;
        }
      }
    },
  };
}

/** Fits a model for each training, on features that are centred within cells and standardised over its tokens. */
export async function fitTokens(
  model: TokenModel,
  trainings: readonly Training[],
  layer: TokenLayer,
): Promise<Heads[]> {
  const { stream, centred } = layer;
  const plan = model.attends ? inBatches(layer) : inFullPasses(layer);
  const fitted: Heads[] = [];
  let precondition: Precondition | undefined;
  for (let first = 0; first < trainings.length; first += BATCH) {
    const problems = await problemsOf(trainings.slice(first, first + BATCH), layer);
    const centreOf = (row: number) => centred.cellMeans[centred.cells.ofRow[row]!]!;
    precondition ??= await preconditioner(
      plan.leastVariance,
      stream,
      layer.layer,
      centreOf,
      problems[0]!.scales,
    );
    const fits = problems.map((problem) => {
      const solver = plan.start();
      return { problem, solver, state: solver.next() };
    });
    let step = 0;
    for (let running = fits; running.length > 0; running = running.filter(({ state }) => !state.done)) {
      const [own, points] = [running.map(({ problem }) => problem), running.map(({ state }) => state.value)];
      const current = { ...model, penalty: model.penalty * plan.penaltyShare(step++) };
      const evaluations = await evaluate(current, layer, precondition, plan.nextChunks(), own, points);
      for (const [index, fit] of running.entries()) fit.state = fit.solver.next(evaluations[index]!);
    }
    for (const { problem, state } of fits) {
      const [direction, query] = rawHeads(problem, state.value).map((head) => Float32Array.from(head));
      fitted.push({ direction: direction!, query });
    }
  }
  return fitted;
}
