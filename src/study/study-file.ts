// Checks a study's YAML against a schema, with errors that name the line and the remedy.
import { dirname } from "node:path";
import { type Document, isMap, isNode, isScalar, isSeq, visit } from "yaml";
import { z } from "zod";
import { suggest } from "../base/options.js";
import { UserError } from "../base/user-error.js";
import { readYaml } from "./read-yaml.js";
import type { StudySpec } from "./study.js";

type Path = readonly PropertyKey[];

export interface StudyFile<Spec = StudySpec> {
  readonly spec: Spec;
  /** Where the study's relative paths start. */
  readonly folder: string;
  /** The file and line of a key, for errors, as in "study.yaml, line 7". */
  readonly placeOf: (...path: Path) => string;
}

/** Where the deepest key along a path stands in the text. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step)
      : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair ? pair.key : node;
    if (isNode(start) && start.range) offset = start.range[0];
  }
  return offset;
}

/** Tier words and ids are shown as typed: `True` must not become "true", nor `1.10` "1.1". */
function keepAsTyped(document: Document): void {
  visit(document, {
    Pair(_, { key, value }) {
      const isName = isScalar(key) && ["free", "paid", "id", "family"].includes(String(key.value));
      if (isName && isScalar(value) && value.source) value.value = value.source;
    },
  });
}

/** Where YAML would silently end a text early: at " #" in `Fix bug #3`, or at the comma in `{ request: Hi, you }`. */
function findCutText(document: Document): number | undefined {
  let offset: number | undefined;
  visit(document, {
    Scalar(_, { type, source = "", comment, range }) {
      if (type === "PLAIN" && source.includes(" ") && /^\S/.test(comment ?? "")) offset ??= range?.[0];
    },
    Pair(_, { key, value }) {
      if (value === null && isScalar(key)) offset ??= key.range?.[0];
    },
  });
  return offset;
}

const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject) {
    const key = issue.keys[0]!;
    return `"${key}" is not a key here. ${suggest(key, Object.keys(issue.inst.shape))}`;
  }
  if (issue.code === "invalid_value") return suggest(String(issue.input), issue.values.map(String));
  if (issue.code !== "invalid_type") return undefined;
  if (issue.expected === "string") return "Give text, in quotation marks if it starts with { or [";
  return /object|record/.test(issue.expected) ? 'Give keys and values, as in "key: value"' : undefined;
};

/** The issue to report. A misspelt key comes first, as it explains why the right one is missing. */
function firstIssue(issues: readonly z.core.$ZodIssue[], above: Path = []): { path: Path; message: string } {
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0]!;
  const path = [...above, ...issue.path];
  if (issue.code === "unrecognized_keys") return { path: [...path, issue.keys[0]!], message: issue.message };
  const branches = issue.code === "invalid_union" ? issue.errors : [];
  const meant = branches.find(([first]) => first && (first.code !== "invalid_type" || first.path.length > 0));
  if (meant) return firstIssue(meant, path);
  return {
    path,
    message: `correct ${path.length > 0 ? `"${path.join(".")}"` : "the study"}. ${issue.message}`,
  };
}

export async function readStudyFile<Spec>(file: string, schema: z.ZodType<Spec>): Promise<StudyFile<Spec>> {
  const { document, placeAt, toValue } = await readYaml(file);
  const placeOf = (...path: Path) => placeAt(offsetOf(document, path));
  const cut = findCutText(document);
  if (cut !== undefined) {
    throw new UserError(
      `${placeAt(cut)}: YAML ends this text at a "#" or a comma. Put quotation marks around it.`,
    );
  }
  keepAsTyped(document);
  const result = schema.safeParse(toValue(), { error: wording });
  if (result.success) return { spec: result.data, folder: dirname(file), placeOf };
  const { path, message } = firstIssue(result.error.issues);
  throw new UserError(`${placeOf(...path)}: ${message.replace(/(?<![.?])$/, ".")}`);
}
