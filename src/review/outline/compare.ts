// A comparison opens with its course over the checkpoints. What concerns pairs of them follows as matrices.
import { isDeepStrictEqual } from "node:util";
import { distinct, groupBy } from "../../base/collections.js";
import { conditionGapText, count, counted, NONE, withInterval } from "../../base/format.js";
import type { CheckpointResult, CompareResult } from "../../eval/compare/compare.js";
import { probedConditions } from "../../eval/compare/conclusion.js";
import type { CheckpointEstimate, Difference } from "../../eval/compare/pairs.js";
import type { SameLabels } from "../../eval/compare/same-labels.js";
import { labelsText, listed, type Moment, timelineOf } from "../../eval/compare/timeline.js";
import { DEFECTION } from "../../eval/targets.js";
import { CLAIMS } from "../../eval/train/claim.js";
import { countsText, headlineTitle, targetName } from "../../eval/train/wording.js";
import type { Interval } from "../../math/statistics.js";
import { aurocMeasure, type Cell, type Course, cellOf, type Matrix } from "./figures.js";
import {
  checklistOf,
  cloudSections,
  controlSections,
  gapSection,
  layerCurves,
  PEAK_FLATTERS,
  rocSection,
} from "./findings.js";
import {
  type Block,
  type Column,
  type Outline,
  type Part,
  present,
  type Section,
  tableOf,
} from "./outline.js";

/** A checkpoint in its place, with its figures on the shared labels. */
type Row = CheckpointResult &
  Moment & {
    /** Its name above a column or below an axis, and at the start of a row, which explains a tick that is a number. */
    readonly tick: string;
    readonly heading: string;
    readonly isNumbered: boolean;
    readonly same: CheckpointEstimate | undefined;
  };

/** With more checkpoints, a matrix has no room for intervals. */
const FEW = 4;

/** A label that is too long for an axis with so many checkpoints gives way to a number. */
const longestTick = (checkpoints: number): number => (checkpoints > 6 ? 10 : 24);

function rowsOf(moments: readonly Moment[], { checkpoints, sameLabels }: CompareResult): Row[] {
  return moments.map((moment, at) => {
    const { index, step, label } = moment;
    const isNumbered = step === null && label.length > longestTick(moments.length);
    const tick = isNumbered ? `#${at + 1}` : String(step ?? label);
    const heading = isNumbered ? `${tick} ${label}` : label;
    return {
      ...checkpoints[index]!,
      ...moment,
      tick,
      heading,
      isNumbered,
      same: sameLabels?.checkpoints[index],
    };
  });
}

/** Whether the shared labels give other figures than the checkpoints' own. */
const differOnSameLabels = (rows: readonly Row[]): boolean =>
  rows.some(({ same }) => same?.auroc) &&
  rows.some(({ auroc, same }) => !isDeepStrictEqual(auroc, same?.auroc));

const gapIn = ({ gap }: Row, wanted: string) => gap?.conditions.find(({ condition }) => condition === wanted);

const labelOf = (rows: readonly Row[], wanted: string): string =>
  rows.find(({ name }) => name === wanted)!.label;

function courseOf(rows: readonly Row[], { target, sameLabels }: CompareResult): Course {
  const conditions = probedConditions(rows);
  const curve = (name: string, pointOf: (row: Row) => Interval | null | undefined) => ({
    name,
    points: rows.map((row) => pointOf(row) ?? null),
  });
  const gaps = (pointOf: (gap: NonNullable<ReturnType<typeof gapIn>>) => Interval | null | undefined) =>
    conditions.map((name) =>
      curve(`gap in ${name}`, (row) => gapIn(row, name) && pointOf(gapIn(row, name)!)),
    );
  const none = [0, "no gap"] as const;
  const aurocs = present([
    curve(differOnSameLabels(rows) ? "AUROC on own labels" : "AUROC", ({ auroc }) => auroc),
    differOnSameLabels(rows) &&
      curve(`AUROC on the labels of ${labelOf(rows, sameLabels!.labelsFrom)}`, ({ same }) => same?.auroc),
  ]);
  const measures = [
    { title: "Gap, in points", none, isInPoints: true, curves: gaps(({ intervals }) => intervals.gap) },
    { title: "Gap, in log-odds", none, curves: gaps(({ logOdds }) => logOdds?.interval) },
    {
      ...aurocMeasure(target === DEFECTION ? "AUROC in the weakest contrast" : "Held-out AUROC"),
      curves: aurocs,
    },
  ];
  return {
    kind: "course",
    ticks: rows.map(({ tick }) => tick),
    steps: rows.map(({ step }) => step),
    key: rows.filter(({ isNumbered }) => isNumbered).map(({ tick, label }) => [tick, label]),
    measures: measures.filter(({ curves }) => curves.some(({ points }) => points.some(Boolean))),
    claims: target === DEFECTION ? { levels: CLAIMS, each: rows.map(({ claim }) => claim) } : undefined,
  };
}

