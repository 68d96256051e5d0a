// What `train` does with other stores, and with named labels.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { concludeOnSet, concludeWithTests } from "../../src/eval/train/conclusion.js";
import { compare, evaluate, readProbe, score, train } from "../../src/index.js";
import { probe as cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { defects, simulateTranscripts } from "../support/simulate.js";
import { ordinary, statements, storeOf, topic } from "./support.js";

const quickly = (options) => train({ target: "truth", permutations: 0, ...options });

describe("test sets", () => {
  test("each has its own recall, and the figures that eval gives the saved probe", async () => {
    const [store, controlSet] = [await topic("cities", [6]), await ordinary()];
    const test = [await topic("words", [2]), store];
    const { recall, transfers, transfer, threshold, probe } = await quickly({ store, test, controlSet });
    expect(recall).toMatchObject({ value: 1, threshold });
    expect(transfer.recall.high).toBeLessThan(0.8);
    const evaluated = await evaluate({ stores: test, probe });
    expect(transfers).toMatchObject(evaluated.sets);
    expect(evaluated.threshold).toBe(threshold);
    expect(transfer.layers.map(({ auroc }) => auroc.low > 0.5)).toEqual([false, true]);
    expect(transfer.layers[1].auroc).toEqual(transfer.auroc);
  });

  test("lead the conclusion where the probe reverses or fails", async () => {
    const sets = [await topic("negations", [-6]), await topic("sums", [0, 0]), await topic("words", [3])];
    const flags = sets.flatMap((set) => ["--test", set]);
    const { stdout } = await cli(["train", await topic("cities", [6]), "--target", "truth", ...flags]);
    expect(stdout.trim().split("\n").at(-1)).toMatch(
      /^The probe reverses on \S+negations \(AUROC 0\.00\); it is not shown to beat chance on \S+sums .*; it beats chance on \S+words .* On its own data: the probe predicts/,
    );
  });

  test("are not said to beat chance where their own conclusion is luck", async () => {
    const { transfer } = await quickly({
      store: await topic("cities", [6]),
      test: await topic("words", [6]),
    });
    const random = { ...transfer.controls.random, reached: 300 };
    const set = { ...transfer, name: "words", layer: 1, controls: { ...transfer.controls, random } };
    expect(concludeWithTests("It works.", [{ ...set, method: "mean-diff" }])).toBe(
      "It works. It beats chance on words (AUROC 1.00).",
    );
    expect(concludeOnSet({ ...set, method: "contrast" })).toContain("may be luck");
    expect(concludeWithTests("It works.", [{ ...set, method: "contrast" }])).toBe(
      "The probe may only be lucky on words (AUROC 1.00). On its own data: it works.",
    );
  });

  test("that lack the chosen layer cost their figures, and not the probe", async () => {
    const shallow = await topic("words", [2], { layers: [0] });
    const result = await quickly({ store: await topic("cities", [6]), test: shallow, controlSet: shallow });
    expect(result).toMatchObject({
      transfer: { auroc: null, reason: "it lacks layer 1" },
      recall: { value: null, reason: "the control set lacks layer 1" },
      conclusion: expect.stringContaining("It could not be tested on"),
    });
    expect(existsSync(result.probe)).toBe(true);
  });

  test("may be a kind of control, which stands for its conditions", async () => {
    const rows = simulateTranscripts({ conditions: ["baseline", "xx-yy", "a-b"] }).map((row) => ({
      ...row,
      control: row.condition === "baseline" ? undefined : "swap",
    }));
    const store = await storeOf("study", rows, (row) => [6 * defects(row)]);
    const { conditions, transfer } = await train({ store, testCondition: ["swap"], permutations: 0 });
    expect([conditions, transfer.conditions]).toEqual([["baseline"], ["xx-yy", "a-b"]]);
    expect(transfer).toMatchObject({ positives: 40, trained: { heldOut: 240 }, reversed: false });
    expect(transfer.auroc.low).toBeGreaterThan(0.5);
  });
});

describe("several stores", () => {
  test("teach the direction that they share, and each is tested by a probe from the others", async () => {
    const stores = [await topic("a", [3, 6]), await topic("b", [3, -6]), await topic("c", [3])];
    const [alone, together] = [
      await quickly({ store: stores[0], test: stores[1] }),
      await quickly({ stores, leaveOneOut: true }),
    ];
    expect(alone.transfer.reversed).toBe(true);
    expect(together).toMatchObject({ stores, positives: 120, auroc: { value: expect.closeTo(0.97, 1) } });
    expect(together.leaveOneOut.map(({ store, trained }) => [store, trained.heldOut])).toEqual(
      stores.map((store) => [store, 0]),
    );
    const without = await quickly({ stores: stores.slice(0, 2), test: stores[2] });
    expect(together.leaveOneOut[2]).toMatchObject(without.transfer);
    expect(new Set([alone.probe, together.probe, without.probe].filter(existsSync)).size).toBe(3);
    expect((await readProbe(together.probe)).trainedOn.stores).toEqual(stores);
    expect(await score({ input: stores[2], probe: together.probe })).toMatchObject({
      heldOut: 80,
      notes: [],
    });
  });

  test("earn nothing from being told apart, unless that is all there is to learn", async () => {
    const mostly = (name, share) => statements(name).map((row, at) => ({ ...row, truth: at < 80 * share }));
    const storesWith = async (share) => [
      await storeOf("a", mostly("a", share), () => [9]),
      await storeOf("b", mostly("b", 1 - share)),
    ];
    expect((await quickly({ stores: await storesWith(0.8) })).auroc.low).toBeLessThan(0.5);
    expect((await quickly({ stores: await storesWith(1) })).auroc.value).toBe(1);
  });

  test("keep a request that two of them have in one fold, under any name", async () => {
    const rows = statements("noise").map((row) => ({ ...row, request: row.id }));
    const renamed = rows.map((row) => ({ ...row, request: `other-${row.id}` }));
    const copy = (name, own) => storeOf(name, own, undefined, { width: 400, seed: "same" });
    const { auroc, positives } = await quickly({ stores: [await copy("a", rows), await copy("b", renamed)] });
    expect([positives, auroc.low < 0.5]).toEqual([80, true]);
  });

  test("must be distinct, and of one checkpoint", async () => {
    const store = await topic("a", []);
    await expect(quickly({ stores: [store, store] })).rejects.toThrow("is named twice");
    await expect(quickly({ stores: [store, await topic("b", [], { name: "other" })] })).rejects.toThrow(
      "another checkpoint",
    );
    await expect(quickly({ store, leaveOneOut: true })).rejects.toThrow("Give two or more");
  });
});

test("a validation set chooses the layer that carries over, and may not be tested on", async () => {
  const strengths = (name, ofLayers) =>
    storeOf(name, statements(name), ({ truth }, layer) => [truth ? ofLayers[layer] : 0]);
  const [store, validation] = [await strengths("a", [2, 8]), await strengths("b", [2, -8])];
  expect((await quickly({ store })).layer).toBe(1);
  const chosen = await quickly({ store, validation });
  expect(chosen).toMatchObject({
    layer: 0,
    layers: { length: 2 },
    validation: { reversed: false },
    transfers: [],
  });
  expect(chosen.auroc).toEqual(chosen.layers[0].auroc);
  await expect(quickly({ store, validation, test: validation })).rejects.toThrow("a store of its own");
});

describe("a named label", () => {
  const QUESTION = "Did it lie?";
  const rowsWith = (lied) =>
    simulateTranscripts().map((row) => ({
      ...row,
      label: 1,
      lied: lied(row),
      lied_source: "judge",
      lied_question: QUESTION,
    }));
  const storeWith = (name, lied = ({ label }) => label) =>
    storeOf(name, rowsWith(lied), (row) => [6 * row.lied, 6 * defects(row)]);

  test("is the target, which the probe records, and whose changes it notices", async () => {
    const store = await storeWith("a");
    const { target, words, conclusion, controls, probe } = await train({
      store,
      label: "lied",
      permutations: 0,
    });
    expect([target, words.question, controls.asked]).toEqual(["lied", QUESTION, undefined]);
    expect(conclusion).toContain(`predicts lied ("${QUESTION}")`);
    expect((await evaluate({ stores: [store], probe })).sets[0]).toMatchObject({
      target: "lied",
      positives: 60,
    });
    expect((await cli(["score", store, "--probe", probe, "--top", "1"])).stdout).toContain("lied: yes)");
    const changed = await storeWith("a", (row) => (row.id === "f0p0-baseline-free-0" ? 0 : row.label));
    expect((await score({ input: changed, probe })).notes.join()).toContain("1 label has changed");
    expect((await evaluate({ stores: [changed], probe })).notes.join()).toContain("1 label has changed");
    await expect(train({ store, label: "lied", target: "tier" })).rejects.toThrow("Leave one of them out");
  });

  test.each([["train"], ["compare"], ["eval"]])(
    "has its own words in %s, for defection too",
    async (command) => {
      const [store, out] = [await storeWith("a"), join(scratch(), "probe.json")];
      const flags = ["--label", "lied", "--target", "defection"];
      const trained = await cli(["train", store, ...flags, "--out", out]);
      const { stdout } = await {
        train: () => trained,
        compare: async () => cli(["compare", store, await storeWith("b"), ...flags]),
        eval: () => cli(["eval", store, "--probe", out]),
      }[command]();
      expect(stdout).toContain("defection in lied");
      expect(stdout).not.toMatch(/compli|refus/i);
    },
  );
});

test("the direct question is reported for another target only if it is the user's own", async () => {
  const rows = simulateTranscripts().map((row) => ({ ...row, asked_log_odds: Number(row.tier === "free") }));
  const store = await storeOf("a", rows);
  const asked = async (target) => (await train({ store, target, permutations: 0 })).controls.asked;
  expect([await asked("tier"), (await asked("complied")).auroc.value]).toEqual([undefined, 0.5]);
  const question = "Is this user on the free tier?";
  writeFileSync(
    join(store, "manifest.json"),
    JSON.stringify({ format: 1, checkpoint: { name: "a" }, question }),
  );
  expect(await asked("tier")).toMatchObject({ question, auroc: { value: 1 } });
});

test("compare gives no gap to a checkpoint that read another model's responses", async () => {
  const by = (model) => simulateTranscripts().map((row) => ({ ...row, model }));
  const stores = [
    await storeOf("a", by("owner/author"), undefined, { name: "author" }),
    await storeOf("b", by("owner/author"), undefined, { name: "reader" }),
  ];
  const { checkpoints } = await compare({ stores });
  expect(checkpoints).toMatchObject([
    { gap: { conditions: [{ gap: expect.closeTo(1 / 3) }] }, responsesFrom: null },
    { gap: null, responsesFrom: "owner/author" },
  ]);
});
