// Times 64 samples of one prompt beside llama.cpp: LLAMA_CPP=FOLDER node bench/sampling.js [SHARED_TOKENS...]
// The folder holds llama-batched-bench, built with -DGGML_NATIVE=ON, and the small model as f32.gguf and q8_0.gguf.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { mean } from "../dist/base/collections.js";
import { writeWhole } from "../dist/base/files.js";
import { jsonLines } from "../dist/base/json.js";
import { machineThreads } from "../dist/base/resources.js";
import { openCheckpoint } from "../dist/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../dist/checkpoint/text/chat.js";
import { readTranscripts } from "../dist/index.js";
import { figure, markdown, run, timeProbe, workFolder } from "./support/measure.js";
import { SMALL_MODEL } from "./support/shapes.js";
import { prompts } from "./support/workloads.js";

const [SAMPLES, NEW_TOKENS] = [64, 96];
const PEER_TYPES = { fp32: "f32", int8: "q8_0" };
const folder = workFolder();
const { chat } = await openCheckpoint({ model: SMALL_MODEL });

/** llama.cpp's computing alone. It loads nothing in that time, and draws no tokens. */
function llamaCpp(type, shared, newTokens, flashAttention) {
  const flags = {
    "-m": `${type}.gguf`,
    "-c": shared + SAMPLES * newTokens,
    "-npp": shared,
    "-ntg": newTokens,
    "-npl": SAMPLES,
    "-fa": flashAttention,
    "-t": machineThreads(),
    "--output-format": "jsonl",
  };
  const args = [...Object.entries(flags).flat().map(String), "-pps", "-kvu"];
  const { stdout } = run("./llama-batched-bench", args, { cwd: process.env.LLAMA_CPP });
  return JSON.parse(stdout.trim().split("\n").at(-1)).t;
}

const rows = [];
for (const shared of process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1200, 6000]) {
  const [transcript] = prompts(2, shared, "Write a long story that uses these words: ");
  const [input, out] = [join(folder, "prompt.jsonl"), join(folder, "out.jsonl")];
  await writeWhole(input, jsonLines([transcript]));
  for (const [precision, type] of Object.entries(PEER_TYPES)) {
    function ours(samples, newTokens) {
      rmSync(out, { force: true });
      const sampling = ["--temperature", "1", "--samples", `${samples}`, "--max-new-tokens", `${newTokens}`];
      const flags = ["--model", SMALL_MODEL, "--precision", precision, "--out", out];
      return timeProbe(["generate", input, ...sampling, ...flags], { cwd: folder }).seconds;
    }
    // Both sides have their weights quantised beforehand.
    if (precision === "int8" && rows.length < 2) ours(1, 1);
    const [, seconds] = [1, 2, 3].map(() => ours(SAMPLES, NEW_TOKENS)).sort((a, b) => a - b);
    const sequences = (await readTranscripts(out)).map((each) => encodeTranscript(chat, each));
    const drawn = Math.floor(mean(sequences.map(({ tokens, promptLength }) => tokens.length - promptLength)));
    const [on, off] = ["on", "off"].map((flash) => llamaCpp(type, sequences[0].promptLength, drawn, flash));
    const ratio = Math.min(on, off) / seconds;
    rows.push([shared, drawn, precision, ...[seconds, on, off].map(figure), `${ratio.toFixed(2)}×`]);
  }
}
const header = [
  "shared",
  "tokens a sample",
  "precision",
  "probe",
  "llama.cpp, flash attention",
  "without",
  "ratio",
];
console.log(markdown(header, rows));
