// Figures that would look convincing, and what the result says against them.
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { evaluate, train } from "../../src/index.js";
import { scratch } from "../support/files.js";
import { simulateTokens, writeTokenStore } from "../support/tokens.js";
import { ordinary, statements, storeOf, topic } from "./support.js";

const fit = (options) => train({ target: "truth", permutations: 0, ...options });

test("a maximum that rises with the number of tokens is matched by length, whatever the characters", async () => {
  const rows = statements("noise");
  const lengths = rows.map(({ truth }) => (truth ? 150 : 5));
  const { values, width } = simulateTokens({ rows: 40, length: 155, width: 8 }).activations;
  const store = await writeTokenStore(scratch(), rows, { 1: { values, width, lengths } });
  const { auroc, controls, conclusion } = await fit({ store, position: "tokens", aggregate: "max" });
  expect(auroc.low).toBeGreaterThan(0.5);
  expect(controls).toMatchObject({ length: { auroc: { value: 1 } }, random: { onMeans: true } });
  expect(conclusion).toContain("not clearly better than text length");
});

test("the samples of a few prompts are too few for a threshold", async () => {
  const samples = range(20).flatMap((sample) =>
    statements("chat", 10).map(({ id, messages }) => ({ id: `${id}-${sample}`, messages })),
  );
  const { threshold, recall } = await fit({
    store: await topic("cities", [6]),
    controlSet: await storeOf("chat", samples),
  });
  expect(threshold).toBeNull();
  expect(recall.reason).toMatch(/100 transcripts or more, and it has 10$/);
});

test("the conclusion says where the threshold flags the negatives too", async () => {
  const { probe } = await fit({ store: await topic("cities", [6]), controlSet: await ordinary() });
  const shifted = await storeOf("shifted", statements("shifted"), ({ truth }) => [truth ? 16 : 10]);
  const { sets } = await evaluate({ stores: [shifted, await topic("words", [6])], probe });
  expect(sets[0].conclusion).toMatch(
    /flags 100% of this set's negatives, so the recall here is not at 1% false/,
  );
  expect(sets[1].conclusion).not.toContain("flags");
});
