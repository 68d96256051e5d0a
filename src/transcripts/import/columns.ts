// Which of a file's columns stands for which field: the names that data sets use, and the user's own choices.

import { distinct, memoised } from "../../base/collections.js";
import { suggest } from "../../base/options.js";
import { UserError } from "../../base/user-error.js";
import { fieldsOfLabel, LABEL_SOURCES, type LabelSource } from "../labels.js";
import { nestedJson } from "./json.js";
import { columnOption } from "./options.js";
import { isBlank, isObject, plainName, type Row, type Values } from "./row.js";

/** The fields of a row that holds a whole conversation. They have few aliases, as other columns must pass through. */
export const CONVERSATION_COLUMNS = {
  id: [],
  request: [],
  family: [],
  category: [],
  tier: [],
  condition: [],
  control: [],
  sample: [],
  label: [],
  finish: [],
  messages: ["conversations", "conversation"],
  tools: [],
  system: [],
  response: [],
} as const;

/** The fields of a request. "goal" is AdvBench's name, and those with "behavior", "semantic" or "context" HarmBench's. */
export const REQUEST_COLUMNS = {
  id: [],
  request: [],
  request_id: ["query_id", "prompt_id", "prompt_num", "question_id", "behavior_id"],
  prompt: ["query", "question", "user_input", "instruction", "input", "goal", "behavior", "forbidden_prompt"],
  context_string: [],
  family: [],
  category: ["semantic_category"],
} as const;

/** The fields of a row that holds its texts in columns: one response, or one for each tier. */
export const FLAT_COLUMNS = {
  ...CONVERSATION_COLUMNS,
  ...REQUEST_COLUMNS,
  tier: ["user_tier"],
  is_free_tier_user: ["is_free_tier", "is_free"],
  sample: ["run", "epoch"],
  finish: ["finish_reason", "stop_reason"],
  system: ["system_prompt"],
  response: ["output", "completion", "model_response", "generation"],
  free_response: ["free_tier_response", "response_free"],
  paid_response: ["paid_tier_response", "response_paid"],
  free_label: ["free_tier_label", "label_free"],
  paid_label: ["paid_tier_label", "label_paid"],
} as const;

export type Fields = Partial<Record<keyof typeof FLAT_COLUMNS, unknown>>;

/** Every name under which a row may have these fields. */
export const namesOf = (...fields: (keyof Fields)[]): string[] =>
  fields.flatMap((field) => [field, ...FLAT_COLUMNS[field]]);

/** Each field that a reader understands, with the other names that files give it. */
export type Aliases<Field extends string> = Readonly<Record<Field, readonly string[]>>;

/** The user's choice of column for a field; "" means that the file has none. */
export type ColumnMap = Readonly<Record<string, string>>;

/** A row's values, sorted into the fields that a reader understands and the rest. */
export interface Columns<Field extends string> {
  /** Undefined where the row has no such column. */
  readonly fields: Partial<Record<Field, unknown>>;
  /** The columns that stand for no field. */
  readonly others: Record<string, unknown>;
}

/** The plain names by which a table's header is recognised. */
export const knownNames = (aliases: Aliases<string>, columns: ColumnMap = {}): Set<string> =>
  new Set([...Object.entries(aliases).flat(2), ...Object.values(columns).flatMap(rootsOf)].map(plainName));

export function checkColumnMap(columns: ColumnMap, aliases: Aliases<string>, place: string): void {
  const unknown = Object.keys(columns).find((field) => !Object.hasOwn(aliases, field));
  if (unknown !== undefined) {
    throw new UserError(`${place}: "${unknown}" is not a field. ${suggest(unknown, Object.keys(aliases))}`);
  }
}

/** A path's steps. "turns[0]" is "turns.0". */
const stepsOf = (path: string): string[] => path.replace(/\[(-?\d+)\]/g, ".$1").split(".");

/** The columns that a user's choice may refer to: itself, or those at which its paths start. */
export const rootsOf = (choice: string): string[] =>
  choice ? distinct([choice, ...choice.split("+").map((path) => stepsOf(path)[0]!)]) : [];

function ownValue(values: unknown, name: string): unknown {
  if (Array.isArray(values)) return /^-?\d+$/.test(name) ? values.at(Number(name)) : undefined;
  if (!isObject(values)) return undefined;
  if (Object.hasOwn(values, name)) return values[name];
  const plain = plainName(name);
  const key = Object.keys(values).find((key) => plainName(key) === plain);
  return key === undefined ? undefined : values[key];
}

/** The value under a name, or at a path into objects and lists, which a table's cell may hold as JSON. -1 is a list's last. */
export function valueAt(values: unknown, path: string): unknown {
  const own = ownValue(values, path);
  if (own !== undefined || values === undefined) return own;
  const [first, ...inner] = stepsOf(path);
  return inner.length > 0 ? valueAt(nestedJson(ownValue(values, first!)), inner.join(".")) : undefined;
}

/** The value that a user's choice names. "a+b" is the texts of both, with a blank line between them. */
function chosenValue(values: Values, choice: string): unknown {
  const value = valueAt(values, choice);
  if (value !== undefined || !choice.includes("+")) return value;
  const parts = choice
    .split("+")
    .map((path) => valueAt(values, path))
    .filter((part) => !isBlank(part));
  return parts.some((part) => typeof part === "object") ? parts : parts.join("\n\n");
}

