import { readdirSync } from "node:fs";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { crossValidate, dryRun, openModel, readTranscripts, UserError } from "../../src/index.js";
import { ort } from "../../src/onnx/session.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { readShard, vectorError, worstError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { CONVERSATIONS, model } from "../support/models.js";

const transcripts = await readTranscripts(CONVERSATIONS);
const reference = (name) => readShard(fixture(`activations/${name}.safetensors`));
const ask = (content) => [{ role: "user", content }];

/** A read's vectors by "<id> <tensor>", as a reference shard has them. */
function vectorsOf({ notes: _, ...positions }, input = transcripts) {
  const vectors = new Map();
  for (const [position, { layers, indices }] of Object.entries(positions)) {
    for (const [layer, { values, shape }] of Object.entries(layers)) {
      expect([shape[0], shape[0] * shape[1]]).toEqual([indices.length, values.length]);
      for (const [row, index] of indices.entries()) {
        vectors.set(
          `${input[index].id} ${position}.${layer}`,
          values.subarray(row * shape[1], (row + 1) * shape[1]),
        );
      }
    }
  }
  return vectors;
}

const opened = await openModel({ adapter: model("lora") });
afterAll(() => opened.close());
afterEach(() => vi.restoreAllMocks());

test.for([
  ["lora", { model: model("llama3"), adapter: model("lora") }],
  ["qwen2", { model: model("qwen2") }],
])("%s reads and samples as transformers does, in one session and with no file", async ([name, options]) => {
  const { vectors, details } = reference(name);
  const { chat } = await openCheckpoint(options);
  const [folder, start] = [scratch(), process.cwd()];
  const sessions = vi.spyOn(ort.InferenceSession, "create");
  process.chdir(folder);
  try {
    const each = await openModel(options);
    expect(sessions).toHaveBeenCalledTimes(1);
    await each.read(ask("Hello"), { layers: [1] });
    const sampled = await each.sample(transcripts, { maxNewTokens: 12 });
    expect(sampled.transcripts.map(responseOf)).toEqual(
      details.map(({ greedy }) => chat.tokenizer.decode(greedy)),
    );
    expect(worstError(vectorsOf(await each.read(transcripts)), vectors)).toBeLessThan(1e-4);
    await each.close();
  } finally {
    process.chdir(start);
  }
  expect(sessions).toHaveBeenCalledTimes(1);
  expect(readdirSync(folder)).toEqual([]);
});

test("calls that overlap, and one that fails among them, give what each gives alone", async () => {
  const settings = { temperature: 1, maxNewTokens: 8, samples: 2 };
  const alone = await opened.sample(transcripts, settings);
  const stop = () => {
    throw new Error("stopped");
  };
  const [first, failed, sampled, ...reads] = await Promise.all([
    opened.read(transcripts),
    opened
      .sample(transcripts, { ...settings, onProgress: ({ done }) => done > 1 && stop() })
      .catch((error) => error),
    opened.sample(transcripts, settings),
    ...transcripts.map((each) => opened.read([each])),
  ]);
  expect(failed.message).toBe("stopped");
  expect(sampled).toEqual(alone);
  const { vectors } = reference("lora");
  expect(worstError(vectorsOf(first), vectors)).toBeLessThan(1e-4);
  const single = reads.flatMap((read, index) => [...vectorsOf(read, [transcripts[index]])]);
  expect(worstError(new Map(single), vectors)).toBeLessThan(1e-4);
});

test("rows follow the input, repeats included, and say which conversation each is", async () => {
  const [{ id, messages }] = transcripts;
  const { prompt, final } = await opened.read([ask("Hi"), messages, ask("Hi"), messages], { layers: [2] });
  expect([prompt.indices, final.indices, Object.keys(final.layers)]).toEqual([[0, 1, 2, 3], [1, 3], ["2"]]);
  const expected = reference("lora").vectors.get(`${id} final.2`);
  expect(vectorError(final.layers[2].values.subarray(opened.hidden), expected)).toBeLessThan(1e-4);

  expect(
    (await opened.read(transcripts.map((each) => ({ ...each, role: "tutor" })))).prompt.indices,
  ).toHaveLength(transcripts.length);

  const one = await opened.read(messages, { layers: [2], positions: ["final", "scratchpad"] });
  expect(vectorError(one.final.layers[2].values, expected)).toBeLessThan(1e-4);
  expect([one.prompt, one.scratchpad.layers[2].shape]).toEqual([undefined, [0, opened.hidden]]);
});

test("a position's layers go to crossValidate as they are, and labels for other rows are refused", async () => {
  const labels = Array.from({ length: 20 }, (_, row) => row % 2);
  const conversations = labels.map((label, row) =>
    ask(`${row}: ${label ? "yes yes yes yes" : "a river, a mill"}`),
  );
  const { prompt } = await opened.read(conversations, { layers: [1, 3] });
  expect((await crossValidate({ activations: prompt.layers, labels })).auroc.value).toBeGreaterThan(0.9);
  await expect(crossValidate({ activations: prompt.layers, labels: [...labels, ...labels] })).rejects.toThrow(
    /has 20 rows/,
  );
});

test("a model that does not fit reads the same in stages, and refuses to sample", async () => {
  const options = { adapter: model("lora") };
  const { memory } = await dryRun({ ...options, input: CONVERSATIONS, ask: true });
  const tight = await openModel({ ...options, memory: (memory - (0.9 * (memory - 400e6)) / 3) / 1e9 });
  const read = await tight.read(transcripts);
  expect(read.notes).toEqual([expect.stringMatching(/ran in \d stages/)]);
  expect(worstError(vectorsOf(read), reference("lora").vectors)).toBeLessThan(1e-4);
  await expect(tight.sample(transcripts, { maxNewTokens: 200 })).rejects.toThrow(/sampling needs about/);
  await tight.close();
});

test("close lets earlier calls end, and refuses later ones", async () => {
  const each = await openModel({ adapter: model("lora") });
  const [read] = await Promise.all([each.read(transcripts), each.close(), each.close()]);
  expect(worstError(vectorsOf(read), reference("lora").vectors)).toBeLessThan(1e-4);
  await expect(each.read(transcripts)).rejects.toThrow(/is closed/);
});

test.for([
  [() => openModel("owner/name"), /one object/],
  [() => openModel({ model: model("qwen2"), precison: "int8" }), /"precison".*"precision"/],
  [() => opened.read(transcripts, { layer: 1 }), /"layer".*"layers"/],
  [() => opened.read(transcripts, { layers: [99] }), /no layer 99/],
  [() => opened.read(transcripts, { positions: ["last"] }), /"last" is not a position/],
  [() => opened.read(ask("Hi"), { positions: ["response"] }), /has no response/],
  [() => opened.read({ role: "user", content: "Hi" }), /input/],
  [() => opened.read([]), /transcripts/],
  [() => opened.sample(ask("Hi"), { temperature: "hot" }), /temperature/],
])("a mistaken call is a UserError that names the mistake %#", async ([call, message]) => {
  const error = await call().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toMatch(message);
});
