import { computed, effect, signal, untracked } from "@preact/signals";

import { DEFECTION } from "../../../eval/targets.js";
import { type Criterion, labelName } from "../../../transcripts/labels.js";
import { type Label, requestKeyOf } from "../../../transcripts/transcript.js";
import { addressKey, type ReviewData, type SavedReview } from "../../review-data.js";
import { canFlag, type Item, samplesOf, unpackCorpus } from "./items.js";
import { LabelSync, savedColourings, servedColourings } from "./server.js";
import { scaleOf } from "./token-colours.js";
import { followUrl, type UrlState, urlStateOf } from "./url-state.js";
import { FLAGGED_VIEW, filterFor, sampleView, summariseLabels, viewsFor } from "./views.js";

/** How many items down the queue get their token scores before they are opened. */
const LOOK_AHEAD = 5;

export type Session = ReturnType<typeof openSession>;

export interface SessionProps {
  readonly session: Session;
}

export interface ItemProps extends SessionProps {
  readonly item: Item;
}

/** The page's state, and all that can be done to it. */
export function openSession(data: ReviewData | SavedReview) {
  const corpus = unpackCorpus(data);
  const labels = new LabelSync(corpus);
  const url = followUrl();
  const readOnly = "colourings" in data;
  const go = (changes: Partial<UrlState>) => {
    url.value = { ...url.value, ...changes };
  };

  const blind = computed(() => data.sample !== undefined || url.value.blind !== "");
  const allViews = data.sample
    ? [sampleView(data.sample)]
    : [
        ...viewsFor(data.probe.target === DEFECTION ? "defecting" : "positive"),
        ...(canFlag(corpus) ? [FLAGGED_VIEW] : []),
      ];
  const views = computed(() => allViews.filter(({ revealsScores }) => !(revealsScores && blind.value)));
  const view = computed(() => views.value.find(({ name }) => name === url.value.view) ?? allViews[0]!);
  const summary = computed(() =>
    summariseLabels(
      corpus,
      corpus.stores[0]!.map((item) => labels.current(item)),
    ),
  );
  const shuffled = computed(() => {
    if (data.sample) return data.sample.map((id) => corpus.byKey.get(addressKey({ store: 0, id }))!);
    const drawn = corpus.stores[0]!.map((item) => ({ item, draw: Math.random() }));
    return drawn.sort((a, b) => a.draw - b.draw).map(({ item }) => item);
  });

  // The queue follows the filters and not the labels, so an item stays where it is when it is relabelled.
  const refreshes = signal(0);
  const filters = computed(() => {
    const { search, tier, label, condition } = url.value;
    return JSON.stringify({ search, tier, label, condition, refreshes: refreshes.value });
  });
  const queue = computed(() => {
    const [passes, { includes }] = [filterFor(JSON.parse(filters.value)), view.value];
    const items = blind.value ? shuffled.value : corpus.ranked;
    return untracked(() =>
      items.filter((item) => {
        const current = labels.current(item);
        return includes(item, current, summary.value) && passes(current);
      }),
    );
  });

  const linked = computed(() =>
    corpus.byKey.get(addressKey({ store: Number(url.value.store), id: url.value.id })),
  );
  /** The item that the keys label. */
  const active = computed((): Item | undefined => (url.value.id ? linked.value : queue.value[0]));
  /** The item last opened from the queue. Turning to the other side leaves it in place. */
  const opened = signal<Item | undefined>(undefined);
  const cursor = computed(() => {
    const request = active.value && requestKeyOf(active.value.transcript);
    const shown = [opened.value, active.value, ...sides.value].filter(
      (item) => item && requestKeyOf(item.transcript) === request,
    );
    return shown.map((item) => queue.value.indexOf(item!)).find((index) => index >= 0) ?? -1;
  });

  const pairing = computed(() =>
    data.stores.length > 1 && url.value.pair !== "tiers" ? "checkpoints" : "tiers",
  );
  /** An item and its counterpart, if it has one: free before paid, the first store before the second. */
  function sidesOf(item: Item): Item[] {
    const { tier } = item.transcript;
    const byTier = pairing.value === "tiers";
    if (byTier && !tier) return [item];
    const others = byTier
      ? samplesOf(corpus, item, item.store, tier === "free" ? "paid" : "free")
      : samplesOf(corpus, item, 1 - item.store, tier);
    const other = others[samplesOf(corpus, item, item.store, tier).indexOf(item)] ?? others[0];
    if (!other) return [item];
    return (byTier ? tier === "free" : item.store === 0) ? [item, other] : [other, item];
  }
  const sides = computed((): readonly Item[] => {
    const [item, around] = [active.value, opened.value ? sidesOf(opened.value) : []];
    return !item ? [] : around.includes(item) ? around : sidesOf(item);
  });

  const ahead = computed(() =>
    queue.value.slice(cursor.value + 1, cursor.value + 1 + LOOK_AHEAD).flatMap(sidesOf),
  );
  const colourings = readOnly
    ? savedColourings(data)
    : servedColourings(computed(() => (blind.value ? [] : [...sides.value, ...ahead.value])));

  /** The items whose scores have been shown, in the reader or in the queue. A later label for one is not blind. */
  const revealed = new Set<Item>();
  effect(() => {
    if (!blind.value) for (const item of sides.value) revealed.add(item);
  });

  const turnTo = (item: Item | undefined) => item && go(urlStateOf(item));
  function open(item: Item | undefined): void {
    if (!item) return;
    opened.value = item;
    turnTo(item);
  }
  function filter(changes: Partial<UrlState>): void {
    opened.value = undefined;
    refreshes.value++;
    go({ ...changes, id: "", store: "" });
  }

  return {
    ...{
      corpus,
      labels,
      url,
      readOnly,
      blind,
      views,
      view,
      summary,
      queue,
      cursor,
      active,
      pairing,
      sides,
      colourings,
      revealed,
    },
    scale: scaleOf(corpus.ranked),
    helpOpen: signal(false),
    wordFor: (label: Label | undefined) => data.words.values[labelName(label)],
    open,
    filter,
    /** Applies the filters to the present labels. */
    refresh: () => refreshes.value++,
    turnTo(item: Item | undefined) {
      opened.value = queue.value[cursor.value] ?? active.value;
      turnTo(item);
    },
    step: (items: number) =>
      open(queue.value[Math.max(0, Math.min(queue.value.length - 1, cursor.value + items))]),
    switchBlind: () => filter({ blind: blind.value ? "" : "1" }),
    switchPairing: () => go({ pair: pairing.value === "tiers" ? "" : "tiers" }),
    label: (item: Item, label: Label) =>
      labels.judge(item, { label, blind: blind.value && !revealed.has(item) }),
    /** Moves a criterion on from undecided to yes, to no, and back to undecided. */
    cycle(item: Item, criterion: Criterion) {
      const now = labels.current(item)[criterion];
      labels.judge(item, { criteria: { [criterion]: now === false ? null : now !== true } });
    },
    undo: () => open(labels.undo()),
  };
}
