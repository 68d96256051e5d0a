// Files: reading text, writing a file whole or not at all, and paths.
import { isUtf8 } from "node:buffer";
import { createReadStream, createWriteStream, existsSync, rmSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, extname, isAbsolute } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { explainFileError, messageOf, UserError } from "./user-error.js";

/** Just under the longest string that Node can hold. */
const MAX_CHARACTERS = 500_000_000;

/** How many times its own size a compressed file may unpack to. */
export const MAX_EXPANSION = 500;

/** A gzip file may unpack to this many bytes, whatever its size. */
const FREE_BYTES = 50_000_000;

export const isGzip = (file: string): boolean => /\.gz$/i.test(file);

/** A file's name without ".gz". */
export const unzippedName = (file: string): string => (isGzip(file) ? file.slice(0, -3) : file);

/** The extension that tells a file's format: ".csv" for both "a.CSV" and "a.csv.gz". */
export const formatOf = (file: string): string => extname(unzippedName(file)).toLowerCase();

/** A file's bytes, a megabyte at a time. A ".gz" file is unpacked as it is read, and refused as soon as it grows too fast. */
async function* readBytes(file: string): AsyncGenerator<Buffer> {
  const gunzip = isGzip(file) && (await import("node:zlib")).createGunzip({ chunkSize: 2 ** 20 });
  const stream = createReadStream(file, { highWaterMark: 2 ** 20 });
  if (!gunzip) return yield* stream;
  // A fault in either stream reaches the loop below.
  pipeline(stream, gunzip).catch(() => {});
  let unpacked = 0;
  // Bytes wait while the file looks like a bomb, so that none of one is parsed.
  const waiting: Buffer[] = [];
  try {
    for await (const bytes of gunzip) {
      unpacked += bytes.length;
      waiting.push(bytes);
      if (unpacked <= MAX_EXPANSION * gunzip.bytesWritten) yield* waiting.splice(0);
      else if (unpacked > FREE_BYTES) {
        throw new UserError(
          `${file}: unpacks to over ${MAX_EXPANSION} times its size. If that is right, unpack it first.`,
        );
      }
    }
    yield* waiting;
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).code?.startsWith("Z_")) throw error;
    throw new UserError(
      `${file}: not readable as gzip (${messageOf(error)}). Download it again or, if it is plain text, take ".gz" off its name.`,
    );
  }
}

async function* decode(file: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  let isFirst = true;
  try {
    let betweenCharacters = true;
    for await (const bytes of readBytes(file)) {
      // A decoder that streams is several times slower, and is needed only where a character may be cut.
      const endsWhole = bytes.at(-1)! < 0x80;
      const text: string =
        betweenCharacters && endsWhole && isUtf8(bytes)
          ? bytes.toString()
          : decoder.decode(bytes, { stream: true });
      yield isFirst ? text.replace(/^\uFEFF/, "") : text;
      [isFirst, betweenCharacters] = [isFirst && text === "", endsWhole];
    }
    yield decoder.decode();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_ENCODING_INVALID_ENCODED_DATA") {
      throw explainFileError(error, file);
    }
    throw new UserError(`${file}: not UTF-8 text. Save it again as UTF-8 (in Excel, as "CSV UTF-8").`);
  }
}

function checkLength(text: string, place: string): void {
  if (text.length > MAX_CHARACTERS) {
    throw new UserError(`${place}: over 500 MB in one piece. Save it as JSONL, one transcript a line.`);
  }
}

/** A file's lines, streamed a megabyte at a time, without their endings (LF, CRLF or CR) or a byte-order mark. */
export async function* readLineBatches(file: string): AsyncGenerator<string[]> {
  let open = "";
  let endedInReturn = false;
  for await (const chunk of decode(file)) {
    const text: string = endedInReturn && chunk.startsWith("\n") ? chunk.slice(1) : chunk;
    endedInReturn = text.endsWith("\r");
    const lines = text.includes("\r") ? text.split(/\r\n?|\n/) : text.split("\n");
    lines[0] = open + lines[0];
    open = lines.pop()!;
    checkLength(open, file);
    yield lines;
  }
  if (open !== "") yield [open];
}

export async function* readLines(file: string): AsyncGenerator<string> {
  for await (const lines of readLineBatches(file)) yield* lines;
}

/** A file's text, with every line ending as LF. */
export async function readText(file: string): Promise<string> {
  let text = "";
  for await (const chunk of decode(file)) {
    text += chunk;
    checkLength(text, file);
  }
  return text.replace(/\r\n?/g, "\n");
}

/** A file's first bytes, as text. */
export async function readStart(file: string, length: number): Promise<string> {
  try {
    if (!isGzip(file)) return await text(createReadStream(file, { end: length - 1 }));
    for await (const bytes of readBytes(file)) return bytes.subarray(0, length).toString();
    return "";
  } catch (error) {
    throw explainFileError(error, file);
  }
}

/** The names in a folder, or none if it does not exist yet. */
export async function namesIn(folder: string): Promise<string[]> {
  try {
    return existsSync(folder) ? await readdir(folder) : [];
  } catch (error) {
    throw explainFileError(error);
  }
}

type Chunk = string | Uint8Array;

/** The partial files being written. They are removed on exit, as an interrupted write could leave gigabytes. */
const unfinished = new Set<string>();

function removeUnfinished(): void {
  for (const file of unfinished) rmSync(file, { force: true });
}

/** Writes a file whole or not at all, even across a power cut, making its folder first. Chunks are streamed, so any size fits. A ".gz" file is compressed. */
export async function writeWhole(
  file: string,
  content: string | Iterable<Chunk> | AsyncIterable<Chunk>,
): Promise<void> {
  const partial = `${file}.${crypto.randomUUID()}.partial`;
  // The process belongs to the caller, so it has our handler only while a write is under way.
  if (unfinished.size === 0) process.on("exit", removeUnfinished);
  unfinished.add(partial);
  try {
    await mkdir(dirname(file), { recursive: true });
    const chunks = typeof content === "string" ? [content] : content;
    const gzip = isGzip(file) && (await import("node:zlib")).createGzip();
    const output = createWriteStream(partial, { flush: true });
    await (gzip ? pipeline(chunks, gzip, output) : pipeline(chunks, output));
    await rename(partial, file);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => {});
    throw explainFileError(error, file);
  } finally {
    unfinished.delete(partial);
    if (unfinished.size === 0) process.off("exit", removeUnfinished);
  }
}

/** Whether a path from someone else's file stays inside the folder that it starts from. */
export const isContained = (path: string): boolean =>
  !isAbsolute(path) && !path.split(/[\\/]/).includes("..");

/** The path of a file that ships with the package, given from the package's root. */
export const shippedFile = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** A name that is safe as one part of a path. */
export const fileName = (name: string): string =>
  name.replace(/[^\p{L}\p{N}_.-]+/gu, "-").replace(/^\.+/, "");

export const VERSION: string = createRequire(import.meta.url)("../../package.json").version;

export interface ByteRange {
  readonly file: string;
  readonly offset: number;
  readonly length: number;
}
