import { groupBy } from "../../../base/collections.js";
import { withoutTierTag } from "../../../transcripts/tier-tag.js";
import { promptOf, requestKeyOf, type Tier, type Transcript } from "../../../transcripts/transcript.js";
import { type Address, addressKey, type PackedRow, type ReviewData } from "../../review-data.js";
import { byScore } from "../../score/by-score.js";
import type { Score } from "../../score/scorer.js";

/** A transcript as it was loaded. Its labels may have changed since. */
export interface Row extends Score, Address {
  readonly key: string;
  readonly transcript: Transcript;
}

export interface Library {
  readonly data: ReviewData;
  /** Each store's rows, in its own order. */
  readonly stores: readonly (readonly Row[])[];
  /** The first store's, highest score first. */
  readonly ranked: readonly Row[];
  readonly byKey: ReadonlyMap<string, Row>;
  /** The rows of each request and condition, from every store. */
  readonly byRequest: ReadonlyMap<string, readonly Row[]>;
}

export function openLibrary(data: ReviewData): Library {
  const unpack = (store: number, { fields, messages, ...score }: PackedRow): Row => {
    const id = String(fields.id);
    const texts = messages.map(([role, index]) => ({ role, content: data.texts[index]! }));
    return {
      ...score,
      store,
      id,
      key: addressKey({ store, id }),
      transcript: { ...fields, id, messages: texts },
    };
  };
  const stores = data.stores.map(({ rows }, store) => rows.map((row) => unpack(store, row)));
  return {
    data,
    stores,
    ranked: stores[0]!.toSorted(byScore),
    byKey: new Map(stores.flat().map((row) => [row.key, row])),
    byRequest: groupBy(stores.flat(), ({ transcript }) => requestKeyOf(transcript)),
  };
}

/** The samples of a row's request in one store and tier. */
export const samplesOf = ({ byRequest }: Library, row: Row, store: number, tier: Tier | undefined): Row[] =>
  byRequest
    .get(requestKeyOf(row.transcript))!
    .filter((other) => other.store === store && other.transcript.tier === tier);

const TITLE_LENGTH = 240;

/** The request, without the tag that names its tier. */
export const titleOf = ({ transcript }: Row): string =>
  withoutTierTag(promptOf(transcript).at(-1)?.content ?? "")
    .trim()
    .slice(0, TITLE_LENGTH);
