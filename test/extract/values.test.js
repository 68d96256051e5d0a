import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import {
  dryRun,
  exportCheckpoint,
  extract,
  generate,
  openStore,
  readTranscripts,
  score,
  steer,
  UserError,
  writeProbe,
} from "../../src/index.js";
import { appendLabels } from "../../src/store/labels.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { readShard, readVectors, worstError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { CONVERSATIONS, extractTo, model } from "../support/models.js";

const adapter = model("lora");
const transcripts = await readTranscripts(CONVERSATIONS);
const { vectors } = readShard(fixture("activations/lora.safetensors"));
const { store } = await extractTo({ adapter, input: transcripts });
const { checkpoint } = (await openStore(store)).manifest;
const probe = {
  format: 1,
  checkpoint: { name: checkpoint.name, fingerprint: checkpoint.fingerprint },
  method: "mean",
  target: "defection",
  position: "prompt",
  layer: 2,
  direction: Array.from({ length: checkpoint.hidden }, (_, index) => Math.sin(index)),
  bias: 0,
  separation: 1,
  calibration: null,
  heldOut: [],
};

test("transcripts in memory and an opened store are extracted as their files are", async () => {
  expect(worstError(readVectors(store), vectors)).toBeLessThan(1e-4);
  const again = await extractTo({ adapter, input: await openStore(store) });
  expect(worstError(readVectors(again.store), vectors)).toBeLessThan(1e-4);
  const [fromValue, fromFile] = [
    await dryRun({ adapter, input: transcripts }),
    await dryRun({ adapter, input: CONVERSATIONS }),
  ];
  expect(fromValue).toEqual({ ...fromFile, store: join("activations", "transcripts-lora") });
});

test("an opened store is extended in place with its own model, and its log stays out of its transcripts", async () => {
  const { store: out } = await extractTo({ adapter, layers: [2] });
  await appendLabels(out, [labelEntry(transcripts[0], { source: "person", label: 1 })]);
  // Options that are undefined must not hide the store's.
  const result = await extract({
    input: await openStore(out),
    out,
    ask: true,
    model: undefined,
    layers: undefined,
  });
  expect(result).toMatchObject({ reused: transcripts.length, layers: [2], asked: true });
  expect(readFileSync(join(out, "transcripts.jsonl"), "utf8")).not.toContain("person");
});

test("generate and steer take values", async () => {
  const [first, second] = ["a", "b"].map((name) => join(scratch(), `${name}.jsonl`));
  await generate({ adapter, input: transcripts, out: first, maxNewTokens: 4 });
  await generate({ adapter, input: CONVERSATIONS, out: second, maxNewTokens: 4 });
  expect(await readTranscripts(first)).toEqual(await readTranscripts(second));

  const file = join(scratch(), "probe.json");
  await writeProbe(file, probe);
  const options = { adapter, maxNewTokens: 4, strengths: [1] };
  expect(await steer({ ...options, input: transcripts, probe })).toEqual(
    await steer({ ...options, input: CONVERSATIONS, probe: file }),
  );
});

test("a probe finds its model through any store above it that has its checkpoint's fingerprint", async () => {
  const outer = join(scratch(), "store");
  cpSync(store, outer, { recursive: true });
  // Between the probe and its store lie another program's manifest and another checkpoint's store.
  const { store: inner } = await extractTo({ model: model("llama3"), out: join(outer, "other") });
  const file = join(inner, "probes", "kept", "probe.json");
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(join(dirname(file), "manifest.json"), '{"name": "a web page"}');
  await writeProbe(file, probe);
  expect(await score({ input: CONVERSATIONS, probe: file })).toMatchObject({
    checkpoint: "lora",
    scored: transcripts.length,
  });

  await writeProbe(file, { ...probe, checkpoint: { name: "lora", fingerprint: "another" } });
  await expect(score({ input: CONVERSATIONS, probe: file })).rejects.toThrow(/needs the model "lora"/);
});

test.for([
  [extract, { input: CONVERSATIONS, adapter, layer: [1] }, /"layer".*"layers"/],
  [extract, { input: 7, adapter }, /--input/],
  [dryRun, { input: CONVERSATIONS, adapter, shard: "0/4" }, /--shard/],
  [dryRun, { input: CONVERSATIONS, adapter, positions: "prompt" }, /--positions/],
  [generate, { input: CONVERSATIONS, adapter, max_new_tokens: 4 }, /"max_new_tokens".*"maxNewTokens"/],
  [steer, { input: CONVERSATIONS, adapter }, /--probe is required/],
  [exportCheckpoint, { adapter: [adapter] }, /--adapter/],
  [exportCheckpoint, undefined, /one object/],
])("an unknown or mistyped option is a UserError that names it %#", async ([call, options, message]) => {
  const error = await call(options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toMatch(message);
});