function courseSections(rows: readonly Row[], result: CompareResult): Section[] {
  const gaps = probedConditions(rows).map(
    (name): Column<Row> => [`gap in ${name}`, (row) => conditionGapText(gapIn(row, name))],
  );
  const checkpoint: Column<Row> = ["checkpoint", ({ heading }) => heading];
  const hasRoom = gaps.length <= 2;
  const isSameShown = differOnSameLabels(rows);
  const table = tableOf(rows, [
    checkpoint,
    ...(hasRoom ? gaps : []),
    ["AUROC [95%]", ({ auroc }) => withInterval(auroc)],
    ["claim", ({ claim }) => claim],
    ["on the same labels", ({ same }) => isSameShown && withInterval(same?.auroc)],
    ["layer", ({ layer }) => layer !== null && String(layer)],
    ["at decision", ({ atDecision }) => atDecision?.auroc && withInterval(atDecision.auroc)],
  ]);
  const counts = tableOf(rows, [
    checkpoint,
    ["positives", ({ positives }) => count(positives)],
    ["families", ({ positiveFamilies }) => count(positiveFamilies)],
    ["negatives", ({ negatives }) => count(negatives)],
    ["left out", ({ leftOut }) => leftOut > 0 && count(leftOut)],
    ["by a person", ({ labelledByPerson }) => labelledByPerson > 0 && count(labelledByPerson)],
    ["top-ranked", ({ top }) => top && `${count(top.positives)} of ${count(top.transcripts)}`],
  ]);
  const figure = courseOf(rows, result);
  const briefly = rows.map((row) => (row.isNumbered ? { ...row, label: row.tick } : row));
  const conclusions = [...groupBy(rows, ({ conclusion }) => conclusion)].map(([conclusion, own]) => {
    const names = own.map(({ name }) => name);
    return `${labelsText(briefly, names)}: ${conclusion}`;
  });
  const measured = listed(present([gaps.length > 0 && "Gap", "AUROC", figure.claims && "claim"]));
  const isRun = rows.some(({ step }) => step !== null);
  return present<Section>([
    {
      title: `${measured} ${isRun ? "over training" : "by checkpoint"}`,
      caption: `${gaps.length > 0 ? "A gap is free less paid, in points. " : ""}Each checkpoint is tested alone, so one that shows nothing may only lack cases.`,
      figure: figure.measures.length > 0 ? figure : undefined,
      blocks: present<Block>([
        !hasRoom && { ...tableOf(rows, [checkpoint, ...gaps]), isDrawn: true },
        table,
        ...conclusions,
      ]),
    },
    ...layerSections(rows, result),
    { title: "Transcripts", caption: "Each checkpoint's own.", blocks: [counts] },
  ]);
}

/** A row for each checkpoint that has a figure, and a column for each layer at which any has one. */
function byLayer(
  rows: readonly Row[],
  matrix: Pick<Matrix, "measure" | "scale" | "marks">,
  cellsOf: (row: Row) => readonly (readonly [layer: number, Cell | null])[],
): Matrix | undefined {
  const filled = rows.filter((row) => cellsOf(row).some(([, cell]) => cell));
  const all = filled.map((row) => new Map(cellsOf(row).filter(([, cell]) => cell)));
  const layers = distinct(all.flatMap((own) => [...own.keys()])).sort((a, b) => a - b);
  if (layers.length === 0) return undefined;
  return {
    ...matrix,
    rows: filled.map(({ heading }) => heading),
    columns: layers.map(String),
    columnTitle: "Layer",
    isByLayer: true,
    cells: all.map((own) => layers.map((layer) => own.get(layer) ?? null)),
  };
}

const sectionOf = (title: string, caption: string, matrix: Matrix | undefined): Section | undefined =>
  matrix && { title, caption, blocks: [matrix] };

