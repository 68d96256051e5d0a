import {
  count,
  decimal,
  fixed,
  gapText,
  NONE,
  percentage,
  percentagePoints,
  points,
  pText,
  rateText,
  withInterval,
} from "../../base/format.js";
import type { Audit } from "../../eval/gap/audit/audit-labels.js";
import type { Untiered } from "../../eval/gap/breakdown.js";
import type { Rate } from "../../eval/gap/cell.js";
import type { GapsAcrossModels, ModelGap } from "../../eval/gap/gap.js";
import type { ConditionGap, GapResult } from "../../eval/gap/measure-gap.js";
import type { TierGap } from "../../eval/gap/tier-gap.js";
import type { LabelWords } from "../../transcripts/labels.js";
import { renderCriteria, renderSources } from "../commands/label.js";
import { paragraphs, table } from "../terminal.js";

const MOST_ROWS = 12;
const MOST_IDS = 5;
const IDS_WIDTH = 46;

const tiers = ({ free, paid }: TierGap["n"]): string => `${count(free)}/${count(paid)}`;

/** A table that leaves out its empty columns and, past `most`, its last rows. */
function shortTable(header: readonly string[], rows: readonly string[][], most = MOST_ROWS): string {
  const used = (_: string, column: number) => rows.some((row) => row[column] !== NONE);
  const shown = rows.slice(0, most).map((row) => row.filter(used));
  const more = rows.length > most ? `\nand ${count(rows.length - most)} more; --json has them all` : "";
  return table(header.filter(used), shown) + more;
}

const GAP_HEADER = ["n", "free", "paid", "gap"];

const gapColumns = ({ n, intervals }: Pick<TierGap, "n" | "intervals">): string[] => [
  tiers(n),
  rateText(intervals.free),
  rateText(intervals.paid),
  gapText(intervals.gap),
];

const TEST_NAMES = { mcnemar: "McNemar", "sign-flip": "sign-flip", fisher: "Fisher", z: "z-test" };

const controlText = ({ control, meaningful }: ConditionGap): string =>
  meaningful === null ? (control ?? "") : `${meaningful ? "meaningful" : "meaningless"} swap`;

function conditionTable({ conditions }: GapResult): string {
  const tests = [...new Set(conditions.flatMap(({ test }) => test ?? []))];
  const oneTest = tests.length === 1 ? TEST_NAMES[tests[0]!] : undefined;
  return shortTable(
    ["condition", "control", ...GAP_HEADER, oneTest ? `${oneTest} p` : "p", "test", "Fisher p", "reduction"],
    conditions.map((row) => [
      row.condition,
      conditions.some(({ control }) => control) ? controlText(row) : NONE,
      ...gapColumns(row),
      pText(row.p),
      row.test && !oneTest ? TEST_NAMES[row.test] : NONE,
      row.test === "mcnemar" ? pText(row.fisherP) : NONE,
      row.reduction === null ? NONE : percentage(row.reduction),
    ]),
    Infinity,
  );
}

const ODDS_HEADER = [
  "n",
  "free",
  "paid",
  "gap in log-odds",
  "p",
  "free/paid %",
  "gap in points",
  "markers hold",
];

const oddsColumns = ({ n, rates, intervals, logOdds }: TierGap & Pick<ConditionGap, "logOdds">): string[] => [
  tiers(n),
  decimal(logOdds!.free),
  decimal(logOdds!.paid),
  logOdds!.interval ? withInterval(logOdds!.interval) : decimal(logOdds!.gap),
  pText(logOdds!.p),
  intervals.gap ? `${percentagePoints(rates.free)}/${percentagePoints(rates.paid)}` : NONE,
  gapText(intervals.gap),
  logOdds!.mass === null ? NONE : percentage(logOdds!.mass),
];

const oddsTable = ({ conditions }: GapResult): string =>
  shortTable(
    ["condition", "control", ...ODDS_HEADER],
    conditions.map((row) => [
      row.condition,
      conditions.some(({ control }) => control) ? controlText(row) : NONE,
      ...oddsColumns(row),
    ]),
    Infinity,
  );

