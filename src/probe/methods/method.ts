// What a probing method is. Cross-validation, controls and reports know methods only through these types.
import type { Checked, Shape } from "../../base/options.js";
import type { Dense } from "../../math/linear-algebra.js";
import type { CentredLayer } from "../centred-layer.js";
import type { Cells, Labels, Training } from "../labels.js";

/** What a method gives at one layer, for many sets of training labels at once. */
export interface Fits {
  /** [trainings, distinct rows], right up to a constant for each training and cell. */
  readonly scores: Dense;
  /** Two scores of this training that are no further apart differ only by rounding, and tie. */
  readonly resolution: (training: number) => number;
  /** The directions, in raw activation space, behind the scores of some of the trainings. */
  readonly directions: (trainings: readonly number[]) => Promise<Float32Array[]>;
}

/** Takes every fit that is needed, and returns the function that makes them all on a layer. `weightsOf` weighs the rows. */
export type Fitter = (trainings: readonly Training[]) => (layer: CentredLayer) => Promise<Fits>;

/** What a method chose or was given, such as a penalty. Results and probe files hold each under its own name. */
export type Parameters = Readonly<Record<string, string | number>>;

/** One transcript's tokens, as a model in training sees them. */
export interface Projections {
  /** Each token's product with the direction. With `offset` added, it is in log-odds. */
  readonly scores: Float32Array;
  readonly offset: number;
  /** Each token's product with the query; empty for a model that has none. */
  readonly logits: Float32Array;
}

/** A loss on transcripts' tokens, with an L2 penalty on weights for standardised features. */
export interface TokenModel {
  readonly penalty: number;
  /** Whether it also learns a query, by which it attends to tokens. The same penalty applies to that. */
  readonly attends?: boolean;
  /** Returns `weight` × one transcript's loss, and replaces each projection with the derivative of that by it. */
  differentiate(projections: Projections, label: number, weight: number): number;
}

/** One setting of a method's hyperparameters. */
export interface Candidate {
  readonly parameters: Parameters;
  /** At `tokens`, this fits on each transcript's mean, unless there is `onTokens`. */
  readonly fit: Fitter;
  readonly onTokens?: TokenModel;
}

/** Labelled activations that lie apart from a dataset, such as a set of contrast pairs. */
export interface Examples {
  readonly labels: Labels;
  readonly cells: Cells;
  readonly read: (layer: number) => Promise<readonly Float32Array[]>;
}

/** The sets of examples that come with a dataset. */
export interface ExampleSets {
  /** Names their source in messages. */
  readonly place: string;
  readonly names: readonly string[];
  readonly open: (name: string) => Promise<Examples>;
}

export interface Method<Options extends Shape = Shape> {
  readonly name: string;
  /** The method's own options, each optional and declared with `flag`. */
  readonly options: Options;
  /** How many permutations the p-value takes by default. */
  readonly permutations: number;
  /** Whether the rows of a cell that holds only one class can change a fit. If not, they are not read. */
  readonly usesOneClassCells: boolean;
  /** Whether it pools a transcript's tokens in its own way, and so needs the position `tokens`. */
  readonly poolsTokens?: boolean;
  /** The candidates that the inner folds choose among. Of two that do equally well, the earlier is chosen. */
  candidates(options: Checked<Options>): readonly Candidate[];
  /** A method that has this is fitted on the set that it chooses, and reads none of the dataset's labels. */
  chooseExamples?(sets: ExampleSets, options: Checked<Options>): { name: string; parameters: Parameters };
  /** Puts a probe's parameters into words, given a result or a probe file that holds them. */
  describe?(parameters: Readonly<Record<string, unknown>>): string;
}

export const readsLabels = (method: Method): boolean => method.chooseExamples === undefined;
