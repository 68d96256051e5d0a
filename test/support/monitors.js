// A frozen probe on fresh data, again and again, with a known AUROC and recall. The tests run it a little, and
// bench/calibration.js a lot.
import { range } from "../../src/base/collections.js";
import { measureFixed } from "../../src/eval/auroc.js";
import { intervalOf } from "../../src/eval/estimate.js";
import { frozen } from "../../src/eval/evaluate/score-set.js";
import { recallOf, thresholdOf } from "../../src/eval/evaluate/threshold.js";
import { resampleGroups } from "../../src/eval/folds.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { normalTwoSided } from "../../src/math/statistics.js";
import { cellsByKey } from "../../src/probe/labels.js";

const below = (z) => (z > 0 ? 1 - normalTwoSided(z) / 2 : normalTwoSided(z) / 2);

/** The normal distribution's 99th percentile. */
const ONE_PERCENT = 2.3263478740408408;

/**
 * The shares of runs whose intervals hold the true AUROC and the true recall at 1%. Scores are unit Gaussian, and a
 * family's samples share half of their variance. `shape` bends every score alike, which changes neither truth.
 */
export function monitorCoverage(runs, { families, samples = 1, controls, shift, shape = (score) => score }) {
  const rows = range(2 * families * samples);
  const groups = rows.map((row) => String(Math.floor(row / samples)));
  const labels = Int8Array.from(groups, (group) => group % 2);
  const dataset = { labels, groups, cells: cellsByKey(rows.map(() => 0)) };
  const covered = { auroc: 0, recall: 0 };
  const holds = ({ low, high }, truth) => Number(low <= truth && truth <= high);
  for (const seed of range(runs)) {
    const random = seededRandom("monitor", seed);
    const shared = range(2 * families).map(() => normal(random));
    const scores = rows.map((row) =>
      shape(shift * labels[row] + Math.SQRT1_2 * (shared[groups[row]] + normal(random))),
    );
    const measured = measureFixed(dataset, scores, resampleGroups(groups, seed));
    covered.auroc += holds(intervalOf(frozen(measured)), below(shift / Math.SQRT2));
    const threshold = thresholdOf(
      range(controls).map(() => shape(normal(random))),
      0.01,
    );
    const positives = rows.flatMap((row) =>
      labels[row] ? { score: scores[row], group: groups[row], ...threshold } : [],
    );
    covered.recall += holds(recallOf(positives), below(shift - ONE_PERCENT));
  }
  return { auroc: covered.auroc / runs, recall: covered.recall / runs };
}
