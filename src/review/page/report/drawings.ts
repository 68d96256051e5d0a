// The figures of one probe, or of a few side by side.
import { areaY, dot, gridX, gridY, line, type Markish, rectY, ruleX, ruleY, text } from "@observablehq/plot";
import { groupBy } from "../../../base/collections.js";
import { bounds, decimal, NONE, withInterval } from "../../../base/format.js";
import type { Cloud, Curves, Forest, LayerCurves, RocCurves } from "../../outline/figures.js";
import { COLOURS, TIER_COLOURS } from "../shared/chart.js";
import { AXIS, coloursFor, DASHED, GRID, measureAxis, noneKeys, rowAxis, withMinus } from "./axes.js";
import { type Drawing, type Key, LINE } from "./compose.js";

const CHANCE: Key = { swatch: "dashes", label: "chance" };

const UNIT = { ...AXIS, domain: [0, 1], ticks: 5 };

const heightFor = (frame: number): number => Math.min(260, Math.max(150, 0.62 * frame));

/** The curves that have something to draw, each with its colour. */
function coloured<Curve extends Curves<unknown>["curves"][number]>(
  curves: readonly Curve[],
  isOrdered: boolean,
) {
  const kept = curves.filter(({ points }) => points.length > 0);
  const colours = coloursFor(kept.length, isOrdered);
  const drawn = kept.map((curve, index) => ({ ...curve, colour: colours[index]! }));
  return { drawn, keys: drawn.map(({ name, colour }): Key => ({ swatch: "line", label: name, colour })) };
}

export function aurocByLayer({ curves }: LayerCurves): Drawing {
  const { drawn, keys } = coloured(curves, false);
  const layers = new Set(drawn.flatMap(({ points }) => points.map(({ layer }) => layer)));
  const marks = drawn.map(({ name, points, colour }): Markish => {
    const title = (point: (typeof points)[number]) => `${name}, layer ${point.layer}: ${withInterval(point)}`;
    const [at, ends] = [
      { x: "layer", y: "value" },
      { x: "layer", y1: "low", y2: "high" },
    ];
    const faint = 0.2 / Math.sqrt(drawn.length);
    return [
      points.length > 1
        ? areaY(points, { ...ends, fill: colour, fillOpacity: faint })
        : ruleX(points, { ...ends, stroke: colour, strokeOpacity: faint, strokeWidth: 10 }),
      line(points, { ...at, stroke: colour, strokeWidth: 1.6 }),
      dot(points, { ...at, fill: colour, r: layers.size > 40 ? 1.2 : 2, title }),
      dot(
        points.filter(({ isChosen }) => isChosen),
        { ...at, stroke: colour, r: 5.5 },
      ),
    ];
  });
  return {
    widest: 760,
    layout(frame) {
      const x = {
        ...AXIS,
        inset: 8,
        tickFormat: "d",
        ticks: layers.size <= 8 ? [...layers] : Math.floor(frame / 45),
      };
      return {
        panes: [
          {
            plot: {
              height: heightFor(frame),
              x,
              y: UNIT,
              marks: [gridY({ ...GRID, ticks: 5 }), ruleY([0.5], DASHED), marks],
            },
            xTitle: "Layer",
            yTitle: "Held-out AUROC",
          },
        ],
        keys: [
          ...keys,
          { swatch: "band", label: "95% interval" },
          { swatch: "ring", label: "the probe's layer" },
          CHANCE,
        ],
      };
    },
  };
}

export function rocCurves({ curves }: RocCurves): Drawing {
  const { drawn, keys } = coloured(curves, true);
  const marks = [
    gridX({ ...GRID, ticks: 5 }),
    gridY({ ...GRID, ticks: 5 }),
    line([0, 1], { x: Number, y: Number, ...DASHED, strokeWidth: 1 }),
    drawn.map(({ points, colour }) => line(points, { stroke: colour, strokeWidth: 1.8 })),
  ];
  return {
    widest: 280,
    layout: (frame) => ({
      panes: [
        {
          plot: { height: frame, inset: 3, x: UNIT, y: UNIT, marks },
          xTitle: "False positive rate",
          yTitle: "True positive rate",
        },
      ],
      keys: [...keys, CHANCE],
    }),
  };
}

const CLASS_COLOURS = [COLOURS.positive, COLOURS.primary, COLOURS.neutral, COLOURS.other];

const classKeys = ({ classes, points }: Cloud, swatch: "box" | "dot"): Key[] =>
  classes.flatMap((label, index) =>
    points.some((point) => point.class === label) ? { swatch, label, colour: CLASS_COLOURS[index]! } : [],
  );

const BINS = 36;

