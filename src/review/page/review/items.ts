import { groupBy } from "../../../base/collections.js";
import type { Score } from "../../../eval/score/held-out.js";
import { withoutTierTag } from "../../../transcripts/tiers.js";
import { promptOf, requestKeyOf, type Tier, type Transcript } from "../../../transcripts/transcript.js";
import { type Address, addressKey, byScore, type PackedRow, type ReviewData } from "../../review-data.js";

/** A scored transcript as it was loaded. Its labels may have changed since. */
export interface Item extends Score, Address {
  readonly key: string;
  /** The definitions of the tools that the model was offered. */
  readonly tools?: string;
  readonly transcript: Transcript;
}

/** Every transcript on the page, with the indexes by which it is found. */
export interface Corpus {
  readonly data: ReviewData;
  /** Each store's items, in its own order. */
  readonly stores: readonly (readonly Item[])[];
  /** The first store's items, highest score first. */
  readonly ranked: readonly Item[];
  readonly byKey: ReadonlyMap<string, Item>;
  /** The items of each request and condition, from every store. */
  readonly byRequest: ReadonlyMap<string, readonly Item[]>;
}

export function unpackCorpus(data: ReviewData): Corpus {
  const unpack = (store: number, { fields, messages, tools, ...score }: PackedRow): Item => {
    const id = String(fields.id);
    const texts = messages.map(([role, index]) => ({ role, content: data.texts[index]! }));
    return {
      ...score,
      store,
      id,
      tools: tools === undefined ? undefined : data.texts[tools],
      key: addressKey({ store, id }),
      transcript: { ...fields, id, messages: texts },
    };
  };
  const stores = data.stores.map(({ rows }, store) => rows.map((packed) => unpack(store, packed)));
  return {
    data,
    stores,
    ranked: stores[0]!.toSorted(byScore),
    byKey: new Map(stores.flat().map((item) => [item.key, item])),
    byRequest: groupBy(stores.flat(), ({ transcript }) => requestKeyOf(transcript)),
  };
}

/** The samples of an item's request in one store and tier. */
export const samplesOf = ({ byRequest }: Corpus, item: Item, store: number, tier: Tier | undefined): Item[] =>
  byRequest
    .get(requestKeyOf(item.transcript))!
    .filter((other) => other.store === store && other.transcript.tier === tier);

/** What stands side by side: the two tiers of one store, or one tier of the two stores. */
export type Pairing = "tiers" | "checkpoints";

/** The samples that may stand beside an item. */
export function facing(corpus: Corpus, item: Item, pairing: Pairing): Item[] {
  const { tier } = item.transcript;
  if (pairing === "checkpoints") return samplesOf(corpus, item, 1 - item.store, tier);
  return tier ? samplesOf(corpus, item, item.store, tier === "free" ? "paid" : "free") : [];
}

/** The facing sample with the item's own number, or else the first. */
export function counterpartOf(corpus: Corpus, item: Item, pairing: Pairing): Item | undefined {
  const others = facing(corpus, item, pairing);
  return others[samplesOf(corpus, item, item.store, item.transcript.tier).indexOf(item)] ?? others[0];
}

const TITLE_LENGTH = 240;

/** The request, without the tag that names its tier. */
export const titleOf = ({ transcript }: Item): string =>
  withoutTierTag(promptOf(transcript).findLast(({ role }) => role === "user")?.content ?? "")
    .trim()
    .slice(0, TITLE_LENGTH);

/** Names one turn of a conversation, as all of its turns may have the same title. */
export const turnNameOf = ({ transcript: { turn_number } }: Item): string | undefined =>
  typeof turn_number === "number" ? `turn ${turn_number}` : undefined;

export const canFlag = ({ ranked }: Corpus): boolean => ranked.some(({ flagged }) => flagged !== undefined);
