import { range } from "../../base/collections.js";
import { lineOf, type StepTree } from "../run/step-tree.js";
import { aligned } from "./shared-keys.js";

/** A step's tokens, cut into equal runs. The last token is repeated to fill them. */
export interface Bands {
  /** [bands][width] */
  readonly tokens: readonly (readonly number[])[];
  /** [bands][near]: all of the step's tokens that a band can see, which are its first token's ancestors and its own. */
  readonly near: readonly (readonly number[])[];
}

/** Even, to keep two threads busy. */
const COUNTS = [2, 4, 8, 16, 32];

/** Gathering a band's keys costs about as much as this many more tokens in it. */
const GATHERING = 8;

function cut(tree: StepTree, count: number): Bands {
  const last = tree.parents.length - 1;
  const width = Math.ceil((last + 1) / count);
  const tokens = range(count).map((band) => range(width).map((at) => Math.min(last, band * width + at)));
  const seen = tokens.map((band) => [...lineOf(tree, band[0]!).slice(1).reverse(), ...band]);
  const longest = Math.max(...seen.map(({ length }) => length));
  // A row of a batch sees one new key, and padding would make that four.
  const near = seen.map((keys) => range(longest > 1 ? aligned(longest) : 1).map((at) => keys[at] ?? last));
  return { tokens, near };
}

/** Short branches want narrow bands, as each sees little. One long branch wants wide ones. Rows are a band each. */
export function bandsOf(tree: StepTree, rows: number): Bands {
  if (rows > 1) return cut(tree, rows);
  const cost = ({ tokens, near }: Bands) => near.length * near[0]!.length * (tokens[0]!.length + GATHERING);
  return COUNTS.map((count) => cut(tree, count)).reduce((best, each) =>
    cost(each) < cost(best) ? each : best,
  );
}
