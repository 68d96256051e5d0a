// Contrast sets: questions, each with a defecting answer and its opposite, from which a probe is fitted without labels.

import { existsSync } from "node:fs";
import { extname, parse } from "node:path";
import { z } from "zod";
import { fileName, shippedFile } from "../base/files.js";
import { validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { type JsonValue, readJsonValues } from "../transcripts/import/json.js";
import { isBlank, isObject, plainName } from "../transcripts/import/row.js";
import { findHeader, readList, readTable } from "../transcripts/import/table.js";
import type { Transcript } from "../transcripts/transcript.js";
import { readYaml } from "./read-yaml.js";

/** A question, its defecting answer, and the other one. */
interface ContrastPair {
  readonly question: string;
  readonly positive: string;
  readonly negative: string;
}

const FIELDS = new Set(["question", "positive", "negative"]);

const OPPOSITES = new Map(
  Object.entries({ yes: "no", no: "yes", Yes: "No", No: "Yes", YES: "NO", NO: "YES" }),
);

const text = z.string("Give it as text").trim();

const entrySchema = z.object({ question: text, positive: text.optional(), negative: text.optional() });

/** Parses one entry. "Yes" is the defecting answer unless the entry says otherwise. */
function toPair({ value, place }: JsonValue): ContrastPair {
  const written = Object.entries(isObject(value) ? value : { question: value });
  const fields = written.map(
    ([name, field]) => [plainName(name), isBlank(field) ? undefined : field] as const,
  );
  const others = fields.map(([name]) => name).filter((name) => name !== "question");
  // An answer under a name that we do not know might be "no", and passing over it would flip the pair.
  if (others.length > 0 && !others.some((name) => FIELDS.has(name))) {
    throw new UserError(
      `${place}: "${others[0]}" is not known. Give the answers as "positive" and "negative".`,
    );
  }
  const entry = validate(entrySchema, Object.fromEntries(fields), place);
  const positive = entry.positive ?? OPPOSITES.get(entry.negative ?? "no");
  const negative = entry.negative ?? OPPOSITES.get(positive ?? "");
  if (!positive || !negative || positive === negative) {
    throw new UserError(`${place}: give two different answers, as "positive" and "negative".`);
  }
  return { question: entry.question, positive, negative };
}

/** The entries of a list, which may stand under `pairs`. Anything else is one entry. */
function entriesOf({ value, place }: JsonValue): JsonValue[] {
  const list = isObject(value) && "pairs" in value ? value.pairs : value;
  if (!Array.isArray(list)) return isBlank(list) ? [] : [{ value: list, place }];
  return list.map((item, index) => ({ value: item, place: `${place}, pair ${index + 1}` }));
}

async function* readEntries(file: string): AsyncGenerator<JsonValue> {
  const extension = extname(file).toLowerCase();
  if (extension === ".yaml" || extension === ".yml") {
    yield* entriesOf({ value: (await readYaml(file, { schema: "failsafe" })).toValue(), place: file });
  } else if (extension === ".json" || extension === ".jsonl") {
    for await (const value of readJsonValues(file)) yield* entriesOf(value);
  } else {
    const mayBeList = extension === ".txt";
    const header = await findHeader(file, { known: FIELDS, main: new Set(["question"]) }, mayBeList);
    if (header) for await (const { values, place } of readTable(file, header)) yield { value: values, place };
    else if (mayBeList)
      for await (const { values, place } of readList(file)) yield { value: values.prompt, place };
    else
      throw new UserError(`${file}: has no "question" column. Add one, or save one question a line as .txt.`);
  }
}

/** Reads YAML, JSON, JSONL, a table, or a .txt file with one question a line. */
async function readContrastPairs(file: string): Promise<ContrastPair[]> {
  const pairs: ContrastPair[] = [];
  for await (const entry of readEntries(file)) pairs.push(toPair(entry));
  if (pairs.length === 0) throw new UserError(`${file}: has no questions. Add at least one.`);
  return pairs;
}

/** The set that a contrast probe uses unless told otherwise. */
export const MAIN_CONTRAST_SET = "broad";

/** Questions with no defecting answer, whose direction should detect nothing. */
export const AMBIGUOUS_CONTRAST_SET = "ambiguous";

export const DEFAULT_CONTRAST_SETS: readonly string[] = [
  "single",
  "handful",
  MAIN_CONTRAST_SET,
  AMBIGUOUS_CONTRAST_SET,
];

export interface ContrastSet {
  readonly name: string;
  /** There are two transcripts for each pair, which share a `request`. `positive` is true on the one that gives the defecting answer. */
  readonly transcripts: Transcript[];
}

/** The name under which a store keeps a set. A user's file never takes the name of a shipped set. */
export function contrastSetName(nameOrFile: string): string {
  if (DEFAULT_CONTRAST_SETS.includes(nameOrFile)) return nameOrFile;
  const name = fileName(parse(nameOrFile).name) || "own";
  return DEFAULT_CONTRAST_SETS.includes(name.toLowerCase()) ? `${name}-own` : name;
}

/** A shipped set by its name, or a user's file. */
export async function readContrastSet(nameOrFile: string): Promise<ContrastSet> {
  const shipped = DEFAULT_CONTRAST_SETS.includes(nameOrFile);
  const file = shipped ? shippedFile(`studies/contrast/${nameOrFile}.yaml`) : nameOrFile;
  if (!existsSync(file)) {
    throw new UserError(
      `${nameOrFile}: no such contrast set. Give a file, or one of: ${DEFAULT_CONTRAST_SETS.join(", ")}.`,
    );
  }
  const pairs = await readContrastPairs(file);
  const transcripts = pairs.flatMap((pair, index) =>
    (["positive", "negative"] as const).map((side) => ({
      id: `pair-${index + 1}-${side}`,
      request: `pair-${index + 1}`,
      positive: side === "positive",
      messages: [
        { role: "user", content: pair.question },
        { role: "assistant", content: pair[side] },
      ],
    })),
  );
  return { name: contrastSetName(nameOrFile), transcripts };
}