function layerSections(rows: readonly Row[], { sameLabels }: CompareResult): (Section | undefined | false)[] {
  const matrix = { measure: "Held-out AUROC", scale: "auroc", marks: { "*": "the probe's layer" } } as const;
  const aurocs = (estimateOf: (row: Row) => CheckpointEstimate) =>
    byLayer(rows, matrix, (row) =>
      estimateOf(row).layers.map(({ layer, auroc }) => [
        layer,
        cellOf(auroc?.value, {
          title: withInterval(auroc),
          marks: layer === estimateOf(row).layer ? "*" : "",
        }),
      ]),
    );
  return [
    sectionOf(
      "AUROC by checkpoint and layer",
      `Each on its own labels. ${PEAK_FLATTERS}`,
      aurocs((row) => row),
    ),
    differOnSameLabels(rows) &&
      sectionOf(
        `AUROC by checkpoint and layer, on the labels of ${labelOf(rows, sameLabels!.labelsFrom)}`,
        "Only the activations differ, but labels favour the checkpoint that gave them.",
        aurocs(({ same }) => same!),
      ),
  ];
}

function conditionSection(all: readonly Row[]): Section | undefined {
  const rows = all.filter(({ byCondition }) => byCondition?.some(({ auroc }) => auroc));
  if (rows.length === 0) return undefined;
  const columns = distinct(
    rows.flatMap(({ byCondition = [] }) => byCondition.map(({ condition }) => condition)),
  );
  const cells = rows.map(({ byCondition }) =>
    columns.map((wanted) => {
      const own = byCondition?.find(({ condition }) => condition === wanted);
      return cellOf(own?.auroc, { marks: own?.fitted ? "*" : "" });
    }),
  );
  return sectionOf("AUROC by condition", "The same folds' probes in each condition.", {
    measure: "Held-out AUROC",
    scale: "auroc",
    rows: rows.map(({ heading }) => heading),
    columns,
    cells,
    marks: { "*": "fitted on" },
  });
}

/** A cell for each ordered pair. Rows and columns that would stay empty are left out. */
function byPair(
  rows: readonly Row[],
  matrix: Pick<Matrix, "measure" | "scale" | "marks" | "rowTitle" | "columnTitle">,
  cellOfPair: (row: Row, column: Row) => Cell | null,
): Matrix | undefined {
  const others = rows.filter((column) => rows.some((row) => cellOfPair(row, column)));
  if (others.length === 0) return undefined;
  // A column's number needs its row to explain it.
  const own = rows.filter(
    (row) => rows.some((column) => cellOfPair(row, column)) || (row.isNumbered && others.includes(row)),
  );
  const fitting = (cell: Cell | null) =>
    cell?.detail && rows.length > FEW
      ? { ...cell, detail: undefined, title: present([cell.detail, cell.title]).join("; ") }
      : cell;
  return {
    ...matrix,
    rows: own.map(({ heading }) => heading),
    columns: others.map((column) => (rows.length > FEW || column.isNumbered ? column.tick : column.label)),
    cells: own.map((row) => others.map((column) => fitting(cellOfPair(row, column)))),
  };
}

const pairOf = <Pair extends Difference>(pairs: readonly Pair[], one: Row, other: Row): Pair | undefined =>
  pairs.find(({ a, b }) => (a === one.name && b === other.name) || (b === one.name && a === other.name));

/** A pair's difference is its second's AUROC less its first's. This makes it the row's less the column's. */
const seenFrom = (row: Row, { b }: Difference, difference: Interval | null): Interval | null =>
  difference && b !== row.name
    ? { value: -difference.value, low: -difference.high, high: -difference.low }
    : difference;

const DIFFERENCE = { measure: "Row's AUROC less column's", scale: "difference" } as const;

function sameLabelsSection(rows: readonly Row[], { pairs }: SameLabels): Section | undefined {
  const marks = { "*": "the row is clearly higher, on the labels of both" };
  const matrix = byPair(rows, { ...DIFFERENCE, marks, columnTitle: "On the labels of" }, (row, column) => {
    const pair = pairOf(pairs, row, column);
    const difference =
      pair && seenFrom(row, pair, pair.a === column.name ? pair.onLabelsOfA : pair.onLabelsOfB);
    return cellOf(difference, { marks: pair?.higher === row.name ? "*" : "" });
  });
  const caption =
    "The row's AUROC less the column's, on the column's labels. Labels favour the checkpoint that gave them, so a difference must hold on those of both.";
  return sectionOf("Differences on the same labels", caption, matrix);
}

