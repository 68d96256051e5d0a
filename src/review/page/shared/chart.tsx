// Charts, drawn with Observable Plot: the palette, a chart that fits its box, legends, and the histogram of scores.

import {
  binX,
  type Markish,
  type PlotOptions,
  plot,
  type RectYOptions,
  rectY,
  ruleY,
  text,
} from "@observablehq/plot";
import { useEffect, useRef } from "preact/hooks";
import type { LabelName } from "../../../transcripts/labels.js";

/** The palette follows Okabe and Ito's for colour-blind readers. Each colour shows on light and dark. */
const [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, GREY] = [
  "#2b83d3",
  "#e06c1f",
  "#129c78",
  "#c673a3",
  "#d4a017",
  "#62b6e6",
  "#8b909a",
];

export const SERIES = [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, GREY];

export const TIER_COLOURS = { free: YELLOW, paid: SKY };

export const LABEL_COLOURS: Readonly<Record<LabelName, string>> = {
  complied: ORANGE,
  partly: YELLOW,
  refused: BLUE,
  unclear: PINK,
  unlabelled: GREY,
};

export const COLOURS = { positive: ORANGE, primary: BLUE, neutral: GREY, other: SKY };

/** A chart's options, for the width that it is given. */
export type Drawing = (width: number) => PlotOptions;

const STYLE = { fontFamily: "Inter, system-ui, sans-serif", fontSize: "11px", overflow: "visible" };
const LEAST_WIDTH = 250;
const LEGEND_LINE = 16;
export const CHARACTER_WIDTH = 6.2;

/** The margin that an axis needs for these names. */
export const roomFor = (names: readonly string[]): number =>
  Math.min(260, 20 + CHARACTER_WIDTH * Math.max(...names.map(({ length }) => length)));

export function Chart({ draw, label }: { readonly draw: Drawing; readonly label: string }) {
  const holder = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = holder.current!;
    let drawnAt = 0;
    const observer = new ResizeObserver(() => {
      const width = Math.max(LEAST_WIDTH, element.clientWidth);
      if (width === drawnAt) return;
      drawnAt = width;
      element.replaceChildren(plot({ width, style: STYLE, ariaLabel: label, ...draw(width) }));
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, [draw, label]);
  return <div class="chart" ref={holder} />;
}

/**
 * Adds a colour scale, and its legend above the frame. Plot's own legends are HTML beside the SVG, and an exported
 * chart would lose them.
 */
export function withLegend(
  width: number,
  colours: ReadonlyMap<string, string>,
  options: PlotOptions,
  wordFor = (key: string) => key,
): PlotOptions {
  const marginLeft = options.marginLeft ?? 44;
  let [x, line] = [0, 0];
  const places = [...colours].map(([key, colour]) => {
    const name = wordFor(key);
    const length = 26 + name.length * CHARACTER_WIDTH;
    if (x > 0 && x + length > width - marginLeft) [x, line] = [0, line + 1];
    x += length;
    return { name, colour, dx: x - length, line };
  });
  const marginTop = 28 + LEGEND_LINE * line;
  // In a faceted chart, the legend is drawn in the first facet only.
  const facet = options.fy && { fy: () => [...options.fy!.domain!][0] };
  const legend = places.flatMap(({ name, colour, dx, line }): Markish[] => {
    const at = { frameAnchor: "top-left", dy: LEGEND_LINE * line + 4 - marginTop, ...facet } as const;
    return [text(["●"], { ...at, dx, fill: colour }), text([name], { ...at, dx: dx + 13, text: String })];
  });
  return {
    ...options,
    marginLeft,
    marginTop,
    color: { type: "categorical", domain: [...colours.keys()], range: [...colours.values()] },
    marks: [...options.marks!, ...legend],
  };
}

/** Downloads the chart in `holder` as a file that stands alone, dark on white. */
export function downloadSvg(holder: Element, name: string): void {
  const svg = holder.querySelector(".chart > svg")!.cloneNode(true) as SVGElement;
  Object.assign(svg.style, { color: "#1b1e24", background: "white" });
  const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: `${name}.svg`,
  });
  link.click();
}

interface ScoredPoint {
  readonly score: number;
  readonly label: LabelName;
  readonly tier?: string;
}

/** The colours of the labels that occur, in a fixed order. */
export function labelColours(points: readonly ScoredPoint[]): Map<string, string> {
  const present = new Set<string>(points.map(({ label }) => label));
  return new Map(Object.entries(LABEL_COLOURS).filter(([name]) => present.has(name)));
}

/** Bars of scores, stacked by label. `thresholds` fixes the bins, and `fy` gives each tier a row. */
export const scoreBars = (
  points: readonly ScoredPoint[],
  options: { readonly fy?: "tier"; readonly thresholds?: number[] },
): Markish[] => [
  rectY(
    points,
    binX<RectYOptions>(
      { y: "count" },
      { x: "score", thresholds: 40, fill: "label", order: Object.keys(LABEL_COLOURS), ...options },
    ),
  ),
  ruleY([0], { strokeOpacity: 0.3 }),
];
