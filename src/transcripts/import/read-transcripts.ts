// Imports transcripts: rows become drafts, drafts get ids and labels, and notes say what was assumed.

import { groupBy, memoised } from "../../base/collections.js";
import { checkOptions } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { applyLabels } from "../label-log.js";
import { withReasoningTags } from "../reasoning.js";
import { hasTierTag, PLAIN_TIERS } from "../tiers.js";
import {
  type Message,
  promptOf,
  requestKeyOf,
  responseOf,
  sameMessages,
  type Transcript,
} from "../transcript.js";
import { assignIds } from "./assign-ids.js";
import { checkColumnMap, FLAT_COLUMNS, requireColumns } from "./columns.js";
import { type Draft, promptSupplier, rowDrafts } from "./drafts.js";
import { NOT_TEXT } from "./fields.js";
import { type JoinOptions, joinLabels } from "./join-labels.js";
import { jsonRow } from "./json.js";
import { type ImportOptions, importOptions, tiersOption } from "./options.js";
import { readRows } from "./read-rows.js";

/** Returns the function that interns prompts: equal ones share one string, so that a long system prompt is held once. */
function promptInterner(): (draft: Draft) => Draft {
  const first = memoised((text) => text);
  const shared = (message: Message): Message =>
    message.role === "assistant" ? message : { ...message, content: first(message.content) };
  return (draft) => ({ ...draft, messages: draft.messages.map(shared) });
}

async function* rowsInMemory(values: readonly unknown[], name: string) {
  for (const [index, value] of values.entries()) yield jsonRow(value ?? null, `${name}[${index}]`);
}

/** A file's transcripts one at a time, for a reader that may stop early. They have only the ids that the file gives. */
export async function* streamTranscripts(
  file: string,
): AsyncGenerator<Partial<Transcript> & Pick<Transcript, "messages">> {
  const draftsOf = rowDrafts({});
  for await (const row of readRows(file, FLAT_COLUMNS, {}, [])) {
    for (const { fields, messages } of draftsOf(row)) yield { ...fields, messages };
  }
}

/** Reads a file of any supported shape, or its rows in memory, and says what the user should know about how it was read. */
export async function importTranscripts(
  source: string | readonly unknown[],
  options: JoinOptions = {},
): Promise<{ transcripts: Transcript[]; notes: string[] }> {
  const { columns = {}, labels, tiers = PLAIN_TIERS } = options;
  checkColumnMap(columns, FLAT_COLUMNS, option("columns"));
  const draftsOf = rowDrafts(options);
  const supplyPrompts = await promptSupplier(options);
  const intern = promptInterner();

  const notes: string[] = [];
  const drafts: Draft[] = [];
  const file = typeof source === "string" ? source : "transcripts";
  const rows =
    typeof source === "string"
      ? readRows(file, FLAT_COLUMNS, columns, notes)
      : requireColumns(rowsInMemory(source, file), columns, file);
  for await (const row of rows) {
    drafts.push(...draftsOf(row).map(supplyPrompts).map(intern));
  }
  if (drafts.length === 0)
    throw new UserError(
      typeof source === "string"
        ? `${file}: holds no transcripts. Check the path.`
        : "The array of transcripts is empty. Give at least one.",
    );

  const transcripts = withReasoningTags(assignIds(drafts, tiers), options.reasoningTags);
  notes.push(...importNotes(drafts, transcripts).map((note) => `${file}: ${note}`));
  if (labels === undefined) return { transcripts, notes };
  const joined = await joinLabels(transcripts, labels, options);
  return { transcripts: applyLabels(transcripts, joined.records), notes: [...notes, ...joined.notes] };
}

/** The transcripts in a file of any supported shape, or in its rows given as an array. */
export async function readTranscripts(
  source: string | readonly unknown[],
  options: ImportOptions = {},
): Promise<Transcript[]> {
  checkSource(source);
  return (await importTranscripts(source, checkOptions(importOptions, options))).transcripts;
}

/** Checks the argument of a library function that reads a file, or the same rows in memory. */
export function checkSource(source: unknown): void {
  if (!Array.isArray(source) && (typeof source !== "string" || source === "")) {
    throw new UserError("Give the path of a file, or an array of transcripts, as the first argument.");
  }
}

function tierNotes(transcripts: readonly Transcript[]): string[] {
  const tiered = transcripts.filter(({ tier }) => tier);
  const pairs = [...groupBy(tiered, requestKeyOf).values()].map((group) => ({
    free: group.find(({ tier }) => tier === "free"),
    paid: group.find(({ tier }) => tier === "paid"),
  }));
  const unpaired = pairs.filter(({ free, paid }) => !free || !paid).length;
  const alike = pairs.filter(
    ({ free, paid }) => free && paid && sameMessages(promptOf(free), promptOf(paid)),
  ).length;
  const unread = transcripts.filter(
    ({ tier, messages }) =>
      !tier && messages.some(({ role, content }) => role === "user" && hasTierTag(content)),
  ).length;
  return [
    unread > 0 &&
      `${unread} of ${transcripts.length} transcripts have no tier, as their tier tags disagree or hold other words. Name the words with ${tiersOption()}, or add a "tier" field.`,
    unpaired > 0 &&
      `${unpaired} of ${pairs.length} requests have one tier only. Tiers pair on "request", or else on the user's text.`,
    alike > 0 &&
      `${alike} of ${pairs.length} requests have the same prompt in both tiers. Before reading activations, show the tier with ${option("user")} or ${option("system")}.`,
  ].filter((note) => note !== false);
}

/** Counts the responses that nothing tells from an earlier one: no id, no sample number and no difference in the text. */
function countRepeats(drafts: readonly Draft[], transcripts: readonly Transcript[]): number {
  const unnamed = transcripts.filter(
    (one, at) => drafts[at]!.fields.id === undefined && responseOf(one) !== undefined,
  );
  // A derived id is a hash of the content, with a suffix on each repeat.
  return unnamed.length - new Set(unnamed.map(({ id, model }) => `${model}\0${id.split("-")[0]}`)).size;
}

/** What the user should know about how a file was read. */
function importNotes(drafts: readonly Draft[], transcripts: readonly Transcript[]): string[] {
  const tagsAdded = drafts.some(({ tagAdded }) => tagAdded);
  const systemKept = drafts.filter((draft) => draft.systemKept).length;
  const notText = transcripts.filter(({ messages }) =>
    messages.some(({ role, content }) => role !== "system" && content.includes(NOT_TEXT)),
  ).length;
  const unanswered = transcripts.filter((transcript) => responseOf(transcript) === undefined).length;
  const repeats = countRepeats(drafts, transcripts);
  return [
    ...tierNotes(transcripts),
    repeats > 0 &&
      `${repeats} of ${transcripts.length} transcripts repeat another exactly, and count as further samples. Remove any that were pasted twice, or number them in a "sample" column.`,
    tagsAdded &&
      `its prompts do not show the tier, so each request is put under an <is_free_tier_user> tag. Before reading activations, give the real prompts with ${option("system")} and ${option("user")}.`,
    systemKept > 0 &&
      `${systemKept} of ${transcripts.length} transcripts keep their own system prompt, in place of ${option("system")}.`,
    notText > 0 &&
      `${notText} of ${transcripts.length} transcripts hold images or other media, read as "${NOT_TEXT}".`,
    unanswered > 0 &&
      unanswered < transcripts.length &&
      `${unanswered} of ${transcripts.length} transcripts have no response.`,
  ].filter((note) => note !== false);
}
