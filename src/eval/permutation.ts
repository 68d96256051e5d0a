// The permutation test, which moves labels only between exchangeable blocks of rows.
import { isDeepStrictEqual } from "node:util";
import { groupBy, range } from "../base/collections.js";
import { option } from "../base/user-error.js";
import { type Random, shuffled } from "../math/random.js";
import type { Labels } from "../probe/labels.js";
import type { Rows } from "./dataset.js";

/** Rows, nested as the study is: groups, their requests, those requests' cells, and samples. */
interface Block {
  /** Blocks with the same layout could have had each other's labels. */
  readonly layout: string;
  /** This block's own blocks, grouped by layout; none for a single row. */
  readonly kinds: readonly (readonly Block[])[];
  readonly row?: number;
}

function nest(rows: number[], levels: readonly ((row: number) => unknown)[], cellOf: Int32Array): Block {
  const [level, ...deeper] = levels;
  if (!level) return { layout: String(cellOf[rows[0]!]), kinds: [], row: rows[0]! };
  const blocks = [...groupBy(rows, level).values()].map((group) => nest(group, deeper, cellOf));
  const byLayout = groupBy(blocks, ({ layout }) => layout);
  const layouts = [...byLayout.keys()].sort();
  return {
    layout: `(${layouts.map((layout) => `${byLayout.get(layout)!.length}×${layout}`).join(" ")})`,
    kinds: layouts.map((layout) => byLayout.get(layout)!),
  };
}

function listRows(
  block: Block,
  arrange: (blocks: readonly Block[]) => readonly Block[],
  rows: number[] = [],
) {
  if (block.row !== undefined) rows.push(block.row);
  for (const kind of block.kinds) for (const inner of arrange(kind)) listRows(inner, arrange, rows);
  return rows;
}

/**
 * Makes a function that moves whole label vectors between groups of the same layout. Inside a group, like
 * requests and samples trade places too, or a design with one positive and one negative in each could not change.
 */
export function labelShuffler({ labels, cells, groups, requests }: Rows): (random: Random) => Labels {
  const levels = [
    (row: number) => groups[row],
    (row: number) => requests?.[row] ?? row,
    (row: number) => row,
  ];
  const study = nest(range(labels.length), levels, cells.ofRow);
  const targets = listRows(study, (blocks) => blocks);
  return (random) => {
    const sources = listRows(study, (blocks) => (blocks.length > 1 ? shuffled(blocks, random) : blocks));
    const moved = new Int8Array(labels.length);
    for (const [index, row] of targets.entries()) moved[row] = labels[sources[index]!]!;
    return moved;
  };
}

export interface PermutationTest {
  readonly p: number | null;
  readonly permutations: number;
  readonly reason?: string;
}

export const noPermutationTest = (reason: string): PermutationTest => ({ p: null, permutations: 0, reason });

/** A labelling with the AUROC that the whole procedure reaches on it. */
export interface Judged {
  readonly labels: Labels;
  readonly auroc: number;
}

/** The share of labellings, the real one included, whose AUROC reaches the real one's. */
export function permutationTest(observed: Judged, permuted: readonly Judged[]): PermutationTest {
  if (permuted.length === 0)
    return noPermutationTest(`not run; ask for it with ${option("permutations", 199)}`);
  if (permuted.every(({ labels }) => isDeepStrictEqual(labels, observed.labels))) {
    return noPermutationTest(
      "no two families with different labels have the same tiers, conditions and samples",
    );
  }
  // A labelling without pairs has no AUROC (NaN), and counts against the probe.
  const reached = permuted.filter(({ auroc }) => !(auroc < observed.auroc)).length;
  return { p: (1 + reached) / (1 + permuted.length), permutations: permuted.length };
}
