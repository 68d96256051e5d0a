// What an extraction's jobs will take on disk.
import { sum } from "../base/collections.js";
import { bytes, counted } from "../base/format.js";
import { option } from "../base/user-error.js";
import { TOKENS } from "../transcripts/transcript.js";
import { vectorsIn } from "./engine/schedule.js";
import type { Job } from "./model/job.js";
import type { Extraction } from "./plan-extraction.js";

/** How many positions a sampled response is sure to have, besides `decision`. */
const USUAL_POSITIONS = 3;

/** How many tokens the jobs store one by one, at most: a response that is yet to be sampled may reach its limit. */
function storedTokens({ stores: [{ positions }] }: Extraction, jobs: readonly Job[]): number {
  if (!positions?.includes(TOKENS)) return 0;
  return sum(
    jobs.map(
      ({ sampling, spans }) =>
        sampling?.maxNewTokens ?? vectorsIn(spans.filter(({ eachToken }) => eachToken)),
    ),
  );
}

/** The disk that these jobs' activations take, and the transcripts' text. */
export function storeBytes(extraction: Extraction, jobs: readonly Job[]): number {
  const { model, stores } = extraction;
  const [{ layers, positions, markers, transcripts }] = stores;
  const ofResponse =
    positions?.filter((position) => position !== TOKENS).length ?? USUAL_POSITIONS + (markers ? 1 : 0);
  const pooled = jobs.map(({ sampling, spans }) =>
    sampling ? ofResponse : spans.filter(({ eachToken }) => !eachToken).length,
  );
  const vectors = sum(pooled) + storedTokens(extraction, jobs);
  const text = sum(transcripts.flatMap(({ messages }) => messages.map(({ content }) => content.length)));
  return 4 * vectors * layers.length * model.checkpoint.provenance.hidden + text;
}

/** Says what the jobs' tokens will cost, if they store any, since that can be a thousand times a usual store. */
export function tokenCost(extraction: Extraction, jobs: readonly Job[]): string | undefined {
  const tokens = storedTokens(extraction, jobs);
  if (tokens === 0) return undefined;
  const { length: layers } = extraction.stores[0].layers;
  const each = 4 * tokens * extraction.model.checkpoint.provenance.hidden;
  const bound = jobs.some(({ sampling }) => sampling) ? "up to " : "";
  const cost = `Storing ${bound}${counted(tokens, "token")} at ${counted(layers, "layer")} takes ${bound}${bytes(layers * each)} of disk`;
  return layers > 1 ? `${cost}, or ${bytes(each)} for each of the ${option("layers")}.` : `${cost}.`;
}
