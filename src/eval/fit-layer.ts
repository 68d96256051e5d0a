// Fits every candidate of a method on one layer, for many trainings: on vectors or tokens, and with a concept erased or not.
import { range, sum } from "../base/collections.js";
import { bytes } from "../base/format.js";
import { machineMemory } from "../base/resources.js";
import { Slab } from "../base/slab.js";
import { option, UserError } from "../base/user-error.js";
import { rowsOf, stack } from "../math/linear-algebra.js";
import { type CentredLayer, centreLayer } from "../probe/centred-layer.js";
import { type Concept, eraserFitter, erasing } from "../probe/erase.js";
import type { Cells, Training } from "../probe/labels.js";
import type { Candidate, Fits, Fitter, Parameters } from "../probe/methods/method.js";
import { type Features, scoreStream, type TokenReadout } from "../probe/readout.js";
import { REMEMBERED_STEPS } from "../probe/solvers/lbfgs.js";
import { BATCH } from "../probe/solvers/row-space.js";
import { fitTokens, type Heads } from "../probe/tokens/fit-tokens.js";
import { SAMPLED_TOKENS } from "../probe/tokens/precondition.js";
import { TokenStream, tokenMoments } from "../probe/tokens/token-stream.js";
import type { TokenRow } from "../store/tokens.js";

/** What is fitted, and how. */
export interface Fitting {
  readonly candidates: readonly Candidate[];
  /** What each training erases first, with a number for each row. */
  readonly concept?: Concept | undefined;
  /** The last three apply to rows that have tokens. */
  readonly aggregate?: string | undefined;
  readonly dropLast?: number | undefined;
  /** In GB. */
  readonly memory?: number | undefined;
}

/** One candidate's fits. `layout` says which column of their scores each row has, and what those were centred on. */
export interface LayerFits extends Fits {
  readonly parameters: Parameters;
  readonly layout: Pick<CentredLayer, "slots" | "cells" | "cellMeans" | "isConstant">;
  /** How a training's probe pools tokens, if it reads them. */
  readonly poolingOf?: (training: number) => Pick<TokenReadout, "aggregate" | "query">;
}

/** Trainings with each candidate's fitter for them, which may keep what it learns of one layer for the next. */
export interface Batch {
  readonly trainings: readonly Training[];
  readonly fitters: readonly ReturnType<Fitter>[];
}

export const batchOf = ({ candidates, concept }: Fitting, trainings: readonly Training[]): Batch => ({
  trainings,
  fitters: candidates.map(({ fit }) => (concept ? erasing(fit, concept) : fit)(trainings)),
});

/** A layer in memory, which serves until the next is read. */
export interface OpenLayer {
  readonly layer: number;
  readonly width: number;
  /** Fits every candidate. */
  readonly fit: (batch: Batch) => Promise<LayerFits[]>;
}

type LayerReader = (layer: number) => Promise<OpenLayer>;

function vectorReader({ read }: Features, cells: Cells, { candidates }: Fitting): LayerReader {
  const slab = new Slab();
  return async (layer) => {
    const layout = centreLayer(await read(layer, slab), cells, slab);
    const fit = async ({ fitters }: Batch) => {
      const fits: LayerFits[] = [];
      for (const [index, { parameters }] of candidates.entries())
        fits.push({ parameters, layout, ...(await fitters[index]!(layout)) });
      return fits;
    };
    return { layer, width: layout.distinct.columns, fit };
  };
}

/** The memory of Node, ONNX Runtime, and garbage that waits to be collected. */
const BASE_BYTES = 350e6;

/** Without a limit, tokens may fill this share of the machine's memory. The system's file cache serves the rest. */
const DEFAULT_SHARE = 0.5;

/** How many bytes of tokens may stay in memory between passes, beside all else that a fit holds. */
function roomForTokens(rows: readonly TokenRow[], trainings: number, memory?: number): number {
  const longest = rows.reduce((most, { length }) => Math.max(most, length), 0);
  // A solver holds two heads in double precision, each as a vector and its image, twice for each remembered step.
  const solvers = Math.min(trainings, BATCH) * 8 * (2 * REMEMBERED_STEPS + 6);
  const vectors = 4 * rows.length + 2 * longest + SAMPLED_TOKENS + 4 * trainings + solvers;
  const needed = BASE_BYTES + 4 * vectors * rows[0]!.width + 16 * trainings * rows.length;
  if (memory === undefined) return DEFAULT_SHARE * machineMemory() - needed;
  if (needed <= memory * 1e9) return memory * 1e9 - needed;
  throw new UserError(
    `Training on these tokens needs about ${bytes(needed)} of memory, even with all of them read from disk. Raise ${option("memory")} from ${memory}.`,
  );
}

/** Scores from single precision are no more exact than this share of their size. */
const ROUNDING = 1e-6;

function tokenReader(
  rows: readonly TokenRow[],
  cells: Cells,
  fitting: Fitting,
  mostTrainings: number,
): LayerReader {
  const { candidates, concept, aggregate, dropLast = 0, memory } = fitting;
  const room = roomForTokens(rows, mostTrainings, memory);
  const shortened = rows.map((row) => ({ ...row, length: Math.max(1, row.length - dropLast) }));
  // Only a model that passes over the tokens many times gains from keeping them.
  const keeps = candidates.some(({ onTokens }) => onTokens) && !rows[0]!.inMemory;
  const stream = new TokenStream(
    shortened,
    keeps ? room : 0,
    candidates.some(({ onTokens }) => onTokens?.attends),
  );
  const whole = dropLast > 0 ? new TokenStream(rows) : stream;
  const slots = Int32Array.from(rows.keys());

  return async (layer) => {
    const { means, scatter } = await tokenMoments(stream, layer);
    const centred = centreLayer(rowsOf(means), cells);
    const erasersFor = concept && eraserFitter(centred, concept);
    const { cellMeans, isConstant } = centred;
    // The scores are raw, and so centred on nothing.
    const layout = { slots, cells, isConstant, cellMeans: cellMeans.map((mean) => mean.map(() => 0)) };
    const fit = async ({ trainings, fitters }: Batch) => {
      const fits: LayerFits[] = [];
      for (const [index, { parameters, onTokens }] of candidates.entries()) {
        const heads: Heads[] = onTokens
          ? await fitTokens(onTokens, trainings, { stream, layer, means, scatter, centred, erasersFor })
          : (await (await fitters[index]!(centred)).directions(range(trainings.length))).map((direction) => ({
              direction,
            }));
        const scores = await scoreStream(
          whole,
          layer,
          heads.map((each) => ({ ...each, aggregate, bias: 0 })),
        );
        const sizes = scores.map((own) => sum(own.map(Math.abs)) / own.length);
        fits.push({
          parameters,
          layout,
          scores: stack(scores),
          resolution: (training) => ROUNDING * sizes[training]!,
          directions: async (wanted) => wanted.map((training) => heads[training]!.direction),
          poolingOf: (training) =>
            heads[training]!.query ? { query: heads[training]!.query } : { aggregate },
        });
      }
      return fits;
    };
    return { layer, width: means.columns, fit };
  };
}

/** `mostTrainings` is how many fits are held at a time. */
export const layerReader = (
  data: Features & { readonly cells: Cells },
  fitting: Fitting,
  mostTrainings: number,
): LayerReader =>
  data.tokens
    ? tokenReader(data.tokens, data.cells, fitting, mostTrainings)
    : vectorReader(data, data.cells, fitting);
