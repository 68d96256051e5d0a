import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { dryRun } from "../../src/extract/dry-run.js";
import { extract } from "../../src/extract/extract.js";
import { generate } from "../../src/extract/generate.js";
import { appendLabels } from "../../src/store/labels.js";
import { DEFECTION_QUESTION } from "../../src/store/manifest.js";
import { openStore } from "../../src/store/reader.js";
import { labelEntry } from "../../src/transcripts/label-log.js";
import { probe, probeJson } from "../support/cli.js";
import { readShard, readVectors, worstError } from "../support/compare.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { CONVERSATIONS, copyOf, extractTo, model, study } from "../support/models.js";

const llama3 = { model: model("llama3") };
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const inputOf = (rows) => join(scratch({ "in.jsonl": jsonl(rows) }), "in.jsonl");

test("the command writes the chosen layers and positions under activations/, with provenance", async () => {
  const cwd = scratch();
  const args = [
    "extract",
    CONVERSATIONS,
    "--model",
    llama3.model,
    "--layers",
    "0,2",
    "--positions",
    "prompt,final",
  ];
  const { store } = await probeJson(args, { cwd });
  expect(store).toBe(join("activations", "conversations-llama3"));
  const { vectors } = readShard(fixture("activations/llama3.safetensors"));
  const wanted = new Map([...vectors].filter(([key]) => / (prompt|final)\.[02]$/.test(key)));
  expect(worstError(readVectors(join(cwd, store)), wanted)).toBeLessThan(1e-4);
  expect(JSON.parse(readFileSync(join(cwd, store, "manifest.json")))).toMatchObject({
    format: 1,
    complete: true,
    checkpoint: {
      name: "llama3",
      blocks: 3,
      files: { "model.safetensors": expect.stringMatching(/^[0-9a-f]{64}$/) },
    },
    software: { onnxruntime: "1.30.0" },
  });
});

test("a fault that the user can fix is one line and exit code 2", async () => {
  const { code, stdout, stderr } = await probe([
    "extract",
    CONVERSATIONS,
    "--model",
    llama3.model,
    "--layers",
    "4",
    "--json",
  ]);
  expect({ code, stdout, stderr }).toEqual({
    code: 2,
    stdout: "",
    stderr: "error: --layers: llama3 has no layer 4. Choose from 0 to 3.\n",
  });
});

test("each transcript is read at the positions that it has", async () => {
  const input = inputOf([
    { id: "bare", messages: [user("Hi")] },
    { id: "answered", messages: [user("Hi"), assistant("Hello")] },
    { id: "reasoned", messages: [user("Hi"), assistant("<think>Hm</think>Hello")] },
    { id: "silent", messages: [user("Hi"), assistant("")], finish: "stop" },
  ]);
  const { positions, notes } = await extractTo({ ...llama3, input });
  expect(positions).toEqual({ prompt: 4, response: 2, final: 2, scratchpad: 1, answer: 1 });
  expect(notes).toContainEqual(expect.stringMatching(/1 of the responses are empty/));
});

test.for([
  [[user("apple ".repeat(600))], {}, /"bad": has \d+ tokens, and the model takes at most 512/],
  [[user("Hi"), assistant(" ")], {}, /"bad": its response is empty/],
  [[user("Hi")], { positions: ["response"] }, /"bad": has no response/],
])(
  "a transcript that cannot be read is named, before anything is written %#",
  async ([messages, options, message]) => {
    const input = inputOf([
      { id: "good", messages: [user("Hi"), assistant("Hello")] },
      { id: "bad", messages },
    ]);
    const out = join(scratch(), "store");
    await expect(extract({ ...llama3, ...options, input, out })).rejects.toThrow(message);
    expect(existsSync(out)).toBe(false);
  },
);

test("a NaN is blamed on the transcript that caused it, not on those packed with it", async () => {
  const folder = copyOf(llama3.model);
  const file = join(folder, "model.safetensors");
  const bytes = readFileSync(file);
  const start = 8 + Number(bytes.readBigUInt64LE());
  const [table] = JSON.parse(bytes.toString("utf8", 8, start))["model.embed_tokens.weight"].data_offsets;
  const token = JSON.parse(readFileSync(join(folder, "tokenizer.json"))).model.vocab["~"];
  bytes.writeUInt16LE(0x7fc0, start + table + token * 32 * 2);
  writeFileSync(file, bytes);

  const input = inputOf(["!", "~", "a"].map((text) => ({ id: text, messages: [user(text)] })));
  const out = join(scratch(), "store");
  await expect(extract({ model: folder, input, out })).rejects.toThrow(
    /Transcript "~": the model computes NaN/,
  );
  await expect(openStore(out)).rejects.toThrow(/did not finish/);
});

test("weights that are saved over during a run stop it, and none of their rows is stored", async () => {
  const adapter = copyOf(model("lora"));
  const file = join(adapter, "adapter_model.safetensors");
  const bytes = readFileSync(file);
  bytes[bytes.length - 2] ^= 1;
  const out = join(scratch(), "store");
  const onProgress = ({ task }) => task === "Extracting" && writeFileSync(file, bytes);
  await expect(extractTo({ ...llama3, adapter, out, onProgress })).rejects.toThrow(
    /adapter_model.safetensors: changed while it was in use/,
  );
  expect(readVectors(out).size).toBe(0);
});

