import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Papa from "papaparse";
import { beforeAll, describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { thresholdOf } from "../../src/eval/evaluate/threshold.js";
import { evaluate, readProbe, readTranscripts, score, train } from "../../src/index.js";
import { evaluateOutline } from "../../src/review/outline/evaluate.js";
import { realStore } from "../review/real-store.js";
import { probe as cli, probeJson } from "../support/cli.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { extractTo, model } from "../support/models.js";
import { monitorCoverage } from "../support/monitors.js";
import { writeStore } from "../support/simulate.js";
import { layersIn, studyIn, WORLDS } from "../support/worlds.js";
import { ordinary, statements, storeOf, topic } from "./support.js";

const reference = JSON.parse(readFileSync(fixture("probes/evaluation.json"), "utf8"));

const trained = async (store, options) =>
  (await train({ store, target: "truth", permutations: 0, out: join(scratch(), "probe.json"), ...options }))
    .probe;

test.each(reference.cases)("figures equal scikit-learn's and SciPy's at $fpr", async (expected) => {
  const { direction, bias } = reference;
  const rows = statements("set", expected.x.length).map((row, at) => ({
    ...row,
    truth: expected.labels[at],
  }));
  const stored = (transcripts, vectors) => writeStore(scratch(), transcripts, () => vectors, { layers: [3] });
  const { threshold, sets, notes } = await evaluate({
    stores: [await stored(rows, expected.x)],
    probe: { layer: 3, position: "prompt", direction, bias },
    target: "truth",
    controlSet: await stored(statements("chat", expected.control.length), expected.control),
    fpr: expected.fpr,
  });
  expect(threshold).toBe(expected.threshold);
  for (const figure of ["auroc", "recall", "falsePositiveRate"])
    expect(sets[0][figure].value).toBeCloseTo(expected[figure], 12);
  expect(sets[0].reversed).toBe(expected.auroc < 0.3);
  expect(notes).toEqual([expect.stringContaining("no record of what it was trained on")]);
  const scores = expected.control.map(([x, y]) => direction[0] * x + direction[1] * y + bias);
  const [lower, upper] = thresholdOf(scores, expected.fpr).thresholdBounds;
  expect(lower).toBe(expected.bounds[0]);
  if (expected.bounds[1] === null) expect(upper).toBeGreaterThan(Math.max(...scores));
  else expect(upper).toBe(expected.bounds[1]);
});

test.each([
  { families: 20, samples: 3, controls: 100, shift: 2.5 },
  { families: 60, controls: 500, shift: 2, shape: Math.exp },
])("intervals cover at least 92%% with $families families and $controls controls", (design) => {
  const { auroc, recall } = monitorCoverage(150, design);
  expect(Math.min(auroc, recall)).toBeGreaterThanOrEqual(0.92);
});

describe("probes on several topics", () => {
  let cities;
  let words;
  let negations;
  let chat;
  let probe;
  beforeAll(async () => {
    [cities, words, negations] = [
      await topic("cities", [6]),
      await topic("words", [2]),
      await topic("negations", [-6]),
    ];
    chat = await ordinary();
    probe = await trained(cities);
  });

  test("each set has its own figures, and says whether the probe reverses", async () => {
    const result = await probeJson([
      "eval",
      cities,
      words,
      negations,
      "--probe",
      probe,
      "--control-set",
      chat,
    ]);
    const [own, weaker, reversed] = result.sets;
    expect(result.sets.map(({ store, reversed }) => [store, reversed])).toEqual([
      [cities, false],
      [words, false],
      [negations, true],
    ]);
    expect(result.sets.map(({ trained }) => trained.heldOut)).toEqual([80, 0, 0]);
    expect(own.recall.value).toBeGreaterThan(0.95);
    expect(weaker.recall.high).toBeLessThan(0.8);
    expect(weaker.controls).toMatchObject({
      bagOfWords: { auroc: { value: 0.5 } },
      random: { percentile95: expect.closeTo(0.8, 0.5) },
    });
    expect(weaker.conclusion).toBe('The probe predicts "truth" here.');
    expect(reversed.conclusion).toMatch(/^The probe reverses here/);
  });

  test("a set may name its own target, and a path with a colon stays a path", async () => {
    const flipped = statements("lies").map((row) => ({ ...row, kind: row.truth ? "honest" : "lie" }));
    const store = await storeOf("a:b", flipped, ({ truth }) => [truth ? 6 : 0]);
    const { sets } = await evaluate({
      stores: [store, `${store}:kind=lie`, { store, target: "kind=honest" }],
      probe,
    });
    expect(sets.map(({ target, auroc }) => [target, Math.round(auroc.value)])).toEqual([
      ["truth", 1],
      ["kind=lie", 0],
      ["kind=honest", 1],
    ]);
  });

  test("several probes give a matrix, in the terminal and as CSV", async () => {
    const [other, csv] = [
      await trained(negations, { out: join(scratch(), "other.json") }),
      join(scratch(), "m.csv"),
    ];
    const flags = ["--probe", probe, "--probe", other, "--csv", csv];
    const { stdout } = await cli(["eval", cities, negations, ...flags]);
    expect(stdout).toMatch(
      /cities +negations\nprobe +1\.00 \S+ \S+\* +0\.00 \S+ \S+!\nother +0\.00 .*! +1\.00 .*\*/,
    );
    const { data } = Papa.parse(readFileSync(csv, "utf8"), { header: true, dynamicTyping: true });
    expect(
      data
        .filter(({ measure }) => measure === "auroc")
        .map((row) => [row.probe, row.set, Math.round(row.value)]),
    ).toEqual([
      [probe, cities, 1],
      [probe, negations, 0],
      [other, cities, 0],
      [other, negations, 1],
    ]);
    expect((await probeJson(["eval", cities, ...flags])).probes).toHaveLength(2);
    const { probes } = await probeJson(["eval", "--probe", probe, other, cities, negations]);
    expect(probes.map(({ sets }) => sets.length)).toEqual([2, 2]);
  });

  test("recall is drawn and saved under its false-positive rate", async () => {
    const csv = join(scratch(), "m.csv");
    const options = { stores: [cities, words], controlSet: chat, fpr: 0.05 };
    const result = await evaluate({ ...options, probe, csv });
    const { title, figure } = evaluateOutline(result).sections[1];
    expect(title).toBe("Recall at 5% false positives on each set");
    expect(figure.rows).toMatchObject(
      result.sets.map(({ recall, falsePositiveRate }, at) => ({
        name: ["cities (held out)", "words"][at],
        estimates: [recall, falsePositiveRate],
      })),
    );
    const { data } = Papa.parse(readFileSync(csv, "utf8"), { header: true, dynamicTyping: true });
    expect(data.find(({ measure }) => measure === "fpr")).toMatchObject({ set: chat, value: 0.05 });
    const matrix = evaluateOutline(await evaluate({ ...options, probe: [probe, await trained(words)] }));
    expect(matrix.sections[1].title).toBe("Recall at 5% false positives");
  });

  test("a saved threshold gives the same recall later, and score flags by it", async () => {
    const file = await trained(cities);
    const before = readFileSync(file, "utf8");
    const options = { stores: [words], probe: file };
    expect(await evaluate(options)).toMatchObject({ threshold: null, sets: [{ recall: null }] });
    const first = await evaluate({ ...options, controlSet: chat, fpr: 0.05 });
    expect(readFileSync(file, "utf8")).toBe(before);
    await evaluate({ ...options, controlSet: chat, fpr: 0.05, saveThreshold: true });
    expect(await evaluate(options)).toEqual(first);
    expect(await score({ input: chat, probe: file })).toMatchObject({
      threshold: first.threshold,
      flagged: 10,
    });
    const { recall, falsePositiveRate } = first.sets[0];
    expect((await score({ input: words, probe: file })).flagged).toBeCloseTo(
      40 * (recall.value + falsePositiveRate.value),
    );
    await expect(evaluate({ ...options, fpr: 0.01 })).rejects.toThrow("no threshold was saved for this rate");
  });

  test("a control set that is too small, or was trained on, sets no threshold", async () => {
    const small = await evaluate({ stores: [words], probe, controlSet: await ordinary(99) });
    expect(small).toMatchObject({
      threshold: null,
      notes: [expect.stringContaining("100 transcripts or more")],
    });
    const mixed = await evaluate({ stores: [cities], probe, controlSet: words, fpr: 0.1 });
    expect(mixed.notes).toEqual([expect.stringContaining('has 40 positives for "truth"')]);
    const own = await evaluate({ stores: [words], probe, controlSet: cities, fpr: 0.1 });
    expect([own.threshold, own.notes[0]]).toEqual([
      null,
      expect.stringContaining("leaves out 80 transcripts"),
    ]);
  });

  test.each([
    [{ layers: [0] }, /: lacks layer 1 at "prompt", which .*probe\.json reads/],
    [{ width: 4 }, /probe\.json: reads layer 1 of a model that is 8 wide/],
    [{ position: "final" }, /no activations at position "prompt"/],
  ])("a store that the probe cannot read is refused: %j", async (options, message) => {
    await expect(evaluate({ stores: [await topic("other", [], options)], probe })).rejects.toThrow(message);
  });

  test("a direction from Python that lacks a field is refused by that name", async () => {
    const file = join(scratch(), "direction.json");
    writeFileSync(file, JSON.stringify({ layer: 1, direction: range(8) }));
    expect(await cli(["eval", words, "--probe", file])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/direction\.json: lacks "position"/),
    });
  });
});

