import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GGMLQuantizationType, gguf } from "@huggingface/gguf";
import { expect, test } from "vitest";
import { interventionsAt } from "../../src/eval/steer/intervention.js";
import { exportDirection } from "../../src/probe/export-direction.js";
import { readProbe } from "../../src/probe/probe.js";
import { readFloats, readHeader } from "../../src/safetensors.js";
import { probe as run } from "../support/cli.js";
import { fixture, scratch } from "../support/files.js";

const probe = {
  checkpoint: { name: "modèle 🙂", fingerprint: "0123456789abcdef" },
  method: "mass-mean",
  layer: 5,
  position: "prompt",
  direction: [3, 0, -4],
  bias: 0.5,
  separation: 10,
};

const place = (name) => join(scratch(), name);

/** A control vector as Hugging Face's parser reads it. */
async function readControlVector(file) {
  const { metadata, tensorInfos, tensorDataOffset } = await gguf(file, { allowLocalFile: true });
  const [{ name, shape, dtype, offset }, ...others] = tensorInfos;
  expect([dtype, shape.length, others]).toEqual([GGMLQuantizationType.F32, 1, []]);
  const [bytes, start] = [readFileSync(file), Number(tensorDataOffset + offset)];
  const values = Array.from({ length: Number(shape[0]) }, (_, at) => bytes.readFloatLE(start + 4 * at));
  return { metadata, name, values };
}

async function readTensors(file) {
  const { tensors, metadata } = await readHeader(file, "");
  const values = {};
  for (const [name, range] of tensors) {
    const target = new Float32Array(range.length / 4);
    await readFloats(range, target);
    values[name] = [...target];
  }
  return { values, metadata };
}

test("a control vector holds what steer adds at strength 1, under llama.cpp's number for the block", async () => {
  const { file } = await exportDirection({ probe, out: place("a.gguf") });
  const { metadata, name, values } = await readControlVector(file);
  expect([name, values]).toEqual(["direction.4", [6, 0, -8]]);

  const [steering] = interventionsAt(1, { ...probe, unit: probe.separation, layers: [5], random: [] });
  const [{ add }] = steering.editsAt([{ start: 0, end: Infinity }]);
  expect(values).toEqual([...add].map((value) => expect.closeTo(value, 5)));
  expect(metadata).toMatchObject({
    "general.architecture": "controlvector",
    "controlvector.layer_count": 1,
    "probe.checkpoint": "modèle 🙂",
    "probe.checkpoint_fingerprint": "0123456789abcdef",
    "probe.layer": "5",
  });
});

test("safetensors hold what scores and what steers, and name the probe by its content", async () => {
  const exported = async (changes) =>
    readTensors(
      (await exportDirection({ probe: { ...probe, ...changes }, out: place("a.safetensors") })).file,
    );
  const [whole, bare] = [await exported({}), await exported({ separation: undefined, layer: 0 })];
  expect(whole.values).toEqual({ direction: [3, 0, -4], bias: [0.5], steering_vector: [6, 0, -8] });
  expect(whole.metadata).toMatchObject({ "probe.layer": "5", "probe.position": "prompt" });
  expect(bare.values).toEqual({ direction: [3, 0, -4], bias: [0.5] });
  expect(bare.metadata["probe.fingerprint"]).not.toBe(whole.metadata["probe.fingerprint"]);
});

test.for([
  [{ layer: 1 }, "a.gguf", /reads layer 1, and llama.cpp can steer only from layer 2 on/],
  [{ separation: undefined }, "a.gguf", /lacks "separation"/],
  [{ layers: [3, 4, 5] }, "a.safetensors", /reads several layers together/],
  [{ query: [1, 2, 3] }, "a.gguf", /is an attention probe/],
  [{ direction: [0, 0, 0] }, "a.gguf", /its direction is zero/],
  [{}, "a.npy", /End the name in \.gguf/],
])("a probe with %j is refused as %s", async ([changes, name, message]) => {
  const out = place(name);
  await expect(exportDirection({ probe: { ...probe, ...changes }, out })).rejects.toThrow(message);
  expect(existsSync(out)).toBe(false);
});

test.for(["model.gguf", "model.safetensors"])(
  "%s is replaced only if it is an earlier direction",
  async (name) => {
    const out = place(name);
    await exportDirection({ probe, out });
    const first = readFileSync(out);
    await exportDirection({ probe: { ...probe, separation: 1 }, out });
    expect(readFileSync(out)).not.toEqual(first);

    writeFileSync(out, readFileSync(fixture("models/llama3/model.safetensors")));
    await expect(exportDirection({ probe, out })).rejects.toThrow(/not an earlier export of a direction/);
  },
);

test("the command exports a probe of format 1, and takes no checkpoint beside it", async () => {
  const [cwd, file] = [scratch(), fixture("format-1/probe.json")];
  const { stdout } = await run(["export", "--probe", file, "--out", "a.safetensors"], { cwd });
  const { layer, direction } = await readProbe(file);
  expect(stdout).toContain(`layer ${layer}`);
  expect((await readTensors(join(cwd, "a.safetensors"))).values.direction).toEqual(
    direction.map(Math.fround),
  );

  const { code, stderr } = await run(["export", "--probe", file, "--model", "m", "--out", "a.gguf"], { cwd });
  expect([code, stderr]).toEqual([2, expect.stringMatching(/--probe.*cannot be used with.*--model/)]);
});

test.for([["a.gguf"], ["a.safetensors", "--model", fixture("models/llama3")]])(
  "the command asks for a probe where --out is %s",
  async (args) => {
    const cwd = scratch();
    expect((await run(["export", "--out", ...args], { cwd })).stderr).toMatch(/Name the probe with --probe/);
    expect(existsSync(join(cwd, args[0]))).toBe(false);
  },
);