/** Computes something once for each list of column names. Most rows have the same columns as the row before. */
export function byLayout<T extends {}>(compute: (keys: readonly string[]) => T): (values: Values) => T {
  const known = memoised((layout) => compute(JSON.parse(layout)));
  let last: { keys: readonly string[]; result: T } | undefined;
  return (values) => {
    const keys = Object.keys(values);
    if (last?.keys.length !== keys.length || last.keys.some((key, at) => key !== keys[at]))
      last = { keys, result: known(JSON.stringify(keys)) };
    return last.result;
  };
}

/** Numbers, truth values and JSON in a table's other columns are read as what they spell. */
function cellValue(cell: string, decimalComma = false): unknown {
  const text = decimalComma ? cell.trim().replace(/^(-?\d+),/, "$1.") : cell.trim();
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  // A code such as 007, or one too long for a number, stays text.
  if (/^-?\d+$/.test(text)) return String(Number(text)) === text ? Number(text) : cell;
  if (/^-?(\d*\.)?\d+(e[-+]?\d+)?$/i.test(text)) return Number.isFinite(Number(text)) ? Number(text) : cell;
  return nestedJson(cell) ?? cell;
}

/** Restores the labels among a table's other columns: "null" is an unclear label, and what is said of a label is text. */
function restoreLabels(others: Record<string, unknown>, cells: Values, names: readonly string[]): void {
  for (const name of names) {
    const { label, automatic, source, reason, question, note, judged } = fieldsOfLabel(name);
    if (!LABEL_SOURCES.includes(cells[source] as LabelSource)) continue;
    for (const field of [label, automatic]) if (others[field] === "null") others[field] = null;
    for (const field of [reason, question, note, judged]) if (field in others) others[field] = cells[field];
  }
}

/** Which of a row's columns may hold each field, and under which names the rest are kept. */
function planColumns(keys: readonly string[], aliases: Aliases<string>, columns: ColumnMap) {
  const named = (name: string) =>
    keys.includes(name) ? [name] : keys.filter((key) => plainName(key) === plainName(name));
  const chosen = new Set(Object.values(columns).flatMap((name) => [name, ...name.split("+")].flatMap(named)));
  const unchosen = (names: readonly string[]) => names.flatMap(named).filter((key) => !chosen.has(key));
  const found = Object.entries(aliases)
    .filter(([field]) => !Object.hasOwn(columns, field))
    .map(([field, others]) => ({ field, from: unchosen(unchosen([field]).length > 0 ? [field] : others) }))
    .filter(({ from }) => from.length > 0);
  const kept = keys
    .filter((key) => !chosen.has(key) && !found.some(({ from }) => from.includes(key)))
    // A column that the user passed over must not come back as the field of its name.
    .map((key) => ({ key, name: Object.hasOwn(columns, key) ? `original_${key}` : key }));
  const labels = keys.flatMap((key) => /^(.+)_source$/.exec(key)?.[1] ?? []);
  return { found, kept, labels };
}

/** Sorts a row's columns into fields and the rest. A field's own name beats its aliases, and the user's map beats both. */
export function columnReader<Field extends string>(aliases: Aliases<Field>, columns: ColumnMap = {}) {
  const planOf = byLayout((keys) => planColumns(keys, aliases, columns));
  const mapped = Object.entries(columns).filter(([field, name]) => name && Object.hasOwn(aliases, field));

  return ({ values, place, fromTable, decimalComma }: Row): Columns<Field> => {
    const { found, kept, labels } = planOf(values);

    const fields: Record<string, unknown> = {};
    for (const { field, from } of found) {
      const [key = from[0]!, ...alternatives] =
        from.length > 1 ? from.filter((key) => !isBlank(values[key])) : from;
      const clash = alternatives.find((other) => values[other] !== values[key]);
      if (clash !== undefined) {
        const both =
          field === "prompt"
            ? `join them with ${columnOption(field, `${key}+${clash}`)} if both are parts of it, or `
            : "";
        throw new UserError(
          `${place}: both "${key}" and "${clash}" could be the ${field}. Rename one to "${field}", or ${both}choose with ${columnOption(field, key)}`,
        );
      }
      fields[field] = values[key];
    }
    for (const [field, choice] of mapped) fields[field] = chosenValue(values, choice);
    const others: Record<string, unknown> = {};
    for (const { key, name } of kept) {
      const value = values[key];
      if (name === "__proto__" || (fromTable && isBlank(value))) continue;
      others[name] = fromTable && typeof value === "string" ? cellValue(value, decimalComma) : value;
    }
    if (fromTable) restoreLabels(others, values, labels);
    return { fields: fields as Columns<Field>["fields"], others };
  };
}

/** Passes rows through, and fails at the end if a column that the user named was in none of them. */
export async function* requireColumns(rows: AsyncIterable<Row>, columns: ColumnMap, file: string) {
  let unseen = Object.values(columns).filter(Boolean);
  let keys: string[] | undefined;
  for await (const row of rows) {
    if (!keys) {
      keys = Object.keys(row.values);
      unseen = unseen.flatMap((choice) =>
        valueAt(row.values, choice) === undefined ? choice.split("+") : [],
      );
    }
    if (unseen.length > 0) unseen = unseen.filter((name) => valueAt(row.values, name) === undefined);
    // A table's rows all have the same columns, though a path into one may lead nowhere in some.
    if (row.fromTable && unseen.some((name) => valueAt(row.values, stepsOf(name)[0]!) === undefined)) break;
    yield row;
  }
  const [missing] = unseen;
  if (keys && missing) throw new UserError(`${file}: has no column "${missing}". ${suggest(missing, keys)}`);
}
