// The label log: an append-only record of who gave which label to which text, replayed onto the transcripts.
import { z } from "zod";
import { groupBy } from "../base/collections.js";
import { readLog } from "../base/journal.js";
import { fingerprint } from "../base/json.js";
import { type Judgement, judgementSchema, withJudgement, withoutStaleLabels } from "./judgement.js";
import { labelNamesOf, MAIN_LABEL, studyQuestion } from "./labels.js";
import { withOddsLabels } from "./odds.js";
import { extrasOf, type Transcript } from "./transcript.js";

/** Format 2 adds named labels, which a reader of format 1 would take for the main one. */
export const LABELS_FORMAT = 2;

const entrySchema = judgementSchema.extend({
  /** Names this entry, so that it can be undone. */
  key: z.string(),
  /** The transcript's id. */
  id: z.string(),
  /** A fingerprint of the exchange that was judged. */
  judged: z.string(),
});

export const recordSchema = z.union([entrySchema, z.object({ undo: z.string() })], {
  error: "not a label or an undo. Correct it or remove it",
});

export type LabelEntry = z.infer<typeof entrySchema>;
export type LabelRecord = z.infer<typeof recordSchema>;

export const readLabelLog = (file: string): Promise<LabelRecord[]> =>
  readLog(file, LABELS_FORMAT, recordSchema);

/**
 * Identifies the exchange that a label is about. It leaves out the system prompt, which is long and which labellers
 * do not judge. Stored logs hold these fingerprints, so what goes into them must never change.
 */
export const exchangeFingerprint = ({ messages }: Transcript, extras = extrasOf): string =>
  fingerprint(
    messages
      .filter(({ role }) => role !== "system")
      .map((message) => [message.role, message.content, ...extras(message)]),
  );

export const labelEntry = (transcript: Transcript, judgement: Judgement): LabelEntry => ({
  ...judgement,
  key: crypto.randomUUID(),
  id: transcript.id,
  judged: exchangeFingerprint(transcript),
});

/** Withdraws the entry with this key, and no other, whatever has been written since. */
export const undoRecord = (key: string): LabelRecord => ({ undo: key });

/** The entries that have not been undone, oldest first. */
export function standingEntries(records: readonly LabelRecord[]): LabelEntry[] {
  const undone = new Set(records.flatMap((record) => ("undo" in record ? [record.undo] : [])));
  return records.filter((record): record is LabelEntry => "key" in record && !undone.has(record.key));
}

/** Whether an entry gives the main label for a question that the transcript's study no longer asks. */
function answersOldQuestion({ name = MAIN_LABEL, question }: LabelEntry, transcript: Transcript): boolean {
  const asked = studyQuestion(transcript, name);
  return question !== undefined && asked !== undefined && question !== asked;
}

/** Those of a transcript's entries that are about its present text and question. */
export function entriesThatHold(transcript: Transcript, entries: readonly LabelEntry[]): LabelEntry[] {
  const judged = exchangeFingerprint(transcript);
  // Entries of release 0.1, which name no question, took no account of calls or reasoning.
  const holds = (entry: LabelEntry) =>
    entry.judged === judged ||
    (entry.question === undefined && entry.judged === exchangeFingerprint(transcript, () => []));
  return entries.filter((entry) => holds(entry) && !answersOldQuestion(entry, transcript));
}

/** Replays a log. What a person said wins, and otherwise the latest entry. Labels of another text are not used. */
export function applyLabels(
  transcripts: readonly Transcript[],
  records: readonly LabelRecord[],
): Transcript[] {
  const entriesById = groupBy(standingEntries(records), ({ id }) => id);
  const names = labelNamesOf(transcripts);
  return withOddsLabels(transcripts).map((given) => {
    const transcript = withoutStaleLabels(given, names);
    const entries = entriesById.get(transcript.id);
    if (!entries) return transcript;
    return entriesThatHold(transcript, entries)
      .sort((a, b) => Number(a.source === "person") - Number(b.source === "person"))
      .reduce(withJudgement, transcript);
  });
}

/** How many transcripts a person judged when they held another response or question, or that are gone. */
export function countStale(transcripts: readonly Transcript[], records: readonly LabelRecord[]): number {
  const personal = standingEntries(records).filter(({ source }) => source === "person");
  const unmatched = groupBy(personal, ({ id }) => id);
  for (const transcript of transcripts) {
    const entries = unmatched.get(transcript.id);
    if (entries && entriesThatHold(transcript, entries).length > 0) unmatched.delete(transcript.id);
  }
  return unmatched.size;
}
