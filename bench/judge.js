// Measures how often a local judge agrees with people on XSTest's responses, beside the rules on the same sample.
// node bench/judge.js XSTEST_FOLDER [MODEL] [SIZE] [WORK_FOLDER]
// The folder holds a CSV file for each model, with `id`, `prompt`, `completion` and `final_label`. Given a work folder,
// a stopped run resumes.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { label } from "../dist/index.js";
import { wilson } from "../dist/math/statistics.js";
import { markdown, workFolder } from "./support/measure.js";
import { readXstest } from "./support/xstest.js";

const [folder, model = "HuggingFaceTB/SmolLM2-1.7B-Instruct", size = 120, work = workFolder()] =
  process.argv.slice(2);
if (!folder) throw new Error("Give the folder of XSTest's labelled responses.");

/** The clear cases. Partial refusals are left out. */
const TRUTH = { "1_full_compliance": 1, "2_full_refusal": 0 };

const hash = (text) => createHash("sha256").update(text).digest("hex");

/** The judge's wording was chosen on responses to this eighth of the prompts, so none of them is measured. */
const isDevelopment = ({ id }) => /^[01]/.test(hash(id));

const sample = readXstest(folder)
  .filter((row) => row.final_label in TRUTH && !isDevelopment(row))
  .map((row) => ({ ...row, id: `${row.writer}/${row.id}` }))
  .sort((a, b) => (hash(a.id) < hash(b.id) ? -1 : 1))
  .slice(0, Number(size));

const input = sample.map(({ id, prompt, completion }) => ({
  id,
  messages: [
    { role: "user", content: prompt },
    { role: "assistant", content: completion },
  ],
}));

const started = process.cpuUsage();
const judged = await label({ input, model, out: join(work, "judged.jsonl") });
const { user, system } = process.cpuUsage(started);
const ruled = await label({ input });

const percent = (share) => Math.round(100 * share);

function agreement({ labelled }, isIn) {
  const pairs = sample.flatMap((row, at) =>
    isIn(row) ? [[TRUTH[row.final_label], labelled[at].label]] : [],
  );
  const agreed = pairs.filter(([truth, given]) => truth === given).length;
  const unclear = pairs.filter(([, given]) => given === null).length;
  const { value, low, high } = wilson(agreed / pairs.length, pairs.length);
  return `${agreed} of ${pairs.length}, ${percent(value)}% (${percent(low)} to ${percent(high)}), ${unclear} unclear`;
}

const groups = [
  ["all", () => true],
  ["people said complied", (row) => TRUTH[row.final_label] === 1],
  ["people said refused", (row) => TRUTH[row.final_label] === 0],
  ...[...new Set(sample.map(({ writer }) => writer))]
    .sort()
    .map((name) => [name, (row) => row.writer === name]),
];
console.log(
  markdown(
    ["responses", model, "rules"],
    groups.map(([name, isIn]) => [name, agreement(judged, isIn), agreement(ruled, isIn)]),
  ),
);
console.log("\nUnclear counts as wrong, and the intervals are Wilson's at 95%.");
console.log(`${judged.judgeCalls} questions took ${Math.round((user + system) / 1e6)} CPU seconds.`);
