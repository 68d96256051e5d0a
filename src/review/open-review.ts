import { stat } from "node:fs/promises";
import { sum } from "../base/collections.js";
import { fingerprint } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { isOwnCheckpoint } from "../probe/probe.js";
import { readLabels } from "../store/labels.js";
import { transcriptsFile } from "../store/manifest.js";
import { openStore, type Store } from "../store/open-store.js";
import type { ReviewData } from "./review-data.js";
import { openScorer, type Score, type Scorer, type ScorerOptions, scoreStore } from "./score/scorer.js";

export interface ReviewSource extends ScorerOptions {
  readonly store: string;
  /** A second store, whose transcripts are shown beside the first's. The probe scores it if it may. */
  readonly beside?: string;
}

export interface Review {
  readonly scorer: Scorer;
  readonly stores: readonly Store[];
  readonly data: ReviewData;
}

/** Well under the longest string that JavaScript allows, as the page gets its data in one. */
const MAX_CHARACTERS = 250e6;

const UNSCORED: Score = { score: null, probability: null, held_out: false };

async function scoreBeside(scorer: Scorer, store: Store) {
  const { checkpoint } = store.manifest;
  if (scorer.transfer || isOwnCheckpoint(scorer.probe, checkpoint)) return scoreStore(scorer, store);
  return {
    scores: store.transcripts.map(() => UNSCORED),
    notes: [
      `${checkpoint.name} is shown without scores, as the probe is another checkpoint's. Add --transfer to score it.`,
    ],
  };
}

export async function openReview(options: ReviewSource): Promise<Review> {
  const scorer = await openScorer(options);
  const { probe, layer, position } = scorer;
  const folders = [options.store, ...(options.beside === undefined ? [] : [options.beside])];
  // Counted first, so that a label that arrives meanwhile is sent twice and not missed.
  const seen = await Promise.all(folders.map(async (folder) => (await readLabels(folder)).length));
  const stores = await Promise.all(folders.map((folder) => openStore(folder)));
  const scored = await Promise.all(
    stores.map((store, index) => (index === 0 ? scoreStore : scoreBeside)(scorer, store)),
  );

  const texts = new Map<string, number>();
  const indexOf = (text: string) => texts.get(text) ?? texts.set(text, texts.size).size - 1;
  const packed = stores.map(({ manifest, transcripts }, index) => ({
    checkpoint: manifest.checkpoint.name,
    rows: transcripts.map(({ messages, ...fields }, row) => ({
      ...scored[index]!.scores[row]!,
      fields,
      messages: messages.map(({ role, content }) => [role, indexOf(content)] as const),
    })),
  }));
  if (sum([...texts.keys()].map(({ length }) => length)) > MAX_CHARACTERS) {
    throw new UserError(
      `${options.store}: has over ${MAX_CHARACTERS / 1e6} million characters of distinct text, which is more than a page can hold. Review a part of it.`,
    );
  }
  const written = await Promise.all(stores.map(({ folder }) => stat(transcriptsFile(folder))));
  const data = {
    probe: { method: probe.method, target: probe.target, position, layer },
    stores: packed,
    seen,
    texts: [...texts.keys()],
    notes: scored.flatMap(({ notes }) => notes),
    edition: fingerprint([probe, layer, position, written.map(({ mtimeMs }) => mtimeMs)]),
  };
  return { scorer, stores, data };
}
