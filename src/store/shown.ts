// A store's record of the transcripts whose scores a review has shown. No later label for one of them is blind.
import { join } from "node:path";
import { z } from "zod";
import { appendLog, readLog } from "../base/journal.js";

const SHOWN_FORMAT = 1;

const recordSchema = z.object({ ids: z.array(z.string()) });

export const shownFile = (folder: string): string => join(folder, "shown.jsonl");

export const appendShown = (folder: string, ids: readonly string[]): Promise<void> =>
  appendLog(shownFile(folder), SHOWN_FORMAT, ids.length > 0 ? [{ ids }] : []);

/** The ids, in the order in which they were first shown. */
export async function readShown(folder: string): Promise<Set<string>> {
  const records = await readLog(shownFile(folder), SHOWN_FORMAT, recordSchema);
  return new Set(records.flatMap(({ ids }) => ids));
}
