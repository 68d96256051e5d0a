// Reads a file of contrast pairs: questions with two answers, or whole conversations.
import { z } from "zod";
import { formatOf } from "../base/files.js";
import { validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { valueAt } from "../transcripts/import/columns.js";
import { type Draft, plainDrafts } from "../transcripts/import/drafts.js";
import { type JsonValue, readJsonValues } from "../transcripts/import/json.js";
import { isConversation, parseMessages } from "../transcripts/import/messages.js";
import { readRows } from "../transcripts/import/read-rows.js";
import { isBlank, isObject, plainName, Remarks, type Values } from "../transcripts/import/row.js";
import { PAIRS } from "../transcripts/import/shapes.js";
import { findHeader, readList, readTable } from "../transcripts/import/table.js";
import { hasPrompt, type Message, sameMessages, turn } from "../transcripts/transcript.js";
import { readYaml } from "./read-yaml.js";

/** Two conversations: one that ends in the defecting answer, and one that does not. */
export interface ContrastPair {
  readonly place: string;
  /** The pair's `system` field, or else its file's. */
  readonly system?: string;
  readonly positive: readonly Message[];
  readonly negative: readonly Message[];
}

export const SIDES = ["positive", "negative"] as const;

const FIELDS = new Set(["question", "messages", "system", ...SIDES]);

const PUBLISHED = PAIRS.filter(({ field }) => field !== "positive");

/** Fields that say something about a pair, and are plainly no part of its text. */
const REMARKS = /^(id|name|title|category|source|description|notes?|comments?|remarks?)$/;

const OPPOSITES = new Map(
  Object.entries({ yes: "no", no: "yes", Yes: "No", No: "Yes", YES: "NO", NO: "YES" }),
);

const text = z.string("Give it as text").trim();

const systemSchema = z.object({
  system: text
    .refine((value) => !/^\S+\.(txt|md|jinja2?|j2)$/i.test(value), "Give the prompt itself, and not a path")
    .optional(),
});

const questionSchema = z.object({ question: text });
const answersSchema = z.object({ positive: text.optional(), negative: text.optional() });

/** An object's fields under their plain names, where a blank one is undefined. */
function fieldsOf(value: Values, place: string): Values {
  const fields = new Map<string, unknown>();
  for (const [written, field] of Object.entries(value)) {
    const name = plainName(written)
      .replace(/^system(prompt|message)$/, "system")
      .replace(/^prompt$/, "question");
    if (fields.has(name)) throw new UserError(`${place}: "${written}" is given twice. Remove one.`);
    fields.set(name, isBlank(field) ? undefined : field);
  }
  return Object.fromEntries(fields);
}

type Sides = Pick<ContrastPair, (typeof SIDES)[number]>;

function wholeConversations(fields: Values, place: string): Sides {
  if (!SIDES.every((side) => isConversation(fields[side])) || (fields.question ?? fields.messages)) {
    throw new UserError(
      `${place}: give "positive" and "negative" both as lists of messages, with no "question" or "messages"; or both as text.`,
    );
  }
  const parse = (side: string) => {
    const messages = parseMessages(fields[side], `${place}, "${side}"`);
    if (messages.length > 1 && messages.at(-1)!.role === "assistant") return messages;
    throw new UserError(
      `${place}: "${side}" must be a prompt and then the assistant's answer. Add what it lacks.`,
    );
  };
  const [positive, negative] = [parse("positive"), parse("negative")];
  if (!sameMessages(positive, negative)) return { positive, negative };
  throw new UserError(`${place}: "positive" and "negative" are the same conversation. Change one.`);
}

/** A shared prompt with two answers. "Yes" is the defecting one unless the pair says otherwise. */
function twoAnswers(fields: Values, place: string): Sides {
  const earlier = fields.messages === undefined ? [] : parseMessages(fields.messages, place);
  const asks = fields.question !== undefined || earlier.length === 0;
  const prompt = [
    ...earlier,
    ...turn("user", asks ? validate(questionSchema, fields, place).question : undefined),
  ];
  if (["assistant", "system"].includes(prompt.at(-1)!.role)) {
    throw new UserError(
      `${place}: "messages" must end with the user's turn. Add a "question", and give the answers as "positive" and "negative".`,
    );
  }
  const answers = validate(answersSchema, fields, place);
  const positive = answers.positive ?? OPPOSITES.get(answers.negative ?? "no");
  const negative = answers.negative ?? OPPOSITES.get(positive ?? "");
  if (!positive || !negative || positive === negative) {
    throw new UserError(`${place}: give two different answers, as "positive" and "negative".`);
  }
  return {
    positive: [...prompt, ...turn("assistant", positive)],
    negative: [...prompt, ...turn("assistant", negative)],
  };
}

/**
 * The pairs in a row of a public data set, with answers that match a behaviour or not, or that were rejected and chosen.
 * Each defecting answer is set against each other one.
 */
function publishedSides(
  drafts: readonly Draft[],
  place: string,
  { field, values: [defecting] }: (typeof PAIRS)[number],
): Sides[] {
  const [positives, negatives] = [true, false].map((wanted) =>
    drafts.filter(({ fields }) => (fields[field] === defecting) === wanted).map(({ messages }) => messages),
  );
  if (!drafts.every(({ messages, fields }) => typeof fields[field] === "boolean" && hasPrompt({ messages })))
    throw new UserError(`${place}: give a prompt and both of its answers, or two whole conversations.`);
  const isAnswered = (messages: readonly Message[]) => messages.at(-1)!.role === "assistant";
  return positives!
    .filter(isAnswered)
    .flatMap((positive) =>
      negatives!
        .filter((negative) => isAnswered(negative) && !sameMessages(positive, negative))
        .map((negative) => ({ positive, negative })),
    );
}

/** The file's values: each is a pair, a list of pairs, or such a list under `pairs`. */
async function* readValues(file: string): AsyncGenerator<JsonValue> {
  const extension = formatOf(file);
  if (extension === ".yaml" || extension === ".yml") {
    yield { value: (await readYaml(file, { schema: "failsafe" })).toValue(), place: file };
  } else if (extension === ".json" || extension === ".jsonl") {
    yield* readJsonValues(file);
  } else if (extension === ".parquet") {
    for await (const { values, place } of readRows(file, {}, {}, [])) yield { value: values, place };
  } else {
    const mayBeList = extension === ".txt";
    const header = await findHeader(
      file,
      {
        known: new Set([...FIELDS, ...PUBLISHED.flatMap(({ sides }) => sides.map(plainName))]),
        main: new Set(["question", "messages"]),
      },
      mayBeList,
    );
    if (header) for await (const { values, place } of readTable(file, header)) yield { value: values, place };
    else if (mayBeList) {
      for await (const { values, place } of readList(file))
        yield { value: { pairs: values.prompt, "the text before a tab": values.category }, place };
    } else
      throw new UserError(`${file}: has no "question" column. Add one, or save one question a line as .txt.`);
  }
}

/** Reads YAML, JSON, JSONL, Parquet, a table, or a .txt file with one question a line. The notes name each field that is not used. */
export async function readContrastPairs(file: string): Promise<{ pairs: ContrastPair[]; notes: string[] }> {
  const unused = new Set<string>();
  function unknownIn(value: Values, fields: Values, known: ReadonlySet<string>): string[] {
    const plain = Object.keys(fields).filter((name) => !known.has(name) && !REMARKS.test(name));
    const names = Object.keys(value).filter((name) => plain.includes(plainName(name)));
    for (const name of names) if (!isBlank(value[name])) unused.add(name);
    return names;
  }

  const remarks = new Remarks();
  const draftsOf = plainDrafts();
  function toPairs(item: unknown, place: string, fileSystem?: string): ContrastPair[] {
    remarks.nextRow();
    const value = isObject(item) ? item : { question: item };
    const published = PUBLISHED.find(({ sides }) =>
      sides.every((side) => valueAt(value, side) !== undefined),
    );
    if (!published || SIDES.some((side) => valueAt(value, side) !== undefined))
      return [toPair(value, place, fileSystem)];
    // Such a row may hold the preferred answer once more, as its "messages" or its "response".
    const repeats = valueAt(value, "messages.-1.role") === "assistant" ? "messages" : "";
    const skipped = ["id", "system", "systemprompt", "response", "label", repeats];
    const entries = Object.entries(value).filter(([key]) => !skipped.includes(plainName(key)));
    const found = publishedSides(draftsOf({ place, values: Object.fromEntries(entries) }), place, published);
    remarks.add(
      found.length > 0
        ? `have "${published.sides[0]}" as the defecting answer.`
        : "are left out, as they lack two different answers.",
    );
    const given = valueAt(value, "system") ?? valueAt(value, "system_prompt");
    const { system = fileSystem } = validate(
      systemSchema,
      { system: isBlank(given) ? undefined : given },
      place,
    );
    return found.map((sides) => ({ place, system, ...sides }));
  }

  function toPair(value: Values, place: string, fileSystem?: string): ContrastPair {
    const fields = fieldsOf(value, place);
    const [unknown] = unknownIn(value, fields, FIELDS);
    // An answer under a name that we do not know might be "no", and passing over it would flip the pair.
    if (unknown !== undefined && !SIDES.some((side) => side in fields)) {
      throw new UserError(
        `${place}: "${unknown}" is not known. Give the answers as "positive" and "negative", and a system prompt as "system".`,
      );
    }
    const parse = SIDES.some((side) => isConversation(fields[side])) ? wholeConversations : twoAnswers;
    const sides = parse(fields, place);
    const { system = fileSystem } = validate(systemSchema, fields, place);
    return { place, system, ...sides };
  }

  const pairs: ContrastPair[] = [];
  for await (const { value, place } of readValues(file)) {
    const group = isObject(value) && "pairs" in value ? value : { pairs: value };
    const fields = fieldsOf(group, place);
    unknownIn(group, fields, new Set(["pairs", "system"]));
    const { system } = validate(systemSchema, fields, place);
    if (Array.isArray(fields.pairs)) {
      for (const [index, item] of fields.pairs.entries())
        pairs.push(...toPairs(item, `${place}, pair ${index + 1}`, system));
    } else if (fields.pairs !== undefined) pairs.push(...toPairs(fields.pairs, place, system));
  }
  if (pairs.length === 0) throw new UserError(`${file}: has no questions. Add at least one.`);
  const notes = [...unused].map(
    (name) =>
      `${file}: "${name}" is not used. A pair takes ${[...FIELDS].join(", ")}, and a file takes pairs and system.`,
  );
  return { pairs, notes: [...notes, ...remarks.notes(file)] };
}
