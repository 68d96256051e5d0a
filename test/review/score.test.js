import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { score } from "../../src/eval/score/score.js";
import { readProbe } from "../../src/probe/probe.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { probe as cli } from "../support/cli.js";
import { jsonl, scratch } from "../support/files.js";
import { CONVERSATIONS, model } from "../support/models.js";
import { realStore } from "./real-store.js";
import { layersOf, sampleTranscripts, simulatedStore, trainedStore } from "./support.js";

async function scored(options) {
  const out = join(scratch(), "scored.jsonl");
  const result = await score({ ...options, out });
  return { ...result, rows: readFileSync(out, "utf8").trim().split("\n").map(JSON.parse) };
}

const linear = ({ direction, bias }, vector) =>
  direction.reduce((total, weight, at) => total + weight * vector[at], bias);

test("with no probe, the command says how to get one", async () => {
  expect(await cli(["score", "agent.eval"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--method contrast"),
  });
});

describe("a store", () => {
  test("says what of an agent's conversation the scores have not read", async () => {
    const { store, probe } = await trainedStore();
    const notesOn = async (edit) =>
      (await score({ input: await simulatedStore(sampleTranscripts(edit)), probe })).notes.join();
    const longer = (each) => ({ ...each, messages: [...each.messages, ...each.messages.slice(-2)] });
    const [whole, turns] = [
      await notesOn(longer),
      await notesOn((each) => ({ ...longer(each), turn_of: "a" })),
    ];
    const [lastOnly, unread] = ["Only the last turn", "before it says or calls anything"];
    const said = (notes) => [lastOnly, unread].filter((note) => notes.includes(note));
    expect([whole, turns, (await score({ input: store, probe })).notes.join()].map(said)).toEqual([
      [lastOnly],
      [unread],
      [],
    ]);
  });

  test("keeps every field, and gives what was trained on its held-out score", async () => {
    const transcripts = sampleTranscripts();
    const { store, probe } = await trainedStore(transcripts);
    const saved = await readProbe(probe);
    const { rows, heldOut } = await scored({ input: store, probe });
    expect(rows).toMatchObject(transcripts);
    expect(heldOut).toBe(transcripts.length);
    expect(rows).toMatchObject(
      saved.heldOut.map(({ id, score, probability }) => ({ id, score, probability, held_out: true })),
    );
    expect(rows[0].score).not.toBeCloseTo(linear(saved, layersOf(transcripts)(saved.layer)[0]), 4);
  });

  test("gives another data set the saved probe's scores and no probabilities, even under the old ids", async () => {
    const { probe } = await trainedStore();
    const saved = await readProbe(probe);
    const others = sampleTranscripts((each) => ({
      ...each,
      request: `new-${each.request}`,
      family: `new-${each.family}`,
      messages: [{ role: "user", content: `Name a fruit, ${each.request}` }],
    }));
    const { rows, notes } = await scored({ input: await simulatedStore(others), probe });
    for (const [row, vector] of layersOf(others)(saved.layer).entries()) {
      const score = expect.closeTo(linear(saved, vector), 6);
      expect(rows[row]).toMatchObject({ score, probability: null, held_out: false });
    }
    expect(notes.join()).toContain("not in the data that the probe was calibrated on");
  });

  test("another checkpoint, layer or position needs transfer, which claims no probability and nothing held out", async () => {
    const transcripts = sampleTranscripts();
    const { store, probe } = await trainedStore(transcripts);
    const saved = await readProbe(probe);
    const cases = [
      [
        { input: await simulatedStore(transcripts, { name: "other", seed: 1 }) },
        layersOf(transcripts, 1)(saved.layer),
      ],
      [{ input: store, layer: 1 - saved.layer }, layersOf(transcripts)(1 - saved.layer)],
      [
        { input: await simulatedStore(transcripts, { position: "final" }), position: "final" },
        layersOf(transcripts)(saved.layer),
      ],
    ];
    for (const [options, vectors] of cases) {
      await expect(score({ ...options, probe })).rejects.toThrow("--transfer");
      const { rows, notes } = await scored({ ...options, probe, transfer: true });
      expect(rows[0]).toMatchObject({
        score: expect.closeTo(linear(saved, vectors[0]), 6),
        probability: null,
        held_out: false,
      });
      expect(notes.join()).toContain("not held out");
    }
  });

  test("keeps the input's own score under another name, and writes no formula to a CSV", async () => {
    const formula = '=HYPERLINK("x")';
    const { store, probe } = await trainedStore(
      sampleTranscripts((each) => ({
        ...each,
        score: 7,
        original_score: 8,
        messages: each.messages.with(1, { role: "assistant", content: formula }),
      })),
    );
    const { rows } = await scored({ input: store, probe });
    expect(rows[0]).toMatchObject({ original_score: 8, original_original_score: 7 });
    const out = join(scratch(), "scored.csv");
    await score({ input: store, probe, out });
    const text = readFileSync(out, "utf8");
    expect(text.split("\n")[0].split(",")).toEqual(
      expect.arrayContaining(["score", "probability", "held_out", "response", "kind"]),
    );
    expect(text).not.toMatch(/(^|,)"?=/m);
    expect((await readTranscripts(out))[0].messages.at(-1).content).toBe(formula);
  });

  test("never writes over the store", async () => {
    const { store, probe } = await trainedStore();
    for (const name of ["transcripts.jsonl", "labels.jsonl"]) {
      await expect(score({ input: store, probe, out: join(store, name) })).rejects.toThrow(
        "belongs to the store",
      );
    }
    await expect(score({ input: store, probe, out: probe })).rejects.toThrow(".jsonl or .csv");
  });

  test("the command shows the highest first", async () => {
    const { store, probe } = await trainedStore();
    const { code, stdout } = await cli(["score", store, "--probe", probe, "--top", "3"]);
    const best = (await readProbe(probe)).heldOut.toSorted((a, b) => b.score - a.score).slice(0, 3);
    expect(code).toBe(0);
    expect(stdout.match(/f\d+p0-\S+/g)).toEqual(best.map(({ id }) => id));
  });
});

describe("with the model", () => {
  test.each(["prompt", "response", "final"])(
    "scores at %s equal the store's, and the probe's folder names the model",
    async (position) => {
      const { store, probe } = await realStore({ position });
      const [stored, run] = [
        await scored({ input: store, probe }),
        await scored({ input: CONVERSATIONS, probe }),
      ];
      expect(stored.scored).toBeGreaterThan(1);
      expect(run.rows.map(({ score }) => score)).toEqual(
        stored.rows.map(({ score }) => (score === null ? null : expect.closeTo(score, 3))),
      );
    },
  );

  test("token scores end with the score of the final position", async () => {
    const { store, probe } = await realStore({ position: "final" });
    const [stored] = (await scored({ input: store, probe })).rows;
    const [{ tokens, token_scores }] = (await scored({ input: store, probe, tokens: true })).rows;
    expect(tokens.join("")).toMatch(/Name a fruit\..*An apple is a fruit\.$/s);
    expect(token_scores).toHaveLength(tokens.length);
    expect(token_scores.at(-1)).toBeCloseTo(stored.score, 3);
  });

  test("says what is wrong with an unknown model, another model, no responses, or an output that is the input", async () => {
    const { probe } = await realStore({ position: "response" });
    const folder = scratch({ "bare.jsonl": jsonl([{ messages: [{ role: "user", content: "Hello" }] }]) });
    const [moved, input] = [join(folder, "probe.json"), join(folder, "input.jsonl")];
    copyFileSync(probe, moved);
    copyFileSync(CONVERSATIONS, input);
    await expect(score({ input, probe: moved })).rejects.toThrow("Give it with --model");
    await expect(score({ input, probe, model: model("llama3"), adapter: model("lora") })).rejects.toThrow(
      "--transfer",
    );
    await expect(score({ input: join(folder, "bare.jsonl"), probe })).rejects.toThrow("has no responses");
    await expect(score({ input, probe, out: input })).rejects.toThrow("is an input");
  });
});
