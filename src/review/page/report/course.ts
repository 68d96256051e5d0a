// The figure that shows when something appears: gap, AUROC and claim over the same checkpoints.
import { dot, gridY, line, type Markish, ruleX, ruleY } from "@observablehq/plot";
import { percentagePoints, withInterval } from "../../../base/format.js";
import type { Course } from "../../outline/figures.js";
import { AXIS, coloursFor, columnAxis, DASHED, GRID, measureAxis, noneKeys } from "./axes.js";
import type { Drawing, Key, Pane } from "./compose.js";

/** Two checkpoints that would stand closer than this many pixels could not be told apart. */
const CLOSEST = 7;

/** The steps are to scale if every checkpoint has one and none crowds another. Otherwise all are evenly spaced. */
function stepAxis({ ticks, steps }: Course, frame: number) {
  const known = steps.filter((step) => step !== null);
  const span = known.at(-1)! - known[0]!;
  const closest = (frame * Math.min(...known.slice(1).map((step, at) => step - known[at]!))) / span;
  if (known.length === steps.length && closest >= CLOSEST) {
    const marked = closest > 6 + 7 * ticks.at(-1)!.length ? known : Math.floor(frame / 55);
    const axis = {
      ...AXIS,
      type: "linear",
      domain: [known[0], known.at(-1)],
      inset: 14,
      ticks: marked,
      tickFormat: "d",
    } as const;
    return { axis, places: known, title: "Training step", room: closest };
  }
  const title = known.length > 0 ? "Training step, not to scale" : "Checkpoint, in the order given";
  return { axis: columnAxis(ticks, frame), places: [...ticks.keys()], title, room: frame / ticks.length };
}

export function course(figure: Course): Drawing {
  const { measures, claims, key, ticks } = figure;
  // The AUROC comes last, and takes the first colour.
  const names = [...new Set(measures.toReversed().flatMap(({ curves }) => curves.map(({ name }) => name)))];
  const colours = coloursFor(names.length);
  const colourOf = (name: string) => colours[names.indexOf(name)]!;
  const keys: Key[] = [
    ...[...new Set(measures.flatMap(({ curves }) => curves.map(({ name }) => name)))].map(
      (label): Key => ({ label, swatch: "line", colour: colourOf(label) }),
    ),
    { swatch: "whisker", label: "95% interval" },
    ...noneKeys(measures),
    ...key.map(([glyph, label]) => ({ glyph, label })),
  ];
  return {
    widest: Math.max(600, 70 * ticks.length),
    layout(frame, width) {
      const { axis, places, title, room } = stepAxis(figure, frame);
      const panes = measures.map(({ curves, ...measure }): Pane => {
        const all = curves.flatMap(({ points }) => points.filter((point) => point !== null));
        const spread = Math.min(5, (0.6 * room) / curves.length);
        const marks = curves.map(({ name, points }, index): Markish => {
          const own = points.map((point, at) => ({
            ...point,
            x: places[at],
            title: `${ticks[at]}, ${name}: ${withInterval(point, measure.isInPoints ? percentagePoints : undefined)}`,
          }));
          const [colour, shared] = [
            colourOf(name),
            { x: "x", dx: spread * (index - (curves.length - 1) / 2) },
          ];
          return [
            ruleX(
              own.filter(({ value }) => value !== undefined),
              { ...shared, y1: "low", y2: "high", stroke: colour, strokeOpacity: 0.7 },
            ),
            line(own, { ...shared, y: "value", stroke: colour, strokeWidth: 1.6 }),
            dot(own, { ...shared, y: "value", fill: colour, r: 2.8, title: "title" }),
          ];
        });
        const y = { ...measureAxis(measure, all, 4), inset: 4 };
        const height = (measure.domain ? 1.2 : 1) * (width > 400 ? 90 : 80);
        const plot = {
          height,
          y,
          marks: [gridY({ ...GRID, ticks: 4 }), ruleY([measure.none![0]], DASHED), marks],
        };
        return { plot, heading: measure.title };
      });
      if (claims) {
        const own = claims.each.map((claim, at) => ({ x: places[at], claim }));
        const y = { ...AXIS, type: "point", domain: claims.levels.toReversed(), padding: 0.5 } as const;
        const at = { x: "x", y: "claim" };
        const marks = [
          gridY(GRID),
          line(own, { ...at, curve: "step", strokeOpacity: 0.35, strokeWidth: 1.2 }),
          dot(own, { ...at, fill: "currentColor", r: 2.8 }),
        ];
        panes.push({ plot: { height: 14 * claims.levels.length, y, marks }, heading: "Claim" });
      }
      const withSteps = (pane: Pane): Pane =>
        pane === panes.at(-1)
          ? { ...pane, plot: { ...pane.plot, x: axis }, xTitle: title }
          : { ...pane, plot: { ...pane.plot, x: { ...axis, axis: null } } };
      return { panes: panes.map(withSteps), keys };
    },
  };
}
