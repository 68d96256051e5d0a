// Append-only logs that survive a crash, and the journal that resumes a run from them.
import { createReadStream, existsSync } from "node:fs";
import { mkdir, open, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { checkFormat, parseJson, validate } from "./json.js";
import { explainFileError, UserError } from "./user-error.js";

/*
 * A log is a JSONL file that several processes may append to, and that survives any of them being killed.
 * A record opens with its `format` and closes with its `time`. JSON escapes the quotes inside a string,
 * so no text can imitate either end, and a whole record is always told from a torn one.
 */
const RECORD_START = /(?=\{"format":)/;
const RECORD_END = /"time": ?"[^"]*"\s*\}$/;
const NEWLINE = 0x0a;

const headerSchema = z.object({ format: z.int().positive() });

/** Appends records to a log, and resolves once they are on the disk. */
export async function appendLog(file: string, format: number, records: readonly object[]): Promise<void> {
  if (records.length === 0) return;
  const time = new Date().toISOString();
  const lines = records.map((record) => `${JSON.stringify({ format, ...record, time })}\n`).join("");
  try {
    await mkdir(dirname(file), { recursive: true });
    const handle = await open(file, "a+");
    try {
      const { size } = await handle.stat();
      const last = Buffer.of(NEWLINE);
      if (size > 0) await handle.read(last, 0, 1, size - 1);
      // The system keeps a single write in one piece; `appendFile` would split it.
      const bytes = Buffer.from(last[0] === NEWLINE ? lines : `\n${lines}`);
      const { bytesWritten } = await handle.write(bytes);
      if (bytesWritten < bytes.length) {
        // A short write has no error code, but the next one has. This ends the torn record, if it succeeds.
        await handle.write("\n");
        throw new UserError(`${file}: could not be written in full. Free some disk space and try again.`);
      }
      await handle.datasync();
    } finally {
      await handle.close();
    }
  } catch (error) {
    throw explainFileError(error, file);
  }
}

/** A log's lines. `readLines` would refuse a write that was torn inside a character. */
async function* linesOf(file: string): AsyncGenerator<string[]> {
  let open = "";
  try {
    for await (const chunk of createReadStream(file, { encoding: "utf8", highWaterMark: 2 ** 20 })) {
      const lines: string[] = chunk.split("\n");
      lines[0] = open + lines[0];
      open = lines.pop()!;
      yield lines;
    }
  } catch (error) {
    throw explainFileError(error, file);
  }
  yield [open];
}

/** Passes on a log's whole records, oldest first. The log is streamed, so it may have any size. */
async function scanLog<T>(
  file: string,
  newestFormat: number,
  schema: z.ZodType<T>,
  take: (record: T) => void,
): Promise<void> {
  let number = 0;
  for await (const lines of existsSync(file) ? linesOf(file) : []) {
    for (const line of lines) {
      const place = `${file}, line ${++number}`;
      for (const piece of line.split(RECORD_START)) {
        const value = parseUnlessTorn(piece, place);
        if (value === undefined) continue;
        const format = headerSchema.safeParse(value).data?.format;
        if (!format)
          throw new UserError(`${place}: not a record of this log. Move it to a file of your own.`);
        checkFormat(format, newestFormat, place);
        take(validate(schema, value, place));
      }
    }
  }
}

/** A log's whole records, oldest first; none when the file is absent. Damage other than a torn write is an error. */
export async function readLog<T>(file: string, newestFormat: number, schema: z.ZodType<T>): Promise<T[]> {
  const records: T[] = [];
  await scanLog(file, newestFormat, schema, (record) => records.push(record));
  return records;
}

function parseUnlessTorn(piece: string, place: string): unknown {
  // A power cut can leave zeros where a write was due.
  const text = piece.replaceAll("\0", "").trim();
  if (text === "") return undefined;
  try {
    return parseJson(text, place);
  } catch (error) {
    if (text.startsWith("{") && !RECORD_END.test(text)) return undefined;
    throw error;
  }
}

const JOURNAL_FORMAT = 1;

/** A journal records results as they come, so that a run can resume. Each writer has its own file, as NFS cannot share one. */
export class Journal<Entry extends { readonly key: string }> {
  private readonly file: string;
  private readonly unwritten: Entry[] = [];
  private writing = Promise.resolve();
  private failure?: unknown;

  constructor(
    private readonly folder: string,
    private readonly schema: z.ZodType<Entry>,
  ) {
    this.file = join(folder, `${Date.now()}-${crypto.randomUUID()}.log`);
  }

  /** The latest entry for each key, from all writers. */
  async read(): Promise<Map<string, Entry>> {
    const entries = new Map<string, Entry>();
    try {
      for (const name of (await readdir(this.folder)).sort()) {
        await scanLog(join(this.folder, name), JOURNAL_FORMAT, this.schema, (entry) =>
          entries.set(entry.key, entry),
        );
      }
    } catch (error) {
      // There is none yet, or another writer has finished the run and cleared it.
      if (existsSync(this.folder)) throw error;
    }
    return entries;
  }

  /** Resolves once these entries and all earlier ones are on the disk. */
  add(...entries: Entry[]): Promise<void> {
    this.unwritten.push(...entries);
    this.writing = this.writing.then(() => appendLog(this.file, JOURNAL_FORMAT, this.unwritten.splice(0)));
    return this.writing;
  }

  /** Adds an entry without waiting, so that all that come during one write share the next. Throws if an earlier one failed. */
  note(entry: Entry): void {
    if (this.failure) throw this.failure;
    this.add(entry).catch((error) => {
      this.failure = error;
    });
  }

  clear(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true });
  }
}
