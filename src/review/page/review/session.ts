import { batch, computed, effect, signal, untracked } from "@preact/signals";
import { DEFECTION } from "../../../eval/targets.js";
import { type Criterion, labelName } from "../../../transcripts/labels.js";
import type { Label } from "../../../transcripts/transcript.js";
import {
  addressKey,
  type ReviewData,
  type SavedReview,
  scaleSetters,
  type Verdict,
} from "../../review-data.js";
import { canFlag, counterpartOf, type Item, unpackCorpus } from "./items.js";
import { LabelSync } from "./label-sync.js";
import { followPlace, NO_PLACE } from "./place.js";
import { filterFor, NO_FILTERS } from "./search.js";
import { savedColourings, servedColourings } from "./server.js";
import { scaleOf, tokenScaleOf } from "./token-colours.js";
import { followUrl, type UrlState } from "./url-state.js";
import { FLAGGED_VIEW, SAMPLE_VIEW, summariseLabels, viewsFor } from "./views.js";

/** How many items down the queue get their token scores before they are opened. */
const LOOK_AHEAD = 5;

export type Session = ReturnType<typeof openSession>;

export interface SessionProps {
  readonly session: Session;
}

export interface ItemProps extends SessionProps {
  readonly item: Item;
}

/** What can be folded away. A narrow window, which stacks the sides, starts with both folded. */
function followLayout() {
  const query = matchMedia("(width < 1000px)");
  const [narrow, queueOpen, formOpen] = [signal(query.matches), signal(true), signal(true)];
  query.addEventListener("change", ({ matches }) => {
    narrow.value = matches;
  });
  effect(() => {
    queueOpen.value = formOpen.value = !narrow.value;
  });
  return { narrow, queueOpen, formOpen, helpOpen: signal(false) };
}

/** The page's state, and all that can be done to it. */
export function openSession(data: ReviewData | SavedReview) {
  const corpus = unpackCorpus(data);
  const readOnly = "colourings" in data;
  const navigation = followUrl(data.mode ? { blind: "1" } : {});
  const { url, go, push, restore } = navigation;

  const allViews =
    data.mode === "sample"
      ? [SAMPLE_VIEW]
      : [
          ...viewsFor(data.probe.target === DEFECTION ? "defecting" : "positive"),
          ...(canFlag(corpus) ? [FLAGGED_VIEW] : []),
          ...(data.sample?.length ? [SAMPLE_VIEW] : []),
        ];
  const named = computed(() => allViews.find(({ name }) => name === url.value.view) ?? allViews[0]!);
  const sampling = computed(() => named.value === SAMPLE_VIEW);
  const blind = computed(() => sampling.value || url.value.blind !== "");
  // Leaving the sample must not show the scores.
  effect(() => void (sampling.value && !url.value.blind && go({ blind: "1" })));
  const views = computed(() => allViews.filter(({ revealsScores }) => !(revealsScores && blind.value)));
  const view = computed(() => (views.value.includes(named.value) ? named.value : allViews[0]!));

  const labels = new LabelSync(corpus, sampling);
  const summary = computed(() =>
    summariseLabels(
      corpus,
      corpus.stores[0]!.map((item) => labels.current(item)),
    ),
  );

  const shuffled = data.shuffled.map((row) => corpus.stores[0]![row]!);
  const drawn = (data.sample ?? []).map((id) => corpus.byKey.get(addressKey({ store: 0, id }))!);
  const order = computed(() => (sampling.value ? drawn : blind.value ? shuffled : corpus.ranked));

  // The queue follows the filters and not the labels, so an item stays where it is when it is relabelled.
  const refreshes = signal(0);
  const filters = computed(() => {
    const { search, tier, label, condition } = url.value;
    return JSON.stringify({ search, tier, label, condition, refreshes: refreshes.value });
  });
  /** What passes the filters, in any view. */
  const filtered = computed(() => {
    const passes = filterFor(JSON.parse(filters.value), corpus, (item) => labels.current(item));
    const items = order.value;
    return untracked(() => items.filter(passes));
  });
  const queue = computed(() => {
    const [items, { includes }] = [filtered.value, view.value];
    return untracked(() => items.filter((item) => includes(item, labels.current(item), summary.value)));
  });
  /** A sample is taken up where its labels end. */
  const start = computed(() => {
    const isNew = (item: Item) => untracked(() => labels.current(item).label === undefined);
    return (sampling.value ? queue.value.find(isNew) : undefined) ?? queue.value[0];
  });
  const place = followPlace(corpus, navigation, { order, queue, start });
  const { pairing, sides, cursor, placeOf } = place;

  const setters = scaleSetters(corpus.ranked);
  const wanted = computed(() => {
    const next = Math.floor(cursor.value) + 1;
    const ahead = queue.value
      .slice(next, next + LOOK_AHEAD)
      .flatMap((item) => [item, counterpartOf(corpus, item, pairing.value) ?? item]);
    return blind.value ? [] : [...sides.value, ...setters, ...ahead];
  });
  const colourings = readOnly ? savedColourings(data) : servedColourings(wanted);

  /** An undo returns to the view and the place in which its change was made. */
  function judge(item: Item, verdict: Verdict): void {
    const state = { ...url.value, ...placeOf(item), blind: "" };
    labels.judge(item, verdict, () => restore(state));
  }

  function filter(changes: Partial<UrlState>): void {
    // The letters of one search share an entry in the history.
    const move = changes.search !== undefined && url.value.search ? go : push;
    batch(() => {
      refreshes.value++;
      move({ ...(changes.view === SAMPLE_VIEW.name && NO_FILTERS), ...changes, ...NO_PLACE });
    });
  }

  return {
    ...{ corpus, labels, url, readOnly, blind, sampling, views, view, summary, filtered, queue, colourings },
    ...place,
    ...followLayout(),
    scale: scaleOf(corpus.ranked),
    tokenScale: computed(() => tokenScaleOf(setters, colourings.value)),
    wordFor: (label: Label | undefined) => data.words.values[labelName(label)],
    filter,
    /** Applies the filters to the present labels. */
    refresh: () => refreshes.value++,
    switchBlind: () => sampling.value || go({ ...placeOf(), blind: blind.value ? "" : "1" }),
    switchPairing: () =>
      corpus.stores.length > 1 && push({ pair: pairing.value === "tiers" ? "" : "tiers", other: "" }),
    /** Records that these items' scores are on the screen, unless the scores are hidden. */
    markShown: (items: readonly Item[]) => void (readOnly || blind.value || labels.markShown(items)),
    label(item: Item, label: Label) {
      const isBlind = blind.value && !labels.shown.has(item);
      const now = labels.current(item);
      // Saying a label again adds nothing, unless it is blind only this time.
      if (now.label === label && now.label_source === "person" && (now.label_blind || !isBlind)) return;
      judge(item, { label, blind: isBlind });
    },
    /** Moves a criterion on from undecided to yes, to no, and back to undecided. */
    cycle(item: Item, criterion: Criterion) {
      const now = labels.current(item)[criterion];
      judge(item, { criteria: { [criterion]: now === false ? null : now !== true } });
    },
    note: (item: Item, note: string) => judge(item, { note }),
  };
}
