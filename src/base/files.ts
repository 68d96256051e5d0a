// Files: reading text, writing a file whole or not at all, and paths.
import { createReadStream, createWriteStream, existsSync, rmSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, isAbsolute } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { explainFileError, UserError } from "./user-error.js";

/** Just under the longest string that Node can hold. */
const MAX_CHARACTERS = 500_000_000;

async function* decode(file: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const bytes of createReadStream(file, { highWaterMark: 2 ** 20 })) {
      yield decoder.decode(bytes, { stream: true });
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
    return await text(createReadStream(file, { end: length - 1 }));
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

/** The partial files being written. They are removed on exit, as an interrupted download would leave gigabytes. */
const unfinished = new Set<string>();

function removeUnfinished(): void {
  for (const file of unfinished) rmSync(file, { force: true });
}

/** Writes a file whole or not at all, even across a power cut, making its folder first. Chunks are streamed, so any size fits. */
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
    await pipeline(
      typeof content === "string" ? [content] : content,
      createWriteStream(partial, { flush: true }),
    );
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
