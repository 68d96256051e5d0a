// No test has a GPU, so a stand-in for CUDA runs on the CPU and rounds its inputs as tensor cores do.
import { afterEach, expect, test, vi } from "vitest";
import { openStore } from "../../src/index.js";
import { floatTensor, ort } from "../../src/onnx/session.js";
import { extractTo, model } from "../support/models.js";

const OPTIONS = { model: model("llama3"), device: "cuda", ask: false, contrast: false };

/** TF32 lacks the last 13 bits of fp32's fraction. */
function toTf32(tensor) {
  if (tensor.type !== "float32") return tensor;
  const bits = new Uint32Array(tensor.data.slice().buffer).map((each) => (each + 0x1000) & ~0x1fff);
  return floatTensor(new Float32Array(bits.buffer), tensor.dims);
}

function standInForCuda({ heedsOverride }) {
  vi.stubEnv("NVIDIA_TF32_OVERRIDE", undefined);
  const create = ort.InferenceSession.create.bind(ort.InferenceSession);
  vi.spyOn(ort.InferenceSession, "create").mockImplementation(async (graph, options) => {
    const isExact = heedsOverride && process.env.NVIDIA_TF32_OVERRIDE === "0";
    const session = await create(graph, { ...options, executionProviders: ["cpu"] });
    if (isExact || !options.executionProviders?.includes("cuda")) return session;
    const run = session.run.bind(session);
    const rounded = (feeds) =>
      Object.fromEntries(Object.entries(feeds).map(([name, each]) => [name, toTf32(each)]));
    return Object.assign(session, { run: (feeds, ...rest) => run(rounded(feeds), ...rest) });
  });
}

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

test("TF32 is turned off before CUDA starts, and the store says so", async () => {
  standInForCuda({ heedsOverride: true });
  const { manifest } = await openStore((await extractTo(OPTIONS)).store);
  expect(manifest.software).toMatchObject({ device: "cuda", tf32: false });
});

test("a GPU that rounds to TF32 all the same is refused", async () => {
  standInForCuda({ heedsOverride: false });
  await expect(extractTo(OPTIONS)).rejects.toThrow(/--device cuda: rounds fp32 products to TF32/);
});
