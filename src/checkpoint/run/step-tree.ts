import type { Step } from "./runtime.js";

/** Added to the score of a key that a token must not see. */
export const HIDDEN = -1e30;

/** How a step's tokens descend from one another. */
export interface StepTree {
  /** Each token's parent, or −1 where that is in the past. */
  readonly parents: Int32Array;
  /** How many of each token's ancestors are in the step. */
  readonly depths: Int32Array;
}

/** A row's tokens come in preorder, so the latest one at the position before is the parent. */
export function stepTree({ rows, positions }: Pick<Step, "rows" | "positions">): StepTree {
  const [parents, depths] = [new Int32Array(positions.length), new Int32Array(positions.length)];
  const latest = new Map<number, number>();
  for (const [token, position] of positions.entries()) {
    if (token % (positions.length / rows) === 0) latest.clear();
    const parent = latest.get(position - 1) ?? -1;
    parents[token] = parent;
    depths[token] = (depths[parent] ?? -1) + 1;
    latest.set(position, token);
  }
  return { parents, depths };
}

/** A token, and then its ancestors in the step. */
export function lineOf({ parents }: StepTree, token: number): number[] {
  const line: number[] = [];
  for (let next = token; next >= 0; next = parents[next]!) line.push(next);
  return line;
}
