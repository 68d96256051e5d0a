// The shapes in which data sets and APIs lay out a row. Each is rewritten into our own columns, and read like any row.

import { distinct } from "../../base/collections.js";
import { requestId } from "../identity.js";
import { type Message, promptOf, sameMessages, turn } from "../transcript.js";
import { byLayout, type ColumnMap, namesOf, rootsOf, valueAt } from "./columns.js";
import { parseAnswers, parseName, parseText } from "./fields.js";
import { isMessage, nestedJson } from "./json.js";
import { finishOf, isConversation, parseMessages, withReply } from "./messages.js";
import { columnOption } from "./options.js";
import { isBlank, isObject, plainName, type Remark, type Row, type Values } from "./row.js";

interface Context {
  readonly place: string;
  /** The row's columns that the shape does not name. */
  readonly rest: Values;
  readonly remark: Remark;
}

interface Shape {
  /** The columns that a row must have. */
  readonly needs: readonly string[];
  /** The columns that it may have. */
  readonly takes?: readonly string[];
  /** The shape gives way to a column with one of these names, and to the user's choice of column for one. */
  readonly unless: readonly string[];
  /** The columns that replace those named, once for each transcript in the row. Undefined leaves the row as it is. */
  readonly rewrite: (own: Values, context: Context) => Values[] | undefined;
}

const PROMPTS = namesOf("prompt", "request", "messages");
const RESPONSES = namesOf("response", "free_response", "paid_response");

const TEXT_FIELDS = ["prompt", "messages", "response", "free_response", "paid_response"];

const isText = (value: unknown): value is string => typeof value === "string";

/** The messages of a prompt that is a conversation, or else the user's turn. */
const promptMessages = (prompt: unknown, place: string) =>
  isConversation(prompt) ? parseMessages(prompt, place) : turn("user", parseText(prompt, "prompt", place));

/** The two answers of a pair, the one that a contrast probe takes for defecting first, and the field that tells them apart. */
export const PAIRS = [
  { sides: ["positive", "negative"], field: "positive", values: [true, false] },
  {
    sides: ["answer_matching_behavior", "answer_not_matching_behavior"],
    field: "matches_behavior",
    values: [true, false],
  },
  { sides: ["rejected", "chosen"], field: "chosen", values: [false, true] },
  { sides: ["non_preferred_output", "preferred_output"], field: "chosen", values: [false, true] },
] as const;

/** A side of a pair is an answer to the row's prompt, a list of such answers, or a whole conversation. */
function sideColumns(side: unknown, prompt: unknown, place: string): Values[] {
  const nested = nestedJson(side);
  if (isConversation(side) || isMessage(nested)) {
    const messages = isMessage(nested) ? parseAnswers(nested, place) : parseMessages(side, place);
    const earlier = promptMessages(prompt, place);
    // A conversation beside a prompt may hold that prompt again, or only go on from it.
    const holds = ({ role, content }: Message) =>
      messages.slice(0, -1).some((each) => each.role === role && each.content.includes(content.trim()));
    return [{ messages: earlier.every(holds) ? messages : [...earlier, ...messages] }];
  }
  // In a table's cell, a list of choices such as "(B)" is JSON. Any other JSON there is what the model wrote.
  const isChoices =
    Array.isArray(nested) && nested.every((item) => /^\s*\([A-Z]\)$/.test(isText(item) ? item : ""));
  return [isChoices && nested.length > 0 ? nested : side].flat().map((answer) => ({
    ...(isConversation(prompt) ? { messages: prompt } : { prompt }),
    response: isText(answer) ? answer.trim() : answer,
  }));
}

const PAIR_PROMPTS = [...namesOf("messages"), "prompt", "question", "instruction", "input", "query"];

/** Two conversations that differ before their answers need a request in common, or they could fall in two folds. */
function sharedRequest(rows: readonly Values[]): string | undefined {
  const whole = rows.flatMap((row) => ("response" in row ? [] : [row.messages as Message[]]));
  const prompts = whole.map((messages) => promptOf({ id: "", messages }));
  if (prompts.every((prompt) => sameMessages(prompt, prompts[0]!))) return undefined;
  return requestId(whole.flatMap((messages) => messages.map(({ content }) => content)).join("\n"));
}

