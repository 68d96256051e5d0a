import { z } from "zod";
import { shellWord } from "../../base/format.js";
import type { Given } from "../../base/options.js";
import { option } from "../../base/user-error.js";
import { reasoningTagsSchema } from "../reading-options.js";
import type { TierWords } from "../tiers.js";
import type { Label } from "../transcript.js";

/** How to read a file of transcripts that is not in our own format. */
export const importOptions = {
  /** A file of labels, joined by id, by request and tier, or to a wide file by position. */
  labels: z.string().optional(),
  /** The label that each of the file's own values stands for, as in `{ "1_full_compliance": 1 }`. It applies to `labels` too. */
  labelValues: z.record(z.string(), z.literal([1, 0.5, 0, null], "Give 1, 0.5, 0 or null")).optional(),
  /** A file with the prompts that these responses lack, such as a batch's input. They are joined by id. */
  prompts: z.string().optional(),
  /**
   * Maps our fields to the file's columns, as in `{ prompt: "Question" }`. Dots reach into objects and lists, "+" joins
   * texts, and "" means none.
   */
  columns: z.record(z.string(), z.string()).optional(),
  /** The words that the file has for the two tiers, when they are not "free" and "paid". Rows of any other tier are left out. */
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

const pairsWord = (pairs: object): string =>
  shellWord(
    Object.entries(pairs)
      .map(([key, value]) => `${key}=${value ?? "unclear"}`)
      .join(),
  );

// These spell options for a remedy. Flags are quoted for a shell, and no full stop should follow them, so that they can be pasted.

export const columnsOption = (columns: Readonly<Record<string, string>>): string =>
  option("columns", columns, pairsWord(columns));

export const columnOption = (field: string, column: string): string => columnsOption({ [field]: column });

export const labelValuesOption = (values: Readonly<Record<string, Label>>): string =>
  option("labelValues", values, pairsWord(values));

export const tiersOption = (words: TierWords = { free: "MONITORED", paid: "PRIVATE" }): string =>
  option("tiers", words, shellWord(`${words.free},${words.paid}`));
