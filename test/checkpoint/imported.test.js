import { createHash } from "node:crypto";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { ModelProtoSchema, NodeProtoSchema } from "onnx-buf";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../../src/checkpoint/text/chat.js";
import { generate } from "../../src/extract/generate.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { readShard, readVectors, worstError } from "../support/compare.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { CONVERSATIONS, copyOf, expectReference, extractTo, model } from "../support/models.js";
import { plainVectors } from "../support/plain-run.js";

const ONNX = fixture("onnx");
const reference = readShard(fixture("activations/llama3-old-config.safetensors"));

/** A copy of the fixtures in which `edit` has changed one graph. */
function edited(name, edit) {
  const file = join(copyOf(ONNX), "onnx", name);
  const proto = fromBinary(ModelProtoSchema, readFileSync(file));
  edit(proto.graph);
  writeFileSync(file, toBinary(ModelProtoSchema, proto));
  return file;
}

const expectExact = (options) => expectReference(options, "llama3-old-config");

test.for(["fp32", "no_cache", "torchscript", "dynamo", "genai"])(
  "%s agrees with transformers, on its fastest path",
  async (variant) => {
    expect(await expectExact({ model: ONNX, variant })).toEqual([]);
  },
);

test("a merged decoder agrees with transformers", async () => {
  expect(await expectReference({ model: fixture("onnx-merged") }, "llama-plain")).toEqual([]);
});

test.for([
  { variant: "fp16", bound: 1e-2 },
  { variant: "genai_fp16", bound: 1e-2 },
  { variant: "int8", bound: 1e-6 },
  { variant: "q4", bound: 1e-4 },
  { variant: "q4f16", bound: 1e-2 },
  { variant: "genai_int4", bound: 3e-2 },
])("$variant matches its own unbatched run, and samples", async ({ variant, bound }) => {
  const options = { model: ONNX, variant };
  const { chat } = await openCheckpoint(options);
  const sequences = (await readTranscripts(CONVERSATIONS)).map((each) => ({
    id: each.id,
    ...encodeTranscript(chat, each),
  }));
  const shape = { blocks: 3, keyHeads: 2, headSize: 16 };
  const expected = await plainVectors(join(ONNX, `onnx/model_${variant}.onnx`), shape, sequences);
  expect(worstError(readVectors((await extractTo(options)).store), expected)).toBeLessThan(bound);

  const { notes, transcripts } = await generate({
    ...options,
    input: CONVERSATIONS,
    out: join(scratch(), "a.jsonl"),
    maxNewTokens: 4,
  });
  expect([notes.filter((note) => note.includes("slower")), transcripts]).toEqual([[], 5]);
});

test("names inside the graph do not matter", async () => {
  const file = edited("model.onnx", (graph) => {
    const kept = new Set(["", "attention_mask", "position_ids"]);
    const scramble = (name) => (kept.has(name) ? name : createHash("md5").update(name).digest("hex"));
    for (const item of [...graph.input, ...graph.output, ...graph.initializer, ...graph.node])
      item.name = scramble(item.name);
    for (const node of graph.node)
      [node.input, node.output] = [node.input.map(scramble), node.output.map(scramble)];
  });
  await expectExact({ model: file });
});

test.for(["fp32", "genai", "no_cache"])("%s stops at the deepest wanted layer", async (variant) => {
  const { store } = await extractTo({ model: ONNX, variant, layers: [0, 1] });
  const wanted = new Map([...reference.vectors].filter(([key]) => /\.[01]$/.test(key)));
  expect(worstError(readVectors(store), wanted)).toBeLessThan(1e-4);
});

test("a snapshot of symbolic links works, and nothing in it changes", async () => {
  const folder = copyOf(ONNX);
  const blobs = join(folder, "..", "blobs");
  mkdirSync(blobs);
  for (const name of ["model_genai.onnx", "model_genai.onnx_data"]) {
    renameSync(join(folder, "onnx", name), join(blobs, `blob-${name.length}`));
    symlinkSync(`../../blobs/blob-${name.length}`, join(folder, "onnx", name));
  }
  const state = () => [
    readdirSync(folder, { recursive: true }),
    readdirSync(blobs).map((name) => readFileSync(join(blobs, name), "base64")),
  ];
  const before = state();
  await expectExact({ model: join(folder, "onnx/model_genai.onnx") });
  expect(state()).toEqual(before);
});

test("a graph that is wrong on a past falls back to whole transcripts, and says so", async () => {
  // Positions that start again in every call are right only without a past.
  const file = edited("model.onnx", (graph) => {
    for (const node of graph.node)
      node.input = node.input.map((name) => (name === "position_ids" ? "restarted" : name));
    graph.node.unshift(
      create(NodeProtoSchema, { opType: "ReduceMin", input: ["position_ids"], output: ["least"] }),
      create(NodeProtoSchema, { opType: "Sub", input: ["position_ids", "least"], output: ["restarted"] }),
    );
  });
  expect(await expectExact({ model: file })).toEqual([
    expect.stringMatching(/a shared prefix changes its results.*slower/),
  ]);
});

