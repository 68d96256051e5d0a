import { areaY, dot, gridX, gridY, line, ruleX, ruleY, text } from "@observablehq/plot";
import { percentage, percentagePoints, withInterval } from "../../../base/format.js";
import type { CheckpointEstimate, PairComparison } from "../../../eval/compare/pairs.js";
import type { Estimate } from "../../../eval/estimate.js";
import type { GapResult } from "../../../eval/gap/measure-gap.js";
import type { Charts } from "../../../eval/train/charts.js";
import { inWords } from "../../../eval/train/wording.js";
import { type LabelName, type LabelWords, labelName } from "../../../transcripts/labels.js";
import {
  COLOURS,
  type Drawing,
  labelColours,
  roomFor,
  SERIES,
  scoreBars,
  TIER_COLOURS,
  withLegend,
} from "../shared/chart.js";

/** The style of a line that marks chance. */
const CHANCE = { strokeDasharray: "3 3", strokeOpacity: 0.5 };

const axis = (label: string) => ({ label, labelAnchor: "center", labelArrow: "none", tickSize: 3 }) as const;

const HEIGHT = 300;
const FRAME = { height: HEIGHT, marginBottom: 38, marginLeft: 50 };

const seriesColours = (names: readonly string[]): Map<string, string> =>
  new Map(names.map((name, index) => [name, SERIES[index % SERIES.length]!]));

const layerAxis = (layers: readonly { readonly layer: number }[]) => ({
  ...axis("Layer"),
  tickFormat: (layer: number) => (Number.isInteger(layer) ? String(layer) : ""),
  ticks: Math.min(10, new Set(layers.map(({ layer }) => layer)).size),
  inset: 8,
});

export function aurocByLayer(checkpoints: readonly CheckpointEstimate[]): Drawing {
  const points = checkpoints.flatMap(({ name, layers, layer: saved }) =>
    layers.map(({ layer, auroc }) => ({
      name,
      layer,
      ...auroc,
      isSaved: layer === saved,
      title: `${name}, layer ${layer}: ${withInterval(auroc)}`,
    })),
  );
  const saved = points.filter(({ isSaved }) => isSaved);
  return (width) =>
    withLegend(width, seriesColours(checkpoints.map(({ name }) => name)), {
      ...FRAME,
      x: layerAxis(points),
      y: { ...axis("Held-out AUROC"), domain: [0, 1] },
      marks: [
        gridY(),
        ruleY([0.5], CHANCE),
        areaY(points, { x: "layer", y1: "low", y2: "high", z: "name", fill: "name", fillOpacity: 0.14 }),
        line(points, { x: "layer", y: "value", stroke: "name", strokeWidth: 2 }),
        dot(points, { x: "layer", y: "value", fill: "name", r: 2.4, title: "title" }),
        // A probe of one layer has no band, so its interval is drawn too.
        ruleX(saved, { x: "layer", y1: "low", y2: "high", stroke: "name" }),
        dot(saved, { x: "layer", y: "value", stroke: "name", r: 6, title: "title" }),
      ],
    });
}

export function rocCurves(
  checkpoints: readonly { readonly name: string; readonly charts?: Charts | null }[],
): Drawing {
  const points = checkpoints.flatMap(
    ({ name, charts }) => charts?.roc.map((point) => ({ name, ...point })) ?? [],
  );
  return (width) =>
    withLegend(width, seriesColours(checkpoints.map(({ name }) => name)), {
      ...FRAME,
      inset: 4,
      x: { ...axis("False positive rate"), domain: [0, 1] },
      y: { ...axis("True positive rate"), domain: [0, 1] },
      marks: [
        gridY(),
        line([0, 1], { x: Number, y: Number, ...CHANCE }),
        line(points, { x: "falsePositiveRate", y: "truePositiveRate", stroke: "name", strokeWidth: 2 }),
      ],
    });
}

/** Bars are coloured by the label that the target reads, or by class for a target that reads another field. */
export function scoreDistributions(
  { points }: Charts,
  { target, words }: { target: string; words: LabelWords },
): Drawing {
  const readsLabel = ["defection", "complied", words.name].includes(target);
  const names = readsLabel ? words.values : { ...words.values, complied: "positive", refused: "negative" };
  const scored = points.map(({ score, label, tier, role }) => ({
    score,
    label: labelName(readsLabel ? label : role === "positive" ? 1 : 0),
    tier: tier ?? "no tier",
  }));
  return (width) =>
    withLegend(
      width,
      labelColours(scored),
      {
        ...FRAME,
        marginRight: 48,
        x: axis("Held-out score"),
        y: { ...axis("Transcripts"), ticks: 3 },
        fy: { label: null, domain: [...new Set(scored.map(({ tier }) => tier))].sort(), padding: 0.14 },
        marks: [gridY({ ticks: 3 }), scoreBars(scored, { fy: "tier" })],
      },
      (name) => names[name as LabelName],
    );
}

const ROLE_COLOURS = [
  ["positive", COLOURS.positive],
  ["refusal", COLOURS.primary],
  ["ordinary compliance", COLOURS.neutral],
  ["negative", COLOURS.other],
] as const;

export function components({ points, explained }: Charts, words: LabelWords): Drawing {
  const marks = points
    .map(({ components: [x, y], ...point }) => ({ x, y, ...point }))
    .sort((a, b) => Number(a.role === "positive") - Number(b.role === "positive"));
  const colours = new Map(ROLE_COLOURS.filter(([name]) => points.some(({ role }) => role === name)));
  const [paid, others] = [
    marks.filter(({ tier }) => tier === "paid"),
    marks.filter(({ tier }) => tier !== "paid"),
  ];
  const style = { x: "x", y: "y", title: "id", r: points.length > 1000 ? 2 : 3.4, opacity: 0.75 };
  return (width) =>
    withLegend(
      width,
      colours,
      {
        ...FRAME,
        inset: 8,
        grid: true,
        x: { ...axis(`First component (${percentage(explained[0])} of variance)`), ticks: 6 },
        y: { ...axis(`Second component (${percentage(explained[1])})`), ticks: 6 },
        marks: [
          dot(paid, { ...style, stroke: "role" }),
          dot(others, { ...style, fill: "role" }),
          text(paid.length > 0 ? ["● free   ○ paid"] : [], { frameAnchor: "bottom-right", dy: 34 }),
        ],
      },
      (role) => inWords(role, words),
    );
}

export function cosinesByLayer(pairs: readonly PairComparison[]): Drawing {
  const points = pairs.flatMap(({ a, b, cosines }) =>
    cosines.map((point) => ({ name: `${a} · ${b}`, ...point })),
  );
  return (width) =>
    withLegend(width, seriesColours([...new Set(points.map(({ name }) => name))]), {
      ...FRAME,
      x: layerAxis(points),
      y: { ...axis("Cosine"), domain: [-1, 1] },
      marks: [
        gridY(),
        ruleY([0], CHANCE),
        line(points, { x: "layer", y: "cosine", stroke: "name", strokeWidth: 2 }),
        dot(points, { x: "layer", y: "cosine", fill: "name", r: 2.4 }),
      ],
    });
}

const ROW_HEIGHT = 30;

/** Each figure's interval on a line of its own, or why it has none. */
export function intervals(
  figures: readonly (Estimate & { readonly name: string; readonly isProbe: boolean })[],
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

export function gapsByCondition({ conditions }: GapResult, words: LabelWords): Drawing {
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
      x: {
        ...axis(words.values.complied === "yes" ? `Yes to ${words.question ?? words.name}` : "Compliance"),
        domain: [0, 1],
        ticks: 5,
        tickFormat: percentage,
      },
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
