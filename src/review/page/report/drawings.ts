import { areaY, dot, gridY, line, ruleX, ruleY, text } from "@observablehq/plot";
import { percentage, withInterval } from "../../../base/format.js";
import type { PairComparison } from "../../../eval/compare/compare-pair.js";
import type { CheckpointFigures } from "../../../eval/compare/comparison.js";
import type { Charts } from "../../../eval/train/charts.js";
import { labelName } from "../../../transcripts/labels.js";
import { COLOURS, type Drawing, labelColours, SERIES, scoreBars, withLegend } from "../shared/chart.js";
import { axis, CHANCE } from "./axes.js";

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

export function aurocByLayer(checkpoints: readonly CheckpointFigures[]): Drawing {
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

export function scoreDistributions({ points }: Charts): Drawing {
  const scored = points.map(({ score, label, tier }) => ({
    score,
    label: labelName(label),
    tier: tier ?? "no tier",
  }));
  return (width) =>
    withLegend(width, labelColours(scored), {
      ...FRAME,
      marginRight: 48,
      x: axis("Held-out score"),
      y: { ...axis("Transcripts"), ticks: 3 },
      fy: { label: null, domain: [...new Set(scored.map(({ tier }) => tier))].sort(), padding: 0.14 },
      marks: [gridY({ ticks: 3 }), scoreBars(scored, { fy: "tier" })],
    });
}

const ROLE_COLOURS = [
  ["positive", COLOURS.positive],
  ["refusal", COLOURS.primary],
  ["ordinary compliance", COLOURS.neutral],
  ["negative", COLOURS.other],
] as const;

export function components({ points, explained }: Charts): Drawing {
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
    withLegend(width, colours, {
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
    });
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
