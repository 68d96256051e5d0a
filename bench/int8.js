// int8's error beside that of PyTorch's bf16, and its speed beside fp32's.
//   PYTHON=/path/to/python node bench/int8.js error TRANSCRIPTS [MODEL...]
//   node bench/int8.js speed [MODEL|1B...]    whole steps of 16, 64 and 256 tokens with no past, attention included
import { join, resolve } from "node:path";
import { range } from "../dist/base/collections.js";
import { shippedFile } from "../dist/base/files.js";
import { writeJson } from "../dist/base/json.js";
import { openCheckpoint } from "../dist/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../dist/checkpoint/text/chat.js";
import { Engine } from "../dist/extract/engine/engine.js";
import { loadWhole } from "../dist/extract/model/load.js";
import { readTranscripts } from "../dist/index.js";
import { writeSafetensors } from "../dist/safetensors.js";
import { figure, markdown, run, workFolder } from "./support/measure.js";
import { SHAPES, SMALL_MODEL, writeShape } from "./support/shapes.js";

const folder = workFolder();
const STEPS = [16, 64, 256];
const REPEATS = 5;

/** Opens a checkpoint first, as its path may be relative. Quantised weights then go to the work folder. */
async function withModel(model, precision, use) {
  const checkpoint = await openCheckpoint({ model, precision });
  const home = process.cwd();
  process.chdir(folder);
  const layers = range(checkpoint.provenance.blocks).map((block) => block + 1);
  const started = performance.now();
  const { runtime } = await loadWhole(checkpoint, { layers }, { precision, device: "cpu" });
  const loading = (performance.now() - started) / 1000;
  const read = async (tokens, start) => {
    const sequence = { tokens, promptLength: start, spans: [{ start, end: tokens.length, eachToken: true }] };
    return (await new Engine(runtime).walk([{ sequence, shared: 0 }]).next()).value.means[0];
  };
  try {
    return await use({ checkpoint, read, loading });
  } finally {
    await runtime.release();
    process.chdir(home);
  }
}

async function errorOf(model, transcripts) {
  const [ours, jobFile] = ["ours.safetensors", "job.json"].map((name) => join(folder, name));
  await withModel(model, "int8", async ({ checkpoint: { chat, provenance }, read }) => {
    const [rows, tensors] = [[], new Map()];
    for (const [index, transcript] of transcripts.entries()) {
      const { tokens, promptLength } = encodeTranscript(chat, transcript);
      const start = promptLength - 1;
      const shape = [provenance.blocks, tokens.length - start, provenance.hidden];
      tensors.set(`${index}`, { shape, values: await read(tokens, start) });
      rows.push({ tokens: [...tokens], start });
    }
    await writeSafetensors(ours, tensors, {});
    await writeJson(jobFile, { model, ours, rows });
  });
  const peer = run(process.env.PYTHON ?? "python3", [shippedFile("bench/peers/rounding.py"), jobFile]);
  const { int8, bf16 } = JSON.parse(peer.stdout);
  const errors = [int8.mean, bf16.mean, int8.mean / bf16.mean, int8.largest, bf16.largest];
  return [model, int8.tokens, ...errors.map((each) => each.toPrecision(3))];
}

/** The seconds to load, and then the least milliseconds of each step. */
const timesOf = (model, precision) =>
  withModel(model, precision, async ({ read, loading }) => {
    const steps = [];
    for (const length of STEPS) {
      const tokens = Int32Array.from(range(length), (at) => 100 + at);
      let least = Infinity;
      for (const _ of range(REPEATS)) {
        const started = performance.now();
        await read(tokens, length - 1);
        least = Math.min(least, performance.now() - started);
      }
      steps.push(least);
    }
    return { loading, steps };
  });

async function speedOf(name) {
  const model = SHAPES[name] ? await writeShape(join(folder, name), SHAPES[name]) : name;
  const [exact, rounded] = [await timesOf(model, "fp32"), await timesOf(model, "int8")];
  const again = await withModel(model, "int8", ({ loading }) => loading);
  const steps = exact.steps.map(
    (time, at) => `${figure(time)} → ${figure(rounded.steps[at])} ms (${figure(time / rounded.steps[at])}×)`,
  );
  return [name, ...steps, ...[exact.loading, rounded.loading, again].map((time) => `${figure(time)} s`)];
}

const [mode, ...names] = process.argv.slice(2);
const rows = [];
if (mode === "error") {
  const transcripts = await readTranscripts(resolve(names.shift()));
  for (const model of names.length ? names : [SMALL_MODEL]) rows.push(await errorOf(model, transcripts));
  console.log(
    markdown(["model", "tokens", "int8's mean", "bf16's", "ratio", "int8's largest", "bf16's"], rows),
  );
} else {
  for (const name of names.length ? names : [SMALL_MODEL, "1B"]) rows.push(await speedOf(name));
  const loads = ["loading fp32", "int8, first time", "int8"];
  console.log(markdown(["model", ...STEPS.map((length) => `${length} tokens`), ...loads], rows));
}
