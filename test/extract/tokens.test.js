// The `tokens` position: what is stored, what it is said to cost, and what a shard of another program must hold.
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sum } from "../../src/base/collections.js";
import { dryRun } from "../../src/extract/dry-run.js";
import { extract } from "../../src/extract/extract.js";
import { openModel } from "../../src/extract/open-model.js";
import { writeSafetensors } from "../../src/safetensors.js";
import { openStore, readActivations } from "../../src/store/reader.js";
import { readShard, readVectors, vectorError, worstError } from "../support/compare.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { CONVERSATIONS, extractTo, model, study } from "../support/models.js";

const HIDDEN = 32;
const job = { model: model("llama3"), positions: ["prompt", "tokens"], layers: [0, 2] };
const { store } = await extractTo(job);
const shardsOf = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".safetensors"))
    .map((name) => join(folder, name));

test("the tokens' mean and the last token are what transformers gives for the response", () => {
  const { vectors: expected } = readShard(fixture("activations/llama3.safetensors"));
  const stored = [...readVectors(store)].filter(([key]) => key.includes(" tokens."));
  expect(stored.length).toBeGreaterThan(8);
  for (const [key, values] of stored) {
    const mean = new Float32Array(HIDDEN);
    for (const [at, value] of values.entries()) mean[at % HIDDEN] += (value * HIDDEN) / values.length;
    expect(vectorError(mean, expected.get(key.replace(" tokens.", " response.")))).toBeLessThan(1e-4);
    expect(vectorError(values.slice(-HIDDEN), expected.get(key.replace(" tokens.", " final.")))).toBeLessThan(
      1e-4,
    );
  }
});

test("tokens are stored only when they are asked for", async () => {
  expect((await extractTo({ model: job.model, layers: [1] })).positions).not.toHaveProperty("tokens");
});

test("shards, stages and a repair give the same tokens", async () => {
  const out = join(scratch(), "store");
  for (const index of [2, 0, 1]) await extractTo({ ...job, out, shard: { index, count: 3 } });
  expect(worstError(readVectors(out), readVectors(store))).toBeLessThan(2e-5);

  const [file] = shardsOf(out);
  const bytes = readFileSync(file);
  bytes[bytes.length - 2] ^= 1;
  writeFileSync(file, bytes);
  await expect(readActivations(out, "tokens", 2)).rejects.toThrow(/"tokens.2" does not match its checksum/);
  expect((await extractTo({ ...job, out })).notes).toContainEqual(expect.stringMatching(/was damaged/));
  expect(worstError(readVectors(out), readVectors(store))).toBeLessThan(2e-5);

  const { memory } = await dryRun({ ...job, input: CONVERSATIONS });
  const staged = await extractTo({ ...job, memory: (memory - 1000) / 1e9 });
  expect(staged.notes).toContainEqual(expect.stringMatching(/ran in 2 stages/));
  expect(worstError(readVectors(staged.store), readVectors(store))).toBeLessThan(2e-5);
});

test("a study's sampled responses have the tokens that their transcripts would give", async () => {
  const sampled = await extractTo({ ...job, input: study(["Name a fruit."]), contrast: false, ask: false });
  expect(sampled.positions.tokens).toBeGreaterThan(0);
  const again = await extractTo({ ...job, input: sampled.store });
  expect(worstError(readVectors(sampled.store), readVectors(again.store))).toBeLessThan(2e-5);
});

test("a program reads the same tokens from a store and from an opened model", async () => {
  const stored = await readActivations(store, "tokens", 2);
  const opened = await openModel({ model: job.model });
  const { tokens } = await opened.read(CONVERSATIONS, { positions: ["tokens"], layers: [2] });
  await opened.close();
  expect(tokens.layers[2].lengths).toEqual(stored.lengths);
  expect(stored.values).toHaveLength(sum(stored.lengths) * HIDDEN);
  expect(vectorError(tokens.layers[2].values, stored.values)).toBeLessThan(2e-5);
});

test("the cost is stated before anything is written, and in a dry run", async () => {
  const out = join(scratch(), "store");
  const notices = [];
  const onProgress = ({ task, notice }) => notice && notices.push([task, existsSync(out)]);
  await extract({ ...job, input: CONVERSATIONS, out, onProgress });
  const tokens = sum((await readActivations(out, "tokens", 0)).lengths);
  expect(notices).toEqual([[expect.stringContaining(`Storing ${tokens} tokens at 2 layers takes`), false]]);

  const { disk, notes } = await dryRun({ ...job, input: CONVERSATIONS });
  expect(notes).toContain(notices[0][0]);
  expect(disk / sum(shardsOf(out).map((file) => statSync(file).size))).toBeCloseTo(1, 0.7);

  const sampled = await dryRun({ ...job, input: study(["Name a fruit."]) });
  expect(sampled.notes[0]).toMatch(/^Storing up to 24 tokens at 2 layers takes up to 6.14 kB of disk/);
});

test.for([
  [{}, /no "lengths" metadata/],
  [{ lengths: "[2, 2]" }, /F32 \[4, hidden\], a row for each token that "lengths" counts/],
  [{ lengths: "[5, 0]" }, /at least one token/],
  [{ lengths: "[5]" }, /one number for each of the 2 ids/],
])("a shard of tokens with the metadata %j is refused", async ([metadata, message]) => {
  const folder = scratch({
    "manifest.json": JSON.stringify({ format: 1, checkpoint: { name: "theirs" } }),
    "transcripts.jsonl": jsonl(["a", "b"].map((id) => ({ id, messages: [{ role: "user", content: id }] }))),
  });
  const tensors = new Map([["tokens.1", { shape: [5, 2], values: new Float32Array(10) }]]);
  await writeSafetensors(join(folder, "rows.safetensors"), tensors, { ids: '["a", "b"]', ...metadata });
  await expect(openStore(folder)).rejects.toThrow(message);
});
