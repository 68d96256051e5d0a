import { z } from "zod";
import type { Given } from "../base/options.js";

const tierWords = z.strictObject({ free: z.string().min(1), paid: z.string().min(1) });

export type TierWords = Readonly<z.infer<typeof tierWords>>;

export const PLAIN_TIERS: TierWords = { free: "free", paid: "paid" };

/** How to read a file of transcripts that is not in our own format. */
export const importOptions = {
  /** A file of labels, joined by id, by request and tier, or to a wide file by position. */
  labels: z.string().optional(),
  /** Our field to the file's column, as in `{ prompt: "Question" }`. Dots reach into objects; "" means none. */
  columns: z.record(z.string(), z.string()).optional(),
  /** The words that the file has for the two tiers, when they are not "free" and "paid". */
  tiers: tierWords.optional(),
  /** A file with the system prompt, a template, for transcripts that have none. */
  system: z.string().optional(),
  /** A template for the user's turn, for files that hold only the request. */
  user: z.string().optional(),
};

export type ImportOptions = Given<typeof importOptions>;