/** A histogram for each tier, on the same bins and the same scale. */
export function scoreHistograms(cloud: Cloud): Drawing {
  const { classes, points, axes } = cloud;
  const scores = Float64Array.from(points, ({ x }) => x).sort();
  const [low, size] = [scores[0]!, (scores.at(-1)! - scores[0]!) / BINS || 1];
  const binOf = ({ x }: Cloud["points"][number]) => Math.min(BINS - 1, Math.floor((x - low) / size));
  const tiers = [...groupBy(points, ({ tier }) => tier)].sort(([a], [b]) =>
    String(a).localeCompare(String(b)),
  );
  const stacks = tiers.map(([, own]) =>
    [...groupBy(own, binOf)].flatMap(([bin, members]) => {
      let top = 0;
      return classes.flatMap((name, index) => {
        const { length } = members.filter((point) => point.class === name);
        top += length;
        const bar = { x1: low + bin * size, x2: low + (bin + 1) * size, y1: top - length, y2: top };
        return length > 0 ? { ...bar, fill: CLASS_COLOURS[index], title: `${name}: ${length}` } : [];
      });
    }),
  );
  const tallest = Math.max(...stacks.flat().map(({ y2 }) => y2));
  const ticks = Math.min(3, tallest);
  const bars = { x1: "x1", x2: "x2", y1: "y1", y2: "y2", fill: "fill", title: "title", insetRight: 0.5 };
  return {
    widest: 760,
    layout: (frame) => ({
      panes: tiers.map(([tier], index) => {
        const isLast = index === tiers.length - 1;
        const plot = {
          height: heightFor(frame) / Math.min(2, tiers.length),
          x: {
            ...AXIS,
            domain: [low, low + BINS * size],
            inset: 4,
            ticks: Math.floor(frame / 55),
            axis: isLast || null,
          },
          y: { ...AXIS, domain: [0, tallest], ticks, tickFormat: "d" },
          color: { type: "identity" as const },
          marks: [gridY({ ...GRID, ticks }), rectY(stacks[index], bars), ruleY([0], { strokeOpacity: 0.4 })],
        };
        const heading = tier ? `${tier} tier` : tiers.length > 1 ? "no tier" : undefined;
        return { plot, heading, xTitle: isLast ? axes[0] : undefined, yTitle: axes[1] };
      }),
      keys: classKeys(cloud, "box"),
    }),
  };
}

export function components(cloud: Cloud): Drawing {
  const { classes, points, axes } = cloud;
  const style = { x: "x", y: "y", title: "id", r: points.length > 1000 ? 1.8 : 3, opacity: 0.8 };
  // The positives are drawn last, and so on top.
  const dots = [...classes.entries()].reverse().map(([index, name]) => {
    const own = groupBy(
      points.filter((point) => point.class === name),
      ({ tier }) => tier === "paid",
    );
    const colour = CLASS_COLOURS[index];
    return [
      dot(own.get(true) ?? [], { ...style, stroke: colour, strokeWidth: 1.2 }),
      dot(own.get(false) ?? [], { ...style, fill: colour }),
    ];
  });
  const tiers: Key[] = points.some(({ tier }) => tier === "paid")
    ? [
        { swatch: "dot", label: "free tier" },
        { swatch: "ring", label: "paid tier" },
      ]
    : [];
  return {
    widest: 560,
    layout: (frame) => ({
      panes: [
        {
          plot: {
            height: 1.15 * heightFor(frame),
            inset: 8,
            x: { ...AXIS, ticks: 5 },
            y: { ...AXIS, ticks: 5 },
            marks: [gridX({ ...GRID, ticks: 5 }), gridY({ ...GRID, ticks: 5 }), dots],
          },
          xTitle: axes[0],
          yTitle: axes[1],
        },
      ],
      keys: [...classKeys(cloud, "dot"), ...tiers],
    }),
  };
}

const KIND_COLOURS = [COLOURS.primary, COLOURS.neutral, COLOURS.positive];

/** A figure this wide has room for an estimate and its interval on one line. */
const ONE_LINE = 480;

export function forest({ measure, kinds, rows }: Forest): Drawing {
  const all = rows.flatMap(({ estimates }, y) => estimates.map((estimate) => ({ ...estimate, y })));
  const hasIntervals = all.some(({ low, high }) => low < high);
  const isPaired = hasIntervals && rows.some(({ estimates }) => estimates.length > 1);
  const drawn = kinds.flatMap((kind, index) => {
    const own = all.filter((estimate) => estimate.kind === kind);
    const colour: string = Reflect.get(TIER_COLOURS, kind) ?? KIND_COLOURS[index];
    return own.length > 0 ? { kind, own, colour, dy: isPaired ? 8 * (index - 0.5) : 0 } : [];
  });
  const marks = drawn.map(({ own, colour, dy }) => [
    ruleY(own, { y: "y", x1: "low", x2: "high", stroke: colour, strokeWidth: 1.5, dy }),
    dot(own, {
      y: "y",
      x: "value",
      fill: colour,
      r: 3.4,
      dy,
      title: ({ kind, value }) => `${kind}: ${decimal(value)}`,
    }),
  ]);
  const besides = rows.map(
    ({ beside, estimates: [first] }) => beside ?? (first ? [decimal(first.value), bounds(first)] : [NONE]),
  );
  const keys: Key[] = [
    ...drawn.map(({ kind, colour }): Key => ({ swatch: "dot", label: kind, colour })),
    ...(hasIntervals ? [{ swatch: "bar", label: "95% interval" } as const] : []),
    ...noneKeys([measure]),
  ];
  return {
    widest: 520,
    layout(frame, width) {
      const { axis, rowHeight } = rowAxis(
        rows.map(({ name }) => name),
        width,
      );
      const isStacked = hasIntervals && width < ONE_LINE;
      const ticks = frame < 200 ? 3 : 5;
      const written = besides.map((parts) => withMinus(parts.join(isStacked ? "\n" : " ")));
      const plot = {
        height: rows.length * Math.max(rowHeight, isStacked || isPaired ? 2 * LINE + 5 : 22),
        x: { ...measureAxis(measure, all, ticks), inset: 4 },
        y: axis,
        marks: [
          hasIntervals ? gridX({ ...GRID, ticks }) : gridY(GRID),
          ruleX(measure.none?.slice(0, 1) ?? [], DASHED),
          marks,
          text(written, {
            y: (_, row) => row,
            text: String,
            frameAnchor: "right",
            textAnchor: "start",
            dx: 8,
          }),
        ],
      };
      return { panes: [{ plot, xTitle: measure.title }], keys };
    },
  };
}