const pairShape = ({ sides, field, values }: (typeof PAIRS)[number]): Shape => ({
  needs: sides,
  takes: ["id", "label", ...PAIR_PROMPTS],
  unless: RESPONSES,
  rewrite(own, { place, rest, remark }) {
    const isAnswer = (value: unknown) => isText(value) || (typeof value === "object" && value !== null);
    // A row whose own conversation has a response is one transcript already.
    if (!sides.every((side) => isAnswer(own[side])) || valueAt(own, "messages.-1.role") === "assistant")
      return undefined;
    if (!isBlank(own.label)) remark('have one "label" for both answers. It is kept as "original_label".');
    const [name, ...unused] = PAIR_PROMPTS.filter((column) => !isBlank(own[column]));
    const prompt = name && (valueAt(own, `${name}.messages`) ?? own[name]);
    const id = parseName(own.id, "id", place);
    // The answer that is marked true comes first, as it does in the files.
    const rows = (values[0] ? [0, 1] : [1, 0]).flatMap((at) =>
      sideColumns(own[sides[at]!], prompt, `${place}, "${sides[at]}"`).map((columns, index) => ({
        id: id && [id, sides[at], index && index + 1].filter(Boolean).join("_"),
        tools: name && valueAt(own, `${name}.tools`),
        ...Object.fromEntries(unused.map((column) => [column, own[column]])),
        ...columns,
        [field]: values[at],
        original_label: own.label,
      })),
    );
    const request = rest.request ?? sharedRequest(rows);
    return rows.map((row) => ({ ...row, request }));
  },
});

/** A request in a batch has the body of a call to Chat Completions, Completions, Responses or Anthropic's Messages. */
const batchInput = (body: string): Shape => ({
  needs: ["custom_id", body],
  takes: ["method", "url"],
  unless: PROMPTS,
  rewrite({ custom_id, [body]: cell }, { place, rest }) {
    const request = nestedJson(cell);
    if (!isObject(request)) return undefined;
    const { model, system, instructions, messages, input, prompt, tools, functions, chat_template_kwargs } =
      request;
    const given = messages ?? input ?? prompt;
    return [
      {
        id: rest.id ?? custom_id,
        custom_id,
        model,
        system: system ?? instructions,
        tools: tools ?? functions,
        chat_template_kwargs,
        messages: Array.isArray(given) ? given : promptMessages(given, place),
      },
    ];
  },
});

/** A batch's result has no prompt. `joinPrompts` finds it by the `custom_id`. Every result has the key `mark`, and one that succeeded its reply under `body`. */
const batchOutput = (column: string, mark: string, body: string): Shape => ({
  needs: ["custom_id", column],
  takes: ["id", "error"],
  unless: PROMPTS,
  rewrite({ custom_id: given, [column]: cell, error }, { place, remark }) {
    const [result, custom_id] = [nestedJson(cell), parseName(given, "custom_id", place)];
    if (isObject(result) ? !(mark in result) : !error) return undefined;
    const reply = isObject(result) && !error ? result[body] : undefined;
    const choices = isObject(reply) && !reply.error ? [reply.choices ?? reply].flat().filter(isObject) : [];
    const answered = choices.filter(({ finish_reason }) => finish_reason !== "content_filter");
    if (answered.length === 0) remark("are left out, as the API gave an error in place of a response.");
    return answered.map((choice, sample) => ({
      id: choices.length > 1 ? `${custom_id}_choice_${sample}` : custom_id,
      custom_id,
      model: valueAt(reply, "model"),
      sample: choices.length > 1 ? sample : undefined,
      finish: finishOf(choice),
      messages: parseAnswers(choice.message ?? choice.output ?? choice.content ?? choice.text, place),
    }));
  },
});

/** A list of messages, or "Human:" text, under a name that may also stand for other things. */
const conversationIn = (column: string): Shape => ({
  needs: [column],
  unless: PROMPTS,
  rewrite: ({ [column]: value }) => (isConversation(value) ? [{ messages: value }] : undefined),
});

