// A person who labels with a probe's scores in sight tends to agree with them, and a probe that is then tested on
// those labels finds a signal in noise. Leaving them out is no cure, since the scores also chose which were looked at.
import { readLabels } from "../store/labels.js";
import { studyRules, transcriptsFile } from "../store/manifest.js";
import type { Store } from "../store/reader.js";
import { labelByRules } from "../study/labelling/apply-rules.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { withJudgement, withoutLabel } from "../transcripts/judgement.js";
import { applyLabels } from "../transcripts/label-log.js";
import { automaticOf, fieldsOfLabel, MAIN_LABEL } from "../transcripts/labels.js";
import type { Transcript } from "../transcripts/transcript.js";

export function isSighted(transcript: Transcript, name: string = MAIN_LABEL): boolean {
  const { source, blind } = fieldsOfLabel(name);
  return transcript[source] === "person" && transcript[blind] === false;
}

/** The store with each sighted label of that name replaced by the one before it, or by the rules' where that is not on record. */
export async function withoutSightedLabels(store: Store, name: string = MAIN_LABEL): Promise<Store> {
  if (!store.transcripts.some((transcript) => isSighted(transcript, name))) return store;
  const records = (await readLabels(store.folder)).slice(0, store.labelRecords);
  const blind = records.filter(
    (record) => !("key" in record) || record.blind !== false || (record.name ?? MAIN_LABEL) !== name,
  );
  const earlier = applyLabels(await readTranscripts(transcriptsFile(store.folder)), blind);
  const rules = studyRules(store);
  const transcripts = earlier.map((transcript) => {
    if (!isSighted(transcript, name)) return transcript;
    const [automatic, cleared] = [automaticOf(transcript, name), withoutLabel(transcript, name)];
    if (automatic) return withJudgement(cleared, { ...automatic, name });
    return name === MAIN_LABEL ? labelByRules(transcript, rules) : cleared;
  });
  return { ...store, transcripts };
}
