// Charts, drawn with Observable Plot: the palette, a chart that fits its box, and the histogram of scores.

import {
  binX,
  type Markish,
  type PlotOptions,
  plot,
  type RectYOptions,
  rectY,
  ruleY,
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

interface ScoredPoint {
  readonly score: number;
  readonly label: LabelName;
}

/** Bars of scores, stacked by label. `thresholds` fixes the bins. */
export const scoreBars = (
  points: readonly ScoredPoint[],
  options: { readonly thresholds: number[] },
): Markish[] => [
  rectY(
    points,
    binX<RectYOptions>(
      { y: "count" },
      { x: "score", fill: "label", order: Object.keys(LABEL_COLOURS), ...options },
    ),
  ),
  ruleY([0], { strokeOpacity: 0.3 }),
];