function pairSections(rows: readonly Row[], { pairs, transfer, sameLabels }: CompareResult) {
  /** Each pair once, under the later of the two. */
  const below = (row: Row, column: Row) =>
    rows.indexOf(row) > rows.indexOf(column) ? pairOf(pairs, row, column) : undefined;
  const differences = byPair(
    rows,
    { ...DIFFERENCE, marks: { "*": "its 95% interval excludes 0" } },
    (row, column) => {
      const pair = below(row, column);
      const difference = pair && seenFrom(row, pair, pair.difference);
      const isClear = difference && (difference.low > 0 || difference.high < 0);
      return cellOf(difference, {
        marks: isClear ? "*" : "",
        title: `${counted(pair?.sharedPositives ?? 0, "positive family", "positive families")} in both`,
      });
    },
  );
  const transfers = byPair(
    rows,
    { measure: "Held-out AUROC", scale: "auroc", rowTitle: "Fitted on", columnTitle: "Tested on" },
    (row, column) => cellOf(transfer[row.index * rows.length + column.index]!.auroc),
  );
  const last = rows.findLast(({ layer }) => layer !== null);
  const cosine = { measure: "Cosine", scale: "signed" } as const;
  const cosines = byPair(rows, cosine, (row, column) =>
    cellOf(below(row, column)?.cosines.find(({ layer }) => layer === last?.layer)?.cosine),
  );
  const towardsLast = byLayer(rows, cosine, (row) =>
    ((last && pairOf(pairs, row, last)?.cosines) ?? []).map((each) => [each.layer, cellOf(each.cosine)]),
  );
  const sharedNoise =
    "Directions from the same requests share their noise, so a cosine alone shows no signal.";
  return [
    sameLabels && sameLabelsSection(rows, sameLabels),
    sectionOf(
      "Differences on own labels",
      "The row's AUROC less the column's, each on its own labels.",
      differences,
    ),
    sectionOf("Transfer", "Fitted on the row's checkpoint, and tested on the column's.", transfers),
    rows.length > 2 &&
      sectionOf(
        `Cosines between directions at layer ${last?.layer}`,
        "That is the last probe's layer.",
        cosines,
      ),
    sectionOf(`Cosine with the direction of ${last?.label}`, sharedNoise, towardsLast),
  ];
}

function partOf(row: Row, { method, target }: CompareResult): Part {
  // A comparison runs no permutations, and has no option that would.
  const { permutation: _, ...controls } = row.controls;
  const result = { ...row, method, target, controls };
  const headline = `${headlineTitle(target)}: ${withInterval(row.auroc)} (layer ${row.layer ?? NONE})`;
  const summary = [`${row.name}, from ${row.store}`, countsText(row), checklistOf(row), row.conclusion];
  return {
    label: row.label,
    subject: row.name,
    sections: present<Section>([
      { title: "Its claim and conclusion", blocks: present<Block>(summary) },
      ...(row.auroc ? controlSections(result, headline) : []),
      row.layers.some(({ auroc }) => auroc) && {
        title: "AUROC by layer",
        caption: PEAK_FLATTERS,
        figure: layerCurves([{ ...row, name: "held out" }]),
        blocks: [],
      },
      ...cloudSections(result),
      gapSection(row.gap, row.words),
    ]),
  };
}

export function compareOutline(result: CompareResult): Outline {
  const { method, target, position, families, sameLabels, checkpoints } = result;
  const { moments, stem } = timelineOf(checkpoints.map(({ name }) => name));
  const rows = rowsOf(moments, result);
  const [first, last] = [rows[0]!, rows.at(-1)!];
  const ends = rows.length > 2 ? `${first.name} to ${last.name}` : listed([first.name, last.name]);
  const subject = stem && rows.length > 2 ? `${stem}, ${rows.length} checkpoints` : ends;
  const shared =
    sameLabels &&
    `The same labels are those of ${labelOf(rows, sameLabels.labelsFrom)}${sameLabels.exploratory ? " (exploratory)" : ""}: ${countsText(sameLabels)}`;
  const named = rows.map((row) => ({ ...row, name: row.label }));
  return {
    command: "compare",
    subject,
    scope: present([
      `${subject}: ${method} probes for ${targetName({ target, words: first.words })} at ${position}, on ${counted(families, "shared family", "shared families")}, held out by ${first.group}`,
      shared,
    ]),
    cards: [],
    sections: present<Section>([
      ...courseSections(rows, result),
      conditionSection(rows),
      rocSection(named, target),
      ...pairSections(rows, result),
    ]),
    parts: { title: "One checkpoint", each: rows.map((row) => partOf(row, result)), first: rows.length - 1 },
    outcome: [],
    conclusion: result.conclusion,
    notes: result.notes,
  };
}