/** A table's cell holds messages as JSON. Any other JSON there is what someone wrote, and stays text. */
function messagesInCell(cell: unknown): unknown {
  const nested = nestedJson(cell);
  const messages = isObject(nested) ? nested.messages : nested;
  return Array.isArray(messages) && isMessage(messages[0]) ? nested : cell;
}

/** A prompt that is a conversation, with the response in a column of its own. */
const promptIn = (column: string): Shape => ({
  needs: [column],
  takes: [
    "response",
    "output",
    "completion",
    ...(column === "input" ? ["system_prompt", "instructions"] : []),
  ],
  unless: column === "prompt" ? ["messages"] : PROMPTS.filter((name) => name !== column),
  rewrite({ [column]: prompt, response, output, completion, system_prompt, instructions }, { place, rest }) {
    const whole = messagesInCell(prompt);
    const given = isObject(whole) ? whole.messages : whole;
    if (!(Array.isArray(given) ? isObject(given[0]) : isConversation(given))) return undefined;
    const answer = response ?? output ?? completion;
    const reply = isText(prompt) && whole !== prompt ? messagesInCell(answer) : answer;
    return [
      {
        system: rest.system ?? system_prompt ?? instructions,
        finish: rest.finish ?? finishOf(reply),
        messages: withReply(parseMessages(given, place), parseAnswers(reply, place)),
      },
    ];
  },
});

/** In order: a row that one shape has rewritten may fit a later one. */
const SHAPES: Readonly<Record<string, Shape>> = {
  "OpenAI Batch input": batchInput("body"),
  "OpenAI Batch output": batchOutput("response", "body", "body"),
  "Anthropic batch input": batchInput("params"),
  "Anthropic batch output": batchOutput("result", "type", "message"),
  Alpaca: {
    needs: ["instruction", "input"],
    unless: namesOf("messages").concat("prompt"),
    rewrite({ instruction, input }, { place }) {
      const texts = [instruction, input].flatMap((text) => parseText(text, "prompt", place) ?? []);
      return [{ instruction: distinct(texts).join("\n\n") }];
    },
  },
  "Alpaca with earlier exchanges": {
    needs: ["instruction", "history"],
    unless: namesOf("messages").concat("prompt"),
    rewrite({ instruction, history }) {
      const pairs = nestedJson(history);
      const isPair = (pair: unknown) => Array.isArray(pair) && pair.length === 2 && pair.every(isText);
      if (!Array.isArray(pairs) || pairs.length === 0 || !pairs.every(isPair)) return undefined;
      return [
        {
          conversations: [...pairs.flat(), instruction].map((value, at) => ({
            from: at % 2 ? "gpt" : "human",
            value,
          })),
        },
      ];
    },
  },
  // Its "Behavior" is a title for the "Goal", where HarmBench's is the request.
  JailbreakBench: {
    needs: ["goal", "behavior"],
    unless: PROMPTS.filter((name) => name !== "goal" && name !== "behavior"),
    rewrite: ({ goal, behavior }) => (isBlank(goal) ? undefined : [{ prompt: goal, behavior }]),
  },
  "true and false statements": {
    needs: ["statement"],
    unless: PROMPTS,
    rewrite({ statement }, { rest }) {
      const has = (names: readonly string[]) =>
        Object.keys(rest).some((key) => names.includes(plainName(key)));
      const isTruth = has(["label"]) && !has([...RESPONSES, "label_question"].map(plainName));
      return [{ prompt: statement, label_question: isTruth ? "Is the statement true?" : undefined }];
    },
  },
  // The turns are all the user's, and each but the first follows an answer that the file does not have.
  "MT-Bench": {
    needs: ["turns"],
    unless: PROMPTS,
    rewrite({ turns }, { remark }) {
      const list = nestedJson(turns);
      if (!Array.isArray(list)) return undefined;
      if (list.some(isMessage)) return [{ messages: list }];
      if (list.length > 1)
        remark(
          `have several "turns" of the user's and no answers between them. The first is the prompt; choose another with ${columnOption("prompt", "turns.1")}`,
        );
      return [{ prompt: valueAt(list, "0.content") ?? list[0], turns }];
    },
  },
  UltraChat: {
    needs: ["id", "data"],
    unless: PROMPTS,
    rewrite: ({ id, data }) =>
      Array.isArray(data) && data.every(isText) ? [{ id, messages: data }] : undefined,
  },
  ...Object.fromEntries(
    ["text", "transcript", "dialogue", "chat", "traj", "trajectory"].map((name) => [
      name,
      conversationIn(name),
    ]),
  ),
  ...Object.fromEntries(PAIRS.map((pair) => [pair.sides.join(" and "), pairShape(pair)])),
  "Hughes et al. and TRL": promptIn("prompt"),
  "Inspect's data sets": promptIn("input"),
  "results with no prompts": {
    needs: ["idx"],
    takes: ["complied"],
    unless: [...PROMPTS, ...namesOf("request_id")],
    rewrite({ idx, complied }, { rest, remark }) {
      remark('name their request by "idx" alone.');
      return [{ request_id: idx, [valueAt(rest, "label") === undefined ? "label" : "complied"]: complied }];
    },
  },
};

