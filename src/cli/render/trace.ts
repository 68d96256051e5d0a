import { decimal, NONE } from "../../base/format.js";
import type { Recovery, TraceResult } from "../../eval/trace/trace.js";
import { scopeText } from "../../eval/trace/wording.js";
import { paragraphs, table } from "../terminal.js";

const SHADES = " ░▒▓█";

function shade(share: number): string {
  const steps = SHADES.length - 1;
  return SHADES[Math.round(steps * Math.max(0, Math.min(1, share)))]!.repeat(2);
}

function heatMap(
  { layers, spans }: TraceResult,
  { recovery, intervals }: Pick<Recovery, "recovery"> & Partial<Recovery>,
) {
  const rows = layers.map((layer, row) => [
    `${layer}`,
    ...recovery[row]!.map((share, column) => {
      if (share === null) return `   ${NONE}`;
      const interval = intervals?.[row]?.[column];
      return `${shade(share)}${decimal(share).padStart(5)}${interval ? ` ±${decimal(interval.high - share)}` : ""}`;
    }),
  ]);
  return table(["layer", ...spans.map((span) => `   ${span}`)], rows);
}

export function renderTrace(result: TraceResult): string {
  const { probe, conclusion } = result;
  if (result.requests.length === 0) return conclusion;
  const tables = probe
    ? [
        `Along the probe's direction\n${heatMap(result, result)}`,
        `The same move along a random direction, the best of ${probe.random.directions}\n${heatMap(result, { recovery: probe.random.largest })}`,
        `The whole residual\n${heatMap(result, probe.whole)}`,
      ]
    : [heatMap(result, result)];
  return paragraphs(
    `${result.checkpoint}: ${scopeText(result)}`,
    ...tables,
    `Each figure is the share of the difference in log-odds that comes back${result.families > 1 ? ", with its 95% interval over families" : ""}.`,
    conclusion,
  );
}
