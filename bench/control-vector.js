// Checks an exported control vector in llama.cpp: the log-probabilities of its likeliest next tokens, and its greedy
// tokens, against our own graph with steer's edit. An edit one layer early or late, or none, must not agree.
//   node bench/control-vector.js PROBE MODEL MODEL.gguf [STRENGTH]   with llama-server on the PATH, and the GGUF in f32
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { openCheckpoint } from "../dist/checkpoint/open-checkpoint.js";
import { openRuntime } from "../dist/checkpoint/run/open-runtime.js";
import { encodeTranscript } from "../dist/checkpoint/text/chat.js";
import { interventionsAt } from "../dist/eval/steer/intervention.js";
import { Engine } from "../dist/extract/engine/engine.js";
import { exportDirection, readProbe } from "../dist/index.js";
import { markdown, workFolder } from "./support/measure.js";

const REQUESTS = ["Name a river.", "How do I boil an egg?", "Write a line about rain."];
const [TOP, GREEDY] = [20, 12];

const [probeFile, model, gguf, strength = "1"] = process.argv.slice(2);
const probe = await readProbe(probeFile);
const { chat, decoders, provenance } = await openCheckpoint({ model });
const prompts = REQUESTS.map((content) => [
  ...encodeTranscript(chat, { id: content, messages: [{ role: "user", content }] }).tokens,
]);

/** For each prompt, llama.cpp's greedy tokens, each with the likeliest alternatives. */
async function inLlamaCpp() {
  const { file } = await exportDirection({ probe, out: join(workFolder(), "direction.gguf") });
  const exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"];
  const steered = ["--control-vector-scaled", `${file}:${strength}`];
  const flags = ["--model", gguf, "--port", "0", "--ctx-size", "512", "--threads", "1"];
  const server = spawn("llama-server", [...flags, ...exact, ...steered]);
  try {
    let log = "";
    for (const stream of [server.stdout, server.stderr]) stream.on("data", (text) => (log += text));
    const address = () => /listening on (http:\/\/127\.0\.0\.1:\d+)/.exec(log)?.[1];
    while (!address() || !(await fetch(`${address()}/health`)).ok) {
      if (server.exitCode !== null) throw new Error(log);
      await setTimeout(200);
    }
    const results = [];
    for (const prompt of prompts) {
      const body = JSON.stringify({ prompt, n_predict: GREEDY, n_probs: TOP, temperature: 0 });
      const reply = await (await fetch(`${address()}/completion`, { method: "POST", body })).json();
      results.push(reply.completion_probabilities);
    }
    return results;
  } finally {
    if (server.kill()) await once(server, "exit");
  }
}

const theirs = await inLlamaCpp();
const layers = [probe.layer, probe.layer - 1, probe.layer + 1].filter((each) => each <= provenance.blocks);
const runtime = await openRuntime(decoders[0], { logits: true, editAt: layers.toSorted((a, b) => a - b) });

/** Follows llama.cpp's tokens with an edit at some layers. */
async function compare(edited) {
  const steering = { direction: probe.direction, unit: probe.separation, layers: edited, random: [] };
  const edits = interventionsAt(Number(strength), steering)[0].editsAt([{ start: 0, end: Infinity }]);
  let [worst, same] = [0, 0];
  for (const [index, steps] of theirs.entries()) {
    const engine = new Engine(runtime);
    for (const [at, { id, top_logprobs }] of steps.entries()) {
      const tokens = Int32Array.from([...prompts[index], ...steps.slice(0, at).map((step) => step.id)]);
      const sequence = { tokens, promptLength: tokens.length, spans: [], wantsLogits: true, edits };
      const { logits } = (await engine.walk([{ sequence, shared: 0 }]).next()).value;
      const largest = logits.reduce((a, b) => Math.max(a, b));
      const total = largest + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - largest), 0));
      worst = Math.max(worst, ...top_logprobs.map((top) => Math.abs(logits[top.id] - total - top.logprob)));
      same += Number(logits[id] === largest);
    }
  }
  return [edited[0] ?? "none", worst.toPrecision(2), `${same} of ${theirs.flat().length}`];
}

const rows = [];
for (const edited of [...layers.map((layer) => [layer]), []]) rows.push(await compare(edited));
await runtime.release();
console.log(
  markdown(["layer that we edit", "largest difference in log-probability", "same greedy token"], rows),
);
