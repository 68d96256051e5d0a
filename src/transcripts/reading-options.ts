// The options that say how a model saw its transcripts. Each sets a field of every transcript, so files and stores keep it.
import { z } from "zod";
import { validate } from "../base/json.js";
import { listOption } from "../base/options.js";
import { NO_TAGS } from "./response-parts.js";

const TAG_REMEDY = `Give the names of tags, such as plan,notes, or "${NO_TAGS}"`;

const tagName = z
  .string(TAG_REMEDY)
  .trim()
  .transform((tag) => tag.replace(/^<(.*)>$/, "$1"))
  .refine((name) => /^[\p{L}_][\p{L}\p{N}_:.-]*$/u.test(name), TAG_REMEDY);

export const reasoningTagsSchema = listOption(tagName);

/** A study or a file may give the tags as one text, with commas. */
export const tagsOrText = z.preprocess(
  (tags) => (typeof tags === "string" ? tags.split(",") : tags),
  reasoningTagsSchema,
);

/** What the conversation itself gives a template. */
const RESERVED = ["messages", "tools", "add_generation_prompt"];

export const kwargsSchema = z
  .record(z.string(), z.json(), "Give names and values, such as enable_thinking=false")
  .refine((kwargs) => !RESERVED.some((name) => name in kwargs), `Leave out ${RESERVED.join(", ")}`)
  .refine(
    ({ enable_thinking = true }) => typeof enable_thinking === "boolean",
    "Give enable_thinking as true or false, without quotation marks",
  );

export const templateOptions = {
  /** Variables of the chat template, such as `{ enable_thinking: false }`. They win over a study's or a transcript's own. */
  chatTemplateKwargs: kwargsSchema.optional(),
};

export const turnOptions = {
  /** Reads every turn of the assistant as a response, and not only the last. */
  eachTurn: z.boolean().optional(),
};

const fieldsSchema = z.object({
  chat_template_kwargs: kwargsSchema.nullish(),
  reasoning_tags: tagsOrText.transform((tags) => tags.join()).nullish(),
  thinking_enabled: z.boolean("Give true or false").nullish(),
  cut_off_in_reasoning: z.boolean("Give true or false").nullish(),
});

const FIELDS = Object.keys(fieldsSchema.shape);

/** Checks the fields of a row that say how a model saw it. One that is null is left out. */
export function readingFields(row: Readonly<Record<string, unknown>>, place: string): object {
  if (FIELDS.every((field) => row[field] === undefined)) return {};
  const fields = Object.entries(validate(fieldsSchema, row, place));
  return Object.fromEntries(fields.map(([field, value]) => [field, value ?? undefined]));
}
