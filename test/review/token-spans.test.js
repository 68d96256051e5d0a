import fc from "fast-check";
import { expect, test } from "vitest";
import { tokenSpans } from "../../src/review/page/review/token-colours.js";

test("tokens that share a character are joined, with their mean score", () => {
  const pieces = ["Hi", "", "👩", "\u200d", "🔬", " e", "\u0301", "", "", "語"];
  const runs = tokenSpans(pieces, [1, 2, 2, 4, 4, 5, 7, 0, 0, 3]);
  expect(
    runs.map(({ start, end, score, tokens }) => [pieces.join("").slice(start, end), score, tokens]),
  ).toEqual([
    ["Hi", 1, 1],
    ["👩‍🔬", 3, 4],
    [" e\u0301", 6, 2],
    ["語", 1, 3],
  ]);
});

test("however a text is cut, the runs cover it and split no character", () => {
  const characters = fc.array(fc.constantFrom("a", " ", "👩‍🔬", "🇯🇵", "👍🏽", "e\u0301", "कि", "語", "م"), {
    minLength: 1,
  });
  fc.assert(
    fc.property(characters, (parts) => {
      const pieces = [...parts.join("")];
      const runs = tokenSpans(
        pieces,
        pieces.map(() => 0),
      );
      expect(runs.map(({ start, end }) => parts.join("").slice(start, end))).toEqual(parts);
    }),
    { seed: 1 },
  );
});
