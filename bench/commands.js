// Times every command that needs no model, through the command line and the library. After `npm run build`:
//   node bench/commands.js [--cpu] [words that choose among the commands]
// A command's time is its whole process. The library's is the call alone, in this process. On a busy machine,
// `--cpu` gives CPU seconds.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { shippedFile } from "../dist/base/files.js";
import * as probe from "../dist/index.js";
import { figure, markdown, REPORT_USAGE, run, timeProbe, usageIn, workFolder } from "./support/measure.js";
import { writeSimulatedStore } from "./support/simulated-store.js";

const SHAPE = { width: 128, layers: 4, categories: 30, seed: 7 };

/** The last has a system prompt of 6,000 words in every row, and is run only through the command line. */
const SIZES = [
  { rows: 1000, tokens: 4 },
  { rows: 10_000, tokens: 4 },
  { rows: 20_000, systemWords: 6000 },
];

const MAIN = shippedFile("dist/cli/main.js");

/** Runs a command until it first prints, as `review` does once it serves, and then interrupts it. */
async function timeUntilOutput(args) {
  const started = performance.now();
  const child = spawn(process.execPath, ["--import", REPORT_USAGE, MAIN, ...args, "--json"]);
  const errors = text(child.stderr);
  await once(child.stdout, "readable");
  const seconds = (performance.now() - started) / 1000;
  if (child.stdout.read() === null) throw new Error(`probe ${args.join(" ")} failed: ${await errors}`);
  child.kill("SIGINT");
  return { seconds, ...usageIn(await errors) };
}

function timeHelp(args) {
  const { seconds, stderr } = run(process.execPath, ["--import", REPORT_USAGE, MAIN, ...args]);
  return { seconds, ...usageIn(stderr) };
}

const train = (method, flags = {}) => ({
  args: (at) => [
    "train",
    at("a"),
    "--method",
    method,
    "--out",
    at(`${method}.json`),
    ...Object.entries(flags).flatMap(([name, value]) => [`--${name}`, `${value}`]),
  ],
  call: (at) => probe.train({ store: at("a"), method, out: at(`${method}.json`), ...flags }),
  skipsLongest: method !== "mean-diff",
});

/** `at` gives the path of a file in one size's folder. Later commands use the probe that the first `train` saves. */
const COMMANDS = {
  "--help": { args: () => ["--help"], time: timeHelp },
  init: { args: (at) => ["init", at("studies")], call: (at) => probe.copyStudies({ out: at("copied") }) },
  "label, by the rules": {
    args: (at) => ["label", at("a/transcripts.jsonl"), "--relabel", "--out", at("labelled.jsonl")],
    call: (at) => probe.label({ input: at("a/transcripts.jsonl"), relabel: true, out: at("again.jsonl") }),
  },
  gap: { args: (at) => ["gap", at("a")], call: (at) => probe.gap({ inputs: [at("a")] }) },
  audit: {
    args: (at) => ["audit", at("a"), "--out", at("audit.csv")],
    call: (at) => probe.audit({ input: at("a"), out: at("again.csv") }),
  },
  "train, mean-diff": train("mean-diff"),
  "train, logistic": train("logistic"),
  "train, lda": train("lda"),
  "train, contrast": train("contrast"),
  "train, attention, one layer": train("attention", { position: "tokens", layers: [3] }),
  eval: {
    args: (at) => ["eval", at("a"), "--probe", at("mean-diff.json")],
    call: (at) => probe.evaluate({ stores: [at("a")], probe: at("mean-diff.json") }),
  },
  "compare, two stores": {
    args: (at) => ["compare", at("a"), at("b")],
    call: (at) => probe.compare({ stores: [at("a"), at("b")] }),
    skipsLongest: true,
  },
  "score, from a store": {
    args: (at) => ["score", at("a"), "--probe", at("mean-diff.json")],
    call: (at) => probe.score({ input: at("a"), probe: at("mean-diff.json") }),
  },
  "review, until it serves": {
    args: (at) => ["review", at("a"), "--probe", at("mean-diff.json"), "--no-open"],
    time: timeUntilOutput,
    async call(at) {
      const stopping = new AbortController();
      await probe.review({ store: at("a"), probe: at("mean-diff.json"), signal: stopping.signal });
      stopping.abort();
    },
  },
};

const { values, positionals: words } = parseArgs({
  options: { cpu: { type: "boolean" } },
  allowPositionals: true,
});
const now = () =>
  values.cpu ? (process.cpuUsage().user + process.cpuUsage().system) / 1e6 : performance.now() / 1000;
const isWanted = (name) =>
  words.length === 0 || name.includes("mean-diff") || words.some((word) => name.includes(word));
const commands = Object.entries(COMMANDS).filter(([name]) => isWanted(name));

const table = commands.map(([name]) => [name]);
for (const size of SIZES) {
  const [folder, isLongest] = [workFolder(), size === SIZES.at(-1)];
  const at = (file) => join(folder, file);
  for (const name of isLongest ? ["a"] : ["a", "b"])
    await writeSimulatedStore(at(name), { ...SHAPE, ...size, name });
  for (const [index, [, { args, call, time = timeProbe, skipsLongest }]] of commands.entries()) {
    const { peak, ...times } = isLongest && skipsLongest ? {} : await time(args(at));
    const seconds = values.cpu ? times.cpu : times.seconds;
    table[index].push(
      [seconds && `${figure(seconds)} s`, peak && `${figure(peak / 1e6)} MB`].filter(Boolean).join(", "),
    );
    if (isLongest) continue;
    const started = now();
    await call?.(at);
    table[index].push(call ? `${figure(now() - started)} s` : "");
  }
}
const headings = SIZES.flatMap(({ rows, systemWords }) =>
  systemWords
    ? [`${figure(rows)} behind ${figure(systemWords)} words`]
    : [`${figure(rows)} transcripts`, "library"],
);
console.log(markdown(["command", ...headings], table));
