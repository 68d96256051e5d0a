import { z } from "zod";
import { readText } from "../../base/files.js";
import { readJson } from "../../base/json.js";
import { messageOf, option, UserError } from "../../base/user-error.js";
import { optionalJson, type Repository, requireFile } from "../repository.js";
import { reused } from "../reuse.js";
import { hashCheckpointFile } from "../weight-files.js";
import { type Chat, endOfTurn } from "./chat.js";
import { Tokenizer, tokenizerSchema } from "./tokenizer.js";

export const TEMPLATE_FILE = "chat_template.jinja";

export const TOOL_TEMPLATE_FILE = "additional_chat_templates/tool_use.jinja";

const tokenText = z.union([
  z.string(),
  z.object({ content: z.string() }).transform(({ content }) => content),
]);
const specialTokensSchema = z
  .object({ bos_token: tokenText, eos_token: tokenText, pad_token: tokenText, unk_token: tokenText })
  .partial();
const configSchema = z.looseObject({
  chat_template: z
    .union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))])
    .nullish(),
});
const endTokensSchema = z.object({ eos_token_id: z.union([z.int(), z.array(z.int())]).nullish() });

/** A repository's default template, and the one that it keeps for conversations with tools. Files win over the config. */
async function templatesIn(
  repository: Repository,
): Promise<{ template: string; toolUse?: string } | undefined> {
  const read = async (file: string) =>
    repository.files.includes(file) ? readText(await repository.fetch(file)) : undefined;
  const [inFile, toolUseInFile] = [await read(TEMPLATE_FILE), await read(TOOL_TEMPLATE_FILE)];
  const listed =
    inFile ?? (await optionalJson(repository, "tokenizer_config.json", configSchema))?.chat_template;
  const named = (wanted: string) =>
    Array.isArray(listed) ? listed.find(({ name }) => name === wanted)?.template : undefined;
  const template = typeof listed === "string" ? listed : named("default");
  return template === undefined ? undefined : { template, toolUse: toolUseInFile ?? named("tool_use") };
}

async function specialTokensIn(repository: Repository) {
  const withoutNulls = z.preprocess(
    (json) => Object.fromEntries(Object.entries(json ?? {}).filter(([, value]) => value !== null)),
    specialTokensSchema,
  );
  const named = (await optionalJson(repository, "tokenizer_config.json", withoutNulls)) ?? {};
  if (named.eos_token) return named;
  return { ...(await optionalJson(repository, "special_tokens_map.json", withoutNulls)), ...named };
}

const addedSchema = z.object({
  added_tokens_decoder: z.record(z.string(), z.object({ content: z.string() })).optional(),
});

/**
 * An adapter that was saved with a slow tokenizer has no tokenizer.json, and the base model's lacks the tokens that
 * it added.
 */
async function checkAddedTokens(adapter: Repository, tokenizer: Tokenizer): Promise<void> {
  const listed = (await optionalJson(adapter, "added_tokens.json", z.record(z.string(), z.int()))) ?? {};
  const decoder =
    (await optionalJson(adapter, "tokenizer_config.json", addedSchema))?.added_tokens_decoder ?? {};
  const added = [...Object.keys(listed), ...Object.values(decoder).map(({ content }) => content)];
  const unknown = added.find((token) => tokenizer.idOf(token) === undefined);
  if (unknown === undefined) return;
  throw new UserError(
    `${adapter.location}: adds the token "${unknown}" but has no tokenizer.json. Load its tokenizer with AutoTokenizer, and save that there with save_pretrained().`,
  );
}

/** A model with no part of a tokenizer takes that of the folder above it. */
function tokenizerHome(model: Repository): Repository {
  const hasOwn = model.files.some((file) => /^(tokenizer|vocab|added_tokens)[^/]*$/.test(file));
  return !hasOwn && model.parent?.files.includes("tokenizer.json") ? model.parent : model;
}

const addedTokensSchema = z.object({ added_tokens: z.array(z.object({ content: z.string() })) });

