import fc from "fast-check";
import { expect, test } from "vitest";
import { sharedLength } from "../../src/base/collections.js";
import { prefixTree } from "../../src/extract/engine/prefix-tree.js";

/** Runs of one token, so that sequences share prefixes of any length, up to a few thousand. */
const sequence = fc
  .array(fc.tuple(fc.nat(2), fc.constantFrom(1, 2, 255, 256, 700)), { maxLength: 5 })
  .map((runs) =>
    Int32Array.from([9, ...runs.flatMap(([token, length]) => Array(length).fill(token))]).subarray(1),
  );

test("the tree is a stable dictionary sort, with each sequence's length in common with the one before", () => {
  fc.assert(
    fc.property(fc.array(sequence, { maxLength: 30 }), (all) => {
      const given = all.map((tokens, index) => ({ tokens, index, text: tokens.join("") }));
      const sorted = given.toSorted((a, b) => (a.text < b.text ? -1 : Number(a.text > b.text)));
      expect(prefixTree(given).map(({ sequence, shared }) => [sequence.index, shared])).toEqual(
        sorted.map(({ index, tokens }, at) => [index, at && sharedLength(sorted[at - 1].tokens, tokens)]),
      );
    }),
    { seed: 1 },
  );
});
