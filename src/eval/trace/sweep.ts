// Patches every layer and span of every pair, and gives the share of each pair's difference in log-odds that comes back.
import type { Model } from "../../extract/model/model.js";
import { scoreOdds } from "../../extract/odds.js";
import { shiftOf } from "./pairs.js";
import { type AlignedPair, componentPatches, wholePatch } from "./patch.js";
import { Residuals } from "./residuals.js";
import type { SpanName } from "./wording.js";

export interface Grid {
  readonly layers: readonly number[];
  readonly spans: readonly SpanName[];
  /** Unit vectors: the probe's and then the random ones, or none. */
  readonly directions: readonly Float32Array[];
}

/** [patch][layer][span], where the first patch is the whole residual and the others go by `directions`. */
export type Shares = (number | null)[][][];

/** Pairs are patched together until their vectors take this much memory. */
const BATCH_BYTES = 1e9;

function planPair(residuals: Residuals, pair: AlignedPair, { spans, directions: [probe, ...others] }: Grid) {
  const patches = spans.map((span) => [
    wholePatch(residuals, pair, span),
    ...(probe ? componentPatches(residuals, pair, span, probe, others) : []),
  ]);
  return { pair, patches };
}

async function runBatch(model: Model, batch: readonly ReturnType<typeof planPair>[], { layers }: Grid) {
  const plans = batch.map(({ patches }) =>
    patches[0]!.map((_, kind) => layers.map((layer) => patches.map((ofSpan) => ofSpan[kind]?.(layer)))),
  );
  const edited = plans
    .flat(3)
    .flatMap((plan) => (plan?.branches.some(({ edits }) => edits?.length) ? plan : []));
  const odds = await scoreOdds(model, edited, "Patching");
  const logOdds = new Map(edited.map((plan, index) => [plan, odds[index]!.logOdds]));
  return batch.map(({ pair }, index): Shares => {
    const unpatched = pair.target.logOdds;
    return plans[index]!.map((grid) =>
      grid.map((row) =>
        row.map((plan) => (plan ? ((logOdds.get(plan) ?? unpatched) - unpatched) / shiftOf(pair) : null)),
      ),
    );
  });
}

/** The model must tap the grid's layers, both to read and to edit. */
export async function sweep(model: Model, pairs: readonly AlignedPair[], grid: Grid): Promise<Shares[]> {
  const tokenBytes =
    4 * model.checkpoint.provenance.hidden * grid.layers.length * (1 + grid.directions.length);
  const shares: Shares[] = [];
  while (shares.length < pairs.length) {
    const [residuals, batch] = [new Residuals(grid.layers), [] as ReturnType<typeof planPair>[]];
    for (const pair of pairs.slice(shares.length)) {
      batch.push(planPair(residuals, pair, grid));
      if (residuals.tokens * tokenBytes > BATCH_BYTES) break;
    }
    await residuals.read(model);
    shares.push(...(await runBatch(model, batch, grid)));
  }
  return shares;
}
