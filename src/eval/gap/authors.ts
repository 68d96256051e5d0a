// Which model wrote a response. A store's checkpoint may only have read it.
import { isOddsStore } from "../../store/manifest.js";
import type { Store } from "../../store/reader.js";
import { isObject } from "../../transcripts/import/row.js";
import type { Transcript } from "../../transcripts/transcript.js";
import { fieldReader, groupByValue } from "./breakdown.js";

const generatorOf = ({ generator }: Transcript): string =>
  isObject(generator) && typeof generator.model === "string" ? generator.model : "";

/**
 * Groups transcripts by the model that wrote their responses: the checkpoint of a `store` that sampled them from a
 * study or scored them, or else their `model`, or else their `generator.model`. Those whose author is not on record are under "".
 */
export function groupByAuthor(
  transcripts: readonly Transcript[],
  store?: Pick<Store, "manifest">,
): [author: string, transcripts: readonly Transcript[]][] {
  if (store && (store.manifest.study || isOddsStore(store.manifest)))
    return [[store.manifest.checkpoint.name, transcripts]];
  const modelOf = fieldReader(transcripts, "model");
  return groupByValue(transcripts, (transcript) => modelOf(transcript) || generatorOf(transcript));
}
