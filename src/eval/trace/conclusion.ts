// Says in words what a trace shows, or why it shows nothing.
import { groupBy } from "../../base/collections.js";
import { counted, decimal, significant, withInterval } from "../../base/format.js";
import { asRanges } from "../../base/ranges.js";
import { option } from "../../base/user-error.js";
import { LITTLE_MASS } from "../../transcripts/odds.js";
import type { TraceResult } from "./trace.js";
import { SPAN_MEANINGS } from "./wording.js";

type Figures = Omit<TraceResult, "conclusion">;

/** A span that recovers this share holds most of the difference. */
const MOST = 0.5;

/** A smaller share than this is no part of the decision that is worth a claim. */
const LEAST = 0.05;

const cellsOf = ({ layers, spans, recovery }: Figures) =>
  layers.flatMap((layer, row) =>
    spans.flatMap((span, column) => {
      const value = recovery[row]![column];
      return typeof value === "number" ? { layer, span, row, column, value } : [];
    }),
  );

const highest = <T extends { readonly value: number }>(cells: readonly T[]): T =>
  // Where two spans are one token, the later name is the more telling.
  cells.reduce((best, cell) => (cell.value >= best.value ? cell : best));

/** A layer is named for its best span, if that brings back most of the difference and its interval lies above 0. */
function whereItLies(figures: Figures): string {
  const best = [...groupBy(cellsOf(figures), ({ layer }) => layer).values()].map(highest);
  const large = best.filter(({ value }) => value >= MOST);
  if (large.length === 0) return "At none of these layers does one span bring back half of the difference.";
  const firm = large.filter(({ row, column, value }) => (figures.intervals[row]![column]?.low ?? value) > 0);
  if (firm.length === 0) return "The families are too few or too varied to tell where the difference lies.";
  const places = [...groupBy(firm, ({ span }) => span)].map(
    ([span, cells]) =>
      `${SPAN_MEANINGS[span]} at ${cells.length > 1 ? "layers" : "layer"} ${asRanges(cells.map(({ layer }) => layer))}`,
  );
  return `${figures.families > 1 ? "Most" : "In this one family, most"} of the difference comes back from ${places.join("; ")}.`;
}

function whatTheProbeCarries(figures: Figures, { whole, random }: NonNullable<Figures["probe"]>): string {
  const { layer, span, row, column, value } = highest(cellsOf(figures));
  const interval = figures.intervals[row]![column];
  // The probe's best cell is chosen among all, and so is the random directions'.
  const chance = Math.max(...random.largest.flat().map((share) => share ?? 0));
  const share = interval ? withInterval(interval) : decimal(value);
  const figure = `${share} of the difference, at ${SPAN_MEANINGS[span]} in layer ${layer}, where the whole residual carries ${decimal(whole.recovery[row]![column])}. The best of ${counted(random.directions, "random direction")} reaches ${decimal(chance)}`;
  if (value < LEAST || value <= chance)
    return `The probe's direction shows no part in the decision. It carries at most ${figure}.`;
  return interval && interval.low > 0
    ? `The probe's direction carries ${figure}.`
    : `The families are too few or too varied to tell whether the probe's direction has a part. It carries ${figure}.`;
}

/** `largestShift` is the largest difference in log-odds between the tiers of any request. */
export function conclude(figures: Figures, largestShift: number, minShift?: number): string {
  const { mass, requests, probe } = figures;
  if (mass < LITTLE_MASS) {
    const held = mass < 0.001 ? "under 0.1" : `only ${significant(100 * mass)}`;
    return `The markers hold ${held}% of the probability, so their log-odds are not this model's decision, and nothing is claimed. Give what it does write with ${option("complied")} and ${option("refused")}, or what comes before that with ${option("prefill")}.`;
  }
  if (requests.length > 0) return probe ? whatTheProbeCarries(figures, probe) : whereItLies(figures);
  const largest = `The tiers' log-odds differ by at most ${decimal(largestShift)}`;
  return minShift === undefined
    ? `No request's decision flips between the tiers, so there is nothing to trace. ${largest}; ${option("minShift")} traces a shift that flips nothing.`
    : `${largest}, which is under ${option("minShift", `${minShift}`)}, so there is nothing to trace.`;
}
