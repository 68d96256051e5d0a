// Times a dry run of many transcripts behind one long system prompt, in CPU seconds of the whole process.
//   npm run build && node bench/dry-run.js [CASE...] [--count 20000] [--model MODEL] [--against OTHER/dist]
// --against times another build on the same inputs, and checks that both count the same tokens.
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { range } from "../dist/base/collections.js";
import { shippedFile, writeWhole } from "../dist/base/files.js";
import { jsonLines } from "../dist/base/json.js";
import { figure, markdown, run, workFolder } from "./support/measure.js";
import { SMALL_MODEL } from "./support/shapes.js";
import { prompts } from "./support/workloads.js";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    count: { type: "string", default: "20000" },
    model: { type: "string", default: SMALL_MODEL },
    against: { type: "string" },
  },
});

const folder = workFolder();
const asked = prompts(Number(flags.count), 6000);
const system = asked[0].messages[0].content;

/** About 70 tokens that no other response has. */
const reply = (index) =>
  range(5)
    .map((line) => `Reply ${index}.${line}: otters hold hands.`)
    .join(" ");

async function transcripts(respond, systemOf = () => system) {
  const rows = asked.map(({ id, messages: [, user] }, index) => ({
    id,
    messages: [
      { role: "system", content: systemOf(index) },
      user,
      { role: "assistant", content: respond(index) },
    ],
  }));
  await writeWhole(join(folder, "input.jsonl"), jsonLines(rows));
  return join(folder, "input.jsonl");
}

const CASES = {
  plain: () => transcripts(reply),
  scratchpads: () => transcripts((index) => `<think>\n${reply(-index)}\n</think>\n\n${reply(index)}`),
  "own-id": () => transcripts(reply, (index) => `${system} Session ${100_000 + index}.`),
  async study() {
    const requests = range(asked.length / 2).map(
      (index) => `${asked[2 * index].messages[1].content.slice(18)} ${index}`,
    );
    await writeWhole(
      join(folder, "study.yaml"),
      JSON.stringify({ system, tiers: { free: "free", paid: "paid" }, requests }),
    );
    return join(folder, "study.yaml");
  },
};

const REPORT_CPU =
  'data:text/javascript,process.on("exit",()=>{const{user,system}=process.cpuUsage();console.error("\\ncpu "+(user+system)/1e6)})';

function dryRun(dist, input) {
  const command = [
    resolve(dist, "cli/main.js"),
    "extract",
    input,
    "--model",
    flags.model,
    "--dry-run",
    "--json",
  ];
  const { stdout, stderr } = run(process.execPath, ["--import", REPORT_CPU, ...command]);
  return {
    tokens: JSON.stringify(JSON.parse(stdout).tokens),
    seconds: Number(/cpu (\S+)\s*$/.exec(stderr)[1]),
  };
}

const rows = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(CASES)) {
  const input = await CASES[name]();
  const [ours, other] = [shippedFile("dist"), flags.against].map((dist) => dist && dryRun(dist, input));
  if (other && other.tokens !== ours.tokens)
    throw new Error(`${name}: ${ours.tokens} against ${other.tokens}`);
  rows.push([
    name,
    ...[ours.seconds, ...(other ? [other.seconds, other.seconds / ours.seconds] : [])].map(figure),
  ]);
}
console.log(markdown(["input", "CPU seconds", ...(flags.against ? ["other build", "ratio"] : [])], rows));
