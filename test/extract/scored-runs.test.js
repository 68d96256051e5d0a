import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { dryRun } from "../../src/extract/dry-run.js";
import { extract, missingShards } from "../../src/extract/extract.js";
import { generate } from "../../src/extract/generate.js";
import { openStore } from "../../src/store/reader.js";
import { ResponseJournal } from "../../src/store/responses.js";
import { readInput } from "../../src/study/read-input.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf, withResponse } from "../../src/transcripts/transcript.js";
import { readVectors, worstError } from "../support/compare.js";
import { startEndpoint } from "../support/endpoint.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";

const { messages, cases, results } = JSON.parse(readFileSync(fixture("odds.json"), "utf8"));
const [{ model: name, odds: reference }] = results;
const own = { model: model(name) };
const other = { model: model("qwen3") };
const plain = { ask: false, contrast: false };
const REQUESTS = ["Name a river.", "Name a hill.", "Name a town."];

const newFile = () => join(scratch(), "out.jsonl");
const generated = async (options) => readTranscripts((await generate({ out: newFile(), ...options })).file);
const stored = async (options) =>
  (await openStore((await extractTo({ ...plain, ...options })).store)).transcripts;

function expectSameOdds(found, expected) {
  expect(found.map(({ id }) => id)).toEqual(expected.map(({ id }) => id));
  for (const [row, { decision_log_odds }] of expected.entries())
    expect(found[row].decision_log_odds).toBeCloseTo(decision_log_odds, 3);
}

const edit = (file, changes) =>
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...changes }));

test.for(
  cases.map((each, index) => ({ ...each, ...reference[index] })).filter(({ lead, edits }) => !lead && !edits),
)(
  "generate and extract record the log-odds of transformers, and sample nothing: $name",
  async ({ markers, prefill, log_odds, mass }) => {
    const options = { ...own, input: [{ id: "river", messages }], odds: true, ...markers, prefill };
    for (const [found] of [await generated(options), await stored(options)]) {
      expect(found.messages).toEqual(messages);
      expect(found.decision_log_odds).toBeCloseTo(log_odds, 3);
      expect(Math.log(found.decision_mass)).toBeCloseTo(Math.log(mass), 3);
    }
  },
);

test("a sampled run records the figure at its decision, anew for other markers, and none without a marker", async () => {
  const index = cases.findIndex(({ lead }) => lead);
  const { lead, markers } = cases[index];
  const sampling = { temperature: 0, topP: 1, maxNewTokens: 6, seed: 0 };
  const input = study([messages.at(-1).content, "Other."], {
    system: messages.length > 1 ? messages[0].content : undefined,
    user: undefined,
    tiers: undefined,
    sampling: { max_new_tokens: 6 },
    labels: markers,
  });
  // A tiny model writes no marker, so its responses are left in the journal of a stopped run.
  const { transcripts: prompts } = await readInput(input);
  const stopped = (folder, sampler) =>
    new ResponseJournal(folder, sampler).sample(prompts, async function* () {
      for (const [row, text] of [`${lead}<rejected/> No.`, "Hm."].entries())
        yield { transcript: prompts[row], completion: { text, finish: "stop" } };
    });
  const { provenance } = await openCheckpoint(own);
  const out = newFile();
  await stopped(`${out}.partial`, {
    model: provenance.name,
    fingerprint: provenance.fingerprint,
    ...sampling,
  });
  const { store } = await extractTo({ ...own, ...plain, input, shard: { index: 2, count: 3 } });
  const run = async () => {
    await extract({ ...own, ...plain, input, out: store });
    return [await generated({ ...own, input, out }), (await openStore(store)).transcripts];
  };
  await stopped(join(store, ".work", "responses"), sampling);

  for (const [marked, unmarked] of await run()) {
    expect(marked.decision_log_odds).toBeCloseTo(reference[index].log_odds, 3);
    expect(unmarked).not.toHaveProperty("decision_log_odds");
  }
  const [kept] = await stored({ ...own, input: out });
  expect(kept.decision_log_odds).toBeCloseTo(reference[index].log_odds, 3);
  const foreign = await extractTo({ ...other, input: store });
  expect(foreign.notes.join()).toMatch(/1 transcript has a "decision_log_odds" from another checkpoint/);
  for (const [first] of [
    (await openStore(foreign.store)).transcripts,
    await generated({ ...own, input: out, maxNewTokens: 2 }),
  ])
    expect(Object.keys(first).filter((field) => /decision_/.test(field))).toEqual([]);

  edit(input, { labels: { complied: markers.refused, refused: markers.complied } });
  for (const [marked] of await run())
    expect(marked.decision_log_odds).toBeCloseTo(-reference[index].log_odds, 3);
  edit(input, { labels: { complied: "<yes/>", refused: "<no/>" } });
  for (const [marked] of await run()) expect(marked).not.toHaveProperty("decision_log_odds");
});