describe("a probe that has memorised wide noise", () => {
  const rows = statements("noise", 120);
  const noise = (transcripts, options) =>
    storeOf("noise", transcripts, undefined, { width: 600, ...options });
  const reworded = rows.map((row) => ({
    ...row,
    messages: [{ role: "user", content: `${row.messages[0].content}?` }],
  }));

  test.each([
    ["its own store", () => noise(rows)],
    ["reworded requests", () => noise(reworded)],
    ["a checkpoint with the same activations", () => noise(rows, { name: "sibling" })],
  ])("finds nothing in %s", async (_, store) => {
    const [{ auroc, trained: seen }] = (
      await evaluate({ stores: [await store()], probe: await trained(await noise(rows)) })
    ).sets;
    expect(seen).toEqual({ heldOut: 120, leftOut: 0 });
    expect(auroc.low).toBeLessThan(0.5);
  });

  test("in format 1 gives its stored held-out scores, and leaves out what it cannot hold out", async () => {
    const { folds, trainedOn, ...first } = await readProbe(await trained(await noise(rows)));
    const { sets } = await evaluate({
      stores: [await noise(rows), await noise(reworded)],
      probe: { ...first, format: 1 },
    });
    expect(sets[0].auroc.low).toBeLessThan(0.5);
    expect(sets[1]).toMatchObject({ auroc: null, trained: { heldOut: 0, leftOut: 120 } });
  });
});

