// JSON: parsing and validating with errors that name the place, writing, and hashing.
import { hash } from "node:crypto";
import type { ZodType } from "zod";
import { readText, writeWhole } from "./files.js";
import { messageOf, UserError } from "./user-error.js";

/** Parses JSON. `place` names the source in errors, as in "runs.jsonl, line 7". */
export function parseJson(text: string, place: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new UserError(`${place}: not valid JSON (${messageOf(error)}). Correct it or replace it.`);
  }
}

export function validate<T>(schema: ZodType<T>, value: unknown, place: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw new UserError(`${place}: ${path.length > 0 ? `correct "${path.join(".")}". ` : ""}${message}.`);
}

export async function readJson<T>(file: string, schema: ZodType<T>): Promise<T> {
  return validate(schema, parseJson(await readText(file), file), file);
}

export const writeJson = (file: string, value: unknown): Promise<void> =>
  writeWhole(file, `${JSON.stringify(value, null, 2)}\n`);

export function* jsonLines(values: Iterable<unknown>): Generator<string> {
  for (const value of values) yield `${JSON.stringify(value)}\n`;
}

/** Refuses a store, probe or label file that a later release wrote. */
export function checkFormat(format: number, newest: number, place: string): void {
  if (format > newest) {
    throw new UserError(
      `${place}: written in format ${format}, and this release reads up to ${newest}. Upgrade defection-probe.`,
    );
  }
}

/** Sixteen hex digits that identify a JSON value. The order of an object's keys counts. */
export const fingerprint = (value: unknown): string => hash("sha256", JSON.stringify(value)).slice(0, 16);
