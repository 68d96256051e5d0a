// Chooses the reader for a file's format.
import { extname } from "node:path";
import { option, UserError } from "../../base/user-error.js";
import { type Aliases, type ColumnMap, knownNames, requireColumns } from "./columns.js";
import { inspectJsonRows, isInspectLog, readInspectEval } from "./inspect-log.js";
import { jsonRows, readJsonValues } from "./json.js";
import { plainName, type Row } from "./row.js";
import { findHeader, type HeaderNames, readList, readTable } from "./table.js";

const BINARY = [".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".arrow", ".pkl", ".gz", ".zip"];

function headerNames(aliases: Aliases<string>, columns: ColumnMap): HeaderNames {
  const { prompt = [], messages = [] } = aliases;
  return {
    known: knownNames(aliases, columns),
    main: knownNames({ prompt, messages, request: [] }, columns),
  };
}

async function* rowsOf(
  file: string,
  aliases: Aliases<string>,
  columns: ColumnMap,
  notes: string[],
): AsyncGenerator<Row> {
  const names = headerNames(aliases, columns);
  const extension = extname(file).toLowerCase();
  if (BINARY.includes(extension)) {
    throw new UserError(`${file}: ${extension} files are not read. Save it as "CSV UTF-8" or as JSONL.`);
  }
  if (extension === ".eval") {
    yield* await readInspectEval(file, notes);
  } else if ([".csv", ".tsv", ".tab", ".txt"].includes(extension)) {
    const header = await findHeader(file, names, extension !== ".csv");
    if (!header && extension === ".csv") {
      const wanted =
        "prompt" in aliases
          ? `a column such as "prompt" or "response". Add one, or name the columns with ${option("columns", { prompt: "NAME", response: "NAME" })}`
          : `two of the columns ${Object.keys(aliases).join(", ")}. Add one, or rename the columns`;
      throw new UserError(`${file}: found no header with ${wanted}.`);
    }
    yield* header ? readTable(file, header) : readList(file);
  } else {
    for await (const json of readJsonValues(file)) {
      yield* isInspectLog(json.value)
        ? inspectJsonRows(file, json.value, notes)
        : jsonRows(json, (name) => name !== "id" && names.known.has(plainName(name)));
    }
  }
}

/**
 * The rows of a table, a list, JSON, JSONL or an Inspect log, told apart by the file's extension.
 * `aliases` and `columns` say which names mark a header. Warnings are added to `notes`.
 */
export const readRows = (file: string, aliases: Aliases<string>, columns: ColumnMap, notes: string[]) =>
  requireColumns(rowsOf(file, aliases, columns, notes), columns, file);
