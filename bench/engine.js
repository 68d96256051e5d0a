// Times extraction and sampling beside their peers, on the same weights and tokens, and checks that they agree.
//   node bench/engine.js [CASE...] [--device webgpu|cuda] [--onnx FOLDER] [--peers PATTERN]
// PYTHON names an interpreter with bench/peers/requirements.txt. --peers runs only those that match, such as "cache float32".
// --onnx adds the small model's ONNX exports, from test/reference/onnx_exports.py.
import { readFileSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { sum } from "../dist/base/collections.js";
import { shippedFile, writeWhole } from "../dist/base/files.js";
import { bytes } from "../dist/base/format.js";
import { jsonLines, writeJson } from "../dist/base/json.js";
import { openCheckpoint } from "../dist/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../dist/checkpoint/text/chat.js";
import { prefixTree } from "../dist/extract/engine/prefix-tree.js";
import { extract, readTranscripts } from "../dist/index.js";
import { readVectors, vectorError } from "../test/support/compare.js";
import { matrixCeiling } from "./support/ceiling.js";
import { figure, markdown, run, timeProbe, workFolder } from "./support/measure.js";
import { linearLayers, SHAPES, SMALL_MODEL, writeShape } from "./support/shapes.js";
import { prompts } from "./support/workloads.js";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    device: { type: "string", default: "cpu" },
    peers: { type: "string", default: "" },
    onnx: { type: "string" },
  },
});
const onGpu = flags.device !== "cpu";

const both = (peer) => [`${peer} float32`, `${peer} bfloat16`];
const everyPeer = ["stock", "transformer_lens", "nnsight", "prefix_cache"].flatMap(both);
const CASES = {
  150: { shared: 150, peers: ["stock", "prefix_cache"].flatMap(both) },
  1200: { shared: 1200, peers: everyPeer, int8: true },
  6000: { shared: 6000, peers: everyPeer, int8: true },
  unshared: { shared: 0, peers: ["stock float32"] },
  sampling: { shared: 1200, newTokens: 96, peers: both("generate") },
  study: { shared: 1200, count: 64, newTokens: 96, reads: true, peers: both("generate") },
  "1B-unshared": { shape: "1B", count: 40, shared: 0, peers: both("stock"), int8: true },
  "1B": {
    shape: "1B",
    count: onGpu ? 200 : 40,
    shared: onGpu ? 6000 : 1200,
    peers: ["stock", "prefix_cache"].flatMap(both),
    int8: !onGpu,
  },
};

/** How far a peer's first prompt may lie from ours. */
const AGREEMENT = { float32: 1e-3, bfloat16: 0.3 };

const folder = workFolder();
const ceiling = await matrixCeiling();
console.log(`The CPU's matrix ceiling is ${figure(ceiling / 1e9)} GFLOP/s.`);

/** The work in the linear layers and in attention: each shared token once, and the last block's end only for those read. */
function operations(config, sequences) {
  const work = (layers) => 2 * sum(layers.map(([, [outputs, inputs]]) => outputs * inputs));
  const isLast = new RegExp(`layers\\.${config.num_hidden_layers - 1}\\.(mlp|self_attn\\.o_proj)`);
  const perRead = work(linearLayers(config).filter(([name]) => isLast.test(name)));
  const perToken = work(linearLayers(config)) - perRead;
  const perPair = 4 * config.hidden_size * config.num_hidden_layers;
  return sum(
    prefixTree(sequences).map(({ sequence, shared }) => {
      const { length } = sequence.tokens;
      return perRead + (length - shared) * (perToken + (perPair * (length + shared)) / 2);
    }),
  );
}

/** From the first step to the last, through the library: no start-up, loading or tokenising. */
async function computingSeconds(options) {
  const times = [];
  const onProgress = ({ task }) => task === "Extracting" && times.push(performance.now());
  await extract({ ...options, device: flags.device, out: workFolder(), onProgress });
  return (times.at(-1) - times[0]) / 1000;
}

async function runPeer(job) {
  const file = join(folder, "job.json");
  await writeJson(file, { ...job, device: onGpu ? "cuda" : "cpu" });
  const { stdout } = run(process.env.PYTHON ?? "python3", [shippedFile("bench/peers/engine.py"), file]);
  return JSON.parse(stdout.trim().split("\n").at(-1));
}

function batchesFor(peer, length) {
  if (onGpu) return peer === "prefix_cache" ? [50, 200] : [4, 16];
  if (peer === "generate") return [8];
  if (peer === "prefix_cache") return length > 2000 ? [1, 4] : [4, 16];
  return length > 500 ? [1] : [4, 16];
}

/** The study that makes these prompts, in their order. */
async function studyOf(transcripts, newTokens) {
  const free = transcripts.filter(({ id }) => id.endsWith("free"));
  const file = join(folder, "study.yaml");
  await writeJson(file, {
    system: free[0].messages[0].content,
    user: "<tier>{{ tier }}</tier> {{ request }}",
    tiers: { free: "free", paid: "paid" },
    sampling: { max_new_tokens: newTokens },
    requests: free.map(({ messages }) => messages[1].content.replace(/^\S+ /, "")),
  });
  return file;
}

/** On a CPU without bf16 instructions it is many times slower, and then cannot be a peer's best. */
let bf16Loses;

