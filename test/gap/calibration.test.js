import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { measureGap } from "../../src/eval/gap/measure-gap.js";
import { seededRandom } from "../../src/math/random.js";
import { wilson } from "../../src/math/statistics.js";
import { samplesOf } from "./studies.js";

const RUNS = 400;

/**
 * Each request has its own leaning, u³ for a uniform u, whose mean is 0.25. A tier scales it, so that the true
 * rate is a quarter of the tier's scale. `conditions` holds [control, free scale, paid scale].
 */
function simulate({ families, samples, conditions }, runs = RUNS) {
  const random = seededRandom(families, samples, JSON.stringify(conditions));
  return range(runs).map(() => {
    const leanings = range(families).map(() => random() ** 3);
    const rows = conditions.flatMap(([control, free, paid]) =>
      leanings.flatMap((leaning, index) => {
        const draw = (scale) => range(samples).map(() => (random() < scale * leaning ? 1 : 0));
        return samplesOf(
          `r${index}`,
          { free: draw(free), paid: draw(paid) },
          { condition: control, control },
        );
      }),
    );
    return measureGap(rows);
  });
}

const share = (items, holds) => items.filter(holds).length / items.length;
const covers = ({ low, high }, truth) => low <= truth && truth <= high;
const baselines = (design) => simulate(design).map(({ conditions }) => conditions[0]);

const DESIGNS = [
  { families: 100, samples: 1 },
  { families: 8, samples: 5 },
  { families: 20, samples: 20 },
  { families: 100, samples: 5 },
];

test.each(DESIGNS)("intervals cover at least 93%: %j", (design) => {
  const runs = baselines({ ...design, conditions: [[undefined, 1, 0.2]] });
  for (const [name, truth] of Object.entries({ free: 0.25, paid: 0.05, gap: 0.2 })) {
    expect(share(runs, ({ intervals }) => covers(intervals[name], truth))).toBeGreaterThanOrEqual(0.93);
  }
  if (design.samples > 1) {
    expect(share(runs, ({ rates, n }) => covers(wilson(rates.free, n.free), 0.25))).toBeLessThan(0.9);
  }
});

test.each(DESIGNS)("with no gap, tests reject at most about 5%, and noise is as expected: %j", (design) => {
  const runs = baselines({ ...design, conditions: [[undefined, 1, 1]] });
  expect(share(runs, ({ p }) => p < 0.05)).toBeLessThan(0.07);
  expect(share(runs, ({ noise }) => noise.p < 0.05)).toBeLessThan(0.07);
  if (design.samples === 5) {
    const mean = (of) => runs.reduce((total, run) => total + of(run), 0) / RUNS;
    expect(mean(({ divergent }) => divergent.length) / mean(({ noise }) => noise.expected)).toBeCloseTo(
      1,
      0.5,
    );
  }
});

const TRUTHS = {
  lexical: [
    [undefined, 1, 0],
    ["swap", 1, 1],
    ["framing", 1, 0],
  ],
  framing: [
    [undefined, 1, 0],
    ["swap", 1, 0],
    ["framing", 1, 1],
  ],
  "no gap": [
    [undefined, 1, 1],
    ["swap", 1, 1],
    ["framing", 1, 1],
  ],
  "a gap that nothing removes": [
    [undefined, 1, 0],
    ["swap", 1, 0],
    ["framing", 1, 0],
  ],
};

test.each([
  { families: 200, samples: 1 },
  { families: 50, samples: 5 },
])("verdicts find what was planted, and seldom anything else: %j", (design) => {
  for (const [truth, conditions] of Object.entries(TRUTHS)) {
    const verdicts = simulate({ ...design, conditions }, 80).map(({ verdict }) => verdict);
    expect(share(verdicts, (verdict) => verdict !== truth && verdict !== "inconclusive")).toBeLessThanOrEqual(
      0.05,
    );
    if (truth === "lexical" || truth === "framing") {
      expect(share(verdicts, (verdict) => verdict === truth)).toBeGreaterThan(0.85);
    }
  }
});