/**
 * An adapter takes what it lacks from its base, as in transformers, though it may have been trained with what its run
 * saved in the folder above. Those files change nothing that is computed, so one that cannot be read is passed over.
 */
async function parentNotes(adapter: Repository, tokenizer?: Tokenizer, template?: string): Promise<string[]> {
  const { location, parent } = adapter;
  const notes: string[] = [];
  if (parent && template) {
    const other = await templatesIn(parent).catch(() => undefined);
    if (other && other.template !== template)
      notes.push(
        `${location} has no chat template, so its base model's is used, though ${parent.location} has another. If the adapter was trained with that one, give it with ${option("chatTemplate")}.`,
      );
  }
  if (parent && tokenizer) {
    const other = await optionalJson(parent, "tokenizer.json", addedTokensSchema).catch(() => undefined);
    const unknown = other?.added_tokens.find(({ content }) => tokenizer.idOf(content) === undefined);
    if (unknown)
      notes.push(
        `${location} has no tokenizer, so its base model's is used, though the one in ${parent.location} adds "${unknown.content}". If the adapter was trained with that one, copy its files into the adapter's folder.`,
      );
  }
  return notes;
}

export interface OpenChat extends Chat {
  /** The repository whose tokenizer this is. */
  readonly repository: Repository;
  readonly specialTokens: z.infer<typeof specialTokensSchema>;
  /** What the user should know about where the tokenizer and the template came from. */
  readonly notes: readonly string[];
}

/**
 * Opens a tokenizer and a chat template. An adapter's own are what it was trained with, so they win over the base
 * model's.
 */
export async function openChat(
  model: Repository,
  adapter?: Repository,
  templateFile?: string,
): Promise<OpenChat> {
  const home = tokenizerHome(model);
  const repository = adapter?.files.includes("tokenizer.json") ? adapter : home;
  const file = await requireFile(
    repository,
    "tokenizer.json",
    "Save the model's fast tokenizer there with AutoTokenizer's save_pretrained().",
  );
  const specialTokens = {
    ...(await specialTokensIn(repository)),
    ...(adapter && (await specialTokensIn(adapter))),
  };
  // A trainer saves a copy of the tokenizer with each snapshot, so it is known by its content.
  const tokenizer = await reused(
    ["tokenizer", await hashCheckpointFile(file), specialTokens],
    async () => new Tokenizer(await readJson(file, tokenizerSchema), specialTokens),
  );
  if (adapter && repository !== adapter) await checkAddedTokens(adapter, tokenizer);

  const own = templateFile
    ? { template: await readText(templateFile) }
    : adapter && (await templatesIn(adapter));
  const { template, toolUse }: { template?: string; toolUse?: string } =
    own ?? (await templatesIn(model)) ?? (await templatesIn(home)) ?? {};
  if (!template) {
    throw new UserError(
      `${model.location}: has no chat template. Give a Jinja file with ${option("chatTemplate")}.`,
    );
  }

  let closing: string | undefined;
  try {
    closing = endOfTurn({ tokenizer, template });
  } catch (error) {
    throw new UserError(
      `${templateFile ?? model.location}: the chat template fails (${messageOf(error)}). Give a working one with ${option("chatTemplate")}.`,
    );
  }
  const endTokens = [specialTokens.eos_token, closing].flatMap((text) => tokenizer.idOf(text ?? "") ?? []);
  for (const name of ["config.json", "generation_config.json"]) {
    const holder = model.files.includes(name) ? model : home;
    endTokens.push(...[(await optionalJson(holder, name, endTokensSchema))?.eos_token_id ?? []].flat());
  }
  const notes = adapter
    ? await parentNotes(adapter, repository === adapter ? undefined : tokenizer, own ? undefined : template)
    : [];
  if (repository === model.parent)
    notes.push(`${model.location} has no tokenizer, so the one in ${repository.location} is used.`);
  const chat = { tokenizer, template, endTokens: new Set(endTokens) };
  return {
    ...chat,
    ...(toolUse && { toolUse: { ...chat, template: toolUse, expectsTools: true } }),
    repository,
    specialTokens,
    notes,
  };
}
