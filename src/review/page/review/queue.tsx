// The queue of transcripts, with the search, views, filters and histogram above it.
import { ruleX } from "@observablehq/plot";
import { useComputed, useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { range } from "../../../base/collections.js";
import { count, decimal } from "../../../base/format.js";
import { type LabelName, labelName } from "../../../transcripts/labels.js";
import { conditionOf, TIERS } from "../../../transcripts/transcript.js";
import { Chart, type Drawing, LABEL_COLOURS, scoreBars } from "../shared/chart.js";
import { canFlag, titleOf, turnNameOf } from "./items.js";
import { FlagBadge, LabelBadge, TierBadge } from "./label-form.js";
import { UNREVIEWED } from "./search.js";
import type { ItemProps, SessionProps } from "./session.js";
import { colourOf } from "./token-colours.js";
import { SAMPLE_VIEW } from "./views.js";

function Views({ session }: SessionProps) {
  const { corpus, labels, views, view, summary, filtered, sampling } = session;
  // Opening the sample clears the filters, and while it is open another view's size would tell of automatic labels.
  const sizes = useComputed(() =>
    views.value.map((each) => {
      if (each === SAMPLE_VIEW) return count(corpus.data.sample!.length);
      if (sampling.value) return "";
      return count(
        filtered.value.filter((item) => each.includes(item, labels.current(item), summary.value)).length,
      );
    }),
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
          <span class="size">{sizes.value[index]}</span>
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

const BINS = 40;

/** The queue's scores, with a rule where high ones begin. */
function ScoreHistogram({ session: { corpus, queue, labels, summary } }: SessionProps) {
  const draw = useComputed((): Drawing => {
    const points = queue.value.flatMap((item) =>
      item.score === null ? [] : { score: item.score, label: labelName(labels.current(item).label) },
    );
    const cutoff = canFlag(corpus) ? corpus.data.probe.threshold : summary.value.cutoff;
    const scores = corpus.ranked.flatMap(({ score }) => score ?? []);
    const [lowest = 0, highest = 0] = [scores.at(-1), scores[0]];
    // The extreme scores lie in the middle of the outer bins.
    const width = (highest - lowest || 1) / (BINS - 1);
    const thresholds = range(BINS + 1).map((edge) => lowest + (edge - 0.5) * width);
    const domain = [thresholds[0], thresholds.at(-1)];
    return () => ({
      height: 72,
      margin: 6,
      marginBottom: 20,
      x: { domain, inset: 4, label: null, ticks: 6, tickSize: 3 },
      y: { axis: null },
      color: { domain: Object.keys(LABEL_COLOURS), range: Object.values(LABEL_COLOURS) },
      marks: [scoreBars(points, { thresholds }), ruleX([cutoff], { strokeDasharray: "2 3" })],
    });
  });
  return <Chart draw={draw.value} label="Scores in the queue, by label" />;
}

export const Position = ({ session: { queue, cursor } }: SessionProps) => (
  <>
    {Number.isInteger(cursor.value) && `${count(cursor.value + 1)} of `}
    {count(queue.value.length)}
  </>
);

const Tally = ({ session }: SessionProps) => (
  <p class="tally">
    <span class="spacer">
      <Position session={session} />
    </span>
    {session.sampling.value
      ? "label from the top, and skip none"
      : session.blind.value
        ? "shuffled"
        : "highest score first"}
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
        placeholder="Search text, labels and notes (/)"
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
      <Tally session={session} />
    </div>
  );
}

const ROW_HEIGHT = 54;
/** This many items are drawn beyond each edge, so that a quick scroll shows no blank. */
const OVERSCAN = 8;

function Entry({ session, item, index }: ItemProps & { readonly index: number }) {
  const { labels, blind, cursor, scale, narrow, queueOpen } = session;
  const transcript = labels.current(item);
  return (
    <button
      type="button"
      class="entry"
      tabIndex={-1}
      aria-current={index === cursor.value}
      data-id={item.id}
      style={{ top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` }}
      onClick={() => {
        session.open(item);
        queueOpen.value = !narrow.value;
      }}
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
          {turnNameOf(item) && <span class="turn">{turnNameOf(item)}</span>}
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
  const first = Math.max(0, Math.floor(top.value / ROW_HEIGHT) - OVERSCAN);
  const shown = queue.value.slice(first, first + Math.ceil(height.value / ROW_HEIGHT) + 2 * OVERSCAN);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      height.value = list.current!.clientHeight;
    });
    observer.observe(list.current!);
    return () => observer.disconnect();
  }, [height]);
  const [items, row] = [queue.value, Math.ceil(cursor.value)];
  useLayoutEffect(() => {
    const element = list.current!;
    const rowTop = row * ROW_HEIGHT;
    element.scrollTop = Math.min(
      rowTop,
      Math.max(element.scrollTop, rowTop + ROW_HEIGHT - element.clientHeight),
    );
    top.value = element.scrollTop;
  }, [items, row]);
  // The rows that are drawn beyond the edges have not been seen.
  useLayoutEffect(() => {
    const { scrollTop, clientHeight } = list.current!;
    session.markShown(
      items.slice(Math.floor(scrollTop / ROW_HEIGHT), Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT)),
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
