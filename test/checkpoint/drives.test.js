import { expect, test, vi } from "vitest";
import { ort } from "../../src/onnx/session.js";
import { expectReference, model } from "../support/models.js";

// The adapter's folder is given a root of its own, as it has on another Windows drive.
vi.mock("node:path", async (original) => {
  const path = await original();
  const parse = (file) => ({
    ...path.parse(file),
    ...(/\/lora\//.test(file) && { root: `${path.dirname(file)}/` }),
  });
  return { ...path, parse };
});

test("a model and an adapter on two drives give the reference's activations", async () => {
  const create = vi.spyOn(ort.InferenceSession, "create");
  await expectReference({ model: model("llama3"), adapter: model("lora") }, "lora");
  const graphs = create.mock.calls.map(([bytes]) => Buffer.from(bytes));
  expect(graphs.some((graph) => graph.includes("llama3/model.safetensors"))).toBe(true);
  expect(graphs.some((graph) => graph.includes("adapter_model.safetensors"))).toBe(false);
});
