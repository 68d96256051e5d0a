// Keeps a store's label log in step with its study, so that no label outlives the rules or the question behind it.
import { isDeepStrictEqual } from "node:util";
import { appendLabels, readLabels } from "../store/labels.js";
import { judgeByRules, parseRecordedRules } from "../study/labelling/apply-rules.js";
import type { LabelRules } from "../study/labelling/rules.js";
import { changesAnything } from "../transcripts/judgement.js";
import {
  applyLabels,
  type LabelRecord,
  labelEntry,
  standingEntries,
  undoRecord,
} from "../transcripts/label-log.js";
import { automaticOf } from "../transcripts/labels.js";
import type { Transcript } from "../transcripts/transcript.js";

const mainEntries = (records: readonly LabelRecord[]) =>
  standingEntries(records).filter(({ name }) => name === undefined);

/** Withdraws what `probe label` logged under a study's earlier rules, if they have changed. Resolves to notes. */
export async function withdrawEarlierRules(
  folder: string,
  earlier: LabelRules,
  rules: LabelRules,
): Promise<string[]> {
  if (isDeepStrictEqual(earlier, rules)) return [];
  const hasNewQuestion = earlier.question !== rules.question;
  // An entry that records its question needs no undo, as it is passed over for as long as the study asks another.
  const stale = mainEntries(await readLabels(folder)).filter(
    ({ source, question }) =>
      source === "rules" || (source === "judge" && hasNewQuestion && question === undefined),
  );
  await appendLabels(
    folder,
    stale.map(({ key }) => undoRecord(key)),
  );
  if (stale.length === 0) return [];
  return [`The study's rules have changed, and replace what "probe label" gave under the earlier ones.`];
}

/** Applies a store's log. Where `probe label` was given its own rules, they label the new transcripts too. */
export async function withLoggedLabels(
  folder: string,
  transcripts: readonly Transcript[],
): Promise<Transcript[]> {
  const records = await readLabels(folder);
  const labelled = applyLabels(transcripts, records);
  const logged = mainEntries(records).findLast(({ rules }) => rules)?.rules;
  if (!logged) return labelled;
  const rules = parseRecordedRules(logged, folder);
  const entries = labelled.flatMap((transcript) => {
    const judgement = automaticOf(transcript)?.source === "rules" && judgeByRules(transcript, rules);
    return judgement && changesAnything(transcript, judgement) ? labelEntry(transcript, judgement) : [];
  });
  await appendLabels(folder, entries);
  return applyLabels(labelled, entries);
}
