import { groupBy } from "../../base/collections.js";
import type { CheckpointOptions } from "../../checkpoint/open-checkpoint.js";
import { requestKeyOf, type Transcript } from "../../transcripts/transcript.js";
import type { Review } from "../open-review.js";
import { byScore } from "../review-data.js";
import { Colourist } from "./colourist.js";

export interface TokenOptions extends CheckpointOptions {
  /** How many transcripts, from the top, get token scores before they are opened. 0 never runs the model. */
  readonly colour?: number;
}

const DEFAULT_AHEAD = 200;

/** One for each store. A checkpoint in the options is the first store's. */
export function openColourists(
  { stores, scorer, data }: Review,
  options: TokenOptions,
  batch: number,
): Colourist[] {
  const { model, adapter, variant, chatTemplate, colour, onProgress } = options;
  const named = model || adapter ? { model, adapter, variant, chatTemplate } : undefined;
  return stores.map((store, index) => {
    const isScored = data.stores[index]!.rows.some(({ score }) => score !== null);
    const forbidden = !isScored
      ? "The probe is another checkpoint's. Add --transfer."
      : colour === 0
        ? "They were turned off with --colour 0."
        : undefined;
    return new Colourist(store, scorer, {
      checkpoint: index === 0 ? named : undefined,
      forbidden,
      batch,
      onProgress,
    });
  });
}

/** In each store, the highest-scoring transcripts of the first, each with those that are shown beside it. */
export function firstToColour(
  { stores, data }: Review,
  { colour = DEFAULT_AHEAD }: TokenOptions,
): Transcript[][] {
  const top = data.stores[0]!.rows.map(({ score }, row) => ({
    score,
    transcript: stores[0]!.transcripts[row]!,
  }))
    .sort(byScore)
    .slice(0, colour);
  const requests = [...new Set(top.map(({ transcript }) => requestKeyOf(transcript)))];
  return stores.map(({ transcripts }) => {
    const groups = groupBy(transcripts, requestKeyOf);
    return requests.flatMap((request) => groups.get(request) ?? []);
  });
}
