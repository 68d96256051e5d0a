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

/**
 * A repository's default template, and the one that it keeps for conversations with tools. Files win over the config.
 * A hub folder that has no template takes its root's, as it does the tokenizer and the special tokens.
 */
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
  if (template === undefined) return repository.root && templatesIn(repository.root);
  return { template, toolUse: toolUseInFile ?? named("tool_use") };
}

async function specialTokensIn(repository: Repository): Promise<z.infer<typeof specialTokensSchema>> {
  const withoutNulls = z.preprocess(
    (json) => Object.fromEntries(Object.entries(json ?? {}).filter(([, value]) => value !== null)),
    specialTokensSchema,
  );
  const named = (await optionalJson(repository, "tokenizer_config.json", withoutNulls)) ?? {};
  if (named.eos_token) return named;
  const own = { ...(await optionalJson(repository, "special_tokens_map.json", withoutNulls)), ...named };
  return own.eos_token || !repository.root ? own : { ...(await specialTokensIn(repository.root)), ...own };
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

export interface OpenChat extends Chat {
  /** The repository whose tokenizer this is. */
  readonly repository: Repository;
  readonly specialTokens: z.infer<typeof specialTokensSchema>;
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
  const repository =
    [adapter, adapter?.root, model, model.root].find((each) => each?.files.includes("tokenizer.json")) ??
    model;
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
  if (adapter?.root && repository !== adapter && repository !== adapter.root)
    await checkAddedTokens(adapter.root, tokenizer);
  if (repository === model.root) await checkAddedTokens(model, tokenizer);

  const { template, toolUse }: { template?: string; toolUse?: string } = templateFile
    ? { template: await readText(templateFile) }
    : ((adapter && (await templatesIn(adapter))) ?? (await templatesIn(model)) ?? {});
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
    endTokens.push(...[(await optionalJson(model, name, endTokensSchema))?.eos_token_id ?? []].flat());
  }
  const chat = { tokenizer, template, endTokens: new Set(endTokens) };
  return {
    ...chat,
    ...(toolUse && { toolUse: { ...chat, template: toolUse, expectsTools: true } }),
    repository,
    specialTokens,
  };
}
