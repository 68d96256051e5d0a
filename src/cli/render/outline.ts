// Prints the outline of `train`, `compare`, `eval` or `trace`.
import { decimal } from "../../base/format.js";
import { type Cell, type Matrix, marksIn, SCALES } from "../../review/outline/figures.js";
import {
  type Block,
  type Checklist,
  matrixTable,
  present,
  type Section,
  transposed,
} from "../../review/outline/outline.js";
import { outlineOf, type Reported } from "../../review/report.js";
import { paragraphs, table } from "../terminal.js";

export const checklistLines = ({ claim, meaning, checks, next }: Checklist): string[] => [
  `Claim: ${claim} (${meaning})`,
  ...checks.map(({ status, text }) => `  ${status.padEnd(10)}${text}`),
  ...next.map((step) => `Next: ${step}`),
];

const SHADES = [..."·░▒▓█"];

/** The first shade is for a value that shows nothing, or less. */
function shadeOf({ value }: Cell, { scale }: Matrix): string {
  const [, none, most] = SCALES[scale];
  return SHADES[Math.round((SHADES.length - 1) * Math.max(0, Math.min(1, (value - none) / (most - none))))]!;
}

/** With more rows, a matrix by layer has no room for their figures side by side. */
const MOST_FIGURES = 7;

/** A line of shades for each row, under the number of every fifth layer. */
function stripLines(matrix: Matrix): string[] {
  const { rows, columns, cells, scale, measure } = matrix;
  const width = columns.length > 45 ? 1 : 2;
  const scaleLine = columns.map((layer, at) => (at % 5 === 0 ? layer.padEnd(5 * width) : "")).join("");
  const strips = cells.map((own) =>
    own.map((cell) => (cell ? shadeOf(cell, matrix) : " ").repeat(width)).join(""),
  );
  const [, none, most] = SCALES[scale];
  const key = SHADES.map(
    (shade, at) => `${shade} ${decimal(none + ((most - none) * at) / (SHADES.length - 1))}`,
  );
  const indent = Math.max("layer".length, ...rows.map(({ length }) => length)) + 2;
  return [
    ...[scaleLine, ...strips].map((line, at) =>
      `${(rows[at - 1] ?? "layer").padEnd(indent)}${line}`.trimEnd(),
    ),
    `${measure}: ${key[0]} or less  ${key.slice(1).join("  ")}`,
  ];
}

function matrixLines(given: Matrix): string[] {
  if (given.isByLayer && given.rows.length > MOST_FIGURES) return stripLines(given);
  const matrix = given.isByLayer ? transposed(given) : given;
  const marks = marksIn(matrix);
  const longest = Math.max(...matrix.cells.flat().map((cell) => cell?.marks?.length ?? 0));
  const cells = matrix.cells.map((own) =>
    own.map(
      (cell) =>
        cell && {
          ...cell,
          text: given.isByLayer ? `${shadeOf(cell, matrix).repeat(2)}${cell.text.padStart(5)}` : cell.text,
          // Marks take the same room in every cell, so that the figures line up.
          marks: (cell.marks ?? "").padEnd(longest),
        },
    ),
  );
  const { header, rows } = matrixTable({ ...matrix, cells });
  return [table(header, rows), ...marks.map(([mark, meaning]) => `${mark} ${meaning}`)];
}

function blockLines(block: Block): string[] {
  if (typeof block === "string") return [block];
  if ("facts" in block) return block.facts.map(([name, text]) => `  ${name.padEnd(28)} ${text}`);
  if ("checks" in block) return checklistLines(block);
  return "cells" in block ? matrixLines(block) : [table(block.header, block.rows)];
}

function sectionText({ title, caption, blocks }: Section): string {
  const needsTitle = typeof blocks[0] === "object" && !("checks" in blocks[0]);
  const lines = blocks.flatMap((block, at) => {
    const before = blocks[at - 1];
    const followsTable = typeof before === "object" && "header" in before;
    return [...(followsTable ? [""] : []), ...blockLines(block)];
  });
  return [...(needsTitle ? present([title, caption]) : []), ...lines].join("\n");
}

/** The conclusion is the last line, which stays in sight however long the rest is. */
export function renderOutline(result: Reported): string {
  const { claim, scope, sections, outcome, conclusion } = outlineOf(result);
  return paragraphs(
    !!claim && checklistLines(claim).join("\n"),
    scope.join("\n"),
    ...sections.map(sectionText),
    [...outcome, conclusion].join("\n"),
  );
}
