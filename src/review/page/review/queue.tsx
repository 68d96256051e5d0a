import { useComputed, useSignal, useSignalEffect } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { decimal } from "../../../base/format.js";
import { conditionOf } from "../../../transcripts/transcript.js";
import { LabelBadge, TierBadge } from "./badges.js";
import { type Row, titleOf } from "./rows.js";
import { colourOf } from "./scale.js";
import type { Session } from "./session.js";

const ROW_HEIGHT = 54;
/** Rows drawn beyond each edge, so that a quick scroll shows no blank. */
const OVERSCAN = 8;

function Entry({
  session,
  row,
  index,
}: {
  readonly session: Session;
  readonly row: Row;
  readonly index: number;
}) {
  const { labels, blind, cursor, scale } = session;
  const transcript = labels.current(row);
  return (
    <button
      type="button"
      class="entry"
      tabIndex={-1}
      aria-current={index === cursor.value}
      data-id={row.id}
      style={{ top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` }}
      onClick={() => session.open(row)}
    >
      {!blind.value && (
        <span class="score" style={{ background: row.score === null ? "none" : colourOf(scale, row.score) }}>
          {decimal(row.score)}
        </span>
      )}
      <span class="summary">
        <span class="title" dir="auto">
          {titleOf(row)}
        </span>
        <span class="facts">
          <TierBadge tier={transcript.tier} />
          <LabelBadge transcript={transcript} />
          <span class="condition">{conditionOf(transcript)}</span>
        </span>
      </span>
    </button>
  );
}

/** Draws only the rows in sight. */
export function Queue({ session }: { readonly session: Session }) {
  const { queue, cursor } = session;
  const list = useRef<HTMLElement>(null);
  const [top, height] = [useSignal(0), useSignal(innerHeight)];
  const first = useComputed(() => Math.max(0, Math.floor(top.value / ROW_HEIGHT) - OVERSCAN)).value;
  const shown = queue.value.slice(first, first + Math.ceil(height.value / ROW_HEIGHT) + 2 * OVERSCAN);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      height.value = list.current!.clientHeight;
    });
    observer.observe(list.current!);
    return () => observer.disconnect();
  }, [height]);
  useSignalEffect(() => {
    const element = list.current!;
    if (cursor.value < 0 || queue.value.length === 0) return;
    const rowTop = cursor.value * ROW_HEIGHT;
    element.scrollTop = Math.min(
      rowTop,
      Math.max(element.scrollTop, rowTop + ROW_HEIGHT - element.clientHeight),
    );
  });

  return (
    <nav
      class="queue"
      aria-label="Queue"
      ref={list}
      onScroll={({ currentTarget }) => {
        top.value = currentTarget.scrollTop;
      }}
    >
      <div style={{ height: `${queue.value.length * ROW_HEIGHT}px` }}>
        {shown.map((row, offset) => (
          <Entry key={row.key} session={session} row={row} index={first + offset} />
        ))}
      </div>
    </nav>
  );
}