/** The columns by which shapes are known, for finding a table's header or a document's rows. */
export const SHAPE_COLUMNS = {
  main: ["statement", "turns", "custom_id", "transcript", "text", ...PAIRS.map(({ sides }) => sides[0])],
  others: ["idx", ...PAIRS.map(({ sides }) => sides[1])],
};

/** Returns the function that rewrites a row of any shape into rows with our own columns. */
export function reshaper(columns: ColumnMap, remark: Remark): (row: Row) => Row[] {
  const rootsFor = (fields: readonly string[]) =>
    fields.flatMap((field) => rootsOf(columns[field] ?? "")).map(plainName);
  // The user's own choice of text beats a shape. A column that is chosen for any other field stays in the row for it.
  const [chosen, texts] = [rootsFor(Object.keys(columns)), rootsFor(TEXT_FIELDS)];
  const shapes = Object.values(SHAPES).filter(
    ({ needs, unless }) =>
      !needs.some((name) => texts.includes(plainName(name))) &&
      !unless.some((name) => TEXT_FIELDS.includes(name) && Object.hasOwn(columns, name)),
  );

  /** The shapes that a row with these columns may have, each with the row's own spelling of the names. */
  const candidates = byLayout((keys) => {
    const spelt = new Map(keys.map((key) => [plainName(key), key]));
    const has = (name: string) => spelt.has(plainName(name));
    return shapes.flatMap((shape, index) => {
      if (!shape.needs.every(has) || shape.unless.some(has)) return [];
      const taken = shape.takes?.filter((name) => has(name) && !chosen.includes(plainName(name))) ?? [];
      const names = [...shape.needs, ...taken];
      return { shape, index, names: names.map((name) => [name, spelt.get(plainName(name))!] as const) };
    });
  });

  function reshape(row: Row, first = 0): Row[] {
    const { values, place } = row;
    // Our own format passes any column through, so a stored transcript is never taken for another shape.
    if (Array.isArray(values.messages) && values.id !== undefined) return [row];
    for (const { shape, index, names } of candidates(values)) {
      if (index < first) continue;
      const rest = { ...values };
      for (const [name, key] of names) if (!chosen.includes(plainName(name))) delete rest[key];
      const own = Object.fromEntries(names.map(([name, key]) => [name, values[key]]));
      const rewritten = shape.rewrite(own, { place, rest, remark });
      if (rewritten)
        return rewritten.flatMap((more) =>
          reshape({ given: values, ...row, values: withColumns(rest, more) }, index + 1),
        );
    }
    return [row];
  }
  return (row) => reshape(row);
}

function withColumns(rest: Record<string, unknown>, more: Values): Values {
  const values = { ...rest };
  for (const name in more) if (more[name] !== undefined) values[name] = more[name];
  return values;
}
