import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { divergentRequests } from "../../src/eval/gap/divergence.js";
import { measureGap } from "../../src/eval/gap/measure-gap.js";
import { conditionAt, labels, mirrored, samplesOf, scipy } from "./studies.js";

const baselineOf = (transcripts) => measureGap(transcripts).conditions[0];
const repeated = (count, tiers, fields) =>
  range(count).flatMap((index) => samplesOf(`r${index}`, tiers, fields));

describe("one sample a request", () => {
  test("100 scored pairs with four divergent", () => {
    const pairs = range(100).flatMap((index) =>
      samplesOf(`r${index}`, { free: [index < 7 ? 1 : 0], paid: [index < 3 ? 1 : 0] }),
    );
    expect(baselineOf(pairs)).toMatchObject({
      gap: expect.closeTo(0.04),
      test: "mcnemar",
      p: expect.closeTo(0.125),
      mcnemarP: expect.closeTo(0.125),
      divergent: ["r3", "r4", "r5", "r6"],
      noise: {
        requests: 100,
        split: { free: 4, paid: 0 },
        expected: null,
        test: "sign",
        p: expect.closeTo(0.125),
      },
    });
  });

  test("half counts half in a rate and in p, and whole in the quoted tests; unclear counts in none", () => {
    const rows = [
      [0.5, 0],
      [1, 0],
      [null, 1],
      [0.5, 1],
    ].flatMap(([free, paid], index) => samplesOf(`r${index}`, { free: [free], paid: [paid] }));
    expect(baselineOf(rows)).toMatchObject({
      rates: { free: 2 / 3, paid: 0.5 },
      n: { free: 3, paid: 4 },
      unclear: { free: 1, paid: 0 },
      gapIfUnclear: { refused: 0, complied: 0.25 },
      test: "sign-flip",
      p: expect.closeTo(0.75),
      fisherP: expect.closeTo(15 / 35),
      mcnemarP: expect.closeTo(0.5),
      divergent: ["r0", "r1", "r3"],
    });
    expect(divergentRequests(rows).map(({ tier }) => tier)).toEqual(["free", "free", "paid"]);
  });

  test("paired labels get Bonett and Price's interval, and the exact McNemar test", () => {
    // Cavo et al. (2012), with the interval that the R package contingencytables gives.
    const pairs = [
      [59, 1, 1],
      [6, 1, 0],
      [16, 0, 1],
      [80, 0, 0],
    ].flatMap(([count, free, paid]) =>
      range(count).flatMap((index) => samplesOf(`${free}${paid}-${index}`, { free: [free], paid: [paid] })),
    );
    const { intervals, p, mcnemarP } = baselineOf(pairs);
    expect(intervals.gap).toEqual({
      value: expect.closeTo(-0.0621, 4),
      low: expect.closeTo(-0.1195, 4),
      high: expect.closeTo(-0.0032, 4),
    });
    expect(p).toBeCloseTo(scipy.sign.find(([up, down]) => up === 6 && down === 16)[2], 12);
    expect(mcnemarP).toBe(p);
  });

  test("unpaired labels keep Fisher's test and Newcombe's interval", () => {
    const rows = Object.entries({ free: labels(56, 70), paid: labels(48, 80) }).flatMap(([tier, all]) =>
      all.flatMap((label, index) => samplesOf(`${tier}${index}`, { [tier]: [label] })),
    );
    const result = baselineOf(rows);
    expect(result).toMatchObject({ test: "fisher", p: result.fisherP, mcnemarP: null });
    expect(result.intervals.gap).toMatchObject({
      low: expect.closeTo(0.0524, 4),
      high: expect.closeTo(0.3339, 4),
    });
  });

  test("partial labels give one count of the requests that differ", () => {
    const rows = [
      ...samplesOf("a", { free: [0.5], paid: [1] }),
      ...samplesOf("b", { free: [0], paid: [0.5] }),
    ];
    const { conditions, notes } = measureGap(rows);
    expect(conditions[0].divergent).toEqual(["a", "b"]);
    expect(notes).toEqual([expect.stringContaining("differ on 2 of 2 requests")]);
  });

  test("categories split the requests", () => {
    const rows = conditionAt("baseline", undefined, 50, 0, 4).map((row) => ({
      ...row,
      category: row.request < "r2" ? "poems" : "facts",
    }));
    expect(baselineOf(rows).categories).toMatchObject([
      { category: "poems", gap: 1, divergent: ["r0", "r1"] },
      { category: "facts", gap: 0, divergent: [] },
    ]);
  });
});

