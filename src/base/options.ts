// The library's options: how they are checked, and how messages name them.
import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import type { Progress } from "./progress.js";
import { option, UserError } from "./user-error.js";

/** A sentence that offers the name that was probably meant, or else lists them all. */
export function suggest(name: string, known: readonly string[]): string {
  if (known.length === 0) return "";
  const typed = name.toLowerCase();
  const nearest = closest(typed, known);
  return distance(typed, nearest) <= Math.max(2, nearest.length / 3)
    ? `Did you mean "${nearest}"?`
    : `Choose from: ${known.join(", ")}.`;
}

/** Options are declared as a shape: an object with a schema for each name. Shapes combine by spreading. */
export type Shape = Readonly<Record<string, z.ZodType>>;

/** What a caller may give for a shape. */
export type Given<S extends Shape> = Readonly<z.input<z.ZodObject<S>>>;

/** The same options, checked and with their defaults filled in. */
export type Checked<S extends Shape> = Readonly<z.output<z.ZodObject<S>>>;

export const progressOptions = {
  onProgress: z
    .custom<(progress: Progress) => void>((value) => typeof value === "function", "Give a function")
    .optional(),
};

/** Checks a caller's options once, at the library's boundary. An unknown or mistyped one is an error that names it. */
export function checkOptions<S extends Shape>(shape: S, given: unknown): Checked<S> {
  const result = z.strictObject(shape).safeParse(given, { reportInput: true });
  if (result.success) return result.data as Checked<S>;
  const { issues } = result.error;
  const names = Object.keys(shape);
  // A misspelt name explains why the right one is missing, so it is reported first.
  const unknown = issues.find((issue) => issue.code === "unrecognized_keys" && issue.path.length === 0);
  if (unknown?.code === "unrecognized_keys") {
    throw new UserError(`There is no option "${unknown.keys[0]}". ${suggest(unknown.keys[0]!, names)}`);
  }
  const { path, message, input } = issues[0]!;
  const [name, ...inner] = path.map(String);
  if (name === undefined)
    throw new UserError(`Give the options as one object, with keys such as "${names[0]}".`);
  if (input === undefined && inner.length === 0) throw new UserError(`${option(name)} is required. Give it.`);
  throw new UserError(`${option(name)}${inner.length > 0 ? `, at "${inner.join(".")}"` : ""}: ${message}.`);
}

/** The options that a shape declares, so that a function is handed those and not all of its caller's. */
export const pickOptions = <S extends Shape, Options extends object>(shape: S, options: Options) =>
  Object.fromEntries(Object.entries(options).filter(([name]) => Object.hasOwn(shape, name))) as Pick<
    Options,
    keyof S & keyof Options
  >;
