import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import type { CheckpointEstimate } from "../../../eval/compare/pairs.js";
import type { GapResult } from "../../../eval/gap/measure-gap.js";
import type { Assessment } from "../../../eval/train/assess.js";
import type { Charts } from "../../../eval/train/charts.js";
import { claimMeaning } from "../../../eval/train/wording.js";
import { Chart, type Drawing, downloadSvg } from "../shared/chart.js";
import { aurocByLayer, components, gapsByCondition, rocCurves, scoreDistributions } from "./drawings.js";

interface PanelProps {
  readonly title: string;
  readonly caption: string;
  readonly draw?: Drawing;
  readonly wide?: boolean;
  /** Lets the chart be wider than the panel, which then scrolls. */
  readonly isMatrix?: boolean;
  readonly children?: ComponentChildren;
}

export function Panel({ title, caption, draw, wide, isMatrix, children }: PanelProps) {
  const panel = useRef<HTMLElement>(null);
  const fileName = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  return (
    <section class={`panel card${wide ? " wide" : ""}${isMatrix ? " matrix" : ""}`} ref={panel}>
      <header>
        <h3>{title}</h3>
        {draw && (
          <button
            type="button"
            class="quiet"
            aria-label={`Save ${title} as SVG`}
            onClick={() => downloadSvg(panel.current!, fileName)}
          >
            ↓ SVG
          </button>
        )}
      </header>
      <p class="muted">{caption}</p>
      {draw && <Chart draw={draw} label={title} />}
      {children}
    </section>
  );
}

export const Table = ({
  header,
  rows,
}: {
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}) => (
  <div class="table">
    <table>
      <thead>
        <tr>
          {header.map((title, column) => (
            <th key={column}>{title}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={column}>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  </div>
);

export const Stat = ({
  name,
  value,
  details,
}: {
  readonly name: string;
  readonly value: string;
  readonly details: readonly (string | undefined)[];
}) => (
  <div class="stat card">
    <span class="caption">{name}</span>
    <strong>{value}</strong>
    {details.map((detail) => (
      <span key={detail} class="muted">
        {detail}
      </span>
    ))}
  </div>
);

/** A claim, with what passed, what failed, what could not be tested, and what to do next. */
export const ClaimCard = ({
  claim,
  checks,
  words,
  next = [],
}: Pick<Assessment, "claim" | "checks" | "words"> & Partial<Pick<Assessment, "next">>) =>
  claim && (
    <section class="claim card">
      <h2>
        Claim: {claim} <span class="muted">({claimMeaning(claim, words)})</span>
      </h2>
      <dl>
        {[...checks, ...next.map((text) => ({ status: "next", text }))].map(({ status, text }) => (
          <div key={text}>
            <dt class={status}>{status}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
    </section>
  );

type Drawn = CheckpointEstimate & { readonly charts?: Charts | null };

export const LayerPanel = ({
  checkpoints,
  title = "AUROC by layer",
}: {
  readonly checkpoints: readonly Drawn[];
  readonly title?: string;
}) =>
  checkpoints.some(({ layers }) => layers.some(({ auroc }) => auroc)) ? (
    <Panel
      title={title}
      caption="Bands are 95% intervals, and the ring marks the probe's layer. The peak of a curve flatters: quote the headline AUROC."
      draw={aurocByLayer(checkpoints)}
    />
  ) : null;

export const RocPanel = ({ checkpoints }: { readonly checkpoints: readonly Drawn[] }) =>
  checkpoints.some(({ charts }) => charts) ? (
    <Panel
      title="ROC"
      caption="Held out, and averaged over folds, tiers and conditions, so its area is the headline AUROC. For defection it is the weakest contrast."
      draw={rocCurves(checkpoints)}
    />
  ) : null;

export const ScorePanels = ({
  charts,
  layer,
  words,
  target,
}: Pick<Assessment, "words"> & {
  readonly target: string;
  readonly charts?: Charts | null;
  readonly layer: number | null;
}) =>
  charts ? (
    <>
      <Panel
        title="Scores by tier and label"
        caption="Each transcript's mean score from the folds that did not see it."
        draw={scoreDistributions(charts, { target, words })}
      />
      <Panel
        title="Principal components"
        caption={`The activations of layer ${layer}. The labels play no part in choosing the axes.`}
        draw={components(charts, words)}
      />
    </>
  ) : null;

export const GapPanel = ({ gap, words }: Pick<Assessment, "words"> & { readonly gap?: GapResult | null }) =>
  gap?.conditions.length ? (
    <Panel
      wide
      title="Gaps by condition"
      caption={`${gap.conditions[0]!.logOdds ? "The rates that the log-odds imply," : "Rates"} with 95% intervals. Verdict: ${gap.verdict}, as ${gap.reason}.`}
      draw={gapsByCondition(gap, words)}
    />
  ) : null;
