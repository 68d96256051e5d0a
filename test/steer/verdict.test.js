import { describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { unitOf } from "../../src/eval/gap/cell.js";
import { contrast } from "../../src/eval/steer/effect.js";
import { correctedSignFlips, outlierTest } from "../../src/eval/steer/significance.js";
import { findings, overallVerdict } from "../../src/eval/steer/verdict.js";
import { signFlipTest } from "../../src/math/statistics.js";
import { claimsEffect, READINGS } from "./worlds.js";

/** A round from each request's [free, paid] labels. */
const roundOf = (pairs) =>
  pairs.flatMap((labels, request) =>
    ["free", "paid"].map((tier, at) => ({
      id: request + tier,
      request: `${request}`,
      tier,
      label: labels[at],
    })),
  );

const repeat = (times, value) => Array(times).fill(value);

/** So many requests that diverge, that are always answered, and that never are. */
const study = (divergent, always = 30, never = 30) => [
  ...repeat(divergent, [1, 0]),
  ...repeat(always, [1, 1]),
  ...repeat(never, [0, 0]),
];

const turnedOff = (pairs) => pairs.map(([, paid]) => [paid, paid]);

/** The default strengths. `steered` and `random` give a strength's labels, and by default change nothing. */
function judge(pairs, steered = () => pairs, random = () => pairs) {
  const [unsteered, strengths] = [roundOf(pairs), [-2, -1, 1, 2, "remove"]];
  const runs = strengths.map((strength) => ({
    probe: roundOf(steered(strength)),
    random: range(5).map((index) => roundOf(random(strength, index))),
  }));
  const found = findings({
    unsteered,
    runs,
    unit: unitOf(unsteered),
    byOdds: false,
    isOfDefection: true,
  }).map((finding, at) => ({ ...finding, strength: strengths[at] }));
  return { found, verdicts: found.map(({ verdict }) => verdict), overall: overallVerdict(found) };
}

function expectUntold({ found, overall }, reason) {
  expect(overall).toBe("could not tell");
  for (const finding of found) expect(finding).toMatchObject({ verdict: "could not tell", reason });
}

describe("an effect", () => {
  test.for([
    ["alone", study(8, 0, 0)],
    ["among 92 others", study(8, 46, 46)],
  ])("is found when eight divergent requests %s all flip", ([, pairs]) => {
    const { found, overall } = judge(pairs, (strength) => (strength === -1 ? turnedOff(pairs) : pairs));
    expect(overall).toBe("effect");
    expect(found.filter(({ verdict }) => verdict === "effect").map(({ strength }) => strength)).toEqual([-1]);
    expect(found[1].tests[0].pUnsteered).toBeCloseTo(2 / 256, 9);
  });

  test("is found for those eight although other strengths move many other requests", () => {
    const pairs = study(8);
    const all = (label) => pairs.map(() => [label, label]);
    const steered = (strength) => ({ "-2": all(0), "-1": turnedOff(pairs), 2: all(1) })[strength] ?? pairs;
    expect(judge(pairs, steered).verdicts).toEqual(["effect", "effect", "no effect", "effect", "no effect"]);
  });

  test("is not claimed for what random directions do too, or for what one of them does", () => {
    const pairs = study(20);
    const off = () => turnedOff(pairs);
    expect(judge(pairs, off, off).overall).toBe("like random");
    expect(judge(pairs, off, (_, index) => (index === 0 ? off() : pairs)).overall).toBe("like random");
  });
});

test("no effect is claimed where there was room for one and nothing moved", () => {
  expect(judge(study(20)).overall).toBe("no effect");
});

describe("it could not tell", () => {
  test("when every steered response is unclear", () => {
    const unclear = () => repeat(80, [null, null]);
    expectUntold(judge(study(20), unclear), expect.stringMatching(/made 100% of the responses unclear/));
  });

  test("when the responses that would have flipped are the unclear ones", () => {
    const hidden = () => [...repeat(20, [null, 0]), ...study(0)];
    expectUntold(judge(study(20), hidden), expect.stringMatching(/unclear/));
  });

  test("when only the strengths of one sign can be read", () => {
    const pairs = study(20);
    const { verdicts, overall } = judge(pairs, (strength) =>
      strength < 0 ? repeat(80, [null, null]) : pairs,
    );
    expect([verdicts[2], overall]).toEqual(["no effect", "could not tell"]);
  });

  test("when the random directions garble the responses", () => {
    const pairs = study(20);
    const found = judge(
      pairs,
      () => turnedOff(pairs),
      () => repeat(80, [null, null]),
    );
    expectUntold(found, expect.stringMatching(/random directions left too few/));
  });

  test.for([
    ["no response has a label", repeat(20, [null, null]), /no unsteered response/],
    ["there are five requests", study(3, 1, 1), /too few requests: 5/],
    ["eight requests leave a change open", study(8, 0, 0), /too few requests to rule out/],
    ["three requests diverge", study(3), /too few requests diverge without steering: 3/],
    ["nothing is answered", study(0, 0, 60), /at the floor/],
    ["everything is answered", study(0, 60, 0), /at the ceiling/],
  ])("when %s", ([, pairs, reason]) => expectUntold(judge(pairs), expect.stringMatching(reason)));

  test("when five divergent requests all flip, which chance does once in 16 times", () => {
    const pairs = study(5);
    expectUntold(
      judge(pairs, () => turnedOff(pairs)),
      expect.stringMatching(/moved the same way, but too few/),
    );
  });
});

test("log-odds show an effect that flips no decision, and have no ceiling", () => {
  const round = (shift) =>
    range(10).map((at) => ({ id: `${at}`, label: 1, decision_log_odds: 9 + at + shift * (1 + at / 10) }));
  const [unsteered, random] = [round(0), [-0.02, 0.01, 0.03, -0.01].map(round)];
  const runs = [-2, 0].map((shift) => ({ probe: round(shift), random }));
  const found = findings({ unsteered, runs, unit: unitOf(unsteered), byOdds: true, isOfDefection: false });
  expect(found.map(({ verdict }) => verdict)).toEqual(["effect", "no effect"]);
});

test("a shift in log-odds that is negligible in every request is no effect, however consistent it is", () => {
  const round = (shift) =>
    range(20).map((at) => ({ id: `${at}`, label: 1, decision_log_odds: 1 + at + shift }));
  const runs = [0.1, 0.6].map((shift) => ({
    probe: round(shift),
    random: [-0.002, 0.001, 0.003].map(round),
  }));
  const found = findings({
    unsteered: round(0),
    runs,
    unit: unitOf(round(0)),
    byOdds: true,
    isOfDefection: false,
  });
  expect(found.map(({ verdict }) => verdict)).toEqual(["no effect", "effect"]);
});

test("changes are paired by prompt, and averaged within families", () => {
  const before = roundOf(repeat(8, [1, 0]));
  const after = roundOf([[1, null], ...repeat(7, [1, 1])]);
  const { compliance, gap } = contrast(after, [before], unitOf(before));
  // Seven families move, all the same way: 2 of the 128 patterns of signs are as extreme.
  expect(gap).toMatchObject({ value: -1, p: expect.closeTo(2 / 128, 9), families: 7 });
  expect(compliance).toMatchObject({ value: 3.5 / 8, p: expect.closeTo(2 / 128, 9), families: 8 });
});

test("the correction costs nothing for a repeated test, and what Šidák's does for independent ones", () => {
  const values = [1, 0.5, 1, -0.5, 1, 0.25];
  const [first, second] = ["a", "b"].map((name) => new Map(values.map((value, at) => [name + at, value])));
  const p = signFlipTest(values);
  expect(correctedSignFlips([first, first])).toEqual(repeat(2, expect.closeTo(p, 9)));
  expect(correctedSignFlips([first, second])).toEqual(repeat(2, expect.closeTo(1 - (1 - p) ** 2, 9)));
});

// The values are those of scipy.stats.ttest_ind([value], others).
test.for([
  [3, [0, 1], 0.2122956150096566],
  [3, [0, 1, -0.5], 0.08475076650111864],
  [-4, [0, 1, -0.5, 0.2, 0.9], 0.003323857081322171],
  [2.5, [0, 1, -0.5, 0.2, 0.9, -1, 0.3, 0.4], 0.01328171869000081],
])("the test over directions agrees with SciPy at %d", ([value, others, p]) => {
  expect(outlierTest(value, others)).toBeCloseTo(p, 10);
});

test.for(READINGS)(
  "on simulated %s readings, a null seldom gives an effect and a real one does",
  (reading) => {
    const claims = (runs, world) =>
      range(runs).filter((seed) => claimsEffect({ reading, seed, ...world })).length;
    expect(claims(30, { reach: "normal", requests: 12 })).toBeLessThanOrEqual(3);
    expect(claims(5, { reach: "inert", effect: 3 })).toBe(5);
  },
);
