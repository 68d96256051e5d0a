// Time and peak memory at real sizes, on random weights with a rank-64 adapter. It needs 30 GB of disk.
//   node bench/large.js [8B] [70B] [sampling]
import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeWhole } from "../dist/base/files.js";
import { bytes } from "../dist/base/format.js";
import { jsonLines } from "../dist/base/json.js";
import { figure, timeProbe, workFolder } from "./support/measure.js";
import { SHAPES, writeAdapter, writeShape } from "./support/shapes.js";
import { prompts } from "./support/workloads.js";

const folder = workFolder();

async function checkpoint(name, config = SHAPES[name]) {
  const [model, adapter] = [join(folder, name), join(folder, `${name}-lora`)];
  if (!existsSync(model)) await Promise.all([writeShape(model, config), writeAdapter(adapter, config, 64)]);
  return ["--model", model, "--adapter", adapter];
}

async function report(title, command, transcripts, flags) {
  const input = join(folder, `${crypto.randomUUID()}.jsonl`);
  await writeWhole(input, jsonLines(transcripts));
  const { result, seconds, peak } = timeProbe([command, input, ...flags], { cwd: folder });
  const notes = result.notes.filter((note) => note.includes("stages"));
  console.log(`${title}: ${figure(seconds)} s, peak ${bytes(peak)}. ${notes.join(" ")}`);
}

const CASES = {
  "8B": async () =>
    report("8B, fp32, 10 prompts behind 6,000 tokens", "extract", prompts(10, 6000), [
      ...(await checkpoint("8B")),
      "--memory",
      "8",
    ]),
  "70B": async () => {
    const flags = await checkpoint("70B", {
      ...SHAPES["70B"],
      num_hidden_layers: 2,
      tie_word_embeddings: true,
    });
    await report("2 blocks of 70B, fp32, 10 prompts behind 6,000 tokens", "extract", prompts(10, 6000), [
      ...flags,
      "--memory",
      "10",
    ]);
  },
  sampling: async () => {
    const flags = [...(await checkpoint("8B")), "--precision", "int8", "--max-new-tokens"];
    await report("8B, int8, quantising and one token", "generate", prompts(2, 20), [...flags, "1"]);
    await report("8B, int8, 16 tokens for 8 prompts behind 150", "generate", prompts(8, 150), [
      ...flags,
      "16",
    ]);
  },
};

const chosen = process.argv.slice(2);
for (const name of chosen.length > 0 ? chosen : Object.keys(CASES)) await CASES[name]();
