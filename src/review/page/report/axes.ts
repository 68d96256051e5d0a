// What the figures share: colours, axes of numbers and of names, and the line that marks chance.
import { scale } from "@observablehq/plot";
import { significant } from "../../../base/format.js";
import type { Interval } from "../../../math/statistics.js";
import type { Measure } from "../../outline/figures.js";
import { SERIES } from "../shared/chart.js";
import { type Key, LINE, widthOf, wrap } from "./compose.js";

/** From early to late. */
const ORDERED = scale({
  color: { type: "linear", domain: [0, 1, 2, 3], range: ["#e5b13a", "#3fb08a", "#2b83d3", "#7b45b5"] },
});

/** No colour is given twice. */
export function coloursFor(count: number, isOrdered = false): string[] {
  if (count === 1 || (!isOrdered && count <= SERIES.length)) return SERIES.slice(0, count);
  return Array.from({ length: count }, (_, index) => ORDERED.apply((3 * index) / (count - 1)));
}

/** Numbers with the minus sign that the axes have, in place of a hyphen. */
export const withMinus = (numbers: string): string => numbers.replaceAll("-", "−");

export const AXIS = { label: null, tickSize: 3, tickPadding: 3 } as const;

export const GRID = { strokeOpacity: 0.08 } as const;

export const DASHED = { strokeDasharray: "3 3", strokeOpacity: 0.6 } as const;

export const noneKeys = (measures: readonly Measure[]): Key[] => {
  const names = new Set(measures.flatMap(({ none }) => none?.[1] ?? []));
  return names.size > 0 ? [{ swatch: "dashes", label: [...names].join(", or ") }] : [];
};

/** An axis that holds every interval, and the value that means no finding. */
export function measureAxis({ domain, none, isInPoints }: Measure, all: readonly Interval[], ticks: number) {
  const ends = [...all.flatMap(({ low, high }) => [low, high]), ...(none ? [none[0]] : [])];
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  return {
    ...AXIS,
    type: "linear" as const,
    domain: domain ?? (low < high ? [low, high] : [low - 0.1, high + 0.1]),
    ticks,
    ...(isInPoints && {
      tickFormat: (value: number) => withMinus(significant(100 * value, 6)),
    }),
  };
}

const named = (names: readonly string[]) =>
  ({
    ...AXIS,
    type: "band",
    domain: [...names.keys()],
    tickFormat: (index: number) => names[index],
    padding: 0,
    round: false,
  }) as const;

/** Names at the left, which take at most a share of the figure's width, and the height that the tallest needs. */
export function rowAxis(names: readonly string[], width: number) {
  const wrapped = names.map((name) => wrap(name, Math.max(0.36 * width, 100)));
  return {
    axis: { ...named(wrapped.map((own) => own.join("\n"))), tickSize: 0, tickPadding: 6 },
    rowHeight: 3 + LINE * Math.max(...wrapped.map(({ length }) => length)),
  };
}

/** Names below the frame. They stay level if each fits its column in three lines, and otherwise turn. */
export function columnAxis(names: readonly string[], frame: number) {
  const room = frame / names.length - 6;
  const level = names.map((name) => wrap(name, room));
  const fitsWhole = (name: string) => name.split(/(?<=[ _/-])/).every((word) => widthOf(word.trim()) <= room);
  if (names.every(fitsWhole) && level.every(({ length }) => length <= 3))
    return named(level.map((own) => own.join("\n")));
  if (names.every((name) => widthOf(name) < 70) && room + 2 > LINE)
    return { ...named(names), tickRotate: -45 };
  const turned = names.map((name) => {
    const parts = wrap(name, 130);
    return LINE * parts.length <= room + 6 ? parts.join("\n") : name;
  });
  return { ...named(turned), tickRotate: -90 };
}