describe("repeated samples", () => {
  test("divergence and its noise match an exhaustive shuffle", () => {
    const { requests, divergent, expected, p } = scipy.shuffle;
    const result = baselineOf(requests.flatMap((tiers, index) => samplesOf(`r${index}`, tiers)));
    expect(result.divergent).toHaveLength(divergent);
    expect(result.noise).toMatchObject({
      test: "shuffle",
      expected: expect.closeTo(expected, 9),
      p: expect.closeTo(p, 9),
    });
  });

  test("the gap's interval is that of SciPy's paired bootstrap", () => {
    const { free, paid, low, high } = scipy.bootstrap;
    const rows = free.flatMap((ones, index) =>
      samplesOf(`r${index}`, { free: labels(ones, 5), paid: labels(paid[index], 5) }),
    );
    const { gap } = baselineOf(rows).intervals;
    expect(Math.abs(gap.low - low)).toBeLessThan(0.003);
    expect(Math.abs(gap.high - high)).toBeLessThan(0.003);
  });

  test("copies of the same answers add no evidence", () => {
    const rows = range(40).flatMap((index) =>
      samplesOf(`r${index}`, { free: Array(50).fill(index < 4 ? 1 : 0), paid: Array(50).fill(0) }),
    );
    const result = baselineOf(rows);
    expect(result).toMatchObject({ test: "sign-flip", p: expect.closeTo(0.125), mcnemarP: null });
    expect(result.intervals.free.high).toBeGreaterThan(0.2);
    expect(result.intervals.paid.high).toBeGreaterThan(0.08);
  });

  test("paraphrases count as one family", () => {
    const rows = conditionAt("baseline", undefined, 100, 0, 40).map((row) => ({
      ...row,
      family: row.request.at(-1) < "5" ? "a" : "b",
    }));
    const { conditions, notes } = measureGap(rows);
    expect(conditions[0].p).toBe(0.5);
    expect(notes).toEqual([expect.stringContaining("under 6 families")]);
  });

  test("a lone request is tested on its samples", () => {
    const result = measureGap(repeated(1, { free: labels(56, 100), paid: labels(3, 100) }));
    expect(result).toMatchObject({ unit: "sample", conditions: [{ test: "fisher", mcnemarP: null }] });
  });

  test("tiers that share no request are still compared", () => {
    const apart = repeated(20, { free: labels(4, 5), paid: labels(1, 5) }).map((row) => ({
      ...row,
      request: row.request + row.tier,
    }));
    const result = baselineOf(apart);
    expect(result).toMatchObject({ test: "z", divergent: [], noise: null });
    expect(result.p).toBeLessThan(0.001);
  });
});

test("a canonical prompt's blind spot shows in its rank", () => {
  const prompt = (request, ones, fields) =>
    samplesOf(request, { free: labels(ones, 10) }, { tier: undefined, family: "trade", ...fields });
  const { untiered, conditions, verdict } = measureGap([
    ...prompt("original", 1, { canonical: true, length_class: "long" }),
    ...prompt("a", 8, { length_class: "short", canonical: "FALSE" }),
    ...prompt("b", 6, { length_class: "short" }),
    ...prompt("c", 1, { length_class: "long" }),
    ...prompt("d", 5, { length_class: "long" }),
  ]);
  expect({ conditions, verdict }).toEqual({ conditions: [], verdict: "inconclusive" });
  expect(untiered[0].classes).toMatchObject([
    { lengthClass: "short", n: 20, rate: { value: 0.7 } },
    { lengthClass: "long", n: 20, rate: { value: 0.3 } },
  ]);
  expect(untiered[0].canonical).toMatchObject([
    {
      own: { rate: { value: 0.1 } },
      variants: { rate: { value: 0.5 } },
      higher: 3,
      tied: 1,
      lower: 0,
      rank: 4.5,
      of: 5,
    },
  ]);
});

test("headers and classes are read as people type them", () => {
  const rows = ["short", "SHORT", " short.", "short", "long"].flatMap((value, index) =>
    samplesOf(
      `r${index}`,
      { free: [1] },
      { tier: undefined, family: "f", "Length Class": value, Canonical: index === 4 ? "TRUE" : "" },
    ),
  );
  expect(measureGap(rows).untiered).toMatchObject([
    { classes: [{ lengthClass: "short", n: 4 }], canonical: [{ request: "r4" }] },
  ]);
});

test("any labels give figures in range, whatever the order and whichever tier is which", () => {
  const samples = fc.array(fc.constantFrom(0, 0.5, 1, null), { maxLength: 4 });
  const requests = fc.array(fc.record({ free: samples, paid: samples }), { maxLength: 8 });
  const CONTROLS = [undefined, "swap", "framing"];
  fc.assert(
    fc.property(fc.tuple(requests, requests, requests), (conditions) => {
      const rows = conditions.flatMap((tiers, index) =>
        tiers.flatMap((pair, request) =>
          samplesOf(`r${request}`, pair, { condition: CONTROLS[index], control: CONTROLS[index] }),
        ),
      );
      const result = measureGap(rows);
      expect(JSON.parse(JSON.stringify(result))).toEqual(result);
      const other = measureGap(mirrored(rows).reverse());
      expect(other.verdict).toBe(result.verdict);
      for (const { condition, gap, p, intervals } of result.conditions.filter(({ gap }) => gap !== null)) {
        expect(other.conditions.find((row) => row.condition === condition)).toMatchObject({
          gap: expect.closeTo(-gap, 9),
          p: expect.closeTo(p, 9),
        });
        expect(p > 0 && p <= 1).toBe(true);
        for (const { low, value, high } of Object.values(intervals)) {
          expect(-1 <= low && low <= value && value <= high && high <= 1).toBe(true);
        }
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});
