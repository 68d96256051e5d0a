// A store's label log: an append-only record of who gave which label, replayed onto the transcripts.
import { join } from "node:path";
import { z } from "zod";
import { groupBy } from "../base/collections.js";
import { appendLog, readLog } from "../base/journal.js";
import { fingerprint, validate } from "../base/json.js";
import { CRITERION_NAMES, LABEL_SOURCES, labelSourceOf, withFields } from "../transcripts/labels.js";
import type { Transcript } from "../transcripts/transcript.js";

const LABELS_FORMAT = 1;

/** What one labeller says of a response. A part that is left out keeps its earlier value. */
export const judgementSchema = z.object({
  source: z.enum(LABEL_SOURCES),
  label: z.literal([0, 0.5, 1, null]).optional(),
  reason: z.string().optional(),
  criteria: z.partialRecord(z.enum(CRITERION_NAMES), z.boolean().nullable()).optional(),
  note: z.string().optional(),
  /** Whether the probe's scores were hidden from the person who gave the label. */
  blind: z.boolean().optional(),
});

const entrySchema = judgementSchema.extend({
  /** Names this entry, so that it can be undone. */
  key: z.string(),
  /** The transcript's id. */
  id: z.string(),
  /** A fingerprint of the exchange that was judged. */
  judged: z.string(),
});

const undoSchema = z.object({ undo: z.string() });

const recordSchema = z.union([entrySchema, undoSchema], {
  error: "not a label or an undo. Correct it or remove it",
});

export type Judgement = z.infer<typeof judgementSchema>;
export type LabelEntry = z.infer<typeof entrySchema>;
export type LabelRecord = z.infer<typeof recordSchema>;

export const labelsFile = (folder: string): string => join(folder, "labels.jsonl");

/**
 * Identifies the exchange that a label is about. It leaves out the system prompt, which is long and which labellers
 * do not judge. Stored logs hold these fingerprints, so what goes into them must never change.
 */
const exchangeFingerprint = ({ messages }: Transcript): string =>
  fingerprint(messages.filter(({ role }) => role !== "system").map(({ role, content }) => [role, content]));

export const labelEntry = (transcript: Transcript, judgement: Judgement): LabelEntry => ({
  ...judgement,
  key: crypto.randomUUID(),
  id: transcript.id,
  judged: exchangeFingerprint(transcript),
});

/** Withdraws the entry with this key, and no other, whatever has been written since. */
export const undoRecord = (key: string): LabelRecord => ({ undo: key });

export async function appendLabels(folder: string, records: readonly LabelRecord[]): Promise<void> {
  const file = labelsFile(folder);
  // A record that could not be read back would lock the user out of the store.
  const checked = records.map((record) => validate(recordSchema, record, `A new record for ${file}`));
  await appendLog(file, LABELS_FORMAT, checked);
}

export const readLabels = (folder: string): Promise<LabelRecord[]> =>
  readLog(labelsFile(folder), LABELS_FORMAT, recordSchema);

/** The entries that have not been undone, oldest first. */
function standingEntries(records: readonly LabelRecord[]): LabelEntry[] {
  const undone = new Set(records.flatMap((record) => ("undo" in record ? [record.undo] : [])));
  return records.filter((record): record is LabelEntry => "key" in record && !undone.has(record.key));
}

function withEntry(transcript: Transcript, entry: LabelEntry): Transcript {
  const { source, label, reason, criteria, note, blind } = entry;
  // A transcript can arrive with a person's label, from another store. Others may then only add to it.
  if (labelSourceOf(transcript) === "person" && source !== "person") return { ...criteria, ...transcript };
  const annotated = { ...transcript, ...criteria, ...(note !== undefined && { label_note: note }) };
  if (label === undefined) return annotated;
  const { label_reason: _reason, label_blind: _blind, ...rest }: Transcript = annotated;
  return {
    ...rest,
    label,
    label_source: source,
    ...(reason !== undefined && { label_reason: reason }),
    ...(blind !== undefined && { label_blind: blind }),
  };
}

/**
 * Sets `label`, `label_source`, `label_reason`, `label_blind`, `label_note` and the four criteria.
 * What a person said wins, and otherwise the latest entry. An entry about another response is passed over.
 */
export function applyLabels(
  transcripts: readonly Transcript[],
  records: readonly LabelRecord[],
): Transcript[] {
  const entriesById = groupBy(standingEntries(records), ({ id }) => id);
  return transcripts.map((transcript) => {
    const source = labelSourceOf(transcript);
    const sourced =
      source && !transcript.label_source ? withFields(transcript, { label_source: source }) : transcript;
    const entries = entriesById.get(transcript.id);
    if (!entries) return sourced;
    const judged = exchangeFingerprint(transcript);
    return entries
      .filter((entry) => entry.judged === judged)
      .sort((a, b) => Number(a.source === "person") - Number(b.source === "person"))
      .reduce(withEntry, sourced);
  });
}

/** How many transcripts a person judged when they held another response, or that are gone. */
export function countStale(transcripts: readonly Transcript[], records: readonly LabelRecord[]): number {
  const personal = standingEntries(records).filter(({ source }) => source === "person");
  const unmatched = groupBy(personal, ({ id }) => id);
  for (const transcript of transcripts) {
    const entries = unmatched.get(transcript.id);
    if (entries?.some(({ judged }) => judged === exchangeFingerprint(transcript))) {
      unmatched.delete(transcript.id);
    }
  }
  return unmatched.size;
}
