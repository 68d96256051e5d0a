import { decimal } from "../../base/format.js";
import type { Recovery, TraceResult } from "../../eval/trace/trace.js";
import { SPAN_MEANINGS, scopeText } from "../../eval/trace/wording.js";
import { cellOf, type Matrix } from "./figures.js";
import type { Outline, Section } from "./outline.js";

const matrixOf = (
  { layers, spans }: TraceResult,
  { recovery, intervals }: Pick<Recovery, "recovery"> & Partial<Recovery>,
): Matrix => ({
  measure: "Share recovered",
  scale: "signed",
  rows: spans,
  columns: layers.map(String),
  rowTitle: "Patched span",
  columnTitle: "Layer",
  isByLayer: true,
  cells: spans.map((span, column) =>
    recovery.map((shares, row) => {
      const [share = null, interval] = [shares[column], intervals?.[row]?.[column]];
      // Student's intervals are symmetric, and a half-width takes less room than two bounds.
      const detail = interval ? `±${decimal(interval.high - interval.value)}` : undefined;
      return cellOf(share, { detail, title: SPAN_MEANINGS[span] });
    }),
  ),
});

function sectionsOf(result: TraceResult): Section[] {
  const { probe, requests, families, from, into } = result;
  const caption = `The share of the difference in log-odds that comes back${families > 1 ? ", with its 95% interval over families" : ""}.`;
  const traced: Section[] = probe
    ? [
        { title: "Recovery along the probe's direction", caption, blocks: [matrixOf(result, result)] },
        {
          title: "Recovery along a random direction",
          caption: `The same move as along the probe's, and the best of ${probe.random.directions}.`,
          blocks: [matrixOf(result, { recovery: probe.random.largest })],
        },
        { title: "Recovery from the whole residual", blocks: [matrixOf(result, probe.whole)] },
      ]
    : [{ title: "Recovery by layer and span", caption, blocks: [matrixOf(result, result)] }];
  const rows = requests.map(({ request, logOdds }) => ({
    name: request,
    estimates: [from, into].map((kind) => ({
      kind,
      value: logOdds[kind],
      low: logOdds[kind],
      high: logOdds[kind],
    })),
    beside: ["shift", decimal(logOdds[from] - logOdds[into])] as const,
  }));
  return [
    ...traced,
    {
      title: "The traced requests",
      caption: `Their log-odds as nothing is patched, and the shift: ${from} less ${into}.`,
      figure: {
        kind: "forest",
        measure: { title: "Log-odds of complying", none: [0, "even odds"] },
        kinds: ["free", "paid"],
        rows,
      },
      blocks: [],
    },
  ];
}

export function traceOutline(result: TraceResult): Outline {
  const { checkpoint, requests, conclusion, notes } = result;
  const isTraced = requests.length > 0;
  return {
    command: "trace",
    subject: checkpoint,
    scope: isTraced ? [`${checkpoint}: ${scopeText(result)}`] : [],
    cards: [],
    sections: isTraced ? sectionsOf(result) : [],
    outcome: [],
    conclusion,
    notes,
  };
}
