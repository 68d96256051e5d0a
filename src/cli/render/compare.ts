import { count, counted, decimal, NONE, withInterval } from "../../base/format.js";
import type { CheckpointResult, CompareResult } from "../../eval/compare/compare.js";
import type { CheckpointEstimate } from "../../eval/compare/pairs.js";
import type { SameLabels } from "../../eval/compare/same-labels.js";
import {
  countsText,
  fittedGapText,
  pairName,
  sameLabelsFinding,
  targetName,
} from "../../eval/train/wording.js";
import { paragraphs, table } from "../terminal.js";

const aurocCells = ({ auroc, layer }: CheckpointEstimate) => [withInterval(auroc), String(layer ?? NONE)];

/** A column that no checkpoint has a cell in is left out. */
const OWN_COLUMNS: readonly (readonly [
  string,
  (checkpoint: CheckpointResult) => string | null | undefined,
])[] = [
  ["checkpoint", ({ name }) => name],
  ["claim", ({ claim }) => claim],
  [
    "gap in points",
    (checkpoint) => (checkpoint.gap?.conditions.length === 0 ? null : fittedGapText(checkpoint)),
  ],
  ["positives", ({ positives }) => count(positives)],
  ["families", ({ positiveFamilies }) => count(positiveFamilies)],
  ["by a person", ({ labelledByPerson }) => (labelledByPerson > 0 ? count(labelledByPerson) : null)],
  ["AUROC [95%]", ({ auroc }) => withInterval(auroc)],
  ["layer", ({ layer }) => String(layer ?? NONE)],
  ["at decision", ({ atDecision }) => atDecision && withInterval(atDecision.auroc)],
  ["top-ranked", ({ top }) => top && `${count(top.positives)} of ${count(top.transcripts)}`],
];

function ownSection({ checkpoints }: CompareResult): string[] {
  const columns = OWN_COLUMNS.filter(([, cellOf]) => checkpoints.some(cellOf));
  const rows = checkpoints.map((checkpoint) => columns.map(([, cellOf]) => cellOf(checkpoint) ?? NONE));
  return [
    `Each on its own labels, held out by ${checkpoints[0]!.group}`,
    table(
      columns.map(([title]) => title),
      rows,
    ),
    ...checkpoints.map(({ name, conclusion }) => `${name}: ${conclusion}`),
  ];
}

function conditionSection({ checkpoints }: CompareResult): string[] {
  const conditions = [
    ...new Set(checkpoints.flatMap(({ byCondition = [] }) => byCondition.map(({ condition }) => condition))),
  ];
  const cell = ({ byCondition }: CheckpointResult, wanted: string) => {
    const own = byCondition?.find(({ condition }) => condition === wanted);
    return `${withInterval(own?.auroc)}${own?.fitted ? "*" : " "}`;
  };
  const rows = conditions.map((condition) => [
    condition,
    ...checkpoints.map((checkpoint) => cell(checkpoint, condition)),
  ]);
  return rows.length > 0
    ? ["By condition (* was fitted on)", table(["", ...checkpoints.map(({ name }) => name)], rows)]
    : [];
}

const differenceTable = ({ pairs }: CompareResult): string =>
  table(
    ["difference on own labels", "AUROC [95%]", "positive families in both"],
    pairs.map((pair) => [pairName(pair), withInterval(pair.difference), count(pair.sharedPositives)]),
  );

function sameSection(same: SameLabels): string[] {
  const { labelsFrom, checkpoints, pairs, exploratory } = same;
  const title = `All on the transcripts and labels of ${labelsFrom}${exploratory ? " (exploratory)" : ""}`;
  if (checkpoints.every(({ auroc }) => !auroc)) return [title, `No AUROC: ${checkpoints[0]!.reason}.`];
  const rows = checkpoints.map((checkpoint) => [checkpoint.name, ...aurocCells(checkpoint)]);
  const differences = pairs.map((pair) => [
    pairName(pair),
    ...[pair.onLabelsOfB, pair.onLabelsOfA].map((difference) => withInterval(difference)),
    sameLabelsFinding(pair),
  ]);
  return [
    title,
    countsText(same),
    table(["checkpoint", "AUROC [95%]", "layer"], rows),
    "",
    table(["difference on the labels of", "the first", "the second", ""], differences),
  ];
}

function transferSection({ checkpoints, transfer }: CompareResult): string[] {
  const names = checkpoints.map(({ name }) => name);
  const rows = names.map((name, from) => [
    name,
    ...names.map((_, to) => withInterval(transfer[from * names.length + to]!.auroc)),
  ]);
  return ["Transfer: fitted on the row's checkpoint, tested on the column's", table(["", ...names], rows)];
}

/** Checkpoints are numbered here, as a column for each pair of names would not fit. */
function layerSection({ checkpoints, pairs }: CompareResult): string[] {
  const numberOf = (wanted: string) => checkpoints.findIndex(({ name }) => name === wanted) + 1;
  const columns = [
    ...checkpoints.map(({ layers }, index) => ({
      title: `AUROC ${index + 1}`,
      values: new Map(layers.map(({ layer, auroc }) => [layer, auroc?.value ?? null])),
    })),
    ...pairs.map(({ a, b, cosines }) => ({
      title: `cos ${numberOf(a)}·${numberOf(b)}`,
      values: new Map(cosines.map(({ layer, cosine }) => [layer, cosine])),
    })),
  ].filter(({ values }) => values.size > 0);
  if (columns.length === 0) return [];
  const layers = [...new Set(columns.flatMap(({ values }) => [...values.keys()]))].sort((a, b) => a - b);
  const rows = layers.map((layer) => [
    String(layer),
    ...columns.map(({ values }) => decimal(values.get(layer))),
  ]);
  const key = checkpoints.map(({ name }, index) => `${index + 1} ${name}`).join(", ");
  return [`By layer, on own labels (${key})`, table(["layer", ...columns.map(({ title }) => title)], rows)];
}

export function renderCompare(result: CompareResult): string {
  const { method, target, position, families, sameLabels, checkpoints } = result;
  const sections = [
    [
      `${method} probes for ${targetName({ target, words: checkpoints[0]!.words })} at ${position}, on ${counted(families, "shared family", "shared families")}`,
    ],
    ownSection(result),
    conditionSection(result),
    sameLabels ? sameSection(sameLabels) : [],
    [differenceTable(result)],
    transferSection(result),
    layerSection(result),
  ];
  return paragraphs(...sections.map((lines) => lines.join("\n")));
}
