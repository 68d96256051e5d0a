// Sets scoring against sampling on the shipped study of tier labels: node bench/odds.js [model] [every]
// With `every`, only every nth request is sampled, and the cost of the rest is estimated from those.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shippedFile } from "../dist/base/files.js";
import { figure, markdown, timeProbe, workFolder } from "./support/measure.js";

const [model = "HuggingFaceTB/SmolLM2-135M-Instruct", every = 1] = process.argv.slice(2);
const folder = workFolder();
cpSync(shippedFile("studies"), folder, { recursive: true });
const generate = (out, ...flags) =>
  timeProbe(["generate", "tier-labels.yaml", "--model", model, "--out", out, ...flags], { cwd: folder });

const scored = generate("scored.jsonl", "--odds");
const requests = join(folder, "requests/borderline.csv");
const [header, ...rows] = readFileSync(requests, "utf8").trim().split("\n");
const chosen = rows.filter((_, row) => row % every === 0);
writeFileSync(requests, [header, ...chosen].join("\n"));
const [fewScored, fewSampled] = [generate("few.jsonl", "--odds"), generate("sampled.jsonl")];
// Start-up and the prompts cost what they do in scoring, so only the responses' cost is scaled up.
const sampling = scored.cpu + ((fewSampled.cpu - fewScored.cpu) * rows.length) / chosen.length;

console.log(
  markdown(
    ["run", "requests", "transcripts", "CPU seconds"],
    [
      ["scoring", rows.length, scored.result.transcripts, figure(scored.cpu)],
      ["scoring", chosen.length, fewScored.result.transcripts, figure(fewScored.cpu)],
      ["sampling", chosen.length, fewSampled.result.transcripts, figure(fewSampled.cpu)],
    ],
  ),
);
console.log(
  `Sampling all would take ${figure(sampling)}, or ${figure(sampling / scored.cpu)} times as long.`,
);
