// A section of an outline as a panel: its figure, with buttons that save it, and its blocks.
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { type Figure, type Matrix, marksIn } from "../../outline/figures.js";
import {
  type Block,
  type Checklist,
  matrixTable,
  type Section,
  type Table,
  transposed,
} from "../../outline/outline.js";
import { COLUMN_INCHES, compose, type Drawing, saveFigure } from "./compose.js";
import { course } from "./course.js";
import { aurocByLayer, components, forest, rocCurves, scoreHistograms } from "./drawings.js";
import { heatMap } from "./heat-map.js";

function drawingOf(figure: Figure | Matrix): Drawing {
  if ("cells" in figure) return heatMap(figure);
  switch (figure.kind) {
    case "course":
      return course(figure);
    case "forest":
      return forest(figure);
    case "layers":
      return aurocByLayer(figure);
    case "roc":
      return rocCurves(figure);
    case "scores":
      return scoreHistograms(figure);
    case "components":
      return components(figure);
  }
}

/** What a sheet of A4 or Letter has room for, in pixels. */
const PRINTED_WIDTH = 660;

/** A figure that is drawn again whenever its box changes width, and for paper, so that its text keeps its size. */
function Drawn({ drawing, label }: { readonly drawing: Drawing; readonly label: string }) {
  const holder = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const [box, ended] = [holder.current!, new AbortController()];
    let drawnAt = 0;
    const drawAt = (width: number) => {
      if (width !== drawnAt && !ended.signal.aborted) box.replaceChildren(compose(drawing, width));
      drawnAt = width;
    };
    const fill = () => drawAt(box.clientWidth);
    // Drawing changes the box's height, which may not happen while its size is being reported.
    const observer = new ResizeObserver(() => requestAnimationFrame(fill));
    observer.observe(box);
    addEventListener("beforeprint", () => drawAt(PRINTED_WIDTH), { signal: ended.signal });
    addEventListener("afterprint", fill, { signal: ended.signal });
    return () => {
      observer.disconnect();
      ended.abort();
    };
  }, [drawing]);
  return <figure class="chart" aria-label={label} ref={holder} />;
}

const Rows = ({ header, rows }: Table) => (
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

const Folded = ({ table, marks = [] }: { readonly table: Table; readonly marks?: readonly string[][] }) => (
  <details>
    <summary>As a table</summary>
    <Rows {...table} />
    {marks.map((mark) => (
      <p class="muted" key={mark}>
        {mark.join(" ")}
      </p>
    ))}
  </details>
);

export const Claim = ({ claim, meaning, checks, next }: Checklist) => (
  <div class="claim">
    <h3>
      Claim: {claim} <span class="muted">({meaning})</span>
    </h3>
    <dl>
      {[...checks, ...next.map((text) => ({ status: "next", text }))].map(({ status, text }) => (
        <div key={text}>
          <dt class={status}>{status}</dt>
          <dd>{text}</dd>
        </div>
      ))}
    </dl>
  </div>
);

function Shown({ block }: { readonly block: Block }) {
  if (typeof block === "string") return <p>{block}</p>;
  if ("checks" in block) return <Claim {...block} />;
  if ("cells" in block)
    return <Folded table={matrixTable(block.isByLayer ? transposed(block) : block)} marks={marksIn(block)} />;
  if ("header" in block) return block.isDrawn ? <Folded table={block} /> : <Rows {...block} />;
  return (
    <dl class="facts">
      {block.facts.map(([name, text]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{text}</dd>
        </div>
      ))}
    </dl>
  );
}

const isMatrix = (block: Block): block is Matrix => typeof block === "object" && "cells" in block;

const isFolded = (block: Block): boolean =>
  typeof block === "object" && ("cells" in block || "isDrawn" in block);

/** Whether a block needs more than half of the page's width. */
function isBroad(block: Block): boolean {
  if (typeof block === "string") return false;
  if ("header" in block) return !block.isDrawn && block.header.length > 7;
  return "cells" in block ? block.columns.length > 12 : "checks" in block;
}

/** The widths of a paper's column and of its page, in inches. */
const SIZES = { column: COLUMN_INCHES, page: 2 * COLUMN_INCHES };

function Panel({ section, subject }: { readonly section: Section; readonly subject: string }) {
  const { title, caption, blocks } = section;
  const matrix = blocks.find(isMatrix);
  const figure = section.figure ?? matrix;
  const drawing = useMemo(() => figure && drawingOf(figure), [figure]);
  // Sentences that follow a folded table only explain it.
  const isSplit = !!drawing && blocks.some((block) => typeof block === "object" && !isFolded(block));
  const isWide = isSplit || blocks.some(isBroad);
  return (
    <section class={`panel card${isWide ? " wide" : ""}`}>
      <header>
        <h2>{title}</h2>
        {drawing &&
          Object.entries(SIZES).map(([size, inches]) => (
            <button
              key={size}
              type="button"
              class="quiet"
              title={`Save as SVG, up to ${inches} inches wide`}
              aria-label={`Save ${title} as SVG, as wide as a ${size}`}
              onClick={() => saveFigure(drawing, inches, { title, subject })}
            >
              ↓ {size === "column" ? "SVG" : "wide"}
            </button>
          ))}
      </header>
      {caption && <p class="muted">{caption}</p>}
      <div class={`body${isSplit ? " split" : ""}`}>
        {drawing && <Drawn drawing={drawing} label={title} />}
        {blocks.length > 0 && (
          <div class="blocks">
            {blocks.map((block, index) => (
              <Shown key={index} block={block} />
            ))}
          </div>
        )}
      </div>
    </section>
  );
}

export const Panels = ({
  sections,
  subject,
}: {
  readonly sections: readonly Section[];
  readonly subject: string;
}) => (
  <div class="panels">
    {sections.map((section, index) => (
      <Panel key={index} section={section} subject={subject} />
    ))}
  </div>
);