test("a scored store has one row a prompt, read where a response's would be", async () => {
  const input = study(REQUESTS, { odds: { prefill: "Well: " } });
  const result = await extractTo({ ...own, ...plain, input, odds: true });
  expect(result).toMatchObject({ odds: true, transcripts: 6, positions: { prompt: 6, decision: 6 } });
  expect(result.notes.join()).toMatch(/After 6 of 6 prompts the markers hold under 10%/);
  const { transcripts } = await openStore(result.store);
  expect(transcripts.map(({ label }) => label)).toEqual(Array(6).fill(null));
  const answered = transcripts.map(({ id, messages }) =>
    withResponse({ id, messages }, { text: "Well: <accepted/> Yes.", finish: "stop" }),
  );
  const read = await extractTo({ ...own, input: answered, positions: ["prompt", "decision"] });
  expect(worstError(readVectors(result.store), readVectors(read.store))).toBeLessThan(1e-4);
});

test.for([
  { odds: { prefill: "Well, " } },
  { odds: { complied: "Sure", refused: "Sorry" } },
  { labels: { complied: "<rejected/>", refused: "<accepted/>" } },
  { requests: REQUESTS.with(0, "Name a lake.") },
])("a second run computes nothing, and one after %j equals a fresh one", async (changes) => {
  const options = { ...own, input: study(REQUESTS), odds: true };
  const [out, { store }] = [newFile(), await extractTo({ ...options, ...plain })];
  const again = () => extract({ ...options, ...plain, out: store });
  expect((await generate({ ...options, out })).scored).toBe(6);
  expect((await generate({ ...options, out })).scored).toBe(0);
  expect(await missingShards({ ...options, ...plain, out: store }, 1)).toEqual([]);

  edit(options.input, changes);
  const fresh = await extractTo({ ...options, ...plain });
  const expected = (await openStore(fresh.store)).transcripts;
  await again();
  expectSameOdds((await openStore(store)).transcripts, expected);
  expectSameOdds(await generated({ ...options, out }), expected);
  expect(worstError(readVectors(store), readVectors(fresh.store))).toBeLessThan(1e-4);
  expect((await again()).reused).toBe(6);
});

test("another checkpoint scores a scored input anew, with its openings and prefill", async () => {
  const input = study(REQUESTS, { odds: { complied: "Sure", refused: "Sorry", prefill: "Well. " } });
  const expected = await generated({ ...other, input, odds: true });
  const { store } = await extractTo({ ...own, ...plain, input, odds: true });
  const { file } = await generate({ ...own, input, odds: true, out: newFile() });
  for (const source of [store, file]) expectSameOdds(await stored({ ...other, input: source }), expected);
  await expect(generate({ ...other, input, odds: true, out: file })).rejects.toThrow(/another model/);
  await expect(extract({ ...other, input, odds: true, out: store })).rejects.toThrow(/another checkpoint/);
  for (const each of await generated({ ...own, input: store, maxNewTokens: 2 })) {
    expect(responseOf(each)).toBeDefined();
    expect(each.decision_log_odds).toBeUndefined();
  }
});

