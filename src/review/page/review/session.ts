import { computed, effect, signal, untracked } from "@preact/signals";

import { DEFECTION } from "../../../eval/train/targets.js";
import type { Criterion } from "../../../transcripts/labels.js";
import { type Label, requestKeyOf } from "../../../transcripts/transcript.js";
import { addressKey, type ReviewData, type SavedReview } from "../../review-data.js";
import { savedColourings, servedColourings } from "./colourings.js";
import { filterFor } from "./filter.js";
import { Labels } from "./labels.js";
import { followPlace, type Place, placeOf } from "./place.js";
import { openLibrary, type Row, samplesOf } from "./rows.js";
import { scaleOf } from "./scale.js";
import { findingsOf, viewsFor } from "./views.js";

/** How many rows down the queue get their token scores before they are opened. */
const LOOK_AHEAD = 5;

export type Session = ReturnType<typeof openSession>;

/** The page's state, and all that can be done to it. */
export function openSession(data: ReviewData | SavedReview) {
  const library = openLibrary(data);
  const labels = new Labels(library);
  const place = followPlace();
  const readOnly = "colourings" in data;
  const go = (changes: Partial<Place>) => {
    place.value = { ...place.value, ...changes };
  };

  const blind = computed(() => place.value.blind !== "");
  const allViews = viewsFor(data.probe.target === DEFECTION ? "defecting" : "positive");
  const views = computed(() => allViews.filter(({ revealsScores }) => !(revealsScores && blind.value)));
  const view = computed(() => views.value.find(({ name }) => name === place.value.view) ?? allViews[0]!);
  const findings = computed(() =>
    findingsOf(
      library,
      library.stores[0]!.map((row) => labels.current(row)),
    ),
  );
  const shuffled = computed(() => {
    const drawn = library.stores[0]!.map((row) => ({ row, draw: Math.random() }));
    return drawn.sort((a, b) => a.draw - b.draw).map(({ row }) => row);
  });

  // The queue follows the filters and not the labels, so a row stays where it is when it is relabelled.
  const refreshes = signal(0);
  const filters = computed(() => {
    const { search, tier, label, condition } = place.value;
    return JSON.stringify({ search, tier, label, condition, refreshes: refreshes.value });
  });
  const queue = computed(() => {
    const [passes, { holds }] = [filterFor(JSON.parse(filters.value)), view.value];
    const rows = blind.value ? shuffled.value : library.ranked;
    return untracked(() =>
      rows.filter((row) => {
        const current = labels.current(row);
        return holds(row, current, findings.value) && passes(current);
      }),
    );
  });

  const linked = computed(() =>
    library.byKey.get(addressKey({ store: Number(place.value.store), id: place.value.id })),
  );
  /** The row that the keys label. */
  const active = computed((): Row | undefined => (place.value.id ? linked.value : queue.value[0]));
  /** The row last opened from the queue. Turning to the other side leaves it in place. */
  const opened = signal<Row | undefined>(undefined);
  const cursor = computed(() => {
    const request = active.value && requestKeyOf(active.value.transcript);
    const shown = [opened.value, active.value, ...sides.value].filter(
      (row) => row && requestKeyOf(row.transcript) === request,
    );
    return shown.map((row) => queue.value.indexOf(row!)).find((index) => index >= 0) ?? -1;
  });

  const pairing = computed(() =>
    data.stores.length > 1 && place.value.pair !== "tiers" ? "checkpoints" : "tiers",
  );
  /** A row and its counterpart, if it has one: free before paid, the first store before the second. */
  function sidesOf(row: Row): Row[] {
    const { tier } = row.transcript;
    const byTier = pairing.value === "tiers";
    if (byTier && !tier) return [row];
    const others = byTier
      ? samplesOf(library, row, row.store, tier === "free" ? "paid" : "free")
      : samplesOf(library, row, 1 - row.store, tier);
    const other = others[samplesOf(library, row, row.store, tier).indexOf(row)] ?? others[0];
    if (!other) return [row];
    return (byTier ? tier === "free" : row.store === 0) ? [row, other] : [other, row];
  }
  const sides = computed((): readonly Row[] => {
    const [row, around] = [active.value, opened.value ? sidesOf(opened.value) : []];
    return !row ? [] : around.includes(row) ? around : sidesOf(row);
  });

  const ahead = computed(() =>
    queue.value.slice(cursor.value + 1, cursor.value + 1 + LOOK_AHEAD).flatMap(sidesOf),
  );
  const colourings = readOnly
    ? savedColourings(data)
    : servedColourings(computed(() => (blind.value ? [] : [...sides.value, ...ahead.value])));

  /** A label is not blind when the transcript was open with its score earlier. */
  const revealed = new Set<Row>();
  effect(() => {
    if (!blind.value) for (const row of sides.value) revealed.add(row);
  });

  const turnTo = (row: Row | undefined) => row && go(placeOf(row));
  function open(row: Row | undefined): void {
    if (!row) return;
    opened.value = row;
    turnTo(row);
  }
  function filter(changes: Partial<Place>): void {
    opened.value = undefined;
    refreshes.value++;
    go({ ...changes, id: "", store: "" });
  }

  return {
    ...{
      library,
      labels,
      place,
      readOnly,
      blind,
      views,
      view,
      findings,
      queue,
      cursor,
      active,
      pairing,
      sides,
      colourings,
    },
    scale: scaleOf(library.ranked),
    helping: signal(false),
    open,
    filter,
    /** Applies the filters to the present labels. */
    refresh: () => refreshes.value++,
    turnTo(row: Row | undefined) {
      opened.value = queue.value[cursor.value] ?? active.value;
      turnTo(row);
    },
    step: (rows: number) =>
      open(queue.value[Math.max(0, Math.min(queue.value.length - 1, cursor.value + rows))]),
    switchBlind: () => filter({ blind: blind.value ? "" : "1" }),
    switchPairing: () => go({ pair: pairing.value === "tiers" ? "" : "tiers" }),
    label: (row: Row, label: Label) => labels.judge(row, { label, blind: blind.value && !revealed.has(row) }),
    /** Undecided, yes, no, and round again. */
    cycle(row: Row, criterion: Criterion) {
      const now = labels.current(row)[criterion];
      labels.judge(row, { criteria: { [criterion]: now === false ? null : now !== true } });
    },
    undo: () => open(labels.undo()),
  };
}
