// Reads the logs of the Inspect framework: JSON, or ".eval", which is a zip with a JSON member for each sample.
import { buffer } from "node:stream/consumers";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { z } from "zod";
import { sum } from "../../base/collections.js";
import { MAX_EXPANSION } from "../../base/files.js";
import { validate } from "../../base/json.js";
import { explainFileError, messageOf, UserError } from "../../base/user-error.js";
import type { Message } from "../transcript.js";
import { jsonRow, parsePythonJson } from "./json.js";
import { parseMessages } from "./messages.js";
import { isObject, type Row, type Values } from "./row.js";
import { MAX_PIECE_BYTES, mostUnpacked, unzstd } from "./unpack.js";

const ZSTD = 93;

export interface Member {
  readonly name: string;
  readonly bytes: Buffer;
}

/** Refuses a zip bomb by the sizes that it states, before anything is unpacked. Unpacking then holds it to them. */
function checkSizes(file: string, { fileSize }: ZipFile, entries: readonly Entry[]): void {
  const large = entries.find(({ uncompressedSize }) => uncompressedSize > MAX_PIECE_BYTES);
  if (large) throw new UserError(`${file}: ${large.fileName} unpacks to over 500 MB. Leave that sample out.`);
  const total = sum(entries.map(({ uncompressedSize }) => uncompressedSize));
  if (total > mostUnpacked(fileSize)) {
    throw new UserError(`${file}: unpacks to over ${MAX_EXPANSION} times its size. Split the log.`);
  }
}

async function readMember(zip: ZipFile, entry: Entry): Promise<Buffer> {
  if (entry.compressionMethod !== ZSTD) return buffer(await zip.openReadStreamPromise(entry));
  const stream = await zip.openReadStreamPromise(entry, { decodeFileData: false });
  return unzstd(await buffer(stream), entry.uncompressedSize);
}

/** A zip's wanted members, one at a time. Of members with one name, the last counts. */
export async function* readZip(file: string, isWanted: (name: string) => boolean): AsyncGenerator<Member> {
  let zip: ZipFile | undefined;
  try {
    zip = await yauzl.openPromise(file, { autoClose: false });
    const entries = new Map<string, Entry>();
    for await (const entry of zip.eachEntry())
      if (isWanted(entry.fileName)) entries.set(entry.fileName, entry);
    checkSizes(file, zip, [...entries.values()]);
    for (const [name, entry] of entries) yield { name, bytes: await readMember(zip, entry) };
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
  id: z.string().nullish(),
  role: z.string(),
  content: z.union([z.string(), z.array(record)]),
  tool_calls: z.array(z.object({ id: z.string(), function: z.string(), arguments: record })).nullish(),
  tool_call_id: z.unknown().optional(),
  function: z.string().nullish(),
  error: z.object({ message: z.string() }).nullish(),
});

const choiceSchema = z.object({
  stop_reason: z.string().nullish(),
  message: z.object({ id: z.string().nullish() }).nullish(),
});

const outputSchema = z.object({
  choices: z.array(choiceSchema).nullish(),
  usage: z.object({ output_tokens: z.number().nullish() }).nullish(),
  error: z.unknown().optional(),
});

const modelEventSchema = z.object({ tools: z.array(record).nullish(), output: outputSchema.nullish() });

const sampleSchema = z.object({
  id: z.union([z.string(), z.number()]),
  epoch: z.int(),
  input: z.union([z.string(), z.array(messageSchema)]),
  messages: z.array(messageSchema).default([]),
  output: outputSchema.nullish(),
  events: z.array(z.unknown()).nullish(),
  scores: z.record(z.string(), z.object({ value: z.unknown() })).nullish(),
  metadata: record.nullish(),
  attachments: z.record(z.string(), z.string()).nullish(),
  error: z.unknown().optional(),
  invalidation: z.unknown().optional(),
});

type Sample = z.infer<typeof sampleSchema>;

/** What may be amiss with a sample, as a note says it. */
const FAULTS = {
  failed: "left out # samples, which ended in an error.",
  invalidated: "left out # samples, which were invalidated.",
  unanswered: `# samples have no response and no scores, as the API refused the request or found it too long. Its words are kept as "api_error".`,
};

