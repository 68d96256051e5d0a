import { UserError } from "../base/user-error.js";
import { checkColumnMap, requireColumns } from "./columns.js";
import { identify } from "./identify.js";
import { importNotes } from "./import-notes.js";
import { type ImportOptions, PLAIN_TIERS } from "./import-options.js";
import { joinLabels } from "./join-labels.js";
import { jsonRow } from "./read-json-rows.js";
import { readRows } from "./read-rows.js";
import { type Draft, rowDrafts } from "./row-drafts.js";
import { promptSupplier } from "./supply-prompts.js";
import type { Message, Transcript } from "./transcript.js";
import { FLAT_COLUMNS } from "./transcript-columns.js";

/** Returns the function that makes equal prompts share one string, so that a long system prompt is held once. */
function textSharer(): (draft: Draft) => Draft {
  const texts = new Map<string, string>();
  function shared(message: Message): Message {
    if (message.role === "assistant") return message;
    if (!texts.has(message.content)) texts.set(message.content, message.content);
    return { ...message, content: texts.get(message.content)! };
  }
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
  options: ImportOptions = {},
): Promise<{ transcripts: Transcript[]; notes: string[] }> {
  const { columns = {}, labels, tiers = PLAIN_TIERS } = options;
  checkColumnMap(columns, FLAT_COLUMNS, "--columns");
  const draftsOf = rowDrafts(options);
  const supplyPrompts = await promptSupplier(options);
  const shareText = textSharer();

  const notes: string[] = [];
  const drafts: Draft[] = [];
  const file = typeof source === "string" ? source : "transcripts";
  const rows =
    typeof source === "string"
      ? readRows(file, FLAT_COLUMNS, columns, notes)
      : requireColumns(rowsInMemory(source, file), columns, file);
  for await (const row of rows) {
    drafts.push(...draftsOf(row).map(supplyPrompts).map(shareText));
  }
  if (drafts.length === 0)
    throw new UserError(
      typeof source === "string"
        ? `${file}: holds no transcripts. Check the path.`
        : "The array of transcripts is empty. Give at least one.",
    );

  const transcripts = identify(drafts, tiers);
  return {
    transcripts: labels === undefined ? transcripts : await joinLabels(transcripts, labels, options),
    notes: [...notes, ...importNotes(drafts, transcripts).map((note) => `${file}: ${note}`)],
  };
}

export const readTranscripts = async (file: string, options?: ImportOptions): Promise<Transcript[]> =>
  (await importTranscripts(file, options)).transcripts;
