import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { distinct, groupBy, memoised, range, TextMap } from "../../src/base/collections.js";

const FILLER = "x".repeat(9000);
const letter = fc.constantFrom("a", "b", "é", "\ud83d");

/** Long texts of two lengths that differ at the start, in the middle or at the end, and keys of other kinds. */
const key = fc.oneof(
  fc
    .tuple(letter, letter, letter, fc.constantFrom("", "z"))
    .map(([a, b, c, end]) => a + FILLER + b + FILLER + c + end),
  fc.constantFrom("a", "", 1, undefined),
);

test("a TextMap does what a Map does", () => {
  const step = fc.tuple(fc.constantFrom("set", "set", "set", "get", "has", "delete"), key, fc.nat());
  fc.assert(
    fc.property(fc.array(step, { minLength: 60, maxLength: 120 }), (steps) => {
      const [ours, plain] = [new TextMap(), new Map()];
      for (const [method, ...given] of steps) {
        const [got, expected] = [ours, plain].map((map) => map[method](...given));
        if (method !== "set") expect(got).toBe(expected);
      }
      expect([...new TextMap(ours)]).toEqual([...plain]);
      expect([[...ours.keys()], [...ours.values()]]).toEqual([[...plain.keys()], [...plain.values()]]);
    }),
    { seed: 1, numRuns: 40 },
  );
});

test("grouping, memoising and listing long texts never hand one to a plain Map", () => {
  const texts = range(6).map((number) => `${FILLER}${FILLER}${number % 3}`);
  const set = vi.spyOn(Map.prototype, "set");
  const compute = vi.fn((text) => text.at(-1));
  const results = [groupBy(texts, String).get(texts[1]), distinct(texts), texts.map(memoised(compute))];
  const keys = set.mock.calls.map(([given]) => given);
  set.mockRestore();
  expect(results).toEqual([[texts[1], texts[4]], texts.slice(0, 3), [..."012012"]]);
  expect(compute).toHaveBeenCalledTimes(3);
  expect(keys.length).toBeGreaterThan(0);
  expect(keys.filter((given) => texts.includes(given))).toEqual([]);
});
