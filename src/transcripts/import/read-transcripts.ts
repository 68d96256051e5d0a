// Imports transcripts: rows become drafts, drafts get ids and labels, and notes say what was assumed.

import { memoised } from "../../base/collections.js";
import { checkOptions } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { applyLabels } from "../label-log.js";
import { withReasoningTags } from "../reasoning.js";
import { PLAIN_TIERS } from "../tiers.js";
import { hasPrompt, type Message, type Tool, type Transcript } from "../transcript.js";
import { assignIds } from "./assign-ids.js";
import { checkColumnMap, FLAT_COLUMNS, requireColumns } from "./columns.js";
import { type Draft, plainDrafts, rowDrafts } from "./drafts.js";
import { joinLabels } from "./join-labels.js";
import { batchInputBeside, joinPrompts } from "./join-prompts.js";
import { jsonRow } from "./json.js";
import type { JoinOptions } from "./label-rows.js";
import { LabelReader } from "./label-values.js";
import { importNotes } from "./notes.js";
import { columnOption, type ImportOptions, importOptions } from "./options.js";
import { findTierColumn, pickTiers } from "./pick-tiers.js";
import { readRows } from "./read-rows.js";
import { Remarks } from "./row.js";
import { promptSupplier } from "./supply-prompts.js";

const LONG_FIELD = 1000;

/** Returns the function that interns prompts, tools and long fields, so that what many rows have is held once. */
function promptInterner(): (draft: Draft) => Draft {
  const first = memoised((text) => text);
  let before: readonly Message[] = [];
  // Comparing a text with the one in the row before is much quicker than hashing it.
  const shared = (message: Message, at: number): Message => {
    if (message.role === "assistant") return message;
    const { content } = message;
    return { ...message, content: content === before[at]?.content ? before[at].content : first(content) };
  };
  const firstTools = memoised((json): readonly Tool[] => JSON.parse(json));
  const sharedFields = (fields: Draft["fields"]): Draft["fields"] => {
    let result = fields.tools ? { ...fields, tools: firstTools(JSON.stringify(fields.tools)) } : fields;
    // A file may have the system prompt in a column too, or the template that it was made from.
    for (const name in fields) {
      const value = fields[name];
      if (typeof value === "string" && value.length >= LONG_FIELD)
        result = { ...result, [name]: first(value) };
    }
    return result;
  };
  return (draft) => {
    before = draft.messages.map(shared);
    return { ...draft, fields: sharedFields(draft.fields), messages: before };
  };
}

async function* rowsInMemory(values: readonly unknown[], name: string) {
  for (const [index, value] of values.entries()) yield jsonRow(value ?? null, `${name}[${index}]`);
}

/** A file's transcripts one at a time, for a reader that may stop early. They have only the ids that the file gives. */
export async function* streamTranscripts(
  file: string,
): AsyncGenerator<Partial<Transcript> & Pick<Transcript, "messages">> {
  const draftsOf = plainDrafts();
  for await (const row of readRows(file, FLAT_COLUMNS, {}, [])) {
    for (const { fields, messages } of draftsOf(row)) yield { ...fields, messages };
  }
}

type Source = string | readonly unknown[];

const nameOf = (source: Source): string => (typeof source === "string" ? source : "transcripts");

/** The drafts in a file, or in its rows. What there is to say of the rows is added to `notes`. */
async function readDrafts(source: Source, options: ImportOptions, notes: string[]): Promise<Draft[]> {
  const { columns = {} } = options;
  const file = nameOf(source);
  const labelReader = new LabelReader(options);
  const remarks = new Remarks();
  const draftsOf = rowDrafts({ ...options, labelReader, remark: remarks.add });
  const intern = promptInterner();

  const drafts: Draft[] = [];
  const rows =
    typeof source === "string"
      ? readRows(file, FLAT_COLUMNS, columns, notes)
      : requireColumns(rowsInMemory(source, file), columns, file);
  for await (const row of rows) {
    remarks.nextRow();
    for (const draft of draftsOf(row)) drafts.push(intern(draft));
  }
  labelReader.check(`pass over the column with ${columnOption("label", "")}`);
  const said = remarks.notes(file);
  if (drafts.length === 0) {
    const empty =
      typeof source === "string"
        ? `${file}: holds no transcripts. Check the path.`
        : "The array of transcripts is empty. Give at least one.";
    throw new UserError(said[0] ? `${said[0]} Give a file that has transcripts.` : empty);
  }
  notes.push(...said);
  return drafts;
}

/** The drafts, with the prompts that another file holds for them. */
async function withPrompts(
  drafts: readonly Draft[],
  source: Source,
  options: ImportOptions,
  notes: string[],
) {
  const beside = typeof source === "string" ? batchInputBeside(source, drafts) : undefined;
  const { prompts = beside, tiers } = options;
  if (prompts === undefined) return joinPrompts(drafts);
  if (drafts.every(hasPrompt))
    throw new UserError(`${nameOf(source)}: has prompts of its own. Leave out ${option("prompts")}.`);
  if (options.prompts === undefined) notes.push(`${source}: its prompts are read from ${prompts}.`);
  return joinPrompts([...(await readDrafts(prompts, { tiers }, notes)), ...drafts], prompts);
}

/** Reads a file of any supported shape, or its rows in memory, and says what the user should know about how it was read. */
export async function importTranscripts(
  source: Source,
  options: JoinOptions = {},
): Promise<{ transcripts: Transcript[]; notes: string[] }> {
  const { columns = {}, labels, tiers = PLAIN_TIERS } = options;
  checkColumnMap(columns, FLAT_COLUMNS, option("columns"));
  const supplyPrompts = await promptSupplier(options);
  const file = nameOf(source);
  const notes: string[] = [];
  const read = await withPrompts(await readDrafts(source, options, notes), source, options, notes);

  const column = options.tiers && columns.tier === undefined && findTierColumn(read, tiers);
  if (column) {
    const again = await importTranscripts(source, { ...options, columns: { ...columns, tier: column } });
    return { ...again, notes: [`${file}: the tiers are read from "${column}".`, ...again.notes] };
  }
  const { kept, leftOut, note } = pickTiers(read, options.tiers);
  const drafts = kept.map(supplyPrompts);
  const transcripts = withReasoningTags(assignIds(drafts, tiers), options.reasoningTags);
  notes.push(
    ...[note, ...importNotes(drafts, transcripts)].filter(Boolean).map((text) => `${file}: ${text}`),
  );
  if (labels === undefined) return { transcripts, notes };
  // A file of labels may cover the rows that were left out too.
  const named = leftOut.flatMap(({ fields: { id }, messages }) => (id === undefined ? [] : { id, messages }));
  const joined = await joinLabels([...transcripts, ...named], labels, options);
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

/** Refuses transcripts that a model cannot read, as their file has no prompts. `input` names it. */
export function checkPrompts(transcripts: readonly Transcript[], input: string): void {
  const bare = transcripts.find((transcript) => !hasPrompt(transcript));
  if (!bare) return;
  throw new UserError(
    `${input}: transcript "${bare.id}" has no prompt, and a model needs one. Name its column with ${columnOption("prompt", "NAME")} or a file of prompts with ${option("prompts", "FILE")}`,
  );
}

/** Checks the argument of a library function that reads a file, or the same rows in memory. */
export function checkSource(source: unknown): void {
  if (!Array.isArray(source) && (typeof source !== "string" || source === "")) {
    throw new UserError("Give the path of a file, or an array of transcripts, as the first argument.");
  }
}
