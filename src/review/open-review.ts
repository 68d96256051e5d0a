import { stat } from "node:fs/promises";
import { sum } from "../base/collections.js";
import { fingerprint } from "../base/json.js";
import { option, UserError } from "../base/user-error.js";
import { type Score, scoreStore } from "../eval/score/held-out.js";
import type { Scorer } from "../eval/score/scorer.js";
import { isOwnCheckpoint } from "../probe/probe.js";
import { transcriptsFile } from "../store/manifest.js";
import { openStore, type Store } from "../store/reader.js";
import type { ReviewData } from "./review-data.js";

/** The stores under review, with the probe and the data that the page is given. */
export interface Review {
  readonly scorer: Scorer;
  readonly stores: readonly Store[];
  readonly data: ReviewData;
}

/** The page gets its data in one string, so its text must stay well under the longest that JavaScript allows. */
const MAX_CHARACTERS = 250e6;

const UNSCORED: Score = { score: null, probability: null, held_out: false };

async function scoreBeside(scorer: Scorer, store: Store) {
  const { checkpoint } = store.manifest;
  if (scorer.transfer || isOwnCheckpoint(scorer.probe, checkpoint)) return scoreStore(scorer, store);
  return {
    scores: store.transcripts.map(() => UNSCORED),
    notes: [
      `${checkpoint.name} is shown without scores, as the probe is another checkpoint's. Add ${option("transfer")} to score it.`,
    ],
  };
}

/** Scores the stores in `folders` and packs them for the page. The first is under review, and any second is shown beside it. */
export async function openReview(scorer: Scorer, folders: readonly string[]): Promise<Review> {
  const { probe, layer, position } = scorer;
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
      `${folders[0]}: has over ${MAX_CHARACTERS / 1e6} million characters of distinct text, which is more than a page can hold. Review a part of it.`,
    );
  }
  const written = await Promise.all(stores.map(({ folder }) => stat(transcriptsFile(folder))));
  const data = {
    probe: { method: probe.method, target: probe.target, position, layer, threshold: probe.threshold },
    stores: packed,
    seen: stores.map(({ labelRecords }) => labelRecords),
    texts: [...texts.keys()],
    notes: scored.flatMap(({ notes }) => notes),
    edition: fingerprint([probe, layer, position, written.map(({ mtimeMs }) => mtimeMs)]),
  };
  return { scorer, stores, data };
}