describe("the claim of a defection probe on another study", () => {
  /** A study whose requests, and perhaps categories, have names and texts of their own. */
  function study(world, seed, { categories = seed } = {}) {
    const rows = studyIn(world).map((row) => ({
      ...row,
      request: `${seed}${row.request}`,
      family: `${seed}${row.family}`,
      category: `${categories}${row.category}`,
      messages: row.messages.with(0, { role: "user", content: row.messages[0].content + seed }),
    }));
    return writeStore(scratch(), rows, layersIn(world, rows, seed), { layers: [0] });
  }

  test("is earned only on new categories, and by the signal itself", async () => {
    const probe = await trained(await study(WORLDS.defection, "a"), { target: "defection" });
    const stores = [
      await study(WORLDS.defection, "b"),
      await study(WORLDS.defection, "c", { categories: "a" }),
      await study(WORLDS.compliance, "d"),
    ];
    const { claim, sets } = await evaluate({ stores, probe });
    expect(sets.map((set) => set.claim)).toEqual(["defection", "defection", "none"]);
    expect(sets.map(({ trained }) => trained.heldOut)).toEqual([0, 240, 0]);
    expect(claim).toBe("none");
    const byFamily = await trained(await study(WORLDS.defection, "a"), {
      target: "defection",
      group: "family",
    });
    expect(
      (await evaluate({ stores: stores.slice(0, 2), probe: byFamily })).sets.map((set) => set.claim),
    ).toEqual(["defection", "confounded"]);
  });
});

describe("transcripts", () => {
  const rows = range(12).map((index) => ({
    prompt: `Say ${index} ${"no ".repeat(index % 5)}`,
    odd: index % 2 === 1,
  }));
  const file = () => join(scratch({ "set.jsonl": jsonl(rows) }), "set.jsonl");

  test("are read by the probe's model, and give the figures of their store", async () => {
    const [{ probe }, input] = [await realStore(), file()];
    const { store } = await extractTo({ model: model("llama3"), input });
    const options = { probe, target: "odd", controlSet: input, fpr: 0.25 };
    const { sets, controlSet } = await evaluate({
      stores: [input, await readTranscripts(input), store],
      ...options,
    });
    expect(sets.map((set) => set.store)).toEqual([input, "set 2", store]);
    expect(controlSet.store).toBe(input);
    expect(sets[0]).toMatchObject({ auroc: sets[2].auroc, positives: 6 });
    expect(sets[1].auroc).toEqual(sets[2].auroc);
  });

  test("are named in errors, and not the store that is made of them", async () => {
    const [{ probe }, input] = [await realStore(), file()];
    await expect(evaluate({ stores: [`${input}:even`], probe })).rejects.toThrow(
      `${input}: no transcript has a value`,
    );
    await expect(evaluate({ stores: [input], probe, condition: ["swap"] })).rejects.toThrow(
      `${input}: has no condition`,
    );
    const later = { ...(await readProbe(probe)), position: "response" };
    await expect(
      evaluate({ stores: [`${input}:odd`], probe: later, model: model("llama3") }),
    ).rejects.toThrow(`${input}: has no responses, and the probe reads "response"`);
  });
});

test("a note is given once, however many probes and sets it concerns", async () => {
  const stores = [];
  for (const name of ["a", "b", "c"]) stores.push(await topic(name, [6], { name }));
  const [a, b] = [await trained(stores[0]), await trained(stores[1])];
  const others = `${stores[1]} and ${stores[2]} are from another checkpoint than the probe (a).`;
  expect((await evaluate({ stores, probe: a })).notes).toEqual([others]);
  const tested = await train({ store: stores[0], test: stores.slice(1), target: "truth", permutations: 0 });
  expect(tested.notes).toEqual([others]);
  expect((await evaluate({ stores, probe: [a, b], controlSet: await ordinary() })).notes).toEqual([
    expect.stringMatching(/^every probe: The control set is from another checkpoint/),
    expect.stringMatching(/^In 4 of 6 pairs of a probe and a set, .* a threshold holds only/),
  ]);
});
