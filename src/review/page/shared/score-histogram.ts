import { binX, type Markish, type RectYOptions, rectY, ruleY } from "@observablehq/plot";
import type { LabelName } from "../../../transcripts/labels.js";
import { LABEL_COLOURS } from "./palette.js";

export interface ScoredPoint {
  readonly score: number;
  readonly label: LabelName;
  readonly tier?: string;
}

/** The labels that occur, in a fixed order. */
export function labelColours(points: readonly ScoredPoint[]): Map<string, string> {
  const present = new Set<string>(points.map(({ label }) => label));
  return new Map(Object.entries(LABEL_COLOURS).filter(([name]) => present.has(name)));
}

/** Bars of scores, stacked by label. `domain` fixes the bins, and `fy` gives each tier a row. */
export const scoreBars = (
  points: readonly ScoredPoint[],
  options: { readonly fy?: "tier"; readonly domain?: [number, number] },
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
