// Chooses the reader for a file's format.
import { formatOf, isGzip } from "../../base/files.js";
import { UserError } from "../../base/user-error.js";
import { type Aliases, type ColumnMap, knownNames, requireColumns } from "./columns.js";
import { inspectJsonRows, isInspectLog, readInspectEval } from "./inspect-log.js";
import { jsonRows, readJsonValues } from "./json.js";
import { columnsOption } from "./options.js";
import type { ColumnNames, Row } from "./row.js";
import { SHAPE_COLUMNS } from "./shapes.js";
import { findHeader, readList, readTable } from "./table.js";

const NOT_READ = /^\.(xlsx?|ods|numbers|arrow|feather|pkl|pickle|zip|tar|tgz|zst|bz2|xz)$/;

function columnNames(aliases: Aliases<string>, columns: ColumnMap): ColumnNames {
  const { prompt, messages = [] } = aliases;
  const shapes = prompt ? SHAPE_COLUMNS : { main: [], others: [] };
  return {
    known: knownNames(
      { ...aliases, request: [...(aliases.request ?? []), ...shapes.main, ...shapes.others] },
      columns,
    ),
    main: knownNames({ prompt: prompt ?? [], messages, request: shapes.main }, columns),
  };
}

async function* rowsOf(
  file: string,
  aliases: Aliases<string>,
  columns: ColumnMap,
  notes: string[],
): AsyncGenerator<Row> {
  const names = columnNames(aliases, columns);
  const format = formatOf(file);
  if (NOT_READ.test(format)) {
    throw new UserError(`${file}: ${format} files are not read. Save it as "CSV UTF-8", JSONL or Parquet.`);
  }
  if (format === ".eval" || format === ".parquet") {
    if (isGzip(file))
      throw new UserError(
        `${file}: a ${format} file is compressed already. Unpack it, or take ".gz" off its name.`,
      );
    yield* format === ".eval"
      ? await readInspectEval(file, notes)
      : (await import("./parquet.js")).readParquet(file);
  } else if ([".csv", ".tsv", ".tab", ".txt"].includes(format)) {
    const header = await findHeader(file, names, format !== ".csv");
    if (!header && format === ".csv") {
      const wanted =
        "prompt" in aliases
          ? `a column such as "prompt" or "response". Add one, or name the columns with ${columnsOption({ prompt: "NAME", response: "NAME" })}`
          : `two of the columns ${Object.keys(aliases).join(", ")}. Add one, or rename the columns.`;
      throw new UserError(`${file}: found no header with ${wanted}`);
    }
    yield* header ? readTable(file, header) : readList(file);
  } else {
    for await (const json of readJsonValues(file)) {
      const rows = isInspectLog(json.value)
        ? inspectJsonRows(file, json.value, notes)
        : jsonRows(json, names, notes);
      for (const row of rows) yield row;
    }
  }
}

/**
 * The rows of a table, a list, JSON, JSONL, Parquet or an Inspect log, told apart by the file's extension.
 * `aliases` and `columns` say which names mark a header. Warnings are added to `notes`.
 */
export const readRows = (file: string, aliases: Aliases<string>, columns: ColumnMap, notes: string[]) =>
  requireColumns(rowsOf(file, aliases, columns, notes), columns, file);
