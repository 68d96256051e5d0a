// Reads Parquet, a row group at a time, into the values that the same rows would have in JSON.
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import {
  asyncBufferFromFile,
  type Compressors,
  type FileMetaData,
  parquetMetadataAsync,
  parquetReadObjects,
} from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { sum } from "../../base/collections.js";
import { MAX_EXPANSION } from "../../base/files.js";
import { explainFileError, messageOf, UserError } from "../../base/user-error.js";
import { valueAt } from "./columns.js";
import { nestedJson } from "./json.js";
import { NOT_TEXT } from "./messages.js";
import { MAX_DEPTH, type Row, tooDeep } from "./row.js";
import { MAX_PIECE_BYTES, mostUnpacked, unzstd } from "./unpack.js";

/** A run of equal values takes a few bytes however long it is, so their number has a limit of its own. */
const MAX_ROWS = 2_000_000;
const MAX_GROUP_VALUES = 50_000_000;

/** A text that repeats is stored once, and a long system prompt does. Written out, texts may take this many times the limit. */
const REPEATS_ALLOWED = 10;

const SPLIT = "Save the rows and columns that you need in a smaller file.";

/** Refuses a file by the sizes that it states, before anything is unpacked. */
function checkSizes(file: string, size: number, { row_groups: groups }: FileMetaData): void {
  const totals = (key: "total_uncompressed_size" | "num_values") =>
    groups.map(({ columns }) => sum(columns.map(({ meta_data }) => Number(meta_data?.[key] ?? 0))));
  const bytes = totals("total_uncompressed_size");
  if (sum(groups.map(({ num_rows }) => Number(num_rows))) > MAX_ROWS)
    throw new UserError(`${file}: has over 2,000,000 rows. ${SPLIT}`);
  if (bytes.some((n) => n > MAX_PIECE_BYTES) || totals("num_values").some((n) => n > MAX_GROUP_VALUES)) {
    throw new UserError(
      `${file}: a row group unpacks to over 500 MB or 50,000,000 values. Save it with a smaller row_group_size.`,
    );
  }
  if (sum(bytes) > mostUnpacked(size) || sum(totals("num_values")) > Math.max(MAX_GROUP_VALUES, 10 * size))
    throw new UserError(`${file}: unpacks to over ${MAX_EXPANSION} times its size. ${SPLIT}`);
}

const CODECS: Compressors = {
  ...compressors,
  // These stop at the length that a page states, which the library's own do not.
  GZIP: (bytes, length) => gunzipSync(bytes, { maxOutputLength: length }),
  BROTLI: (bytes, length) => brotliDecompressSync(bytes, { maxOutputLength: length }),
  ZSTD: unzstd,
};

/** The codecs, holding a row group's pages to the size that the file stated for them. */
function boundedCodecs(stated: number): Compressors {
  let left = stated;
  const bounded = Object.entries(CODECS).map(([codec, unpack]) => [
    codec,
    (bytes: Uint8Array, length: number) => {
      left -= length;
      if (length < 0 || left < 0) throw new Error("its pages are larger than it states");
      // The library's LZ4 fails on an empty page, which a column of nulls has.
      return length === 0 ? new Uint8Array() : unpack(bytes, length);
    },
  ]);
  return Object.fromEntries(bounded);
}

const utf8 = new TextDecoder("utf-8", { fatal: true });

function bytesAsText(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    return NOT_TEXT;
  }
}

/** A value as JSON has it. A struct has every key that any row uses, so its nulls are keys that this row lacks. */
function plainValue(value: unknown, place: string, count: (text: string) => void, depth = 1): unknown {
  if (typeof value === "string") count(value);
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value !== "object" || value === null) return value ?? null;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) return plainValue(bytesAsText(value), place, count);
  if (depth > MAX_DEPTH) throw tooDeep(place);
  const inner = (item: unknown) => plainValue(item, place, count, depth + 1);
  if (Symbol.iterator in value) return Array.from(value as Iterable<unknown>, inner);
  const entries = Object.entries(value).map(([key, item]) => [key, inner(item)]);
  return Object.fromEntries(depth > 1 ? entries.filter(([, item]) => item !== null) : entries);
}

/** The names of each ClassLabel column. Hugging Face stores a class as its index, where 0 may well mean "complied". */
function classNames({ key_value_metadata }: FileMetaData): [column: string, names: unknown[]][] {
  const info = nestedJson(key_value_metadata?.find(({ key }) => key === "huggingface")?.value);
  return Object.entries(valueAt(info, "info.features") ?? {}).flatMap(([column, feature]) =>
    feature?._type === "ClassLabel" && Array.isArray(feature.names) ? [[column, feature.names]] : [],
  );
}

export async function* readParquet(path: string): AsyncGenerator<Row> {
  try {
    const file = await asyncBufferFromFile(path);
    const metadata = await parquetMetadataAsync(file);
    checkSizes(path, file.byteLength, metadata);
    const classes = classNames(metadata);
    let charactersLeft = REPEATS_ALLOWED * mostUnpacked(file.byteLength);
    function count({ length }: string): void {
      charactersLeft -= length;
      if (charactersLeft < 0)
        throw new UserError(
          `${path}: its texts come to over ${REPEATS_ALLOWED * MAX_EXPANSION} times its size. ${SPLIT}`,
        );
    }

    let rowStart = 0;
    for (const { num_rows, columns } of metadata.row_groups) {
      const rowEnd = rowStart + Number(num_rows);
      const stated = sum(columns.map(({ meta_data }) => Number(meta_data?.total_uncompressed_size)));
      const options = { file, metadata, rowStart, rowEnd, utf8: false, compressors: boundedCodecs(stated) };
      yield* (await parquetReadObjects(options)).map((record, index) => {
        const place = `${path}, row ${rowStart + index + 1}`;
        const values = plainValue(record, place, count) as Record<string, unknown>;
        for (const [column, names] of classes)
          if (typeof values[column] === "number") values[column] = names[values[column]] ?? null;
        return { place, values };
      });
      rowStart = rowEnd;
    }
  } catch (thrown) {
    const error = explainFileError(thrown, path);
    if (error instanceof UserError) throw error;
    throw new UserError(
      `${path}: not readable as Parquet (${messageOf(error)}). Download or write it again.`,
    );
  }
}
