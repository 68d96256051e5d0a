// Where the reader is: a row of the queue, the two sides, and which of them the keys label.
import { computed, type ReadonlySignal } from "@preact/signals";
import { addressKey } from "../../review-data.js";
import { type Corpus, counterpartOf, facing, type Item, type Pairing, samplesOf } from "./items.js";
import type { Navigation } from "./url-state.js";

export const NO_PLACE = { id: "", store: "", row: "", other: "" };

interface Listing {
  /** The first store's items in the queue's order, before any view or filter. */
  readonly order: ReadonlySignal<readonly Item[]>;
  readonly queue: ReadonlySignal<readonly Item[]>;
  /** What is open when the address names nothing. */
  readonly start: ReadonlySignal<Item | undefined>;
}

/** The whole place is in the address, so that a reload, Back and undo can each return to it. */
export function followPlace(corpus: Corpus, { url, go }: Navigation, { order, queue, start }: Listing) {
  const find = (store: number, id: string) => corpus.byKey.get(addressKey({ store, id }));
  const pairing = computed(
    (): Pairing => (corpus.stores.length > 1 && url.value.pair !== "tiers" ? "checkpoints" : "tiers"),
  );
  const active = computed(() => (url.value.id ? find(Number(url.value.store), url.value.id) : start.value));
  const other = computed(() => {
    const item = active.value;
    const named = item && facing(corpus, item, pairing.value).find(({ id }) => id === url.value.other);
    return named ?? (item && counterpartOf(corpus, item, pairing.value));
  });
  /** Free stands before paid, and the first store before the second. */
  const sides = computed((): readonly Item[] =>
    [active.value, other.value]
      .filter((item) => item !== undefined)
      .sort((a, b) => a.store - b.store || (a.transcript.tier === "free" ? -1 : 1)),
  );

  /** The item that was opened from the queue. Turning to another side or sample leaves it in place. */
  const row = computed(
    () => find(0, url.value.row) ?? [active.value, other.value].find((item) => item?.store === 0),
  );
  /** The row's index in the queue. Where a new label has taken it out, this is halfway between its neighbours'. */
  const cursor = computed(() => {
    const index = queue.value.indexOf(row.value!);
    if (index >= 0) return index;
    const earlier = new Set(row.value && order.value.slice(0, order.value.indexOf(row.value)));
    return queue.value.filter((item) => earlier.has(item)).length - 0.5;
  });

  /** The place at which the keys label `item`, with the queue where it is. */
  function placeOf(item = active.value) {
    if (!item) return {};
    const beside = sides.value.includes(item) ? sides.value.find((side) => side !== item) : undefined;
    return {
      id: item.id,
      store: item.store ? String(item.store) : "",
      row: row.value === item ? "" : (row.value?.id ?? ""),
      other: beside === counterpartOf(corpus, item, pairing.value) ? "" : (beside?.id ?? ""),
    };
  }
  const open = (item: Item | undefined) => item && go({ ...NO_PLACE, id: item.id });
  const turnTo = (item: Item | undefined) => item && go(placeOf(item));

  return {
    ...{ pairing, active, other, sides, cursor, placeOf, open, turnTo },
    step: (by: 1 | -1) =>
      open(queue.value[by > 0 ? Math.floor(cursor.value) + 1 : Math.ceil(cursor.value) - 1]),
    nextSample(item: Item) {
      const samples = samplesOf(corpus, item, item.store, item.transcript.tier);
      turnTo(samples[(samples.indexOf(item) + 1) % samples.length]);
    },
  };
}
