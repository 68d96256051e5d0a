// A matrix, coloured by its values. Each cell says as much in writing as it has room for.
import { cell, dot, scale, text } from "@observablehq/plot";
import { distinct, range } from "../../../base/collections.js";
import { type Matrix, marksIn, SCALES } from "../../outline/figures.js";
import { present } from "../../outline/outline.js";
import { columnAxis, rowAxis, withMinus } from "./axes.js";
import { type Drawing, FONT_SIZE, type Key, LINE, widthOf } from "./compose.js";

/** From below nothing to above it. */
const HEAT = scale({
  color: {
    type: "linear",
    domain: [-1, -0.5, 0, 0.5, 1],
    range: ["#d9782d", "#f2cfb0", "#f4f4f1", "#8dbbe2", "#174f91"],
    clamp: true,
  },
});

const SMALL_SIZE = 10;
const RAMP_STEPS = 25;
/** A value this far past the end of a scale is still written as that end. */
const ROUNDING = 0.005;

/** Names only every second, fifth or tenth layer where all would not fit. */
function layerAxis(layers: readonly string[], frame: number) {
  const every = [1, 2, 5, 10, 20].find((step) => (step * frame) / layers.length > 22) ?? 50;
  const first = Math.max(
    0,
    layers.findIndex((layer) => Number(layer) % every === 0),
  );
  return {
    ...columnAxis(layers, Number.POSITIVE_INFINITY),
    ticks: range(layers.length).filter((at) => (at - first) % every === 0),
  };
}

export function heatMap(matrix: Matrix): Drawing {
  const { rows, columns, cells, measure, rowTitle, columnTitle, isByLayer } = matrix;
  const [least, none, most] = SCALES[matrix.scale];
  const heatOf = (value: number) => (value - none) / (most - none);
  const filled = cells.flatMap((own, y) =>
    own.flatMap((each, x) =>
      each
        ? {
            ...each,
            x,
            y,
            detail: each.detail && withMinus(each.detail),
            written: `${withMinus(each.text)}${each.marks ?? ""}`,
            fill: HEAT.apply(heatOf(each.value)),
            ink: heatOf(each.value) > 0.72 ? "#ffffff" : "#14161a",
            title: `${rows[y]}, ${isByLayer ? "layer " : ""}${columns[x]}: ${present([each.text, each.detail]).join(" ")}${each.title ? `\n${each.title}` : ""}`,
          }
        : [],
    ),
  );
  const needed = (texts: readonly string[], size: number) =>
    3 + Math.max(0, ...texts.map((each) => widthOf(each, size)));
  const [written, details] = [
    filled.map((each) => each.written),
    filled.flatMap(({ detail }) => detail ?? []),
  ];
  const rooms = [FONT_SIZE, SMALL_SIZE].map((size) => ({ size, room: needed(written, size) }));
  const roomForDetails = needed(details, SMALL_SIZE);
  const ramp: Key = {
    label: measure,
    ticks: distinct([
      withMinus(`${filled.some(({ value }) => value < least - ROUNDING) ? "≤" : ""}${least}`),
      String(none),
      `${filled.some(({ value }) => value > most + ROUNDING) ? "≥" : ""}${most}`,
    ]),
    ramp: range(RAMP_STEPS).map((step) =>
      HEAT.apply(heatOf(least + ((most - least) * step) / (RAMP_STEPS - 1))),
    ),
  };
  const at = { x: "x", y: "y", pointerEvents: "none" };
  return {
    widest: columns.length * (details.length > 0 ? 110 : 72),
    layout(frame, width) {
      const cellWidth = frame / columns.length;
      const fontSize = rooms.find(({ room }) => room <= cellWidth)?.size;
      const hasDetails = !!fontSize && details.length > 0 && roomForDetails <= cellWidth;
      const { axis, rowHeight } = rowAxis(rows, width);
      const height = Math.max(rowHeight, hasDetails ? 2 * LINE + 10 : fontSize ? 22 : 15);
      // Without a figure to follow, a star would be lost in its cell, so it becomes a ring.
      const marked = (mark: string) => (fontSize ? [] : filled.filter(({ marks }) => marks?.includes(mark)));
      const keys = marksIn(matrix).map(
        ([glyph, label]): Key => (glyph === "*" && !fontSize ? { swatch: "ring", label } : { glyph, label }),
      );
      const inset = cellWidth > 12 ? 0.5 : 0;
      const marks = [
        cell(filled, {
          x: "x",
          y: "y",
          fill: "fill",
          title: "title",
          inset,
          insetTop: 0.5,
          insetBottom: 0.5,
          shapeRendering: "crispEdges",
        }),
        text(fontSize ? filled : [], {
          ...at,
          text: "written",
          fill: "ink",
          fontSize,
          dy: hasDetails ? -6 : 0,
        }),
        text(hasDetails ? filled : [], { ...at, text: "detail", fill: "ink", fontSize: SMALL_SIZE, dy: 7 }),
        dot(marked("*"), { ...at, stroke: "ink", strokeWidth: 1.2, r: Math.min(3.5, cellWidth / 2 - 0.8) }),
        text(marked("!"), { ...at, text: () => "!", fill: "ink" }),
      ];
      const x = isByLayer
        ? layerAxis(columns, frame)
        : { ...columnAxis(columns, frame), tickSize: 0, tickPadding: 5 };
      const plot = { height: height * rows.length, x, y: axis, color: { type: "identity" as const }, marks };
      return {
        panes: [{ plot, xTitle: columnTitle, yTitle: rowTitle }],
        keys: [
          ramp,
          ...keys,
          ...(hasDetails ? [{ glyph: details[0]![0] === "[" ? "[ ]" : "±", label: "95% interval" }] : []),
        ],
      };
    },
  };
}
