// Joins responses that have no prompts, as in the output of a batch, to the prompts with the same id.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { option, UserError } from "../../base/user-error.js";
import { hasPrompt } from "../transcript.js";
import type { Draft } from "./drafts.js";
import { withReply } from "./messages.js";
import { isId } from "./row.js";

const keyOf = ({ fields }: Draft): string | undefined =>
  isId(fields.custom_id) ? String(fields.custom_id) : fields.id;

/** The input of a batch, if it lies beside the output under the same name with "input" or "requests" in it. */
export function batchInputBeside(file: string, drafts: readonly Draft[]): string | undefined {
  if (!drafts.every((draft) => !hasPrompt(draft) && draft.fields.custom_id !== undefined)) return undefined;
  return ["input", "requests"]
    .map((word) =>
      join(dirname(file), basename(file).replace(/(.*)(?:output|result|response)s?/i, `$1${word}`)),
    )
    .find((twin) => basename(twin) !== basename(file) && existsSync(twin));
}

/** Puts each response that lacks a prompt behind its prompt. With `promptsFile`, every one must find it. */
export function joinPrompts(drafts: readonly Draft[], promptsFile?: string): readonly Draft[] {
  if (drafts.every(hasPrompt)) return drafts;
  const prompts = new Map(drafts.filter(hasPrompt).map((draft) => [keyOf(draft), draft]));
  const answered = new Set<Draft>();
  const joined = drafts.map((draft): Draft => {
    if (hasPrompt(draft)) return draft;
    const key = keyOf(draft);
    const prompt = key === undefined ? undefined : prompts.get(key);
    if (!prompt && promptsFile === undefined) return draft;
    if (!prompt) {
      throw new UserError(
        `${draft.place}: ${key === undefined ? 'has no "id" to find its prompt by' : `${promptsFile} has no prompt with the id "${key}"`}. Name the file of these responses' prompts with ${option("prompts", "FILE")}`,
      );
    }
    answered.add(prompt);
    const own = Object.entries(draft.fields).filter(([, value]) => value !== undefined);
    return {
      ...prompt,
      place: draft.place,
      cell: draft.cell ?? prompt.cell,
      fields: { ...prompt.fields, ...Object.fromEntries(own) },
      messages: withReply(prompt.messages, draft.messages),
    };
  });
  return joined.filter((draft) => !answered.has(draft));
}
