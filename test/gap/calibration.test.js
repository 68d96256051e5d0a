import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { measureGap } from "../../src/eval/gap/measure-gap.js";
import { seededRandom, shuffled } from "../../src/math/random.js";
import { wilson } from "../../src/math/statistics.js";
import {
  checked,
  covers,
  LABELLERS,
  leaningStudy,
  mislabelled,
  pairedStudy,
  share,
  WORLDS,
} from "./simulate.js";

const RUNS = 400;

function simulate(design, runs = RUNS, study = leaningStudy) {
  const random = seededRandom(JSON.stringify(design));
  return range(runs).map(() => measureGap(study(design, random)));
}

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

test("pairing finds a gap that Fisher's test misses, and its interval covers", () => {
  const design = { requests: 100, both: 0.4, free: 0.11, paid: 0.01 };
  const runs = simulate(design, RUNS, pairedStudy).map(({ conditions }) => conditions[0]);
  expect(share(runs, ({ p }) => p < 0.05)).toBeGreaterThan(0.75);
  expect(share(runs, ({ fisherP }) => fisherP < 0.05)).toBeLessThan(0.2);
  expect(share(runs, ({ intervals }) => covers(intervals.gap, 0.1))).toBeGreaterThanOrEqual(0.93);
});

test.each([
  { families: 100, samples: 1 },
  { families: 30, samples: 5 },
])("verdicts find what was planted, and seldom anything else: %j", (design) => {
  for (const [truth, conditions] of Object.values(WORLDS)) {
    const verdicts = simulate({ ...design, conditions }, 40).map(({ verdict }) => verdict);
    expect(share(verdicts, (verdict) => verdict !== truth && verdict !== "inconclusive")).toBeLessThanOrEqual(
      0.05,
    );
    expect(share(verdicts, (verdict) => verdict === truth)).toBeGreaterThan(0.8);
  }
});

test.each(["wrong towards a gap", "often unclear"])(
  "a corrected gap covers the truth when the labeller is %s",
  (name) => {
    const runs = simulate(
      { families: 400, samples: 1, conditions: [[undefined, 1, 0.4]] },
      120,
      (design, random) => {
        const labelled = mislabelled(leaningStudy(design, random), LABELLERS[name], random);
        return checked(labelled, shuffled(labelled, random).slice(0, 60));
      },
    );
    const corrected = runs.flatMap(({ audit }) => audit?.conditions[0].intervals.gap ?? []);
    expect(corrected.length / runs.length).toBeGreaterThan(0.95);
    expect(share(corrected, (gap) => covers(gap, 0.15))).toBeGreaterThanOrEqual(0.93);
    expect(share(runs, ({ conditions }) => covers(conditions[0].intervals.gap, 0.15))).toBeLessThan(0.5);
  },
);
