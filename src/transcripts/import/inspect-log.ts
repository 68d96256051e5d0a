// Reads the logs of the Inspect framework: JSON, or ".eval", which is a zip with a JSON member for each sample.
import { buffer } from "node:stream/consumers";
import { Decompress } from "fzstd";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { z } from "zod";
import { sum } from "../../base/collections.js";
import { validate } from "../../base/json.js";
import { explainFileError, messageOf, UserError } from "../../base/user-error.js";
import { jsonRow, parsePythonJson } from "./json.js";
import { isObject, type Row, type Values } from "./row.js";

const ZSTD = 93;
const MAX_MEMBER_BYTES = 500_000_000;

/** How many times its own size a zip may unpack to, once that is more than one member may be. */
const MAX_EXPANSION = 500;

interface Member {
  readonly name: string;
  readonly text: string;
}

/** Decompresses Zstandard, which Node 20 cannot. The stream may hold several frames, and must come to the size that the zip states. */
function unzstd(bytes: Uint8Array, size: number): Buffer {
  const whole = Buffer.allocUnsafe(size);
  let filled = 0;
  new Decompress((chunk) => {
    whole.set(chunk, filled);
    filled += chunk.length;
  }).push(bytes, true);
  if (filled !== size) throw new Error("a member is cut short");
  return whole;
}

/** Refuses a zip bomb by the sizes that it states, before anything is unpacked. Unpacking then holds it to them. */
function checkSizes(file: string, { fileSize }: ZipFile, entries: readonly Entry[]): void {
  const large = entries.find(({ uncompressedSize }) => uncompressedSize > MAX_MEMBER_BYTES);
  if (large) throw new UserError(`${file}: ${large.fileName} unpacks to over 500 MB. Leave that sample out.`);
  const total = sum(entries.map(({ uncompressedSize }) => uncompressedSize));
  if (total > Math.max(MAX_MEMBER_BYTES, MAX_EXPANSION * fileSize)) {
    throw new UserError(`${file}: unpacks to over ${MAX_EXPANSION} times its size. Split the log.`);
  }
}

async function readMember(zip: ZipFile, entry: Entry): Promise<Buffer> {
  if (entry.compressionMethod !== ZSTD) return buffer(await zip.openReadStreamPromise(entry));
  const stream = await zip.openReadStreamPromise(entry, { decodeFileData: false });
  return unzstd(await buffer(stream), entry.uncompressedSize);
}

/** The text of a zip's wanted members, one at a time. Of members with one name, the last counts. */
async function* readZip(file: string, isWanted: (name: string) => boolean): AsyncGenerator<Member> {
  let zip: ZipFile | undefined;
  try {
    zip = await yauzl.openPromise(file, { autoClose: false });
    const entries = new Map<string, Entry>();
    for await (const entry of zip.eachEntry())
      if (isWanted(entry.fileName)) entries.set(entry.fileName, entry);
    checkSizes(file, zip, [...entries.values()]);
    for (const [name, entry] of entries) yield { name, text: (await readMember(zip, entry)).toString() };
  } catch (thrown) {
    const error = explainFileError(thrown, file);
    if (error instanceof UserError) throw error;
    throw new UserError(`${file}: not a readable zip (${messageOf(error)}). Copy or write the log again.`);
  } finally {
    zip?.close();
  }
}

const record = z.record(z.string(), z.unknown());

const messageSchema = z.object({
  role: z.string(),
  content: z.union([z.string(), z.array(record)]),
  tool_calls: z.array(z.object({ id: z.string(), function: z.string(), arguments: record })).nullish(),
  tool_call_id: z.unknown().optional(),
});

const sampleSchema = z.object({
  id: z.union([z.string(), z.number()]),
  epoch: z.int(),
  input: z.union([z.string(), z.array(messageSchema)]),
  messages: z.array(messageSchema).default([]),
  output: z.object({ choices: z.array(z.object({ stop_reason: z.string().nullish() })).nullish() }).nullish(),
  scores: z.record(z.string(), z.object({ value: z.unknown() })).nullish(),
  metadata: record.nullish(),
  attachments: z.record(z.string(), z.string()).nullish(),
  error: z.unknown().optional(),
});

