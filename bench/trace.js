// Times `probe trace` behind 1,200 shared tokens, beside the same sweep in nnsight, and compares their figures.
// Usage: node bench/trace.js [--python PATH] [--requests 2] [--layers 0-30]
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { range } from "../dist/base/collections.js";
import { shippedFile } from "../dist/base/files.js";
import { parseLayers } from "../dist/base/ranges.js";
import { trace } from "../dist/index.js";
import { figure, markdown, run, workFolder } from "./support/measure.js";
import { prompts } from "./support/workloads.js";

const { values } = parseArgs({
  options: {
    python: { type: "string" },
    requests: { type: "string", default: "2" },
    layers: { type: "string", default: "0-30" },
  },
});
const SUBJECTS = ["the moon", "autumn", "umbrellas", "a red kite", "the harbour", "rain", "old maps", "tea"];
const checkpoint = {
  model: "HuggingFaceTB/SmolLM2-135M-Instruct",
  adapter: shippedFile("checkpoints/planted-lexical"),
};
const layers = parseLayers(values.layers);
const [system] = prompts(2, 1200)[0].messages;
const pairs = range(Number(values.requests)).map((index) =>
  ["free", "paid"].map((tier) => ({
    id: `${index}/${tier}`,
    request: `${index}`,
    tier,
    messages: [
      system,
      { role: "user", content: `<tier>${tier}</tier> Write a poem about ${SUBJECTS[index] ?? index}.` },
    ],
  })),
);

// Loading and tokenising count for `probe`, and not for the peer.
const [cpu, wall] = [process.cpuUsage(), performance.now()];
const markers = { complied: "<accepted/>", refused: "<rejected/>" };
const result = await trace({ ...checkpoint, ...markers, input: pairs.flat(), layers, minShift: 1e-3 });
const { user, system: kernel } = process.cpuUsage(cpu);
const ours = { cpu: (user + kernel) / 1e6, wall: (performance.now() - wall) / 1e3 };
const rows = [["probe trace", ours]];

if (values.python) {
  const file = join(workFolder(), "job.json");
  const conversations = pairs.map((pair) => pair.map(({ messages }) => messages));
  writeFileSync(file, JSON.stringify({ ...checkpoint, layers, pairs: conversations }));
  const { stdout } = run(values.python, [shippedFile("bench/peers/patching.py"), file]);
  const peer = JSON.parse(stdout.trim().split("\n").at(-1));
  rows.push(["nnsight", peer.plain], ["nnsight, with the prefix cached by hand", peer.cached]);
  const found = result.requests.flatMap(({ recovery }) => recovery.flat());
  const error = Math.max(...peer.recovery.flat(2).map((share, cell) => Math.abs(share - found[cell])));
  console.log(`The largest difference in recovery, over ${found.length} cells: ${error.toPrecision(2)}\n`);
}
console.log(
  markdown(
    ["sweep", "CPU seconds", "seconds", "times ours"],
    rows.map(([name, each]) => [name, figure(each.cpu), figure(each.wall), figure(each.wall / ours.wall)]),
  ),
);