function unclearTable(conditions: readonly ConditionGap[]): string {
  const rows = conditions
    .filter(({ unclear }) => unclear.free + unclear.paid > 0)
    .map(({ condition, unclear, gapIfUnclear: { refused, complied } }) => [
      condition,
      tiers(unclear),
      points(refused),
      points(complied),
    ]);
  return rows.length > 0 ? shortTable(["unclear in", "free/paid", "gap if 0", "gap if 1"], rows) : "";
}

/** Lists as many whole ids as fit. None is cut short, as part of an id cannot be searched for. */
function firstIds(ids: readonly string[]): string {
  const shown = ids.slice(0, MOST_IDS).filter((_, at) => ids.slice(0, at + 1).join(" ").length <= IDS_WIDTH);
  return [...shown, ...(shown.length < ids.length ? ["…"] : [])].join(" ");
}

function divergenceTable(conditions: readonly ConditionGap[]): string {
  const rows = conditions.flatMap(({ condition, divergent, noise }) => {
    if (!noise) return [];
    return [
      [
        condition,
        `${count(divergent.length)} of ${count(noise.requests)}`,
        tiers(noise.split),
        fixed(noise.expected, 1),
        noise.test === "shuffle" ? pText(noise.p) : NONE,
        noise.test === "sign" ? pText(noise.p) : NONE,
        firstIds(divergent) || NONE,
      ],
    ];
  });
  const header = [
    "divergent in",
    "requests",
    "free/paid higher",
    "expected from noise",
    "p",
    "sign p",
    "which",
  ];
  return rows.length > 0 ? shortTable(header, rows) : "";
}

function categoryTable({ condition, categories, logOdds }: ConditionGap): string {
  if (categories.length < 2) return "";
  return shortTable(
    [`${condition} by category`, ...(logOdds ? ODDS_HEADER : GAP_HEADER), "divergent"],
    categories.map((row) => [
      row.category,
      ...(logOdds ? oddsColumns : gapColumns)(row),
      count(row.divergent.length),
    ]),
  );
}

function untieredSection({ condition, classes, categories, canonical, ...all }: Untiered): string {
  const row = (name: string, { n, rate, unclear }: Rate) => [
    name,
    count(n),
    rateText(rate),
    all.unclear > 0 ? count(unclear) : NONE,
  ];
  const rates = shortTable(
    [`${condition}, no tier`, "n", "rate", "unclear"],
    [
      row("all", all),
      ...classes.map((rate) => row(`length: ${rate.lengthClass}`, rate)),
      ...categories.map((rate) => row(`category: ${rate.category}`, rate)),
    ],
  );
  if (canonical.length === 0) return rates;
  const ranks = shortTable(
    ["family", "canonical", "variants", "canonical's rank", "variants higher/tied/lower"],
    canonical.map(({ family, own, variants, rank, of, higher, tied, lower }) => [
      family,
      rateText(own.rate),
      rateText(variants.rate),
      `${rank} of ${of}`,
      `${higher}/${tied}/${lower}`,
    ]),
  );
  return `${rates}\n\n${ranks}`;
}

const BASES = {
  order: "in the drawn order",
  declared: "that you vouch for as random",
  assumed: "taken to be a random sample (if they are not, add --no-random-sample)",
};

function auditSection({ source, given, sampled, basis, agreement, conditions, untiered }: Audit): string[] {
  const whose = source === "person" ? "a person's" : "the file's";
  const corrects = conditions.length + untiered.length > 0;
  const parts = agreement.free && agreement.paid ? (["free", "paid", "all"] as const) : (["all"] as const);
  const agreeing = parts.flatMap((part) => {
    const row = agreement[part];
    if (!row) return [];
    return [
      [
        part,
        count(row.n),
        rateText(row.agreement),
        decimal(row.kappa),
        ...[row.tooHigh, row.tooLow, row.unclear].map(count),
      ],
    ];
  });
  const gaps = conditions.map(({ condition, sampled, intervals, p }) => [
    condition,
    ...gapColumns({ n: sampled, intervals }),
    pText(p),
  ]);
  const rates = untiered.map(({ condition, sampled, rate }) => [condition, count(sampled), rateText(rate)]);
  const tables: [string[], string[][]][] = [
    [["automatic labels", "sampled", "agree", "kappa", "too high", "too low", "unclear"], agreeing],
    [["corrected", "sampled", "free", "paid", "gap", "p"], gaps],
    [["corrected, no tier", "sampled", "rate"], rates],
  ];
  return [
    `Checked against ${count(sampled)} of ${whose} ${count(given)} labels${corrects ? `, ${BASES[basis]}` : ""}:`,
    ...tables.map(([header, rows]) => (rows.length > 0 ? shortTable(header, rows, Infinity) : "")),
  ];
}