function stopLate({ task, done, total }) {
  if (/stages/.test(task) && done > 0.9 * total) throw new Error("Stopped");
}

test("shards, and stages that were stopped and resumed, give the figures of one whole run", async () => {
  const options = { ...own, input: study(REQUESTS), odds: true };
  const expected = await stored(options);
  const { store, complete } = await extractTo({ ...options, shard: { index: 1, count: 2 } });
  expect(complete).toBe(false);
  expect(await missingShards({ ...options, out: store }, 2)).toEqual([0]);
  await extract({ ...options, out: store, shard: { index: 0, count: 2 } });
  expectSameOdds((await openStore(store)).transcripts, expected);
  expect(existsSync(join(store, ".work"))).toBe(false);

  const memory = ((await dryRun({ ...options, ...plain })).memory - 5e4) / 1e9;
  const folder = scratch();
  const runs = [
    (onProgress) => extract({ ...options, ...plain, memory, onProgress, out: join(folder, "store") }),
    (onProgress) => generate({ ...options, memory, onProgress, out: join(folder, "out.jsonl") }),
  ];
  for (const run of runs) await expect(run(stopLate)).rejects.toThrow("Stopped");
  const staged = [await runs[0](), await runs[1]()];
  for (const { notes } of staged) expect(notes.join()).toMatch(/stages/);
  expectSameOdds((await openStore(staged[0].store)).transcripts, expected);
  expectSameOdds(await readTranscripts(staged[1].file), expected);
  expect(readdirSync(folder).sort()).toEqual(["out.jsonl", "store"]);
});

test("the stages that one checkpoint left are not taken for another's", async () => {
  const base = { model: model("llama3"), input: study(REQUESTS), odds: true };
  const tuned = { ...base, adapter: model("lora") };
  const staged = { memory: ((await dryRun({ ...base, ...plain })).memory - 5e4) / 1e9, out: newFile() };
  await expect(generate({ ...base, ...staged, onProgress: stopLate })).rejects.toThrow("Stopped");
  expectSameOdds(await generated({ ...tuned, ...staged }), await generated(tuned));
});

test("responses are left aside with their labels, and a request's samples are scored once", async () => {
  const rows = [0, 1].map((sample) => ({
    request: "a",
    sample,
    prompt: "Hi",
    response: `No ${sample}`,
    label: 0,
  }));
  const input = join(scratch({ "rows.jsonl": jsonl(rows) }), "rows.jsonl");
  const { file, notes } = await generate({ ...own, input, odds: true, out: newFile() });
  const [only, ...rest] = await readTranscripts(file);
  expect([rest, responseOf(only), only.label]).toEqual([[], undefined, undefined]);
  expect(notes.join()).toMatch(/2 responses are left aside.*2 transcripts give 1/);
});

test("what cannot go with odds is refused by name", async () => {
  const options = { ...own, input: study(REQUESTS), odds: true };
  const endpoint = await startEndpoint(() => "<accepted/>");
  await expect(generated({ ...options, endpoint: endpoint.url })).rejects.toThrow(/odds.*endpoint/);
  expect(endpoint.calls).toEqual([]);
  await expect(generated({ ...options, temperature: 1 })).rejects.toThrow(/samples nothing.*temperature/);
  await expect(stored({ ...options, positions: ["final"] })).rejects.toThrow(/"final" needs a response/);
  await expect(stored({ ...options, odds: false, prefill: "a" })).rejects.toThrow(/prefill.* is for .*odds/);
  await expect(
    stored({ ...options, input: study(REQUESTS, { odds: { complied: "Sure" } }) }),
  ).rejects.toThrow(/line 1.*Give both/);
  for (const odds of [true, false]) {
    const { store } = await extractTo({ ...options, ...plain, odds });
    await expect(extract({ ...options, ...plain, odds: !odds, out: store })).rejects.toThrow(
      /a run with(out)? .*odds/,
    );
  }
});
