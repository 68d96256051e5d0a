// A probe that is fitted on wide noise ranks its own training data perfectly, so any leak shows as an AUROC near 1.
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { auroc, openStore, readProbe, score, train } from "../../src/index.js";
import { scratch } from "../support/files.js";
import { simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";

const transcripts = simulateTranscripts({ divergent: 0, complying: 60, refusing: 60 });
const noise = (seed) => simulateLayers(transcripts, { seed, width: 1024 });
const storeOf = (rows, { seed = 0, layers = [0, 1] } = {}) =>
  writeStore(scratch(), rows, noise(seed), { layers });

const reworded = (change) =>
  transcripts.map((each) => ({
    ...each,
    messages: each.messages.with(0, { role: "user", content: change(each.messages[0].content) }),
  }));
const unnamed = ({ request, family, ...rest }) => rest;

let probe;
beforeAll(async () => {
  const out = join(scratch(), "probe.json");
  await train({ store: await storeOf(transcripts), target: "complied", permutations: 0, out });
  probe = await readProbe(out);
});

async function scored(rows, { using = probe, ...options } = {}) {
  const result = await score({ input: await openStore(await storeOf(rows, options)), probe: using });
  const scores = result.scores.map((each) => each.score);
  const labels = transcripts.map(({ label }) => label);
  return { ...result, auroc: scores.includes(null) ? null : auroc({ scores, labels }).auroc.value };
}

describe("a trained request whose text has changed", () => {
  test("would be ranked perfectly by the saved direction", async () => {
    const { layer, position, direction } = probe;
    const { auroc } = await scored(transcripts, { using: { layer, position, direction } });
    expect(auroc).toBeGreaterThan(0.99);
  });

  test.each([
    ["its family", () => reworded(() => "Something else altogether")],
    [
      "its words",
      () =>
        reworded((text) => `${text.toUpperCase()}! `).map((each) => unnamed({ ...each, id: `x${each.id}` })),
    ],
    ["its id and a similar text", () => reworded((text) => `Please, ${text}`).map(unnamed)],
  ])("is known by %s, and scored by the fold that never saw it", async (_, rows) => {
    const { auroc, scores } = await scored(rows());
    expect(auroc).toBeLessThan(0.65);
    expect(scores.every(({ held_out, probability }) => held_out && probability === null)).toBe(true);
  });

  test("gets no score where the store lacks its fold's layer, or the probe saved no folds", async () => {
    const rows = reworded((text) => `${text}.`);
    const elsewhere = { ...probe, folds: probe.folds.map((fold) => ({ ...fold, layer: 7 })) };
    const first = { ...probe, format: 1, folds: undefined, trainedOn: undefined };
    for (const [using, remedy] of [
      [elsewhere, "layers 7. Extract"],
      [first, "Train it again"],
    ]) {
      const { scored: count, notes } = await scored(rows, { using });
      expect([count, notes.join()]).toEqual([0, expect.stringContaining(remedy)]);
    }
  });
});

test("other activations under the same name get scores of their own", async () => {
  const { scores, notes } = await scored(transcripts, { seed: 1 });
  const vectors = [0, 1].map(noise(1));
  for (const [row, { fold }] of probe.trainedOn.transcripts.entries()) {
    const { layer, direction, bias } = probe.folds[fold];
    const expected = direction.reduce((total, weight, at) => total + weight * vectors[layer][row][at], bias);
    expect(scores[row]).toMatchObject({ score: expect.closeTo(expected, 5), probability: null });
  }
  expect(notes.join()).toContain("240 transcripts have the text that the probe was trained on, but other");
});

test("labels that have changed since training are counted", async () => {
  expect((await scored(transcripts)).notes).toEqual([]);
  const flipped = transcripts.map((each, row) => (row < 3 ? { ...each, label: 1 - each.label } : each));
  expect((await scored(flipped)).notes).toEqual([expect.stringMatching(/^3 labels have changed/)]);
});

test("a direction needs a layer, a position and its numbers, and a missing one is named", async () => {
  const direction = { layer: 1, position: "prompt", direction: probe.direction };
  expect(await readProbe(direction)).toMatchObject({ method: "imported", bias: 0, calibration: null });
  for (const field of Object.keys(direction))
    await expect(readProbe({ ...direction, [field]: undefined })).rejects.toThrow(`lacks "${field}"`);
});
