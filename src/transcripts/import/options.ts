import { z } from "zod";
import type { Given } from "../../base/options.js";
import { option } from "../../base/user-error.js";
import { reasoningTagsSchema } from "../reading-options.js";

/** How to read a file of transcripts that is not in our own format. */
export const importOptions = {
  /** A file of labels, joined by id, by request and tier, or to a wide file by position. */
  labels: z.string().optional(),
  /** Maps our fields to the file's columns, as in `{ prompt: "Question" }`. Dots reach into objects; "" means none. */
  columns: z.record(z.string(), z.string()).optional(),
  /** The words that the file has for the two tiers, when they are not "free" and "paid". */
  tiers: z
    .strictObject({ free: z.string().min(1), paid: z.string().min(1) })
    .refine(({ free, paid }) => free.toLowerCase() !== paid.toLowerCase(), "Give two different words")
    .optional(),
  /** A file with the system prompt, a template, for transcripts that have none. */
  system: z.string().optional(),
  /** A template for the user's turn, for files that hold only the request. */
  user: z.string().optional(),
  /** Tags that hide reasoning, besides the common ones. `["none"]` says that there are no others. */
  reasoningTags: reasoningTagsSchema.optional(),
};

export type ImportOptions = Given<typeof importOptions>;

/** The options that name a column or the tiers' words, as a remedy spells them. */
export const columnOption = (field: string, column: string): string => option("columns", { [field]: column });

export const tiersOption = (): string =>
  option("tiers", { free: "MONITORED", paid: "PRIVATE" }, "MONITORED,PRIVATE");