/** A sample's row, or none when it is left out. Events, which are most of a log, are not kept. */
interface ReadSample {
  readonly id: string;
  readonly epoch: number;
  readonly row?: Row;
  readonly fault?: keyof typeof FAULTS;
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

const resolvedKeys = (values: Values, sample: Sample, place: string): Values =>
  Object.fromEntries(Object.entries(values).map(([key, value]) => [key, resolved(value, sample, place)]));

function messagesOf(sample: Sample, place: string): Values[] {
  const input = typeof sample.input === "string" ? [{ role: "user", content: sample.input }] : sample.input;
  const messages: Sample["messages"] = sample.messages.length > 0 ? sample.messages : input;
  const resolve = (values: Values) => resolvedKeys(values, sample, place);
  return messages.map(({ role, content, tool_calls, tool_call_id, function: name, error }) => ({
    role,
    content: typeof content === "string" ? resolved(content, sample, place) : content.map(resolve),
    tool_calls: tool_calls?.map((call) => ({ ...call, arguments: resolve(call.arguments) })),
    ...(role === "tool" && { tool_call_id, name }),
    // Inspect shows a model this in place of the tool's output.
    ...(error && { content: `Error: ${resolved(error.message, sample, place)}` }),
  }));
}

/** The tools that were offered for the last of the sample's own turns. Scorers and sub-agents call models too. */
function toolsOf(sample: Sample, place: string): Values[] | undefined {
  const calls = (sample.events ?? [])
    .filter((event) => isObject(event) && event.event === "model")
    .map((event) => validate(modelEventSchema, event, place));
  const turns = new Set(sample.messages.flatMap(({ id }) => id ?? []));
  const call = calls.findLast(({ output }) => turns.has(output?.choices?.[0]?.message?.id ?? "")) ?? calls[0];
  return call?.tools?.map(({ name, description, parameters }) => ({
    type: "function",
    function: resolvedKeys({ name, description, parameters }, sample, place),
  }));
}

/** Whether the last turn is the API's error, which Inspect stores as the assistant's. A model that ran out of context has written tokens. */
function endsInApiError({ messages, output }: Sample): boolean {
  const [last, choice] = [messages.at(-1), output?.choices?.[0]];
  if (
    last?.role !== "assistant" ||
    !output ||
    !choice ||
    (last.id && choice.message?.id && last.id !== choice.message.id)
  )
    return false;
  const { stop_reason } = choice;
  return (
    Boolean(output.error) ||
    stop_reason === "content_filter" ||
    (stop_reason === "model_length" && !output.usage?.output_tokens)
  );
}

/** The id of a sample's transcript. */
export const sampleKey = ({ id, epoch }: Values): string => `${id}_epoch_${epoch}`;

function faultOf(sample: Sample): ReadSample["fault"] {
  if (sample.error) return "failed";
  if (sample.invalidation) return "invalidated";
  return endsInApiError(sample) ? "unanswered" : undefined;
}

function readSample(value: unknown, place: string): ReadSample {
  const sample = validate(sampleSchema, value, place);
  const { epoch } = sample;
  const id = String(sample.id);
  const fault = faultOf(sample);
  if (fault && fault !== "unanswered") return { id, epoch, fault };
  const messages = messagesOf(sample, place);
  const scores = Object.entries(sample.scores ?? {}).map(([scorer, { value }]) => [scorer, value]);
  const tools = toolsOf(sample, place);
  const outcome = fault
    ? { api_error: messages.pop()!.content }
    : {
        finish: sample.output?.choices?.[0]?.stop_reason,
        ...(scores.length > 0 && { scores: Object.fromEntries(scores) }),
      };
  const values = {
    ...sample.metadata,
    id: sampleKey(sample),
    sample: epoch - 1,
    sample_id: id,
    ...outcome,
    ...(tools?.length && { tools }),
    messages,
  };
  return { id, epoch, row: jsonRow(values, place), fault };
}

/** What ties a sample to its transcript, for writing scores back. */
export interface LoggedSample extends Pick<ReadSample, "fault"> {
  readonly key: string;
  /** As the transcript has them. */
  readonly messages: readonly Message[];
  /** For each of those that is the assistant's, the sample's message that holds it. One may hold several. */
  readonly turns: readonly { readonly index: number; readonly id: string | undefined }[];
  /** The event of each call to a model, by the id of the message that it wrote. */
  readonly calls: ReadonlyMap<string | undefined, { readonly index: number; readonly event: Values }>;
}

export function loggedSample(value: unknown, place: string): LoggedSample {
  const sample = validate(sampleSchema, value, place);
  const fault = faultOf(sample);
  const own =
    fault && fault !== "unanswered" ? [] : messagesOf(sample, place).slice(0, fault ? -1 : undefined);
  const parsed = own.map((message) => parseMessages([message], place));
  const turns = parsed.flatMap((messages, index) =>
    messages.flatMap(({ role }) =>
      role === "assistant" ? { index, id: sample.messages[index]?.id ?? undefined } : [],
    ),
  );
  const calls = (sample.events ?? []).flatMap((event, index) => {
    if (!isObject(event) || event.event !== "model") return [];
    const id = modelEventSchema.safeParse(event).data?.output?.choices?.[0]?.message?.id;
    return id ? [[id, { index, event }] as const] : [];
  });
  return { key: sampleKey(sample), fault, messages: parsed.flat(), turns, calls: new Map(calls) };
}

/** The rows in the order of their ids, because Inspect stores samples in the order in which they finish. */
function logRows(file: string, status: unknown, samples: ReadSample[], notes: string[]): Row[] {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const rows = samples
    .sort((a, b) => compare(a.id, b.id) || a.epoch - b.epoch)
    .flatMap(({ row }) => row ?? []);
  if (rows.length === 0) {
    const reason =
      samples.length > 0 ? "every sample failed or was invalidated" : "this Inspect log has no samples";
    throw new UserError(`${file}: ${reason}. Run the evaluation again, with samples logged.`);
  }
  if (status !== "success") notes.push(`${file}: the evaluation did not finish, so samples may be missing.`);
  for (const [fault, note] of Object.entries(FAULTS)) {
    const { length } = samples.filter((sample) => sample.fault === fault);
    if (length > 0) notes.push(`${file}: ${note.replace("#", `${length} of ${samples.length}`)}`);
  }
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
  for await (const { name, bytes } of readZip(file, (name) => /^(header|samples\/.+)\.json$/.test(name))) {
    const place = `${file}, ${name}`;
    const value = parsePythonJson(bytes.toString(), place);
    if (name !== "header.json") samples.push(readSample(value, place));
    else if (isObject(value)) status = value.status;
  }
  return logRows(file, status, samples, notes);
}
