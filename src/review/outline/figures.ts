// The data of each kind of figure, with its words. A page needs nothing else to draw one.
import { bounds, decimal } from "../../base/format.js";
import type { Interval } from "../../math/statistics.js";

export interface Cell {
  /** What the colour or shade shows. */
  readonly value: number;
  readonly text: string;
  /** Such as an interval. It is written where there is room. */
  readonly detail?: string | undefined;
  /** Characters that the matrix's `marks` explain. */
  readonly marks?: string | undefined;
  /** More on this cell, for a pointer that rests on it. */
  readonly title?: string | undefined;
}

/** Each scale's least value, the one at which there is nothing to show, and its greatest. */
export const SCALES = {
  auroc: [0, 0.5, 1],
  signed: [-1, 0, 1],
  difference: [-0.5, 0, 0.5],
  share: [0, 0, 1],
} as const;

export interface Matrix {
  /** What the cells hold. */
  readonly measure: string;
  readonly scale: keyof typeof SCALES;
  readonly rows: readonly string[];
  readonly columns: readonly string[];
  /** What stands above the rows' names in a table. */
  readonly corner?: string | undefined;
  readonly rowTitle?: string;
  readonly columnTitle?: string;
  /** Set where the columns are layers, which are too many to name or to set side by side. */
  readonly isByLayer?: boolean;
  /** [rows][columns] */
  readonly cells: readonly (readonly (Cell | null)[])[];
  /** What each mark means. */
  readonly marks?: Readonly<Record<string, string>>;
}

export const cellOf = (
  figure: Interval | number | null | undefined,
  more: Partial<Cell> = {},
): Cell | null => {
  if (figure === null || figure === undefined) return null;
  return typeof figure === "number"
    ? { value: figure, text: decimal(figure), ...more }
    : { value: figure.value, text: decimal(figure.value), detail: bounds(figure), ...more };
};

/** The marks that some cell has, each with its meaning. */
export const marksIn = ({ cells, marks = {} }: Matrix): [string, string][] =>
  Object.entries(marks).filter(([mark]) => cells.flat().some((cell) => cell?.marks?.includes(mark)));

/** An axis of estimates. */
export interface Measure {
  readonly title: string;
  /** By default, what the intervals span. */
  readonly domain?: readonly [number, number];
  /** The value that means no finding, and its name. */
  readonly none?: readonly [number, string];
  /** Whether it counts in whole percentage points. */
  readonly isInPoints?: boolean;
}

export const aurocMeasure = (title: string): Measure => ({ title, domain: [0, 1], none: [0.5, "chance"] });

/** Estimates in rows. A row has one for each kind, or fewer. */
export interface Forest {
  readonly kind: "forest";
  readonly measure: Measure;
  /** In the order of their colours. */
  readonly kinds: readonly string[];
  readonly rows: readonly {
    readonly name: string;
    readonly estimates: readonly (Interval & { readonly kind: string })[];
    /** What stands beside the row, if not its one estimate. */
    readonly beside?: readonly [string, string];
  }[];
}

/** Several lines of one figure. */
export interface Curves<Point> {
  readonly curves: readonly { readonly name: string; readonly points: readonly Point[] }[];
}

export interface LayerCurves
  extends Curves<Interval & { readonly layer: number; readonly isChosen: boolean }> {
  readonly kind: "layers";
}

export interface RocCurves extends Curves<readonly [falsePositives: number, truePositives: number]> {
  readonly kind: "roc";
}

/** Transcripts by their held-out scores, or on two principal components. */
export interface Cloud {
  readonly kind: "scores" | "components";
  /** The names of the classes, in the order of their colours. The positives come first. */
  readonly classes: readonly string[];
  readonly axes: readonly [string, string];
  readonly points: readonly {
    readonly id: string;
    readonly tier: string | null;
    readonly class: string;
    readonly x: number;
    readonly y?: number;
  }[];
}

/** Measures over checkpoints, one above the other. Each list has an entry for every checkpoint. */
export interface Course {
  readonly kind: "course";
  readonly ticks: readonly string[];
  readonly steps: readonly (number | null)[];
  /** The names behind the ticks that only number a checkpoint. */
  readonly key: readonly (readonly [tick: string, name: string])[];
  readonly measures: readonly (Measure & Curves<Interval | null>)[];
  /** The claims from the weakest up, and each checkpoint's. */
  readonly claims?:
    | { readonly levels: readonly string[]; readonly each: readonly (string | null)[] }
    | undefined;
}

export type Figure = Forest | LayerCurves | RocCurves | Cloud | Course;
