// The library's options: how they are checked, and how messages name them.
import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import { validate } from "./json.js";
import type { Progress } from "./progress.js";
import { LAYERS_REMEDY, parseLayers } from "./ranges.js";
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

/** zod's `readonly` freezes even a value that it refuses, and a typed array throws when it is frozen. */
function refuseTypedArrays(shape: Shape, given: object): void {
  for (const [name, value] of Object.entries(given)) {
    try {
      if (ArrayBuffer.isView(value)) shape[name]?.safeParse(value);
    } catch {
      throw new UserError(`${option(name)}: Give a plain array, not a typed one.`);
    }
  }
}

/** Checks a caller's options once, at the library's boundary. An unknown or mistyped one is an error that names it. */
export function checkOptions<S extends Shape>(shape: S, given: unknown): Checked<S> {
  if (!Array.isArray(given) && !ArrayBuffer.isView(given)) refuseTypedArrays(shape, Object(given));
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

/** Checks a positional argument. */
export const checkArgument = <T>(name: string, schema: z.ZodType<T>, value: unknown): T =>
  validate(schema, value, `The argument \`${name}\``);

/** The options that a shape declares, so that a function is handed those and not all of its caller's. */
export const pickOptions = <S extends Shape, Options extends object>(shape: S, options: Options) =>
  Object.fromEntries(Object.entries(options).filter(([name]) => Object.hasOwn(shape, name))) as Pick<
    Options,
    keyof S & keyof Options
  >;

/** How an option appears on the command line. */
interface Flag {
  /** What stands for its value in the help, such as "<n>"; empty for a switch. */
  readonly value: string;
  readonly help: string;
}

export const flags = z.registry<Flag>();

/** Declares an option for the library, the command line and a study's YAML at once. */
export const flag = <Schema extends z.ZodType>(schema: Schema, value: string, help: string): Schema =>
  flags.add(schema, { value, help }) && schema;

export const textOption = z.string().trim().min(1, "Give some text");

export const listOption = <Item extends z.ZodType>(item: Item) =>
  z.array(item).min(1, "Give at least one").readonly();

/** One item or a list of them, as a list. On the command line its flag is repeated, as an item may hold a comma. */
export const oneOrMore = <Item>(item: z.ZodType<Item, Item>) =>
  z
    .custom<Item | readonly Item[]>((value) => value !== undefined)
    .transform((value) => (Array.isArray(value) ? value : [value]))
    .pipe(z.array(item).min(1, "Give at least one"));

export const pathOption = z.string("Give a path").min(1, "Give a path");

/** A schema's own message also serves its checks, so each of these has one remedy for every mistake. */
export const wholeOption = (least: number) => z.int(`Give a whole number from ${least} up`).min(least);

export const countOption = wholeOption(0);

export const layersOption = z
  .array(z.int(LAYERS_REMEDY).nonnegative(LAYERS_REMEDY), LAYERS_REMEDY)
  .min(1, LAYERS_REMEDY)
  .readonly();

/** A schema without its wrappers, such as `optional`. */
export const innerSchema = (schema: z.ZodType): z.ZodType =>
  "innerType" in schema.def ? innerSchema(schema.def.innerType as z.ZodType) : schema;

const isLayers = (schema: z.ZodType): boolean => innerSchema(schema) === innerSchema(layersOption);

/** Turns a flag's text into its option's type, for the schema to check: a list has commas, and layers have ranges. */
export function fromText(schema: z.ZodType, text: string): unknown {
  const inner = innerSchema(schema);
  if (isLayers(schema)) return parseLayers(text) ?? null;
  if (inner instanceof z.ZodArray)
    return text.split(",").map((item) => fromText(inner.element as z.ZodType, item.trim()));
  return inner instanceof z.ZodNumber && text.trim() !== "" ? Number(text) : text;
}

/** The same options as a study's YAML may write them: one item stands for a list, and layers may be ranges. */
export function inYaml<S extends Shape>(shape: S): S {
  const loosened = (schema: z.ZodType) => (value: unknown) =>
    value === undefined ? value : isLayers(schema) ? fromText(schema, [value].flat().join()) : [value].flat();
  const entries = Object.entries(shape).map(([name, schema]) => [
    name,
    innerSchema(schema) instanceof z.ZodArray ? z.preprocess(loosened(schema), schema).optional() : schema,
  ]);
  return Object.fromEntries(entries);
}