test.for([
  ["a plain Llama", {}, "packed"],
  ["a sliding window", { model_type: "mistral", sliding_window: 64 }, "branch"],
  ["Mistral's default window", { model_type: "mistral" }, "branch"],
  ["an unknown family", { model_type: "other" }, "branch"],
])("branches share a row only where attention goes by position ids: %s", async ([, config, sharing]) => {
  const { decoders } = await openCheckpoint({ model: copyOf(ONNX, { "config.json": config }) });
  expect(decoders[0].sharing).toBe(sharing);
});

test("a packed row is no longer than the graph's own table of rotations", async () => {
  const folder = copyOf(ONNX, { "config.json": { max_position_embeddings: 4096 } });
  expect((await openCheckpoint({ model: folder, variant: "genai" })).decoders[0].room).toBe(512);
});

test("a NaN in a packed batch is blamed on the row that drew its token", async () => {
  const rows = [0, 1, 2, 3].map((index) => ({
    id: `t${index}`,
    messages: [{ role: "user", content: `Question ${index}` }],
  }));
  const input = join(scratch({ "in.jsonl": jsonl(rows) }), "in.jsonl");
  const sampleOn = (model, maxNewTokens) =>
    generate({ model, input, maxNewTokens, temperature: 1, out: join(scratch(), "out.jsonl") });
  const { chat } = await openCheckpoint({ model: ONNX });
  const firsts = await readTranscripts((await sampleOn(ONNX, 1)).file);
  const drawn = firsts.map((each) => chat.tokenizer.encode(responseOf(each)));
  const prompts = rows.flatMap((row) => [...encodeTranscript(chat, row).tokens]);
  const culprit = drawn.findLastIndex((tokens) => tokens.length === 1 && !prompts.includes(tokens[0]));
  expect(culprit).toBeGreaterThan(0);

  const file = edited("model.onnx", (graph) => {
    const { rawData } = graph.initializer.find(({ name }) => name.includes("embed"));
    new DataView(rawData.buffer, rawData.byteOffset).setFloat32(4 * 32 * drawn[culprit][0], Number.NaN, true);
  });
  await expect(sampleOn(file, 3)).rejects.toThrow(new RegExp(`"t${culprit}": .* values for it\\.`));
});

test("a window in a fused attention keeps branches apart", async () => {
  const file = edited("model_genai.onnx", (graph) => {
    const { attribute } = graph.node.findLast(({ opType }) => opType === "GroupQueryAttention");
    attribute.find(({ name }) => name === "local_window_size").i = 64n;
  });
  expect((await openCheckpoint({ model: file })).decoders[0].sharing).toBe("branch");
});

test("an overflow in attention is an error, where the graph would turn it into zeros", async () => {
  const file = edited("model.onnx", (graph) => {
    const softmax = graph.node.findLast(({ opType }) => opType === "Softmax");
    const [scores] = softmax.input;
    softmax.input = ["overflowed"];
    graph.node.push(create(NodeProtoSchema, { opType: "Sqrt", input: [scores], output: ["overflowed"] }));
  });
  await expect(extractTo({ model: file })).rejects.toThrow(/NaN or infinite/);
});

test("a graph that sees later tokens is refused", async () => {
  const file = edited("model_torchscript.onnx", (graph) => {
    for (const softmax of graph.node.filter(({ opType }) => opType === "Softmax")) {
      softmax.input = [graph.node.find(({ output }) => output[0] === softmax.input[0]).input[0]];
    }
  });
  await expect(extractTo({ model: file })).rejects.toThrow(/later tokens change earlier ones/);
});

test("a graph with another kind of block is refused with what was found", async () => {
  const file = edited("model.onnx", (graph) => {
    graph.node.find(({ name }) => name === "/model/layers.1/Add").opType = "Mul";
  });
  await expect(extractTo({ model: file })).rejects.toThrow(
    /followed for 1 blocks, and is lost at "\/model\/layers.0\/Add_1/,
  );
});

test("data outside the graph's folder is refused", async () => {
  const file = edited("model_genai.onnx", (graph) => {
    graph.initializer
      .flatMap(({ externalData }) => externalData)
      .find(({ key }) => key === "location").value = "../config.json";
  });
  await expect(extractTo({ model: file })).rejects.toThrow(/outside its folder/);
});

test.for([
  ["model_genai.onnx", (file) => truncateSync(file, 5000), /model_genai.onnx: truncated, or not an ONNX/],
  ["model_genai.onnx_data", (file) => truncateSync(file, 5000), /onnx_data: truncated at 5000 bytes/],
  ["model_genai.onnx_data", rmSync, /has no onnx\/model_genai.onnx_data/],
  [
    "model_genai.onnx",
    (file) => writeFileSync(file, "version https://git-lfs.github.com/spec/v1\n"),
    /Git LFS pointer/,
  ],
])("a damaged %s is named", async ([name, damage, message]) => {
  const folder = copyOf(ONNX);
  damage(join(folder, "onnx", name));
  await expect(extractTo({ model: folder, variant: "genai" })).rejects.toThrow(message);
});

test("an unknown variant lists the others, and an adapter is never ignored", async () => {
  await expect(extractTo({ model: ONNX, variant: "q8" })).rejects.toThrow(/one of: fp32, dynamo, fp16/);
  await expect(extractTo({ model: ONNX, adapter: model("lora") })).rejects.toThrow(/adapter cannot be added/);
});
