import { execFile, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import fc from "fast-check";
import { Matrix } from "ml-matrix";
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { int8Matrix } from "../../src/checkpoint/quantise/int8.js";
import { derive } from "../../src/checkpoint/quantise/quantised.js";
import { channelScales } from "../../src/extract/model/calibrate.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { externalTensor } from "../../src/onnx/edit-graph.js";
import { DataType, emptyModel, GraphBuilder } from "../../src/onnx/graph-builder.js";
import { collect, vectorError } from "../support/compare.js";
import { repoFile, scratch } from "../support/files.js";
import { int8Product } from "../support/int8-product.js";

const product = (factors) => int8Product(repoFile("src"), { folder: scratch(), ...factors });

const exactly = ({ x, weight }) => new Matrix(x).mmul(new Matrix(weight).transpose()).to2DArray();

const noise = (random, rows, columns) => range(rows).map(() => range(columns).map(() => normal(random)));

test("a product of any width is near the exact one with every kernel, and each token's is its own", async () => {
  const cases = fc.record({
    inputs: fc.integer({ min: 8, max: 200 }),
    seed: fc.nat(),
    module: fc.constantFrom("lm_head", "layers.1.mlp.down_proj"),
  });
  const property = fc.asyncProperty(cases, async ({ inputs, seed, module }) => {
    const random = seededRandom(seed);
    const scales = Float32Array.from(range(inputs), (channel) =>
      channel === seed % 300 ? 0 : 0.7 + random(),
    );
    // The tokens differ in size by a factor of 10,000, and one output has no weights.
    const x = noise(random, 5, inputs).map((row, token) => row.map((value) => value * 10 ** (token - 2)));
    const factors = { x, weight: [...noise(random, 40, inputs), Array(inputs).fill(0)], scales, module };
    const rows = await product(factors);
    for (const each of [rows, await product({ ...factors, kernel: "grouped" })]) {
      for (const [token, row] of exactly(factors).entries())
        expect(vectorError(each[token], row)).toBeLessThan(0.02);
    }
    expect(await product({ ...factors, kernel: "unsigned" })).toEqual(rows);
    const [alone, zeros] = await product({ ...factors, x: [x[0], Array(inputs).fill(0)] });
    expect(vectorError(alone, rows[0])).toBeLessThan(1e-6);
    expect(zeros.map(Math.abs)).toEqual(Array(41).fill(0));
  });
  await fc.assert(property, { numRuns: 12, seed: 1 });
});

test("a value of thousands in one token spoils neither that token nor the others", async () => {
  const random = seededRandom("massive");
  const [x, weight] = [noise(random, 50, 256), noise(random, 64, 256)];
  x[0][7] = 3000;
  // As in a real model, the value is written to one output, and the first token's others still matter.
  for (const row of weight.slice(1)) row[7] = 0;
  const energies = (rows) => Float32Array.from(new Matrix(rows).pow(2).sum("column"));
  const units = x.map((row) => row.map((value) => value / Math.hypot(...row)));
  const scales = channelScales({ raw: energies(x), typical: energies(units), weights: energies(weight) });
  const rows = await product({ x, weight, scales });
  for (const [token, row] of exactly({ x, weight }).entries())
    expect(vectorError(rows[token].slice(1), row.slice(1))).toBeLessThan(0.015);
});

test("channels of even size all go through the integers, and one that the calibration never used has a scale", () => {
  const even = new Float32Array(256).fill(3);
  const scales = channelScales({ raw: even.with(0, 0), typical: even.with(0, 0), weights: even.with(1, 0) });
  expect([...scales].filter((scale) => scale > 0.1 && scale < 10)).toHaveLength(256);
});

const isX86Linux = process.platform === "linux" && process.arch === "x64";
const canEmulate = isX86Linux && (!!process.env.CI || !spawnSync("qemu-x86_64", ["-version"]).error);

test.skipIf(!canEmulate)(
  "on a CPU without VNNI, where the fastest kernel saturates, a product is right",
  async () => {
    const url = (path) => JSON.stringify(pathToFileURL(repoFile(path)).href);
    // The rotation spreads the first channel evenly over its block, so every code is the largest.
    const script = `
    import { int8Product } from ${url("test/support/int8-product.js")};
    const first = Array.from({ length: 64 }, (_, channel) => (channel === 0 ? 1 : 0));
    const factors = { x: [first, first], weight: [first], scales: new Float32Array(64).fill(1), folder: "." };
    const run = async (kernel) => (await int8Product(${url("dist")}, { ...factors, kernel }))[0][0];
    console.log(JSON.stringify({ chosen: await run(), fastest: await run("signed") }));`;
    const command = ["-cpu", "Haswell", process.execPath, "--input-type=module", "-e", script];
    const { stdout } = await promisify(execFile)("qemu-x86_64", command, { cwd: scratch() });
    const { chosen, fastest } = JSON.parse(stdout);
    expect(chosen).toBeCloseTo(1, 5);
    expect(fastest).toBeLessThan(0.6);
  },
);

test("a matrix that is rounded in pieces is rounded as its rows are alone", async () => {
  const [inputs, outputs, folder] = [64, 2 ** 18 + 3, scratch()];
  const bits = Uint16Array.from({ length: inputs * outputs }, (_, at) => 0x3c00 + ((at * at) % 1021));
  writeFileSync(join(folder, "weights"), bits);
  /** Rounds the rows from `first` on, and returns the steps and codes of the last six. */
  async function rounded(first) {
    const graph = new GraphBuilder(emptyModel().graph);
    const rows = outputs - first;
    const bytes = { file: join(folder, "weights"), offset: 2 * first * inputs, length: 2 * rows * inputs };
    const stored = {
      dataType: DataType.BFLOAT16,
      dims: [rows, inputs].map(BigInt),
      ...externalTensor(bytes),
    };
    const weight = graph.cast(graph.initializer(stored), DataType.FLOAT);
    const matrix = int8Matrix(
      { module: "lm_head", weight, outputs: rows, inputs },
      new Float32Array(inputs).fill(1),
      folder,
    );
    const [[, [steps, , codes]]] = await collect(derive(graph.graph, [matrix]));
    return [
      steps.data.slice(-6),
      range(inputs).map((channel) => codes.data.slice((channel + 1) * rows - 6, (channel + 1) * rows)),
    ];
  }
  expect(await rounded(0)).toEqual(await rounded(outputs - 6));
});
