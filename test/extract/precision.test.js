import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Matrix } from "ml-matrix";
import { expect, test } from "vitest";
import { Products } from "../../src/checkpoint/graph/products.js";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { addition } from "../../src/checkpoint/run/edits.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { Engine } from "../../src/extract/engine/engine.js";
import { DataType, emptyModel, GraphBuilder } from "../../src/onnx/graph-builder.js";
import { floatTensor, openSession } from "../../src/onnx/session.js";
import { probe, probeJson } from "../support/cli.js";
import { readShard, readVectors, vectorError, worstError } from "../support/compare.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { CONVERSATIONS, model } from "../support/models.js";
import { SOFTWARE_VULKAN, skipWebGpu } from "../support/vulkan.js";

const { vectors, details } = readShard(fixture("activations/lora.safetensors"));
const lora = ["--model", model("llama3"), "--adapter", model("lora")];

test.for([
  { precision: "int8", least: 1e-4, most: 0.1 },
  { precision: "int4", least: 1e-2, most: 0.9 },
])(
  "$precision is near the exact result, is recorded, and does not depend on batch mates",
  async ({ precision, least, most }) => {
    const first = readFileSync(CONVERSATIONS, "utf8").split("\n")[0];
    const cwd = scratch({ "one.jsonl": jsonl([JSON.parse(first)]) });
    const run = async (input) =>
      join(cwd, (await probeJson(["extract", input, ...lora, "--precision", precision], { cwd })).store);
    const store = await run(CONVERSATIONS);
    const error = worstError(readVectors(store), vectors);
    expect(error).toBeGreaterThan(least);
    expect(error).toBeLessThan(most);
    expect(JSON.parse(readFileSync(join(store, "manifest.json"))).settings.precision).toBe(precision);
    expect(readdirSync(join(cwd, "checkpoints"))).toEqual([expect.stringMatching(`^${precision}-`)]);

    const alone = readVectors(await run("one.jsonl"));
    expect(
      worstError(new Map([...readVectors(store)].filter(([key]) => alone.has(key))), alone),
    ).toBeLessThan(1e-4);
    expect((await probe(["extract", CONVERSATIONS, ...lora, "--out", store], { cwd })).stderr).toMatch(
      /another checkpoint/,
    );
  },
);

test("the graph for GPUs, run on the CPU, is exact in fp32 and close in fp16", async () => {
  const { rebuild } = await openCheckpoint({ model: model("llama3"), adapter: model("lora") });
  const { tokens } = details[0];
  const sequence = {
    tokens: Int32Array.from(tokens),
    spans: [{ start: tokens.length - 1, end: tokens.length }],
  };
  async function errorAt(precision) {
    const runtime = await openRuntime(rebuild({ precision, device: "webgpu" }), { layers: [3] });
    const { value } = await new Engine(runtime).walk([{ sequence, shared: 0 }]).next();
    return vectorError(value.means[0], vectors.get("free final.3"));
  }
  expect(await errorAt("fp32")).toBeLessThan(1e-5);
  expect(await errorAt("fp16")).toSatisfy((error) => error > 1e-5 && error < 1e-2);
});

test("Gemma's residual stream may pass fp16's largest number, as Gemma 3's does", async () => {
  const { rebuild } = await openCheckpoint({ model: model("gemma3") });
  const massive = Float32Array.from({ length: 32 }, (_, channel) => (channel === 7 ? 1e5 : 0));
  const sequence = {
    tokens: Int32Array.from(details[0].tokens),
    spans: [],
    wantsLogits: true,
    edits: [addition({ layer: 1, start: 0, end: 1 }, massive)],
  };
  async function logitsAt(precision) {
    const runtime = await openRuntime(rebuild({ precision, device: "webgpu" }), {
      logits: true,
      editAt: [1],
    });
    return (await new Engine(runtime).walk([{ sequence, shared: 0 }]).next()).value.logits;
  }
  expect(vectorError(await logitsAt("fp16"), await logitsAt("fp32"))).toBeLessThan(1e-2);
});

test("an fp16 product that is added up in runs is the same product", async () => {
  const [rows, inputs, outputs] = [3, 768, 5];
  const wave = (length, step) => Float32Array.from({ length }, (_, index) => Math.sin(step * index * index));
  const [x, weight] = [wave(rows * inputs, 1), wave(outputs * inputs, 2)];
  const proto = emptyModel();
  const graph = new GraphBuilder(proto.graph);
  const products = new Products(graph, { precision: "fp16", device: "webgpu" });
  const linear = { weight: graph.floats(weight, [outputs, inputs]), outputs, inputs };
  graph.output("y", products.of(graph.input("x", DataType.FLOAT), linear));
  const { y } = await (await openSession(proto)).run({ x: floatTensor(x, [rows, inputs]) });
  const expected = Matrix.from1DArray(rows, inputs, x).mmul(
    Matrix.from1DArray(outputs, inputs, weight).transpose(),
  );
  expect(vectorError(y.data, expected.to1DArray())).toBeLessThan(2e-3);
});

test.skipIf(skipWebGpu)("WebGPU agrees with transformers", async () => {
  const options = { cwd: scratch(), env: SOFTWARE_VULKAN };
  const { store } = await probeJson(["extract", CONVERSATIONS, ...lora, "--device", "webgpu"], options);
  expect(worstError(readVectors(join(options.cwd, store)), vectors)).toBeLessThan(1e-3);
});

test.skipIf(skipWebGpu).for(["int8", "int4"])(
  "a device is checked against the same %s weights, however far those lie from exact",
  async (precision) => {
    const options = { cwd: scratch(), env: SOFTWARE_VULKAN };
    const on = async (device) => {
      const flags = [
        "--model",
        model("qwen2"),
        "--precision",
        precision,
        "--device",
        device,
        "--out",
        device,
      ];
      await probeJson(["extract", CONVERSATIONS, ...flags], options);
      return readVectors(join(options.cwd, device));
    };
    expect(worstError(await on("webgpu"), await on("cpu"))).toBeLessThan(0.1);
  },
);

test("a device that is missing is an error, never a silent run on the CPU", async () => {
  const { code, stderr } = await probe(["extract", CONVERSATIONS, ...lora, "--device", "cuda"], {
    cwd: scratch(),
    env: { CUDA_VISIBLE_DEVICES: "-1" },
  });
  expect([code, stderr]).toEqual([2, expect.stringMatching(/--device cuda: cannot start.*CUDA 13, cuDNN 9/)]);
});
