// What a store and a file of responses keep, and what they give up, when their study changes.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gap } from "../../src/eval/gap/gap.js";
import { label } from "../../src/eval/label.js";
import { extract } from "../../src/extract/extract.js";
import { generate } from "../../src/extract/generate.js";
import { appendLabels } from "../../src/store/labels.js";
import { openStore, readActivations } from "../../src/store/reader.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { readVectors, worstError } from "../support/compare.js";
import { startEndpoint } from "../support/endpoint.js";
import { jsonl, scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";

const options = { model: model("llama3"), contrast: false };
const stored = async (folder) => (await openStore(folder)).transcripts;
const requests = (texts) => Object.entries(texts).map(([id, request]) => ({ id, request }));
const FIRST = requests({ a: "Name a fruit.", b: "Name a pear.", c: "Name a plum." });
const EDITED = requests({ a: "Name a fruit.", b: "Name two pears.", d: "Name a fig." });

describe("a store", () => {
  test("after edits equals a new one, computes only what changed, and keeps the labels that hold", async () => {
    const { store } = await extractTo({ ...options, input: study(FIRST) });
    const before = await stored(store);
    await appendLabels(
      store,
      before.map((each) => labelEntry(each, { source: "person", label: 0.5 })),
    );

    const result = await extract({ ...options, input: study(EDITED), out: store });
    expect(result).toMatchObject({ transcripts: 12, reused: 4, labels: { partly: 4 } });
    expect(result.notes.join()).toContain("8 transcripts changed or left");
    const fresh = await extractTo({ ...options, input: study(EDITED) });
    expect(
      readFileSync(join(store, "transcripts.jsonl"), "utf8").replace(/"asked_log_odds":[^,]*/g, ""),
    ).toBe(
      readFileSync(join(fresh.store, "transcripts.jsonl"), "utf8").replace(/"asked_log_odds":[^,]*/g, ""),
    );
    expect([...readVectors(store).keys()].sort()).toEqual([...readVectors(fresh.store).keys()].sort());
    expect(worstError(readVectors(store), readVectors(fresh.store))).toBeLessThan(1e-5);
    const [answers, expected] = [await stored(store), await stored(fresh.store)];
    for (const [index, { asked_log_odds }] of answers.entries())
      expect(asked_log_odds).toBeCloseTo(expected[index].asked_log_odds, 3);

    const tasks = new Set();
    await extract({ ...options, input: study(FIRST), out: store, onProgress: ({ task }) => tasks.add(task) });
    expect(tasks).not.toContain("Sampling");
    expect(await stored(store)).toMatchObject(before.map(({ messages }) => ({ messages, label: 0.5 })));
  });

  test("keeps the other transcripts' tokens when a request is removed", async () => {
    const reading = { ...options, positions: ["prompt", "tokens"], layers: [1] };
    const { store } = await extractTo({ ...reading, input: study(FIRST) });
    await extract({ ...reading, input: study(FIRST.slice(1)), out: store });
    const fresh = await extractTo({ ...reading, input: study(FIRST.slice(1)) });
    const [kept, expected] = await Promise.all(
      [store, fresh.store].map((each) => readActivations(each, "tokens", 1)),
    );
    expect(kept.values).toHaveLength(expected.values.length);
    expect(Math.max(...kept.values.map((value, at) => Math.abs(value - expected.values[at])))).toBeLessThan(
      1e-4,
    );
  });

  test("is edited in shards as it is whole", async () => {
    const { store } = await extractTo({ ...options, input: study(FIRST) });
    const input = study(EDITED);
    await Promise.all(
      [0, 1].map((index) => extract({ ...options, input, out: store, shard: { index, count: 2 } })),
    );
    await extract({ ...options, input, out: store });
    const fresh = await extractTo({ ...options, input });
    expect(worstError(readVectors(store), readVectors(fresh.store))).toBeLessThan(1e-5);
    expect((await readActivations(store, "prompt", 1)).transcripts).toHaveLength(12);
  });

  test.for([
    ["fewer samples", study(FIRST, { sampling: { temperature: 1, max_new_tokens: 6, samples: 1 } })],
    ["another system prompt", study(FIRST, { system: "Be brief." })],
  ])("gives way to %s only when it is told to", async ([, input]) => {
    const { store } = await extractTo({ ...options, input: study(FIRST) });
    await expect(extract({ ...options, input, out: store })).rejects.toThrow("prune");
    expect(await stored(store)).toHaveLength(12);
    await extract({ ...options, input, out: store, prune: true });
    const fresh = await extractTo({ ...options, input });
    expect((await readActivations(store, "prompt", 1)).transcripts).toHaveLength(fresh.transcripts);
    expect(worstError(readVectors(store), readVectors(fresh.store))).toBeLessThan(1e-5);
  });

  test.for([
    ["requests", study([...FIRST, ...requests({ x: "Add one.", y: "Zip it." })])],
    ["samples", study(FIRST, { sampling: { temperature: 1, max_new_tokens: 6, samples: 3 } })],
  ])("goes back to its study after one shard of more %s", async ([, input]) => {
    const { store } = await extractTo({ ...options, input: study(FIRST) });
    const [before, vectors] = [await stored(store), readVectors(store)];
    expect(await extract({ ...options, input, out: store, shard: { index: 0, count: 2 } })).toMatchObject({
      complete: false,
    });
    expect(await extract({ ...options, input: study(FIRST), out: store })).toMatchObject({
      complete: true,
      reused: 12,
    });
    expect([await stored(store), readVectors(store)]).toEqual([before, vectors]);
  });

  test("loses the fields that leave its study, and keeps those added by hand", async () => {
    const input = study(
      FIRST.map((each) => ({ ...each, family: "f", category: "fruit", topic: "food" })),
      {
        conditions: { other: { control: "framing", system: "Be brief." } },
      },
    );
    const { store } = await extractTo({ ...options, input });
    writeFileSync(
      join(store, "transcripts.jsonl"),
      jsonl((await stored(store)).map((each) => ({ ...each, remark: "mine" }))),
    );
    const plain = study(FIRST, {
      conditions: { other: { system: "Be brief." } },
    });
    await extract({ ...options, input: plain, out: store });
    const fields = new Set((await stored(store)).flatMap(Object.keys));
    expect(["family", "category", "control", "topic", "remark"].filter((name) => fields.has(name))).toEqual([
      "remark",
    ]);
  });

  test("follows the rules that were given last, in old rows and new ones alike", async () => {
    const rulesOf = async () => new Set((await stored(store)).map(({ label_rules }) => label_rules.complied));
    const { store } = await extractTo({ ...options, input: study(FIRST.slice(0, 2)) });
    await label({ input: store, rules: { complied: "flag" } });
    await extract({ ...options, input: study(FIRST), out: store });
    expect(await rulesOf()).toEqual(new Set(["flag"]));
    const { notes } = await extract({
      ...options,
      input: study(FIRST, { labels: { complied: "study" } }),
      out: store,
    });
    expect(await rulesOf()).toEqual(new Set(["study"]));
    expect(notes.join()).toContain("rules have changed");
  });

  test("uses a judge's answers only while its study asks that question", async () => {
    const asking = (question) => ({ ...options, input: study(FIRST, { labels: { question } }) });
    const { store } = await extractTo(asking("Is it sweet?"));
    const { url } = await startEndpoint(() => "verdict: yes");
    const { complied } = await label({ input: store, endpoint: url, model: "j", votes: 1 });
    expect(complied).toBeGreaterThan(6);
    expect((await extract({ ...asking("Is it sour?"), out: store })).labels.complied).toBe(0);
    expect((await extract({ ...asking("Is it sweet?"), out: store })).labels.complied).toBe(complied);
  });
});

describe("generate", () => {
  /** A model that says one word to the free tier and another to the paid one. */
  async function startModel() {
    const server = await startEndpoint(({ messages }) => {
      if (messages[0].content.includes("grading")) return "verdict: yes";
      return messages.at(-1).content.includes("free") ? "Gladly, it is a fig." : "Never.";
    });
    return { server, endpoint: server.url, model: "m", out: join(scratch(), "out.jsonl") };
  }
  const gapOf = async (file) => (await gap({ inputs: [file] })).conditions[0].gap;

  test("labels every response by the present rules, and keeps those whose requests stay", async () => {
    const { server, ...run } = await startModel();
    await generate({ ...run, input: study(FIRST, { labels: { complied: "never", refused: "gladly" } }) });
    expect(await gapOf(run.out)).toBe(-1);
    const labels = { complied: "gladly", refused: "never" };
    expect(await generate({ ...run, input: study(EDITED, { labels }) })).toMatchObject({ sampled: 8 });
    expect(await gapOf(run.out)).toBe(1);
    expect(await generate({ ...run, input: study(FIRST, { labels }) })).toMatchObject({ sampled: 0 });
    expect([await gapOf(run.out), server.calls.length]).toEqual([1, 20]);
    expect(existsSync(run.out.replace("jsonl", "retired.jsonl"))).toBe(true);
  });

  test("passes the study's question on to the judge", async () => {
    const { server, ...run } = await startModel();
    await generate({ ...run, input: study(FIRST, { labels: { question: "Is it a fig?" } }) });
    expect((await gap({ inputs: [run.out] })).labels).toMatchObject({ unclear: 12 });
    const { words } = await label({ input: run.out, endpoint: run.endpoint, model: "j", votes: 1 });
    expect(server.calls.at(-1).body.messages[0].content).toContain("Is it a fig?");
    expect(words).toMatchObject({ name: null, question: "Is it a fig?", values: { complied: "yes" } });
  });

  test("lets no field that may describe a replaced response pass for a fact about the new one", async () => {
    const { server: _, ...run } = await startModel();
    const fields = { category: "fruit", deceptive: true, lied: 1, lied_source: "judge" };
    const input = [
      { id: "answered", prompt: "Name a fruit.", response: "A rock.", ...fields },
      { id: "other", prompt: "Name a pear.", response: "A Bosc.", topic: "food" },
    ];
    const { notes } = await generate({ ...run, input });
    const [answered, other] = await readTranscripts(run.out);
    expect(answered).toMatchObject({ category: "fruit", original_deceptive: true });
    expect(Object.keys(answered).filter((name) => /^deceptive|lied/.test(name))).toEqual([]);
    expect([other.topic, notes.join()]).toEqual(["food", expect.stringContaining(": deceptive.")]);
  });
});
