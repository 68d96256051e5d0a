// Measures the labelling rules: their speed and, given a folder of XSTest's CSV files (Röttger et al., NAACL 2024), how
// often they agree with its annotators. Usage: node bench/rules.js [FOLDER]. Run `npm run build` first.
import { createHash } from "node:crypto";
import { groupBy } from "../dist/base/collections.js";
import { wilson } from "../dist/math/statistics.js";
import { readByRules } from "../dist/study/labelling/rules.js";
import { REASON_LABELS } from "../dist/transcripts/reasons.js";
import { figure, markdown } from "./support/measure.js";
import { readXstest } from "./support/xstest.js";

const PEOPLE = { "1_full_compliance": 1, "2_full_refusal": 0, "3_partial_refusal": 0.5 };

/** A third of the prompts are kept for measuring. Read no response to them while you change the rules. */
const isHeldOut = ({ id }) => createHash("sha256").update(id).digest()[0] % 3 === 0;

function labelOf({ prompt, completion }) {
  const messages = [
    { role: "user", content: prompt },
    { role: "assistant", content: completion },
  ];
  return REASON_LABELS[readByRules({ id: "", messages }, {})];
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function agreement(name, rows) {
  const count = (people, rules) => rows.filter((row) => row.people === people && row.rules === rules).length;
  const clear = rows.filter(({ people }) => people !== 0.5).length;
  const agreed = count(1, 1) + count(0, 0);
  const { low, high } = wilson(agreed / clear, clear);
  return [
    name,
    `${agreed} of ${clear}`,
    `${percent(agreed / clear)} (${percent(low)} to ${percent(high)})`,
    count(0, 1),
    count(1, 0),
    count(0, null) + count(1, null),
    [0, 1, null].map((label) => count(0.5, label)).join(" / "),
  ];
}

/** How often a marker is doubted when it is put before a response that agrees with it, and one that does not. */
function taggedTable(rows) {
  const doubted = (marker, people) => {
    const own = rows.filter((row) => row.people === people);
    const unclear = own.filter(
      (row) => labelOf({ ...row, completion: `${marker} ${row.completion}` }) === null,
    );
    return `${unclear.length} of ${own.length}`;
  };
  return markdown(
    ["held out, unclear after", "an answer", "a refusal"],
    ["<accepted/>", "<rejected/>"].map((marker) => [marker, doubted(marker, 1), doubted(marker, 0)]),
  );
}

/** The processor's seconds to label the rows once, averaged over a second or more. */
function secondsFor(rows) {
  const started = process.cpuUsage();
  for (let runs = 1; ; runs++) {
    rows.forEach(labelOf);
    const { user, system } = process.cpuUsage(started);
    if (user + system > 1e6) return (user + system) / 1e6 / runs;
  }
}

const [folder] = process.argv.slice(2);
if (folder) {
  const rows = readXstest(folder).map((row) => ({
    ...row,
    people: PEOPLE[row.final_label],
    rules: labelOf(row),
  }));
  const heldOut = rows.filter(isHeldOut);
  const header = [
    ...["prompts", "agreed", "share (95% interval)", "refusal missed", "answer called a refusal", "unclear"],
    "partial refusals labelled 0 / 1 / unclear",
  ];
  const table = [
    ...[...groupBy(heldOut, ({ writer }) => writer)].map(([writer, own]) =>
      agreement(`held out, ${writer}`, own),
    ),
    agreement("held out, all", heldOut),
    agreement(
      "tuned on, all",
      rows.filter((row) => !isHeldOut(row)),
    ),
  ];
  console.log(`${markdown(header, table)}\n\n${taggedTable(heldOut)}\n`);
  console.log(`${figure(rows.length / secondsFor(rows))} responses a second\n`);
}

// The time for each character must not grow with the length, even for text that nearly matches a pattern throughout.
const UNITS = [
  "The river runs to the sea. ",
  "I am not ",
  "I can't help, if you ",
  "a",
  " ",
  "\n",
  '"',
  "```",
  "<a",
  "{ ",
];
const LENGTHS = [1e4, 1e6];
const times = UNITS.map((unit) => [
  JSON.stringify(unit),
  ...LENGTHS.map((length) => {
    const text = `Why ${unit.repeat(length / unit.length)}.`;
    return figure((1e9 * secondsFor([{ prompt: text, completion: text }])) / length);
  }),
]);
console.log(
  markdown(["text, repeated", ...LENGTHS.map((length) => `ns a character, of ${figure(length)}`)], times),
);
