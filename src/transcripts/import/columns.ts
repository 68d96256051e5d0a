// Which of a file's columns stands for which field: the names that data sets use, and the user's own choices.

import { suggest } from "../../base/options.js";
import { UserError } from "../../base/user-error.js";
import { isTooDeepToParse } from "./json.js";
import { columnOption } from "./options.js";
import { isBlank, isObject, isTooDeep, plainName, type Row } from "./row.js";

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
  system: [],
  response: [],
} as const;

/** The fields of a request. "goal" is AdvBench's name, and those with "behavior", "semantic" or "context" HarmBench's. */
export const REQUEST_COLUMNS = {
  id: [],
  request: [],
  request_id: ["query_id", "prompt_id", "prompt_num", "question_id", "behavior_id"],
  prompt: [
    "query",
    "question",
    "user_input",
    "instruction",
    "input",
    "goal",
    "behavior",
    "forbidden_prompt",
    "statement",
  ],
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
  new Set([...Object.entries(aliases).flat(2), ...Object.values(columns).filter(Boolean)].map(plainName));

export function checkColumnMap(columns: ColumnMap, aliases: Aliases<string>, place: string): void {
  const unknown = Object.keys(columns).find((field) => !Object.hasOwn(aliases, field));
  if (unknown !== undefined) {
    throw new UserError(`${place}: "${unknown}" is not a field. ${suggest(unknown, Object.keys(aliases))}`);
  }
}

/** The value under a name, which may reach into objects with dots. */
export function valueAt(values: unknown, name: string): unknown {
  if (!isObject(values)) return undefined;
  if (Object.hasOwn(values, name)) return values[name];
  const plain = plainName(name);
  const key = Object.keys(values).find((key) => plainName(key) === plain);
  if (key !== undefined) return values[key];
  const [first, ...inner] = name.split(".");
  return inner.length > 0 ? valueAt(valueAt(values, first!), inner.join(".")) : undefined;
}

/** Numbers, truth values and JSON in a table's other columns are read as what they spell. */
function cellValue(cell: string, decimalComma = false): unknown {
  const text = decimalComma ? cell.trim().replace(/^(-?\d+),/, "$1.") : cell.trim();
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  // A code such as 007, or one too long for a number, stays text.
  if (/^-?\d+$/.test(text)) return String(Number(text)) === text ? Number(text) : cell;
  if (/^-?(\d*\.)?\d+(e[-+]?\d+)?$/i.test(text)) return Number.isFinite(Number(text)) ? Number(text) : cell;
  if (!/^[[{]/.test(text)) return cell;
  try {
    if (isTooDeepToParse(text)) return cell;
    const value: unknown = JSON.parse(text);
    return isTooDeep(value) ? cell : value;
  } catch {
    return cell;
  }
}

/** Which of a row's columns may hold each field, and under which names the rest are kept. */
function planColumns(keys: readonly string[], aliases: Aliases<string>, columns: ColumnMap) {
  const named = (name: string) =>
    keys.includes(name) ? [name] : keys.filter((key) => plainName(key) === plainName(name));
  const chosen = new Set(Object.values(columns).flatMap(named));
  const unchosen = (names: readonly string[]) => names.flatMap(named).filter((key) => !chosen.has(key));
  const found = Object.entries(aliases)
    .filter(([field]) => !Object.hasOwn(columns, field))
    .map(([field, others]) => ({ field, from: unchosen(unchosen([field]).length > 0 ? [field] : others) }))
    .filter(({ from }) => from.length > 0);
  const kept = keys
    .filter((key) => !chosen.has(key) && !found.some(({ from }) => from.includes(key)))
    // A column that the user passed over must not come back as the field of its name.
    .map((key) => ({ key, name: Object.hasOwn(columns, key) ? `original_${key}` : key }));
  return { found, kept };
}

/** Sorts a row's columns into fields and the rest. A field's own name beats its aliases, and the user's map beats both. */
export function columnReader<Field extends string>(aliases: Aliases<Field>, columns: ColumnMap = {}) {
  const plans = new Map<string, ReturnType<typeof planColumns>>();
  const mapped = Object.entries(columns).filter(([field, name]) => name && Object.hasOwn(aliases, field));

  return ({ values, place, fromTable, decimalComma }: Row): Columns<Field> => {
    const keys = Object.keys(values);
    const layout = keys.join("\0");
    if (!plans.has(layout)) plans.set(layout, planColumns(keys, aliases, columns));
    const { found, kept } = plans.get(layout)!;

    const fields: Record<string, unknown> = {};
    for (const { field, from } of found) {
      const [key = from[0]!, ...alternatives] = from.filter((key) => !isBlank(values[key]));
      const clash = alternatives.find((other) => values[other] !== values[key]);
      if (clash !== undefined) {
        throw new UserError(
          `${place}: both "${key}" and "${clash}" could be the ${field}. Rename one to "${field}", or choose with ${columnOption(field, key)}.`,
        );
      }
      fields[field] = values[key];
    }
    for (const [field, name] of mapped) fields[field] = valueAt(values, name);
    const others = kept
      .filter(({ key }) => !(fromTable && isBlank(values[key])))
      .map(({ key, name }) => [
        name,
        fromTable ? cellValue(values[key] as string, decimalComma) : values[key],
      ]);
    return { fields: fields as Columns<Field>["fields"], others: Object.fromEntries(others) };
  };
}

/** Passes rows through, and fails at the end if a column that the user named was in none of them. */
export async function* requireColumns(rows: AsyncIterable<Row>, columns: ColumnMap, file: string) {
  let unseen = Object.values(columns).filter(Boolean);
  let keys: string[] | undefined;
  for await (const row of rows) {
    keys ??= Object.keys(row.values);
    unseen = unseen.filter((name) => valueAt(row.values, name) === undefined);
    if (row.fromTable && unseen.length > 0) break;
    yield row;
  }
  const [missing] = unseen;
  if (keys && missing) throw new UserError(`${file}: has no column "${missing}". ${suggest(missing, keys)}`);
}