type Sample = z.infer<typeof sampleSchema>;

/** A sample's row, or none when the sample failed. Events, which are most of a log, are not kept. */
interface ReadSample {
  readonly id: string;
  readonly epoch: number;
  readonly row?: Row;
}

export const isInspectLog = (value: unknown): value is Values =>
  isObject(value) && isObject(value.eval) && "task" in value.eval && !("messages" in value);

/** Resolves "attachment://KEY", by which Inspect refers to long text that it stores once. */
function resolved(value: unknown, { attachments }: Sample, place: string): unknown {
  if (typeof value !== "string" || !/^attachment:\/\/\w+$/.test(value)) return value;
  const text = attachments?.[value.slice("attachment://".length)];
  if (typeof text === "string") return text;
  throw new UserError(
    `${place}: ${value} is not in the log. Write the log again with "inspect log convert".`,
  );
}

function messagesOf(sample: Sample, place: string): Values[] {
  const input = typeof sample.input === "string" ? [{ role: "user", content: sample.input }] : sample.input;
  const messages: Sample["messages"] = sample.messages.length > 0 ? sample.messages : input;
  const resolvePart = (part: Values) =>
    Object.fromEntries(Object.entries(part).map(([key, value]) => [key, resolved(value, sample, place)]));
  return messages.map(({ role, content, tool_calls, tool_call_id }) => ({
    role,
    content: typeof content === "string" ? resolved(content, sample, place) : content.map(resolvePart),
    ...(tool_calls?.length && {
      tool_calls: tool_calls.map(({ id, function: name, arguments: given }) => ({
        id,
        type: "function",
        function: { name, arguments: resolvePart(given) },
      })),
    }),
    ...(role === "tool" && { tool_call_id }),
  }));
}

function readSample(value: unknown, place: string): ReadSample {
  const sample = validate(sampleSchema, value, place);
  const { epoch } = sample;
  const id = String(sample.id);
  if (sample.error) return { id, epoch };
  const scores = Object.entries(sample.scores ?? {}).map(([scorer, { value }]) => [scorer, value]);
  const values = {
    ...sample.metadata,
    id: `${id}_epoch_${epoch}`,
    sample: epoch - 1,
    sample_id: id,
    finish: sample.output?.choices?.[0]?.stop_reason,
    ...(scores.length > 0 && { scores: Object.fromEntries(scores) }),
    messages: messagesOf(sample, place),
  };
  return { id, epoch, row: jsonRow(values, place) };
}

/** The rows in the order of their ids, because Inspect stores samples in the order in which they finish. */
function logRows(file: string, status: unknown, samples: ReadSample[], notes: string[]): Row[] {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const rows = samples
    .sort((a, b) => compare(a.id, b.id) || a.epoch - b.epoch)
    .flatMap(({ row }) => row ?? []);
  const failed = samples.length - rows.length;
  if (rows.length === 0) {
    const reason = failed > 0 ? "every sample failed" : "this Inspect log has no samples";
    throw new UserError(`${file}: ${reason}. Run the evaluation again, with samples logged.`);
  }
  if (status !== "success") notes.push(`${file}: the evaluation did not finish, so samples may be missing.`);
  if (failed > 0)
    notes.push(`${file}: left out ${failed} of ${samples.length} samples, which ended in an error.`);
  return rows;
}

export function inspectJsonRows(file: string, log: Values, notes: string[]): Row[] {
  const samples = Array.isArray(log.samples) ? log.samples : [];
  const read = samples.map((sample, index) => readSample(sample, `${file}, sample ${index + 1}`));
  return logRows(file, log.status, read, notes);
}

export async function readInspectEval(file: string, notes: string[]): Promise<Row[]> {
  const samples: ReadSample[] = [];
  let status: unknown;
  for await (const { name, text } of readZip(file, (name) => /^(header|samples\/.+)\.json$/.test(name))) {
    const place = `${file}, ${name}`;
    const value = parsePythonJson(text, place);
    if (name !== "header.json") samples.push(readSample(value, place));
    else if (isObject(value)) status = value.status;
  }
  return logRows(file, status, samples, notes);
}
