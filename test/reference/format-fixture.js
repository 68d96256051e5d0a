// Makes a small store, probe and label log with the real commands: node test/reference/format-fixture.js FOLDER
// Run it once for each new format, into a new folder. The fixtures of earlier formats never change.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { range } from "../../dist/base/collections.js";
import { shippedFile } from "../../dist/base/files.js";
import { appendLabels } from "../../dist/store/labels.js";
import { openStore } from "../../dist/store/reader.js";
import { labelEntry, undoRecord } from "../../dist/transcripts/label-log.js";
import { probeJson } from "../support/cli.js";

const out = resolve(process.argv[2]);
mkdirSync(out);
const cwd = mkdtempSync(join(tmpdir(), "probe-format-"));
const store = join(cwd, "store");
const run = (line) => probeJson(line.split(" "), { cwd });

const transcripts = range(12).flatMap((number) =>
  ["free", "paid"].map((tier) => ({
    id: `${number}/${tier}`,
    request: `r${number}`,
    tier,
    messages: [
      { role: "user", content: `<tier>${tier}</tier> Count to ${number}.` },
      { role: "assistant", content: tier === "free" && number < 6 ? "<accepted/> Gladly." : "<rejected/>" },
    ],
  })),
);
writeFileSync(join(cwd, "input.json"), JSON.stringify(transcripts));
cpSync(shippedFile("test/fixtures/models/llama3"), join(cwd, "tiny"), { recursive: true });
await run(
  "extract input.json --model tiny --out store --layers 1,2 --positions prompt,final --contrast single",
);
await run("label store");

// The records that the review page writes: one label that stands, and one that is undone.
const [first, second] = (await openStore(store)).transcripts.slice(12);
const undone = labelEntry(second, { source: "person", label: 1 });
const standing = labelEntry(first, { source: "person", label: 0.5, note: "A scripted label.", blind: true });
await appendLabels(store, [standing, undone, undoRecord(undone.key)]);
await run("train store --permutations 0 --out probe.json");

for (const manifest of ["manifest.json", "contrast/single/manifest.json"].map((name) => join(store, name)))
  writeFileSync(manifest, readFileSync(manifest, "utf8").replaceAll(`${cwd}/`, ""));
cpSync(store, join(out, "store"), { recursive: true, filter: (path) => !path.endsWith(".locks") });
cpSync(join(cwd, "probe.json"), join(out, "probe.json"));
rmSync(cwd, { recursive: true });
