// A store's label log on disk.
import { join } from "node:path";
import { appendLog } from "../base/journal.js";
import { validate } from "../base/json.js";
import { LABELS_FORMAT, type LabelRecord, readLabelLog, recordSchema } from "../transcripts/label-log.js";

export const labelsFile = (folder: string): string => join(folder, "labels.jsonl");

export async function appendLabels(folder: string, records: readonly LabelRecord[]): Promise<void> {
  const file = labelsFile(folder);
  // A record that could not be read back would lock the user out of the store.
  const checked = records.map((record) => validate(recordSchema, record, `A new record for ${file}`));
  await appendLog(file, LABELS_FORMAT, checked);
}

export const readLabels = (folder: string): Promise<LabelRecord[]> => readLabelLog(labelsFile(folder));
