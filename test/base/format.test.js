import fc from "fast-check";
import { expect, test } from "vitest";
import {
  bytes,
  count,
  counted,
  decimal,
  gapText,
  percentage,
  points,
  pText,
  rateText,
  withInterval,
} from "../../src/base/format.js";

test("a number is rounded to the decimal nearest its stored value", () => {
  // As Python's "%.2f" gives them.
  expect([0.975, 0.985, 0.965, 1.005, 0.995, -0.975].map(decimal)).toEqual([
    "0.97",
    "0.98",
    "0.96",
    "1.00",
    "0.99",
    "-0.97",
  ]);
});

test("a number and its negative are rounded alike, and zero has no sign", () => {
  expect([0.125, -0.125, 0.004, -0.004, 0, null].map(points)).toEqual(["+13", "-13", "0", "0", "0", "–"]);
  expect([-0.004, -0, undefined].map(decimal)).toEqual(["0.00", "0.00", "–"]);
});

test("thousands are marked as Intl marks them", () => {
  fc.assert(fc.property(fc.maxSafeInteger(), (value) => count(value) === value.toLocaleString("en-US")));
  expect([1, 1200].map((amount) => counted(amount, "family", "families"))).toEqual([
    "1 family",
    "1,200 families",
  ]);
});

test("intervals, p-values and sizes", () => {
  const interval = { value: 0.25, low: -0.031, high: 0.5 };
  expect(withInterval(interval)).toBe("0.25 [-0.03, 0.50]");
  expect(withInterval(interval, percentage)).toBe("25% [-3%, 50%]");
  expect([rateText(interval), gapText(interval)]).toEqual(["25% [-3, 50]", "+25 [-3, 50]"]);
  expect([0.0009, 0.001, 1, null].map(pText)).toEqual(["<0.001", "0.001", "1.000", "–"]);
  expect([0, 999, 1500, 16_060_000_000].map(bytes)).toEqual(["0 B", "999 B", "1.5 kB", "16.1 GB"]);
});
