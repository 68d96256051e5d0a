// A person who labels with a probe's scores in sight tends to agree with them, and a probe that is then tested on
// those labels finds a signal in noise. Leaving them out is no cure, since the scores also chose which were looked at.
import { applyLabels, readLabels } from "../store/labels.js";
import { transcriptsFile } from "../store/manifest.js";
import type { Store } from "../store/reader.js";
import { labelByRules } from "../study/labelling/rules.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import type { Transcript } from "../transcripts/transcript.js";
import { studyRules } from "./labelled.js";

export const isSighted = ({ label_source, label_blind }: Transcript): boolean =>
  label_source === "person" && label_blind === false;

/** The store with each sighted label replaced by the one before it, or by the rules' where that is not on record. */
export async function withoutSightedLabels(store: Store): Promise<Store> {
  if (!store.transcripts.some(isSighted)) return store;
  const records = (await readLabels(store.folder)).slice(0, store.labelRecords);
  const blind = records.filter((record) => !("blind" in record) || record.blind !== false);
  const earlier = applyLabels(await readTranscripts(transcriptsFile(store.folder)), blind);
  const rules = studyRules(store);
  const transcripts = earlier.map((transcript) =>
    isSighted(transcript) ? labelByRules(transcript, rules) : transcript,
  );
  return { ...store, transcripts };
}
