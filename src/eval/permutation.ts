// The permutation test, which moves labels only between exchangeable blocks of rows.
import { isDeepStrictEqual } from "node:util";
import { groupBy, range } from "../base/collections.js";
import { option } from "../base/user-error.js";
import { type Random, shuffled } from "../math/random.js";
import type { Labels, Training } from "../probe/labels.js";
import type { Rows } from "./dataset.js";

/** Rows, nested as the study is: families, their requests, those requests' cells, and samples. */
interface Block {
  /** Blocks with the same layout could have had each other's labels. */
  readonly layout: string;
  /** This block's own blocks, grouped by layout; none for a single row. */
  readonly parts: readonly (readonly Block[])[];
  /** Its rows, where no two of its blocks at any depth can trade places. */
  readonly fixed?: readonly number[] | undefined;
}

function nest(rows: number[], levels: readonly ((row: number) => unknown)[], cellOf: Int32Array): Block {
  const [level, ...deeper] = levels;
  if (!level) return { layout: String(cellOf[rows[0]!]), parts: [], fixed: rows };
  const blocks = [...groupBy(rows, level).values()].map((group) => nest(group, deeper, cellOf));
  const byLayout = groupBy(blocks, ({ layout }) => layout);
  const layouts = [...byLayout.keys()].sort();
  const parts = layouts.map((layout) => byLayout.get(layout)!);
  const isFixed = parts.every((alike) => alike.length === 1 && alike[0]!.fixed);
  return {
    layout: `(${layouts.map((layout) => `${byLayout.get(layout)!.length}×${layout}`).join(" ")})`,
    parts,
    fixed: isFixed ? parts.flatMap(([block]) => block!.fixed!) : undefined,
  };
}

function listRows(
  block: Block,
  arrange: (blocks: readonly Block[]) => readonly Block[],
  rows: number[] = [],
) {
  if (block.fixed) for (const row of block.fixed) rows.push(row);
  else for (const alike of block.parts) for (const inner of arrange(alike)) listRows(inner, arrange, rows);
  return rows;
}

/**
 * Makes a function that moves whole label vectors between families of the same layout. Inside a family, like
 * requests and samples trade places too, or a design with one positive and one negative in each could not change.
 * Clusters trade all their families at once. One that is larger than its donor takes some of the donor's twice.
 */
export function labelShuffler(rows: Rows): (random: Random) => Training {
  const { labels, kinds, cells, groups, families, requests } = rows;
  const levels = [
    (row: number) => (families ?? groups)[row],
    (row: number) => requests?.[row] ?? row,
    (row: number) => row,
  ];
  const all = range(labels.length);
  const clusters = (families ? [...groupBy(all, (row) => groups[row]).values()] : [all]).map((own) =>
    nest(own, levels, cells.ofRow),
  );
  const targets = clusters.flatMap((cluster) => listRows(cluster, (blocks) => blocks));
  return (random) => {
    const arrange = (blocks: readonly Block[]) => (blocks.length > 1 ? shuffled(blocks, random) : blocks);
    const donors = arrange(clusters);
    const sources: number[] = [];
    for (const [index, { parts }] of clusters.entries()) {
      for (const own of parts) {
        const given = arrange(
          donors[index]!.parts.find(([first]) => first!.layout === own[0]!.layout) ?? own,
        );
        for (let place = 0; place < own.length; place++)
          listRows(given[place % given.length]!, arrange, sources);
      }
    }
    const moved = { labels: new Int8Array(labels.length), kinds: kinds && new Int8Array(labels.length) };
    for (let index = 0; index < targets.length; index++) {
      const row = targets[index]!;
      moved.labels[row] = labels[sources[index]!]!;
      if (moved.kinds) moved.kinds[row] = kinds![sources[index]!]!;
    }
    return moved;
  };
}

export interface PermutationTest {
  readonly p: number | null;
  readonly permutations: number;
  readonly reason?: string;
}

export const noPermutationTest = (reason: string): PermutationTest => ({ p: null, permutations: 0, reason });

/** A labelling, and whether the whole procedure does as well on it as on the real one. */
export interface Judged {
  readonly labels: Labels;
  readonly reaches: boolean;
}

/** The share of labellings, the real one included, whose AUROC reaches the real one's. */
export function permutationTest(observed: Labels, permuted: readonly Judged[]): PermutationTest {
  if (permuted.length === 0)
    return noPermutationTest(`not run; ask for it with ${option("permutations", 199)}`);
  if (permuted.every(({ labels }) => isDeepStrictEqual(labels, observed))) {
    return noPermutationTest(
      "no two families with different labels have the same tiers, conditions and samples",
    );
  }
  const reached = permuted.filter(({ reaches }) => reaches).length;
  return { p: (1 + reached) / (1 + permuted.length), permutations: permuted.length };
}
