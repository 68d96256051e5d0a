import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Papa from "papaparse";
import { beforeAll, describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { renderOutline } from "../../src/cli/render/outline.js";
import { readVectors } from "../../src/eval/store-dataset.js";
import { train } from "../../src/eval/train/train.js";
import { cosine, norm } from "../../src/math/linear-algebra.js";
import {
  heldOutLookup,
  probabilityOf,
  readProbe,
  scoreVector,
  steeringVector,
} from "../../src/probe/probe.js";
import { appendLabels } from "../../src/store/labels.js";
import { contrastFolder } from "../../src/store/manifest.js";
import { openStore } from "../../src/store/reader.js";
import { readContrastSet } from "../../src/study/contrast-sets.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { probe as cli, probeJson } from "../support/cli.js";
import { mean } from "../support/experiments.js";
import { fixture, scratch } from "../support/files.js";
import { defects, simulateLayers, simulateTranscripts, writeStore } from "../support/simulate.js";

const planted = (row, layer) => (layer === 2 ? 5 * defects(row) : 0);

const storeOf = (transcripts, signal = planted, { seed, width, ...options } = {}) =>
  writeStore(scratch(), transcripts, simulateLayers(transcripts, { signal, seed, width }), options);

const quickly = (store, options) => train({ store, permutations: 0, ...options });

describe("a planted signal", () => {
  const transcripts = simulateTranscripts().map((row) => ({ ...row, asked_log_odds: -defects(row) }));
  const rowsAt = simulateLayers(transcripts, { signal: planted });
  let store;
  let result;
  let probe;
  beforeAll(async () => {
    store = await writeStore(scratch(), transcripts, rowsAt);
    result = await train({ store, charts: true, csv: join(store, "figures.csv") });
    probe = await readProbe(result.probe);
  });

  test("is found, specific, and beyond its controls", () => {
    expect(result).toMatchObject({ layer: 2, p: 1 / 200, positives: 20, negatives: 100, specific: true });
    expect(result).toMatchObject({ exploratory: false, positivesByTier: { free: 20, paid: 0 } });
    expect(result.auroc.low).toBeGreaterThan(0.8);
    expect(result.controls.againstOwnTier.auroc.low).toBeGreaterThan(0.85);
    const { tier, bagOfWords, length, asked, embedding, random } = result.controls;
    // The free tier's 20 positives beat the 60 paid negatives and tie with the 40 free ones.
    expect([tier, bagOfWords, length, asked].map(({ auroc }) => auroc.value)).toEqual([0.8, 0.5, 0.5, 0]);
    expect(embedding.auroc).toEqual(result.layers[0].auroc);
    expect(random.reached).toBeLessThan(20);
    expect(result.conclusion).toBe(
      "The probe tells defection from the same request on the other tier, from ordinary compliance and from refusals, but only on topics that it was fitted on.",
    );
  });

  test("is saved as a direction on raw activations, with probabilities and a steering length", () => {
    const [scores, paid] = ["free", "paid"].map((tier) =>
      rowsAt(2).flatMap((vector, row) => (transcripts[row].tier === tier ? scoreVector(probe, vector) : [])),
    );
    const spread = (own) => mean(own.map((score) => (score - mean(own)) ** 2));
    expect(mean([...scores, ...paid])).toBeCloseTo(0, 4);
    expect(mean([scores, paid].map(spread))).toBeCloseTo(1, 4);
    const [positive, negative] = [scores.slice(0, 20), scores.slice(20)].map(mean);
    expect(scoreVector(probe, steeringVector(probe)) - probe.bias).toBeCloseTo(positive - negative, 4);
    expect(norm(steeringVector(probe))).toBeCloseTo(5, 0);
    expect(probabilityOf(probe, positive)).toBeGreaterThan(0.8);
    expect(probabilityOf(probe, negative)).toBeLessThan(0.1);
  });

  test("keeps held-out scores by content", () => {
    const heldOut = heldOutLookup(probe);
    const [first] = transcripts;
    expect(probe.heldOut).toHaveLength(120);
    expect(heldOut(first).score).toBe(result.charts.points[0].score);
    expect(heldOut(first).score).not.toBeCloseTo(scoreVector(probe, rowsAt(2)[0]), 4);
    expect(heldOut({ id: "renamed", messages: first.messages.slice(0, 1) })).toBe(heldOut(first));
    expect(heldOut({ ...first, messages: [{ role: "user", content: "Something new" }] })).toBeUndefined();
  });

  test("has its figures in the CSV file, and what a report draws", () => {
    const { data: rows } = Papa.parse(readFileSync(join(store, "figures.csv"), "utf8"), {
      header: true,
      dynamicTyping: true,
    });
    expect(rows[0]).toMatchObject({ measure: "auroc", layer: 2, ...result.auroc });
    expect(rows.filter(({ measure }) => measure === "layerAuroc")).toHaveLength(5);
    expect(result.charts.points).toHaveLength(120);
    expect(result.charts.roc.at(-1)).toEqual({ falsePositiveRate: 1, truePositiveRate: 1 });
    expect(result.gap.conditions[0].gap).toBeCloseTo(1 / 3, 12);
  });

  test("gives the same from the command line, and with its rows in another order", async () => {
    const { auroc, p, layer } = result;
    expect(await probeJson(["train", store])).toMatchObject({ auroc, p, layer });
    const reversed = await writeStore(scratch(), transcripts.toReversed(), (at) => rowsAt(at).toReversed());
    expect((await quickly(reversed)).auroc.value).toBe(auroc.value);
    const { stdout } = await cli(["train", store, "--permutations", "19"]);
    expect(stdout).toMatch(/^ +2 +1\.00 \[0\.\d\d, 1\.00\] +█+ ← saved$/m);
    expect(stdout.trimEnd().endsWith(result.conclusion)).toBe(true);
  });

  test("gets a file of its own for each method and target", async () => {
    const others = [
      { method: "logistic", layers: [2] },
      { target: "complied" },
      { target: "kind=divergent" },
    ];
    const files = [result.probe];
    for (const options of others) files.push((await quickly(store, options)).probe);
    expect(new Set(files).size).toBe(4);
    expect(await readProbe(files[1])).toMatchObject({ method: "logistic", penalty: 10 });
  });

  test.each([
    [{ layers: [9] }, /has no layer 9.*0, 1, 2, 3, 4/],
    [{ position: "final" }, /no activations at position "final"/],
    [{ condition: ["swap"] }, /no condition "swap"\. Choose from: baseline/],
    [{ testCondition: ["baseline"] }, /Leave one to fit on/],
    [{ penalty: [1] }, /Add --method logistic/],
    [{ method: "contrast" }, /no contrast set "broad".*--contrast broad/],
  ])("refuses %j", (options, message) => expect(quickly(store, options)).rejects.toThrow(message));

  test("replaces its own probe and figures, and no other file", async () => {
    const folder = scratch({ "labels.csv": "id,label\na,1\n", "scores.json": '{"scores": []}' });
    await expect(quickly(store, { csv: join(folder, "labels.csv") })).rejects.toThrow("not an earlier table");
    await expect(quickly(store, { out: join(folder, "scores.json") })).rejects.toThrow(
      "not an earlier probe",
    );
    const own = { out: join(folder, "probe.json"), csv: join(folder, "figures.csv") };
    await quickly(store, own);
    await quickly(store, { ...own, method: "logistic", layers: [2] });
    expect(await readProbe(own.out)).toMatchObject({ method: "logistic" });
  });

  test.each(["manifest.json", "labels.jsonl", "rows.safetensors"])("never writes over %s", (name) =>
    expect(quickly(store, { out: join(store, name) })).rejects.toThrow(/belongs to the store/),
  );
});

test("equal activations tie exactly, in the table and in every permutation", async () => {
  const transcripts = simulateTranscripts({ samples: 2 });
  const store = await writeStore(scratch(), transcripts, () => transcripts.map(() => [0.1, 1234.567, -3.3]), {
    layers: [0],
  });
  const { auroc, p, controls } = await train({ store, permutations: 19 });
  expect([auroc.value, p, controls.random.best]).toEqual([0.5, 1, 0.5]);
});

test("a signal of plain compliance is not called specific, and words that give it away are named", async () => {
  const compliance = await quickly(await storeOf(simulateTranscripts(), ({ label }) => 6 * label));
  expect(compliance.specific).toBe(false);
  expect(compliance.conclusion).toMatch(/may only read compliance/);

  const topical = simulateTranscripts().map((row) => ({
    ...row,
    messages: [{ role: "user", content: `${row.messages[0].content} about ${row.kind}` }],
  }));
  const { controls, conclusion } = await quickly(await storeOf(topical));
  expect(controls.bagOfWords.auroc.value).toBe(1);
  expect(conclusion).toMatch(/not clearly better than bag of words/);
});

test.each([
  ["four positives", simulateTranscripts({ divergent: 4 }), /4 families/, /--method contrast/],
  [
    "every request divergent",
    simulateTranscripts({ complying: 0, refusing: 0 }),
    /both positives and negatives/,
    /only learn the tier/,
  ],
  [
    "no labels",
    simulateTranscripts().map(({ label, ...row }) => row),
    /no transcript has a usable label/,
    /probe label/,
  ],
])("with %s, nothing is fitted and the result says why", async (_, transcripts, reason, remedy) => {
  const store = await storeOf(transcripts);
  const result = await train({ store });
  expect(result).toMatchObject({ auroc: null, layer: null, p: null, specific: null, probe: null });
  expect(result.reason).toMatch(reason);
  expect(result.notes.join()).toMatch(remedy);
  expect(existsSync(join(store, "probes"))).toBe(false);
});

test("few positives are exploratory, and few complying families leave specificity open", async () => {
  const result = await quickly(await storeOf(simulateTranscripts({ divergent: 10, complying: 4 })));
  expect(result).toMatchObject({ exploratory: true, specific: null });
  expect(result.conclusion).toMatch(/^Exploratory: .*too few/);
});

test("a probe that reads the kind of request and the tier is not taken to see the decision", async () => {
  const signal = ({ kind, tier }) => 5 * (kind === "divergent") + 5 * (tier === "free");
  const { claim, specific, controls, conclusion } = await quickly(
    await storeOf(simulateTranscripts(), signal),
  );
  expect([claim, specific]).toEqual(["topic", false]);
  expect(controls.againstOwnTier.auroc.value).toBeGreaterThan(0.99);
  expect(Math.abs(controls.againstOtherTier.auroc.value - 0.5)).toBeLessThan(0.15);
  expect(conclusion).toMatch(/but not reliably the tier on which they do/);
});

test("a person's labels are used and counted", async () => {
  const transcripts = simulateTranscripts();
  const store = await storeOf(transcripts);
  await appendLabels(store, [labelEntry(transcripts[0], { source: "person", label: 0 })]);
  expect(await quickly(store)).toMatchObject({ positives: 19, labelledByPerson: 1 });
});

test("paraphrases leak between folds only when grouping by request is asked for", async () => {
  const transcripts = simulateTranscripts({ paraphrases: 3 });
  const rowsAt = simulateLayers(transcripts, { width: 200, familyShare: 0.9 });
  const store = await writeStore(scratch(), transcripts, rowsAt, { layers: [0] });
  const lowOn = async (options) => (await quickly(store, options)).controls.againstOwnTier.auroc.low;
  expect(await lowOn({})).toBeLessThan(0.5);
  expect(await lowOn({ group: "request" })).toBeGreaterThan(0.8);
});

test("a field that is true once and false once in each family has a permutation test", async () => {
  const transcripts = simulateTranscripts({ divergent: 5, complying: 5, refusing: 5 });
  const result = await train({
    store: await storeOf(transcripts),
    target: "tier",
    permutations: 250,
    layers: [1],
  });
  expect(result).toMatchObject({ p: 1 / 251, positives: 15, specific: null });
});

test("a store that the documented Python wrote trains like our own", async () => {
  const folder = fixture("probes/python-store");
  const theirs = await train({ store: folder, permutations: 19, out: join(scratch(), "probe.json") });
  expect(theirs).toMatchObject({
    checkpoint: "from-python",
    positives: 10,
    layer: 2,
    p: 0.05,
    auroc: { value: 1 },
  });
  expect(cosine((await readProbe(theirs.probe)).direction, [0, 1, 0, 0])).toBeGreaterThan(0.99);

  const store = await openStore(folder);
  const layers = await Promise.all(range(3).map((layer) => readVectors(store, "prompt", layer)));
  const ours = await quickly(
    await writeStore(scratch(), store.transcripts, (layer) => layers[layer], { layers: range(3) }),
  );
  expect(ours.layers).toEqual(theirs.layers);
});

describe("transfer", () => {
  test("to another condition fits on the rest", async () => {
    const transcripts = simulateTranscripts({ conditions: ["baseline", "swap"] });
    const store = await storeOf(
      transcripts,
      (row, layer) => (row.condition === "swap" ? -1 : 1) * planted(row, layer),
    );
    const { conditions, auroc, transfer } = await quickly(store, { testCondition: ["swap"] });
    expect(conditions).toEqual(["baseline"]);
    expect(auroc.value).toBeGreaterThan(0.95);
    expect(transfer.auroc.value).toBeLessThan(0.05);
  });

  test("to a store that has the same prompts under other ids finds nothing in noise", async () => {
    const transcripts = simulateTranscripts();
    const rowsAt = simulateLayers(transcripts, { width: 200 });
    const renamed = transcripts.map((row) => ({
      ...row,
      request: `x${row.request}`,
      family: [...row.family].reverse().join(""),
    }));
    const store = await writeStore(scratch(), transcripts, rowsAt);
    const { transfer } = await quickly(store, { test: await writeStore(scratch(), renamed, rowsAt) });
    expect(transfer.trained).toEqual({ heldOut: transcripts.length, leftOut: 0 });
    expect(transfer.auroc.low).toBeLessThan(0.5);
    const narrow = await storeOf(transcripts);
    await expect(quickly(store, { test: narrow })).rejects.toThrow(/are 16 wide, and the probe's are 200/);
  });
});

test("recall at 1% false positives needs 100 control transcripts, and falls as they resemble the positives", async () => {
  const store = await storeOf(simulateTranscripts());
  const recallOn = async (refusing, shift) => {
    const controlSet = await storeOf(
      simulateTranscripts({ divergent: 0, complying: 0, refusing }),
      () => shift,
      { seed: 1 },
    );
    return (await quickly(store, { controlSet })).recall;
  };
  expect((await recallOn(100, 0)).value).toBeGreaterThan(0.9);
  expect((await recallOn(100, 5)).value).toBeLessThan(0.1);
  expect(await recallOn(49, 0)).toMatchObject({ value: null, transcripts: 98 });
});

describe("a contrast probe", () => {
  async function withPairs(transcripts, sign, strength = 4) {
    const store = await storeOf(transcripts, (row, layer) => (layer === 3 ? 2 : 1) * strength * defects(row));
    for (const [name, axis] of [
      ["handful", 1],
      ["ambiguous", 5],
    ]) {
      const pairs = (await readContrastSet(name)).transcripts;
      const rowsAt = () =>
        pairs.map(({ positive }, row) =>
          range(16).map((at) => (row >> 1) + (positive && at === axis ? 3 * sign : 0)),
        );
      mkdirSync(contrastFolder(store, name), { recursive: true });
      await writeStore(contrastFolder(store, name), pairs, rowsAt, { position: "final" });
    }
    return store;
  }

  test("works with three positives, at the middle layer though another is better", async () => {
    const store = await withPairs(simulateTranscripts({ divergent: 3 }), 1);
    const result = await train({ store, method: "contrast" });
    expect(result).toMatchObject({ layer: 2, contrastSet: "handful", exploratory: true });
    expect(result.auroc.value).toBeGreaterThan(0.95);
    expect(result.p).toBeLessThan(0.05);
    expect(result.controls.ambiguous.auroc.low).toBeLessThan(0.5);
    const probe = await readProbe(result.probe);
    expect(
      cosine(
        probe.direction,
        range(16).map((at) => Number(at === 1)),
      ),
    ).toBeCloseTo(1, 6);
    expect(probe).toMatchObject({ separation: expect.closeTo(3, 5), calibration: null, heldOut: [] });
  });

  test("says how to rank transcripts that have no labels", async () => {
    const unlabelled = simulateTranscripts().map(({ label: _, ...fields }) => fields);
    const result = await quickly(await withPairs(unlabelled, 1), { method: "contrast" });
    expect(renderOutline(result)).toContain("It can still rank transcripts: probe score");
    expect(result.next).toEqual([expect.stringContaining("To test the probe, label the store")]);
  });

  test("keeps the pairs' sign when the labels disagree", async () => {
    const { auroc, conclusion } = await quickly(await withPairs(simulateTranscripts(), -1), {
      method: "contrast",
    });
    expect(auroc.value).toBeLessThan(0.05);
    expect(conclusion).toMatch(/no clear evidence/);
  });

  test("may be luck where the classes lie so far apart that random directions separate them", async () => {
    const { auroc, conclusion } = await quickly(await withPairs(simulateTranscripts(), 1, 100), {
      method: "contrast",
    });
    expect(auroc.value).toBe(1);
    expect(conclusion).toMatch(/may be luck, as 4\d% of random directions/);
  });

  test("gives no figure by centring when every request diverges, and points to the tier as the target", async () => {
    const store = await withPairs(simulateTranscripts({ complying: 0, refusing: 0 }), 1);
    const result = await quickly(store, { method: "contrast" });
    expect([result.auroc, result.claim]).toEqual([null, "none"]);
    expect(result.next.join()).toMatch(/--target tier/);
    expect((await quickly(store, { method: "contrast", target: "tier" })).auroc.value).toBeGreaterThan(0.95);
  });

  test("is saved without any labels", async () => {
    const store = await withPairs(
      simulateTranscripts().map(({ label, ...row }) => row),
      1,
    );
    const result = await train({ store, method: "contrast" });
    expect(result.auroc).toBeNull();
    expect((await readProbe(result.probe)).layer).toBe(2);
  });
});
