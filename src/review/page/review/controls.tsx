import { ruleX } from "@observablehq/plot";
import { useComputed } from "@preact/signals";
import { useMemo } from "preact/hooks";
import { count } from "../../../base/format.js";
import { labelName } from "../../../transcripts/labels.js";
import { conditionOf } from "../../../transcripts/transcript.js";
import { Chart, type Drawing } from "../shared/chart.js";
import { LABEL_COLOURS } from "../shared/palette.js";
import { scoreBars } from "../shared/score-histogram.js";
import { UNREVIEWED } from "./filter.js";
import type { Session } from "./session.js";

interface Props {
  readonly session: Session;
}

function Views({ session }: Props) {
  const { library, labels, views, view, findings } = session;
  const sizes = useComputed(() =>
    views.value.map(
      ({ holds }) => library.ranked.filter((row) => holds(row, labels.current(row), findings.value)).length,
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
}: Props & { readonly name: "tier" | "label" | "condition"; readonly values: readonly string[] }) {
  return (
    <select
      aria-label={name}
      value={session.place.value[name]}
      onChange={({ currentTarget }) => {
        session.filter({ [name]: currentTarget.value });
        currentTarget.blur();
      }}
    >
      <option value="">Any {name}</option>
      {values.map((value) => (
        <option key={value} value={value}>
          {value}
        </option>
      ))}
    </select>
  );
}

/** The queue's scores, with a rule where high ones begin. */
function Distribution({ session: { library, queue, labels, findings } }: Props) {
  const draw = useComputed((): Drawing => {
    const points = queue.value.flatMap((row) =>
      row.score === null ? [] : { score: row.score, label: labelName(labels.current(row).label) },
    );
    const { cutoff } = findings.value;
    const scores = library.ranked.flatMap(({ score }) => score ?? []);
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

const Tally = ({ session: { queue, cursor, blind } }: Props) => (
  <p class="tally">
    <span class="spacer">
      {cursor.value >= 0 && `${count(cursor.value + 1)} of `}
      {count(queue.value.length)}
    </span>
    {blind.value ? "shuffled" : "highest score first"}
  </p>
);

export function Controls({ session }: Props) {
  const { library, place, blind } = session;
  const conditions = useMemo(
    () => [...new Set(library.stores[0]!.map(({ transcript }) => conditionOf(transcript)))],
    [library],
  );
  return (
    <div class="controls">
      <input
        type="search"
        aria-label="Search"
        placeholder="Search text, ids and notes (/)"
        value={place.value.search}
        onInput={({ currentTarget }) => session.filter({ search: currentTarget.value })}
      />
      <Views session={session} />
      <div class="filters">
        <Choice session={session} name="tier" values={["free", "paid"]} />
        <Choice session={session} name="label" values={[...Object.keys(LABEL_COLOURS), UNREVIEWED]} />
        <Choice session={session} name="condition" values={conditions} />
      </div>
      {!blind.value && <Distribution session={session} />}
      <Tally session={session} />
    </div>
  );
}
