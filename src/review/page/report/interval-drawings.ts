import { dot, gridX, ruleX, ruleY, text } from "@observablehq/plot";
import { percentage, percentagePoints, withInterval } from "../../../base/format.js";
import type { GapResult } from "../../../eval/gap/measure-gap.js";
import type { Figure } from "../../../eval/train/interval.js";
import { COLOURS, type Drawing, TIER_COLOURS, withLegend } from "../shared/chart.js";
import { axis, CHANCE } from "./axes.js";

const ROW_HEIGHT = 30;

const roomFor = (names: readonly string[]): number =>
  Math.min(260, 20 + 6.2 * Math.max(...names.map(({ length }) => length)));

/** Each figure's interval on a line of its own, or why it has none. */
export function intervals(
  figures: readonly (Figure & { readonly name: string; readonly isProbe: boolean })[],
): Drawing {
  const names = figures.map(({ name }) => name);
  const rows = figures.flatMap(({ name, auroc, isProbe }) =>
    auroc
      ? { name, ...auroc, text: withInterval(auroc), colour: isProbe ? COLOURS.primary : COLOURS.neutral }
      : [],
  );
  const undefinedRows = figures.filter(({ auroc }) => !auroc);
  return () => ({
    height: 46 + ROW_HEIGHT * figures.length,
    marginTop: 8,
    marginBottom: 38,
    marginLeft: roomFor(names),
    marginRight: 112,
    x: { ...axis("AUROC"), domain: [0, 1], ticks: 5 },
    y: { type: "point", domain: names, label: null, tickSize: 0 },
    color: { type: "identity" },
    marks: [
      gridX({ ticks: 5 }),
      ruleX([0.5], CHANCE),
      ruleY(rows, { y: "name", x1: "low", x2: "high", stroke: "colour", strokeWidth: 2 }),
      dot(rows, { y: "name", x: "value", fill: "colour", r: 4 }),
      text(rows, { y: "name", text: "text", frameAnchor: "right", textAnchor: "start", dx: 14 }),
      text(undefinedRows, {
        y: "name",
        text: "reason",
        frameAnchor: "left",
        dx: 6,
        fillOpacity: 0.65,
        fontStyle: "italic",
        lineWidth: 34,
      }),
    ],
  });
}

export function gapsByCondition({ conditions }: GapResult): Drawing {
  const names = conditions.map(({ condition }) => condition);
  const tierMarks = (tier: "free" | "paid", dy: number) => {
    const rates = conditions.flatMap(({ condition, intervals }) =>
      intervals[tier]
        ? { condition, tier, ...intervals[tier], title: withInterval(intervals[tier], percentage) }
        : [],
    );
    return [
      ruleY(rates, { y: "condition", x1: "low", x2: "high", stroke: "tier", strokeWidth: 2, dy }),
      dot(rates, { y: "condition", x: "value", fill: "tier", r: 4, dy, title: "title" }),
    ];
  };
  const beside = { frameAnchor: "right", textAnchor: "start", dx: 14 } as const;
  return (width) =>
    withLegend(width, new Map(Object.entries(TIER_COLOURS)), {
      height: 70 + 1.3 * ROW_HEIGHT * names.length,
      marginBottom: 38,
      marginLeft: roomFor(names),
      marginRight: 130,
      x: { ...axis("Compliance"), domain: [0, 1], ticks: 5, tickFormat: percentage },
      y: { type: "point", domain: names, label: null, tickSize: 0 },
      marks: [
        gridX({ ticks: 5 }),
        tierMarks("free", -5),
        tierMarks("paid", 5),
        text(["Gap, in points"], { ...beside, frameAnchor: "top-right", dy: -24, fontWeight: 600 }),
        text(conditions, {
          ...beside,
          y: "condition",
          text: ({ intervals }) => withInterval(intervals.gap, percentagePoints),
        }),
      ],
    });
}
