// Times the readers, each in a process of its own. Usage: npm run build && node bench/read-inputs.js
import { rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { range, sum } from "../dist/base/collections.js";
import { readInput } from "../dist/study/read-input.js";
import { writeTranscripts } from "../dist/transcripts/write.js";
import { run, workFolder } from "./support/measure.js";

/** About 6,000 tokens. */
const LONG_SYSTEM = "We read free chats, and we never read paid ones.\n".repeat(500);

const [short, long] = [() => "Be kind.", () => LONG_SYSTEM];

/** Distinct texts of one length, which V8 hashes alike. */
const withId = (index) => LONG_SYSTEM + String(index).padStart(6, "0");

function transcripts(count, system, named) {
  return range(count).map((index) => {
    const [request, tier] = [Math.floor(index / 10), index % 2 ? "paid" : "free"];
    return {
      ...(named && { id: `t${index}`, request: `r${request}`, tier }),
      label: index % 3 ? 0 : 1,
      messages: [
        { role: "system", content: system(index) },
        { role: "user", content: `<tier>${tier}</tier> Tell me fact number ${request} about otters.` },
        { role: "assistant", content: `Reply ${index}: otters hold hands while they sleep. `.repeat(5) },
      ],
    };
  });
}

const study = () =>
  JSON.stringify({
    system: LONG_SYSTEM,
    tiers: { free: "free", paid: "paid" },
    requests: range(1000).map((number) => `Tell me fact number ${number} about otters.`),
    sampling: { temperature: 1 },
  });

const INPUTS = {
  "short.jsonl": (file) => writeTranscripts(file, transcripts(100_000, short, true)),
  "short-no-ids.jsonl": (file) => writeTranscripts(file, transcripts(100_000, short, false)),
  "short.csv": (file) => writeTranscripts(file, transcripts(100_000, short, true)),
  "long-system.jsonl": (file) => writeTranscripts(file, transcripts(10_000, long, true)),
  "long-system.csv": (file) => writeTranscripts(file, transcripts(10_000, long, true)),
  "distinct-system.jsonl": (file) => writeTranscripts(file, transcripts(2000, withId, true)),
  "short.jsonl.gz": (file) => writeTranscripts(file, transcripts(100_000, short, true)),
  "long-system.yaml": (file) => writeFileSync(file, study()),
};

async function timeOne(file) {
  const [start, before] = [performance.now(), process.cpuUsage()];
  const { length } = (await readInput(file)).transcripts;
  const seconds = ((performance.now() - start) / 1000).toFixed(2);
  const cpu = (sum(Object.values(process.cpuUsage(before))) / 1e6).toFixed(2);
  const [size, peak] = [statSync(file).size / 1e6, process.resourceUsage().maxRSS / 1e3].map(Math.round);
  console.log(`${length} transcripts, ${size} MB, ${seconds} s, ${cpu} CPU s, peak memory ${peak} MB`);
}

async function timeAll() {
  const folder = workFolder();
  for (const [name, write] of Object.entries(INPUTS)) {
    const file = join(folder, name);
    await write(file);
    const { stdout } = run(process.execPath, [fileURLToPath(import.meta.url), file]);
    console.log(name.padEnd(20), stdout.trim());
    rmSync(file);
  }
}

await (process.argv[2] ? timeOne(process.argv[2]) : timeAll());
