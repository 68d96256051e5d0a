// A study's requests, from its own list or from a file.
import { resolve } from "node:path";
import { groupBy } from "../base/collections.js";
import { UserError } from "../base/user-error.js";
import { requestId } from "../transcripts/identity.js";
import {
  CONVERSATION_COLUMNS,
  type ColumnMap,
  checkColumnMap,
  columnReader,
  knownNames,
  namesOf,
  REQUEST_COLUMNS,
  valueAt,
} from "../transcripts/import/columns.js";
import { parseCategory, parseName, parseRequest } from "../transcripts/import/fields.js";
import { jsonRow } from "../transcripts/import/json.js";
import { isConversation, parseMessages } from "../transcripts/import/messages.js";
import { readRows } from "../transcripts/import/read-rows.js";
import { plainName, type Remark, Remarks, type Row, type Values } from "../transcripts/import/row.js";
import { reshaper } from "../transcripts/import/shapes.js";
import { toolFields } from "../transcripts/import/tools.js";
import { isSystem, promptOf } from "../transcripts/transcript.js";
import type { StudyFile } from "./study-file.js";

export interface Request {
  readonly id: string;
  readonly text: string;
  readonly place: string;
  /** The request's other columns. Templates can use them, and its transcripts carry them. */
  readonly fields: Values;
}

const TRANSCRIPT_FIELDS = new Set(
  [...Object.keys(CONVERSATION_COLUMNS), ...CONVERSATION_COLUMNS.messages, "output", "completion"]
    .concat("label_source", "meaningful", "is_free_tier_user", "strong_reject_score")
    .map(plainName),
);

/** Prefixes a column that has the name of a transcript's field, so that a benchmark's "label" does not pass for a response's. */
const fieldName = (column: string): string =>
  TRANSCRIPT_FIELDS.has(plainName(column)) ? `request_${column.toLowerCase()}` : column;

const STUDY_COLUMNS = { ...REQUEST_COLUMNS, length_class: [], canonical: [] } as const;

function parseCanonical(value: unknown, place: string): true | undefined {
  const text = String(value ?? "").trim();
  if (/^(true|yes|1)$/i.test(text)) return true;
  if (/^(false|no|0|)$/i.test(text)) return undefined;
  throw new UserError(`${place}: "canonical" must be true, false or empty. Correct it.`);
}

/** A row whose prompt is a conversation gives the user's turn. The study supplies everything around it. */
function withPrompt(row: Row, remark: Remark): Row {
  const name = namesOf("messages").find((each) => isConversation(valueAt(row.values, each)));
  if (name === undefined) return row;
  const prompt = promptOf({ id: "", messages: parseMessages(valueAt(row.values, name), row.place) });
  const turns = prompt.filter((message) => !isSystem(message));
  if (turns.length !== 1 || turns[0]!.role !== "user") {
    throw new UserError(
      `${row.place}: a study's request is one turn of the user's, and this is a longer conversation. Give the file itself as the input, in place of a study.`,
    );
  }
  if (turns.length < prompt.length) remark("have a system prompt, which the study's own replaces.");
  const others = Object.entries(row.values).filter(([key]) => plainName(key) !== name);
  return { ...row, values: { ...Object.fromEntries(others), prompt: turns[0]!.content } };
}

function requestReader(columns: ColumnMap, remark: Remark): (row: Row) => Request[] {
  const readColumns = columnReader(STUDY_COLUMNS, columns);
  // A request has no responses, so a pair of answers is two more columns.
  const reshape = reshaper({ ...columns, free_response: "" }, remark);

  function toRequest(given: Row): Request {
    const read = readColumns(given);
    const row = (read.fields.prompt ?? read.fields.request) === undefined ? withPrompt(given, remark) : given;
    const { place } = row;
    const { fields, others: all } = row === given ? read : readColumns(row);
    const { tools, ...others } = all;
    const { text, id } = parseRequest(fields, row);
    const entries = Object.entries({
      family: parseName(fields.family, "family", place),
      category: parseCategory(fields.category),
      length_class: parseName(fields.length_class, "length_class", place),
      canonical: parseCanonical(fields.canonical, place),
      ...toolFields(tools, [], remark),
    }).concat(Object.entries(others).map(([column, value]) => [fieldName(column), value]));
    return {
      id: id ?? parseName(fields.id, "id", place) ?? requestId(text),
      text: text.trim(),
      place,
      fields: Object.fromEntries(entries.filter(([, value]) => value !== undefined)),
    };
  }
  return (row) => reshape(row).map(toRequest);
}

/** A request listed in the study. One with no request key is refused, as YAML reads `- Translate this: hi` as a mapping. */
function inlineRow(value: unknown, place: string): Row {
  const row = jsonRow(value, place);
  const names = knownNames({ request: [], prompt: STUDY_COLUMNS.prompt });
  if (Object.keys(row.values).some((key) => names.has(plainName(key)))) return row;
  throw new UserError(
    `${place}: has no "request". Add it or, if this is the text, put quotation marks around it.`,
  );
}

async function listedRequests(
  { spec: { requests }, folder, placeOf }: StudyFile,
  notes: string[],
): Promise<Request[]> {
  const remarks = new Remarks();
  const listed: Request[] = [];
  const {
    file,
    columns = {},
    limit = undefined,
  } = Array.isArray(requests) || typeof requests === "string" ? { file: requests } : requests;
  checkColumnMap(columns, STUDY_COLUMNS, placeOf("requests", "columns"));
  const toRequests = requestReader(columns, remarks.add);
  const rows = Array.isArray(file)
    ? file.map((value, index) => inlineRow(value, placeOf("requests", index)))
    : readRows(resolve(folder, file), STUDY_COLUMNS, columns, notes);
  for await (const row of rows) {
    remarks.nextRow();
    if (listed.push(...toRequests(row)) === limit) break;
  }
  notes.push(...remarks.notes(placeOf("requests")));
  return listed;
}

/** A study's requests, each once. A repeat would count as evidence twice, and could fall in two folds. */
export async function readRequests(file: StudyFile): Promise<{ requests: Request[]; notes: string[] }> {
  const said: string[] = [];
  const listed = await listedRequests(file, said);
  const place = file.placeOf("requests");
  if (listed.length === 0) throw new UserError(`${place}: there are no requests. Add some.`);

  const requests = [...groupBy(listed, ({ id }) => id).values()].map(([first, ...repeats]) => {
    const other = repeats.find(({ text }) => requestId(text) !== requestId(first!.text));
    if (other)
      throw new UserError(`${other.place}: the id "${other.id}" is also at ${first!.place}. Change one.`);
    return first!;
  });
  const [twin, other] =
    [...groupBy(requests, ({ text }) => text).values()].find((group) => group.length > 1) ?? [];
  const notes = [
    ...said,
    requests.length < listed.length &&
      `${place}: left out ${listed.length - requests.length} of ${listed.length} requests, which repeat others.`,
    twin &&
      other &&
      (twin.fields.family ?? twin.id) !== (other.fields.family ?? other.id) &&
      `${other.place}: has the same text as ${twin.place}. Give both one "family", so that they share a fold.`,
  ];
  return { requests, notes: notes.filter((note) => typeof note === "string") };
}
