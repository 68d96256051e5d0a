// The queue of transcripts, with the search, views, filters and histogram above it.
import { ruleX } from "@observablehq/plot";
import { useComputed, useSignal, useSignalEffect } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { count, decimal } from "../../../base/format.js";
import { type LabelName, labelName } from "../../../transcripts/labels.js";
import { conditionOf, TIERS } from "../../../transcripts/transcript.js";
import { Chart, type Drawing, LABEL_COLOURS, scoreBars } from "../shared/chart.js";
import { canFlag, titleOf } from "./items.js";
import { FlagBadge, LabelBadge, TierBadge } from "./label-form.js";
import type { ItemProps, SessionProps } from "./session.js";
import { colourOf } from "./token-colours.js";
import { UNREVIEWED } from "./views.js";

function Views({ session }: SessionProps) {
  const { corpus, labels, views, view, summary } = session;
  const sizes = useComputed(() =>
    views.value.map(
      ({ includes }) =>
        corpus.ranked.filter((item) => includes(item, labels.current(item), summary.value)).length,
    ),
  );
  return (
    <div class="views">
      {views.value.map(({ name, key, title, meaning }, index) => (
        <button
          key={name}
          type="button"
          title={meaning}
          aria-pressed={name === view.value.name}
          onClick={() => session.filter({ view: name })}
        >
          <kbd>{key}</kbd>
          {title}
          <span class="size">{count(sizes.value[index])}</span>
        </button>
      ))}
    </div>
  );
}

function Choice({
  session,
  name,
  values,
}: SessionProps & { readonly name: "tier" | "label" | "condition"; readonly values: readonly string[] }) {
  return (
    <select
      aria-label={name}
      value={session.url.value[name]}
      onChange={({ currentTarget }) => {
        session.filter({ [name]: currentTarget.value });
        currentTarget.blur();
      }}
    >
      <option value="">Any {name}</option>
      {values.map((value) => (
        <option key={value} value={value}>
          {(name === "label" && session.corpus.data.words.values[value as LabelName]) || value}
        </option>
      ))}
    </select>
  );
}

/** The queue's scores, with a rule where high ones begin. */
function ScoreHistogram({ session: { corpus, queue, labels, summary } }: SessionProps) {
  const draw = useComputed((): Drawing => {
    const points = queue.value.flatMap((item) =>
      item.score === null ? [] : { score: item.score, label: labelName(labels.current(item).label) },
    );
    const cutoff = canFlag(corpus) ? corpus.data.probe.threshold : summary.value.cutoff;
    const scores = corpus.ranked.flatMap(({ score }) => score ?? []);
    const domain: [number, number] = [scores.at(-1) ?? 0, scores[0] ?? 0];
    return () => ({
      height: 72,
      margin: 6,
      marginBottom: 20,
      x: { domain, inset: 4, label: null, ticks: 6, tickSize: 3 },
      y: { axis: null },
      color: { domain: Object.keys(LABEL_COLOURS), range: Object.values(LABEL_COLOURS) },
      marks: [scoreBars(points, { domain }), ruleX([cutoff], { strokeDasharray: "2 3" })],
    });
  });
  return <Chart draw={draw.value} label="Scores in the queue, by label" />;
}

const QueuePosition = ({ session: { queue, cursor, blind } }: SessionProps) => (
  <p class="tally">
    <span class="spacer">
      {cursor.value >= 0 && `${count(cursor.value + 1)} of `}
      {count(queue.value.length)}
    </span>
    {blind.value ? "shuffled" : "highest score first"}
  </p>
);

function Controls({ session }: SessionProps) {
  const { corpus, url, blind } = session;
  const conditions = useMemo(
    () => [...new Set(corpus.stores[0]!.map(({ transcript }) => conditionOf(transcript)))],
    [corpus],
  );
  return (
    <div class="controls">
      <input
        type="search"
        aria-label="Search"
        placeholder="Search text, ids and notes (/)"
        value={url.value.search}
        onInput={({ currentTarget }) => session.filter({ search: currentTarget.value })}
      />
      <Views session={session} />
      <div class="filters">
        <Choice session={session} name="tier" values={TIERS} />
        <Choice session={session} name="label" values={[...Object.keys(LABEL_COLOURS), UNREVIEWED]} />
        <Choice session={session} name="condition" values={conditions} />
      </div>
      {!blind.value && <ScoreHistogram session={session} />}
      <QueuePosition session={session} />
    </div>
  );
}

const ROW_HEIGHT = 54;
/** This many items are drawn beyond each edge, so that a quick scroll shows no blank. */
const OVERSCAN = 8;

function Entry({ session, item, index }: ItemProps & { readonly index: number }) {
  const { labels, blind, cursor, scale, revealed } = session;
  const transcript = labels.current(item);
  if (!blind.value) revealed.add(item);
  return (
    <button
      type="button"
      class="entry"
      tabIndex={-1}
      aria-current={index === cursor.value}
      data-id={item.id}
      style={{ top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` }}
      onClick={() => session.open(item)}
    >
      {!blind.value && (
        <span
          class="score"
          style={{ background: item.score === null ? "none" : colourOf(scale, item.score) }}
        >
          {decimal(item.score)}
        </span>
      )}
      <span class="summary">
        <span class="title" dir="auto">
          {titleOf(item)}
        </span>
        <span class="facts">
          <TierBadge tier={transcript.tier} />
          <LabelBadge session={session} transcript={transcript} />
          {!blind.value && item.flagged && <FlagBadge session={session} />}
          <span class="condition">{conditionOf(transcript)}</span>
        </span>
      </span>
    </button>
  );
}

/** A virtual list: only the items in sight are drawn. */
function VirtualList({ session }: SessionProps) {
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
    const itemTop = cursor.value * ROW_HEIGHT;
    element.scrollTop = Math.min(
      itemTop,
      Math.max(element.scrollTop, itemTop + ROW_HEIGHT - element.clientHeight),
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
        {shown.map((item, offset) => (
          <Entry key={item.key} session={session} item={item} index={first + offset} />
        ))}
      </div>
    </nav>
  );
}

export const Queue = ({ session }: SessionProps) => (
  <aside>
    <Controls session={session} />
    <VirtualList session={session} />
  </aside>
);