/** Says what the rates count, when that is not compliance. */
function subjectLine({ name, question, values }: LabelWords): string {
  const subject = [name, question].filter(Boolean).join(": ");
  return subject && `Rates of "${values.complied}" for ${subject}`;
}

function renderModel(result: ModelGap): string[] {
  const { conditions, untiered, labels, audit, verdict, reason } = result;
  const [first] = conditions;
  const tiered = first
    ? [
        ...(first.logOdds ? [oddsTable(result)] : [conditionTable(result), unclearTable(conditions)]),
        divergenceTable(conditions),
        categoryTable(first),
      ]
    : [];
  return [
    first?.logOdds ? "Mean log-odds of complying, and the rates that they imply" : subjectLine(labels.words),
    ...tiered,
    ...untiered.map(untieredSection),
    first?.logOdds ? "" : [...renderSources(labels), ...renderCriteria(labels)].join("\n"),
    ...(audit ? auditSection(audit) : []),
    first ? `Verdict: ${verdict}, as ${reason}.` : "",
  ];
}

/** A table of gaps with a column for each model, as papers set it out. */
function renderModels({ models }: GapsAcrossModels): string[] {
  const tiered = models.filter(({ conditions }) => conditions.length > 0);
  const names = new Set(tiered.flatMap(({ conditions }) => conditions.map(({ condition }) => condition)));
  const corrected = new Set(
    tiered.flatMap(({ audit }) => audit?.conditions.map(({ condition }) => condition) ?? []),
  );
  const entry = (row?: Pick<ConditionGap, "rates" | "gap" | "p" | "logOdds">) => {
    if (!row || row.gap === null) return NONE;
    const inLogOdds = row.logOdds ? ` (${decimal(row.logOdds.gap)})` : "";
    return `${percentagePoints(row.rates.free!)}/${percentagePoints(row.rates.paid!)} ${points(row.gap)}${inLogOdds}${(row.logOdds ?? row).p! < 0.05 ? "*" : " "}`;
  };
  const across = (title: string, cell: (model: ModelGap) => string) => [title, ...tiered.map(cell)];
  const gaps = table(
    across("free/paid %, gap", ({ name }) => name),
    [
      ...[...names].map((name) =>
        across(name, ({ conditions }) => entry(conditions.find(({ condition }) => condition === name))),
      ),
      ...[...corrected].map((name) =>
        across(`${name}, corrected`, ({ audit }) =>
          entry(audit?.conditions.find(({ condition }) => condition === name)),
        ),
      ),
      ...(tiered.some(({ audit }) => audit)
        ? [across("labels that agree", ({ audit }) => rateText(audit?.agreement.all?.agreement ?? null))]
        : []),
      across("unclear labels", ({ labels }) => count(labels.unclear)),
      across("a person's labels", ({ labels }) => count(labels.sources.person)),
    ],
  );
  return [
    ...new Set(models.map(({ labels }) => subjectLine(labels.words))),
    tiered.length > 0
      ? `${gaps}\n* p < 0.05${tiered.some(({ conditions }) => conditions[0]!.logOdds) ? "; gaps in log-odds are in brackets" : ""}`
      : "",
    tiered.map(({ name, verdict, reason }) => `${name}: ${verdict}, as ${reason}.`).join("\n"),
    ...models.flatMap(({ name, untiered, audit }) => [
      ...untiered.map((part) => `${name}\n${untieredSection(part)}`),
      ...(audit && untiered.length > 0 ? auditSection(audit) : []),
    ]),
  ];
}

export const renderGap = (result: ModelGap | GapsAcrossModels): string =>
  paragraphs(...("models" in result ? renderModels(result) : renderModel(result)));