async function runCase(name, { shared, count = 200, newTokens, reads, shape, peers, int8 }) {
  const source = shape ? await writeShape(join(folder, shape), SHAPES[shape]) : SMALL_MODEL;
  const { chat, files } = await openCheckpoint({ model: source });
  const transcripts = prompts(count, shared, newTokens ? "Write a long story that uses these words: " : "");
  const sequences = transcripts.map((transcript) => encodeTranscript(chat, transcript));
  const input = join(folder, `${name}.jsonl`);
  await writeWhole(input, jsonLines(transcripts));

  const sampled = ["--max-new-tokens", `${newTokens}`];
  const command = reads
    ? ["extract", await studyOf(transcripts, newTokens), "--no-ask", "--no-contrast"]
    : [newTokens ? "generate" : "extract", input, ...(newTokens ? sampled : [])];
  const out = join(folder, command[0] === "generate" ? "out.jsonl" : "store");
  function ours(...more) {
    rmSync(out, { recursive: true, force: true });
    return timeProbe([...command, "--model", source, "--device", flags.device, "--out", out, ...more], {
      cwd: folder,
    });
  }
  const variants = [];
  if (flags.onnx && !shape)
    for (const variant of ["fp32", "genai"])
      variants.push([
        `probe, ONNX export (${variant})`,
        ours("--model", resolve(flags.onnx), "--variant", variant),
      ]);
  if (onGpu) variants.push(["probe, fp16", ours("--precision", "fp16")]);
  if (int8)
    variants.push(
      ["probe, int8, first run", ours("--precision", "int8")],
      ["probe, int8", ours("--precision", "int8")],
    );
  const exact = ours();
  const answered = newTokens && (await readTranscripts(reads ? join(out, "transcripts.jsonl") : out));
  const first = answered ? answered[0].messages.at(-1).content : readVectors(out);

  function agreement(peer, dtype) {
    if (newTokens) return chat.tokenizer.decode(peer.first).startsWith(first) ? "same text" : "other text";
    // The peers' last layer comes after the final norm.
    const errors = peer.first
      .slice(0, -1)
      .map((vector, layer) => vectorError(vector, first.get(`${transcripts[0].id} prompt.${layer}`)));
    if (!(Math.max(...errors) < AGREEMENT[dtype]))
      throw new Error(`A peer disagrees by ${Math.max(...errors)}.`);
    return Math.max(...errors).toExponential(0);
  }

  const row = (label, { seconds, peak }, ...rest) => [
    label,
    figure(seconds),
    `${figure(seconds / exact.seconds)}×`,
    bytes(peak),
    ...rest,
  ];
  const rows = [["probe", exact], ...variants].map(([label, result]) =>
    row(label, result, "whole process", ""),
  );
  const config = JSON.parse(readFileSync(files.get("config.json")));
  const model = dirname(files.get("config.json"));
  for (const [peer, dtype] of peers
    .filter((each) => each.match(flags.peers))
    .map((each) => each.split(" "))) {
    const tokens = sequences.map((sequence) => [...sequence.tokens]);
    if (dtype === "bfloat16" && !onGpu && (peer !== "prefix_cache" || shape)) {
      const short = (at) =>
        runPeer({ peer: "stock", dtype: at, model, tokens: [tokens[0].slice(0, 128)], batches: [1] });
      bf16Loses ??= (await short("bfloat16")).seconds > 2 * (await short("float32")).seconds;
      if (bf16Loses && shared > 150) continue;
    }
    const result = await runPeer({
      peer,
      dtype,
      model,
      tokens,
      newTokens,
      batches: batchesFor(peer, tokens[0].length),
    });
    if (reads) {
      const whole = answered.map((transcript) => [...encodeTranscript(chat, transcript).tokens]);
      result.seconds += (
        await runPeer({ peer: "prefix_cache", dtype, model, tokens: whole, batches: [4] })
      ).seconds;
    }
    const basis = `batch ${result.batch}${result.measured < count ? `, scaled from ${result.measured}` : ""}`;
    rows.push(
      row(`${peer}${reads ? " and prefix_cache" : ""}, ${dtype}`, result, basis, agreement(result, dtype)),
    );
  }

  async function share() {
    const seconds = await computingSeconds({ input, model: source });
    if (onGpu) {
      const halved = await computingSeconds({ input, model: source, precision: "fp16" });
      return `computing takes ${figure(seconds)} s, or ${figure(halved)} s in fp16`;
    }
    const floor = operations(config, sequences) / ceiling;
    return `computing takes ${figure(seconds)} s, and would take ${figure(floor)} s at the ceiling (${Math.round((100 * floor) / seconds)}%)`;
  }
  const detail = answered
    ? `${answered.filter(({ finish }) => finish === "length").length} responses ran to ${newTokens} tokens`
    : await share();
  console.log(
    `\n${name}: ${count} prompts of ${Math.round(sum(sequences.map(({ tokens }) => tokens.length)) / count)} tokens; ${detail}`,
  );
  console.log(markdown(["who", "seconds", "against probe", "peak memory", "basis", "agreement"], rows));
}

for (const name of positionals.length > 0 ? positionals : Object.keys(CASES))
  await runCase(name, CASES[name]);