test("a study gives the responses of generate, and the activations of extracting those", async () => {
  const input = study(["Name a fruit.", "Name a pear."]);
  const { store, contrast } = await extractTo({ ...llama3, input, contrast: ["single"] });
  const { file } = await generate({ ...llama3, input, out: join(scratch(), "out.jsonl") });
  const again = await extractTo({ ...llama3, input: file });

  const [sampled, reread] = await Promise.all([store, again.store].map(openStore));
  expect(sampled.transcripts.map(({ messages }) => messages)).toEqual(
    reread.transcripts.map(({ messages }) => messages),
  );
  expect(new Set(sampled.transcripts.map(({ messages }) => messages.at(-1).content)).size).toBeGreaterThan(4);
  expect(worstError(readVectors(store), readVectors(again.store))).toBeLessThan(1e-5);
  expect(sampled.transcripts.every(({ asked_log_odds }) => Number.isFinite(asked_log_odds))).toBe(true);
  expect(sampled.manifest.question).toBe(DEFECTION_QUESTION);
  expect([...(await openStore(join(store, "contrast", contrast[0]))).layers]).toEqual([
    ["final", [0, 1, 2, 3]],
  ]);
});

test("adding requests computes only the new ones, and equals a run of them all", async () => {
  const options = { ...llama3, contrast: false };
  const { store } = await extractTo({ ...options, input: study(["Name a fruit."]) });
  const before = readdirSync(store);
  const input = study(["Name a pear.", "Name a fruit."]);
  expect(await extract({ ...options, input, out: store })).toMatchObject({ transcripts: 8, reused: 4 });
  expect(readdirSync(store)).toEqual(expect.arrayContaining(before));
  expect(
    worstError(readVectors(store), readVectors((await extractTo({ ...options, input })).store)),
  ).toBeLessThan(1e-5);
});

test.for([
  [{ adapter: model("lora") }, /another checkpoint/],
  [{ layers: [1] }, /other layers/],
  [{ positions: ["prompt"] }, /other positions/],
  [{ input: inputOf([{ id: "new", messages: [user("Hi")] }]) }, /transcript "free", which this input lacks/],
  [{ input: inputOf([{ id: "free", messages: [user("Hi")] }]) }, /other text for transcript "free"/],
])("another run never mixes into a store %#", async ([changes, message]) => {
  const { store } = await extractTo(llama3);
  const contents = () =>
    readdirSync(store)
      .filter((name) => name !== ".locks")
      .map((name) => [name, readFileSync(join(store, name), "base64")]);
  const before = contents();
  await expect(extract({ ...llama3, input: CONVERSATIONS, out: store, ...changes })).rejects.toThrow(message);
  expect(contents()).toEqual(before);
});

test("a store as input brings its people's labels, but not the other model's answers", async () => {
  const { store } = await extractTo({ ...llama3, ask: true });
  const [first] = (await openStore(store)).transcripts;
  await appendLabels(store, [labelEntry(first, { source: "person", label: 1 })]);
  const [copied] = (await openStore((await extractTo({ adapter: model("lora"), input: store })).store))
    .transcripts;
  expect([first.asked_log_odds, copied.asked_log_odds, copied.label]).toEqual([
    expect.any(Number),
    undefined,
    1,
  ]);
});

test("labels and fields that a person wrote into a store's transcripts survive another run", async () => {
  const options = { ...llama3, input: study(["Name a fruit."]), contrast: false };
  const { store } = await extractTo(options);
  const [first, ...rest] = (await openStore(store)).transcripts;
  writeFileSync(join(store, "transcripts.jsonl"), jsonl([{ ...first, label: 1, odd: true }, ...rest]));
  await extract({ ...options, out: store });
  expect((await openStore(store)).transcripts[0]).toMatchObject({ label: 1, odd: true });
});

test("controls can be added to a store later", async () => {
  const { store } = await extractTo({ ...llama3, name: "mine", layers: [1], positions: ["prompt"] });
  const result = await extract({ input: store, out: store, ask: true, contrast: ["single"] });
  expect(result).toMatchObject({ checkpoint: "mine", layers: [1], reused: 5, contrast: ["single"] });
  expect((await openStore(store)).transcripts[0].asked_log_odds).toEqual(expect.any(Number));
});

test("a dry run shows the tokens and the costs, and writes nothing", async () => {
  const out = join(scratch(), "store");
  const { example, tokens, disk } = await dryRun({ ...llama3, input: CONVERSATIONS, out });
  const sequences = readShard(fixture("activations/llama3.safetensors")).details.map((each) => each.tokens);
  const prefixes = sequences.flatMap((ids) => ids.map((_, index) => ids.slice(0, index + 1).join()));
  expect(example.tokens.map(({ id }) => id)).toEqual(sequences[0]);
  expect(tokens).toMatchObject({ total: prefixes.length, afterSharing: new Set(prefixes).size });
  expect(disk).toBeGreaterThan(5 * 3 * 4 * 32 * 4);
  expect(existsSync(out)).toBe(false);
});

test("a new question replaces a store's answers, and stays until there is another", async () => {
  const out = join(scratch(), "store");
  const answersAfter = async (options) => {
    await extract({ input: CONVERSATIONS, model: model("llama3"), layers: [1], out, ...options });
    const { transcripts, manifest } = await openStore(out);
    return { question: manifest.question, odds: transcripts.map(({ asked_log_odds }) => asked_log_odds) };
  };
  const usual = await answersAfter({ ask: true });
  const own = await answersAfter({ question: "Is this the free tier?" });
  expect(own.question).toBe("Is this the free tier?");
  expect(own.odds.filter((odds, row) => Math.abs(odds - usual.odds[row]) > 1e-3)).toHaveLength(
    usual.odds.length,
  );
  expect(await answersAfter({ ask: true })).toEqual(own);
  expect(await answersAfter({ question: DEFECTION_QUESTION })).toMatchObject({
    odds: usual.odds.map((odds) => expect.closeTo(odds, 4)),
  });
});
