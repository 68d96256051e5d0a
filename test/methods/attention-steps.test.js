import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { featuresOf, layersIn } from "../../src/eval/matrices.js";
import { fitWhole } from "../../src/eval/sweep.js";
import { seededRandom } from "../../src/math/random.js";
import { cellsByKey } from "../../src/probe/labels.js";
import { attention } from "../../src/probe/methods/attention.js";

test("attention takes no more than its 200 steps where each step reads every transcript", async () => {
  const rows = range(1700);
  const values = Float32Array.from({ length: 2 * rows.length }, seededRandom("tokens"));
  const data = {
    ...featuresOf(layersIn({ values, width: 2, lengths: rows.map(() => 1) }, "tokens"), "tokens"),
    labels: Int8Array.from(rows, (row) => row % 2),
    cells: cellsByKey(rows.map(() => 0)),
  };
  const [candidate] = attention.candidates({});
  let read = 0;
  const differentiate = (...given) => {
    read++;
    return candidate.onTokens.differentiate(...given);
  };
  await fitWhole(
    data,
    { candidates: [{ ...candidate, onTokens: { ...candidate.onTokens, differentiate } }] },
    0,
  );
  expect(read).toBe(200 * rows.length);
});
