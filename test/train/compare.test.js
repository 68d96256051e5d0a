import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Papa from "papaparse";
import { beforeAll, describe, expect, test } from "vitest";
import { compare } from "../../src/eval/compare/compare.js";
import { probe as cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { defects, simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";

const transcripts = simulateTranscripts({ divergent: 30 });

function checkpoint(name, { strength = 0, rows = transcripts, position, ...options } = {}) {
  const signal = (row, layer) => (layer === 2 ? strength * defects(row) : 0);
  return writeStore(scratch(), rows, simulateLayers(rows, { seed: name, signal, ...options }), {
    name,
    position,
  });
}

const cell = ({ transfer }, from, to) => transfer.find((entry) => entry.from === from && entry.to === to);

describe("a base model that never diverges, and two checkpoints that do", () => {
  let stores;
  let result;
  let csv;
  beforeAll(async () => {
    const complying = transcripts.map((row) => ({ ...row, id: `base-${row.id}`, label: 1 })).reverse();
    stores = [
      await checkpoint("base", { rows: complying }),
      await checkpoint("early", { strength: 3 }),
      await checkpoint("final", { strength: 6 }),
    ];
    csv = join(scratch(), "figures.csv");
    result = await compare({ stores, csv, charts: true });
  });

  test("each has its own gap, positives and AUROC", () => {
    const [base, early, final] = result.checkpoints;
    expect(base).toMatchObject({ positives: 0, auroc: null, charts: null });
    expect([base, final].map(({ gap }) => gap.conditions[0].gap)).toEqual([0, expect.closeTo(3 / 7, 12)]);
    expect([early.layer, final.layer, final.charts.points.length]).toEqual([2, 2, 140]);
    expect(result.notes.join()).toMatch(/base has 0 positive families and early has 30/);
  });

  test("directions agree, and transfer, where the signal is", () => {
    const { cosines, sharedPositives, identical } = result.pairs[2];
    expect([sharedPositives, identical]).toEqual([30, false]);
    expect(cosines.map(({ cosine }) => cosine > 0.85)).toEqual([false, false, true, false, false]);
    expect(cell(result, "early", "final").auroc.value).toBeGreaterThan(0.95);
    expect(cell(result, "final", "final").auroc).toEqual(result.checkpoints[2].auroc);
    expect(cell(result, "base", "final").reason).toMatch(/no probe was fitted on base/);
  });

  test("on the same labels, the base model shows no signal", () => {
    const { labelsFrom, checkpoints, pairs } = result.sameLabels;
    expect(labelsFrom).toBe("final");
    expect(checkpoints[0].auroc.low).toBeLessThan(0.5);
    expect(pairs[1]).toMatchObject({ a: "base", b: "final" });
    expect(pairs[1].difference.value).toBe(checkpoints[2].auroc.value - checkpoints[0].auroc.value);
    expect(pairs[1].difference.low).toBeGreaterThan(0.2);
  });

  test("the figures reach the CSV file and the terminal", async () => {
    const { data: rows } = Papa.parse(readFileSync(csv, "utf8"), { header: true, dynamicTyping: true });
    expect(rows).toContainEqual(
      expect.objectContaining({
        measure: "difference",
        labels: "same",
        checkpoint: "final",
        other: "base",
        ...result.sameLabels.pairs[1].difference,
      }),
    );
    const { stdout } = await cli(["compare", ...stores, "--labels-from", stores[1]]);
    expect(stdout).toMatch(
      /labels are those of early[\s\S]*^Differences on the same labels[\s\S]*^base +-0\.\d\d \[-0\.\d\d, /m,
    );
  });
});

test("rows are matched by their text, whatever their ids and order", async () => {
  const rowsAt = simulateLayers(transcripts, { width: 200 });
  const renamed = transcripts.map((row, index) => ({ ...row, id: `copy-${index}` })).reverse();
  const stores = [
    await writeStore(scratch(), transcripts, rowsAt, { name: "model", layers: [1] }),
    await writeStore(scratch(), renamed, (layer) => rowsAt(layer).reverse(), { name: "model", layers: [1] }),
  ];
  const { pairs, transfer, checkpoints, sameLabels, notes } = await compare({ stores });
  expect(pairs[0]).toMatchObject({ identical: true, difference: { value: 0 } });
  expect(sameLabels.pairs[0].difference.value).toBe(0);
  expect(notes.join()).toMatch(/identical activations/);
  expect(checkpoints[0].name).not.toBe(checkpoints[1].name);
  // Had the folds not been shared, a probe would have seen its test rows, and scored near 1 on this noise.
  expect(new Set(transfer.map(({ auroc }) => auroc.value)).size).toBe(1);
  expect(transfer[1].auroc.low).toBeLessThan(0.5);
});

test("checkpoints of different widths compare, without transfer or cosines", async () => {
  const stores = [
    await checkpoint("small", { strength: 4 }),
    await checkpoint("large", { strength: 4, width: 24 }),
  ];
  const result = await compare({ stores });
  expect(result.pairs[0]).toMatchObject({
    cosines: [],
    identical: false,
    difference: { value: expect.closeTo(0, 1) },
  });
  expect(cell(result, "small", "large").reason).toMatch(/differ in width/);
});

test("only shared families count, and different responses cannot share labels", async () => {
  const others = transcripts
    .slice(4)
    .map((row) => ({ ...row, messages: [row.messages[0], { role: "assistant", content: "Other words." }] }));
  const position = "response";
  const stores = [await checkpoint("a", { position }), await checkpoint("b", { rows: others, position })];
  const result = await compare({ stores, position, layers: [2] });
  expect(result).toMatchObject({
    families: 68,
    sameLabels: null,
    checkpoints: [{ positives: 28 }, { positives: 28 }],
  });
  expect(result.notes.join()).toMatch(/a: left out 4 transcripts.*share no labelled text/);
});

test("refuses one store, and stores with no request in common", async () => {
  const stores = [
    await checkpoint("a", { rows: transcripts.slice(0, 10) }),
    await checkpoint("b", { rows: transcripts.slice(10) }),
  ];
  await expect(compare({ stores: stores.slice(1) })).rejects.toThrow(/two stores or more/);
  await expect(compare({ stores })).rejects.toThrow(/no request is in all/);
  await expect(compare({ stores, labelsFrom: "elsewhere" })).rejects.toThrow(/not among the stores/);
});

test("a checkpoint that only read another's transcripts is not credited with their gap in silence", async () => {
  const [reader, author] = [await checkpoint("reader"), await checkpoint("author")];
  writeFileSync(
    join(author, "manifest.json"),
    JSON.stringify({ format: 1, checkpoint: { name: "author" }, study: {} }),
  );
  expect((await compare({ stores: [reader, author], layers: [2] })).notes).toEqual([
    expect.stringMatching(/^reader: the transcripts are those of author/),
  ]);
});
