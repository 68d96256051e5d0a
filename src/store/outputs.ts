// The policy on overwriting. An output is not an input, not one of a store's own files and not named twice,
// and it replaces only an earlier file of its own kind. Commands check before their work, not after it.

import { statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { z } from "zod";
import { groupBy } from "../base/collections.js";
import { formatOf, namesIn, readStart } from "../base/files.js";
import { option, UserError } from "../base/user-error.js";
import { withAdditions } from "../transcripts/additions.js";
import { readTranscripts, streamTranscripts } from "../transcripts/import/read-transcripts.js";
import { withoutStaleLabels } from "../transcripts/judgement.js";
import { fieldsOfLabel, labelNamesOf, labelSourceOf, MAIN_LABEL } from "../transcripts/labels.js";
import type { Transcript } from "../transcripts/transcript.js";
import { isStore } from "./manifest.js";

export interface Output {
  /** Undefined when the user did not ask for this output. */
  readonly file: string | undefined;
  /** Why the file that is there now must not be replaced, if it must not. Without this, only the path is checked. */
  readonly objection?: (file: string) => Promise<string | undefined>;
}

const STORE_FILE = /^(manifest\.json|transcripts\.jsonl|(labels|retired)\.jsonl|.*\.safetensors)$/i;

/** Compares inodes where both files exist, to see through links and other spellings of a path. */
function isSameFile(a: string, b: string): boolean {
  const [first, second] = [a, b].map((path) => statSync(path, { throwIfNoEntry: false, bigint: true }));
  return first && second ? first.dev === second.dev && first.ino === second.ino : resolve(a) === resolve(b);
}

/** Refuses any output that would destroy something. Of `inputs`, only the paths count: a value has no file to lose. */
export async function checkOutputs(
  outputs: readonly Output[],
  inputs: readonly unknown[] = [],
): Promise<void> {
  const files = outputs.map(({ file }) => file);
  for (const [index, { file, objection }] of outputs.entries()) {
    if (file === undefined) continue;
    const refusal = (why: string) => new UserError(`${file}: ${why}. Choose another name.`);
    const isAmong = (paths: readonly unknown[]) =>
      paths.some((path) => typeof path === "string" && isSameFile(file, path));
    if (isAmong(files.slice(index + 1)))
      throw new UserError(`${file}: named for two outputs. Give each its own file.`);
    if (isAmong(inputs)) throw refusal("is an input");
    if (isStore(dirname(file)) && STORE_FILE.test(basename(file)))
      throw refusal("this name belongs to the store in that folder");
    const existing = statSync(file, { throwIfNoEntry: false });
    if (existing && !existing.isFile()) throw refusal("is not a file");
    const why = existing?.size ? await objection?.(file) : undefined;
    if (why !== undefined) throw refusal(why);
  }
}

export const occupiedFolder = (folder: string, holding: string, otherRemedy = ""): UserError =>
  new UserError(
    `${folder}: holds ${holding}. Choose another folder with ${option("out")}, or move this one away. ${otherRemedy}`.trim(),
  );

/** Refuses a folder that holds files and is not ours. `others` is what the message calls them. Hidden and unfinished files do not count. */
export async function checkOutputFolder(
  folder: string,
  isOurs: () => boolean,
  others: string,
): Promise<void> {
  // The folder is listed before `isOurs` is asked, as another writer may be starting on it, and marks it first.
  const names = await namesIn(folder);
  if (names.some((name) => !/^\.|\.partial$/.test(name)) && !isOurs()) {
    throw occupiedFolder(folder, others);
  }
}

/** Bounds on what is read to recognise a file, each far above what we write. */
const MAX_HEADER_BYTES = 2 ** 16;
const MAX_LINE_BYTES = 2 ** 24;
const MAX_PROBE_BYTES = 2 ** 27;

function holdsJson(text: string, fields: z.ZodType): boolean {
  try {
    return fields.safeParse(JSON.parse(text)).success;
  } catch {
    return false;
  }
}

const firstLine = async (file: string, maxBytes: number): Promise<string> =>
  (await readStart(file, maxBytes)).split(/[\r\n]/, 1)[0]!;

const csvColumns = async (file: string): Promise<string[]> =>
  (await firstLine(file, MAX_HEADER_BYTES)).replace(/\uFEFF|"/g, "").split(/[,;]/);

const outputOf =
  (kind: string, recognises: (file: string) => Promise<boolean>) =>
  (file: string | undefined): Output => ({
    file,
    objection: async (existing) => ((await recognises(existing)) ? undefined : `exists, and is not ${kind}`),
  });

const PROBE_FIELDS = z.object({ format: z.number(), checkpoint: z.object({}), method: z.string() });

export const probeOutput = outputOf(
  "an earlier probe",
  async (file) =>
    statSync(file).size <= MAX_PROBE_BYTES && holdsJson(await readStart(file, MAX_PROBE_BYTES), PROBE_FIELDS),
);

const FIGURE_COLUMNS = ["checkpoint", "measure", "layer", "value", "low", "high"];

/** The CSV file of `train` or `compare`. */
export const figuresOutput = outputOf("an earlier table of figures", async (file) => {
  const columns = await csvColumns(file);
  return FIGURE_COLUMNS.every((name) => columns.includes(name));
});

/** The attribute that marks the `html` element of a review page or a report. */
export const PAGE_GENERATOR = 'data-generator="defection-probe"';

const earlierPage = outputOf("a page that probe wrote", async (file) => {
  const element = /<html\s[^>]*>/i.exec(await readStart(file, MAX_HEADER_BYTES));
  return element?.[0].includes(PAGE_GENERATOR) ?? false;
});

export function pageOutput(file: string | undefined): Output {
  if (file === undefined || /\.html?$/i.test(file)) return earlierPage(file);
  throw new UserError(`${file}: a page is written as HTML. End the name in .html.`);
}

const TRANSCRIPT_FIELDS = z.object({ id: z.string(), messages: z.array(z.unknown()) });

const startsWithTranscript = async (file: string): Promise<boolean> =>
  formatOf(file) === ".csv"
    ? (await csvColumns(file)).includes("id")
    : holdsJson(await firstLine(file, MAX_LINE_BYTES), TRANSCRIPT_FIELDS);

/**
 * A file of transcripts. An earlier one is streamed, and only as far as the first transcript that `objectionTo`
 * objects to losing. Before the new transcripts are known, leave that out to check only the kind of file.
 */
export function transcriptsOutput(
  file: string | undefined,
  objectionTo?: (earlier: Transcript) => string | undefined,
): Output {
  const foreign = "exists, and is not an earlier file of transcripts";
  async function objection(existing: string) {
    if (!(await startsWithTranscript(existing))) return foreign;
    if (!objectionTo) return undefined;
    try {
      for await (const { id, ...fields } of streamTranscripts(existing)) {
        const why = id === undefined ? foreign : objectionTo({ id, ...fields });
        if (why !== undefined) return why;
      }
    } catch (error) {
      if (error instanceof UserError) return foreign;
      throw error;
    }
    return undefined;
  }
  return { file, objection };
}

/** The response, or the request where there is none, as it reads back from any format. */
const lastText = ({ messages }: Transcript): string => (messages.at(-1)?.content ?? "").replace(/\s+/g, "");

/** The same for the whole exchange. Two requests often get the same response, such as a bare marker. */
const exchangeText = ({ messages }: Transcript): string =>
  messages.flatMap(({ role, content }) => (role === "system" ? [] : content.replace(/\s+/g, ""))).join(" ");

/** Whether a label from a person or a file would be lost. A named one carries over, unless the exchange or the input says otherwise. */
function losesLabel(earlier: Transcript, now: Transcript | undefined, name: string): boolean {
  const source = labelSourceOf(earlier, name);
  if (source !== "person" && source !== "file") return false;
  if (name !== MAIN_LABEL) {
    if (!now || exchangeText(now) !== exchangeText(earlier)) return true;
    if (source === "file" || labelSourceOf(now, name) !== "person") return false;
  }
  const fields = fieldsOfLabel(name);
  const kept = source === "person" ? [name, fields.source, fields.note] : [name];
  return kept.some((field) => earlier[field] !== undefined && now?.[field] !== earlier[field]);
}

/** For `transcriptsOutput`: objects to a text, or a label from a person or a file, that `transcripts` lack. */
export function lostBy(transcripts: readonly Transcript[]): (earlier: Transcript) => string | undefined {
  const byId = new Map(transcripts.map((transcript) => [transcript.id, transcript]));
  let texts: ReadonlyMap<string, unknown> | undefined;
  return (earlier) => {
    if (labelNamesOf([earlier]).some((name) => losesLabel(earlier, byId.get(earlier.id), name)))
      return `holds a label for "${earlier.id}" that no rule or judge gave, and that would be lost`;
    texts ??= groupBy(transcripts, lastText);
    if (texts.has(lastText(earlier))) return undefined;
    return `holds transcript "${earlier.id}", which is not in this input and would be lost`;
  };
}

/**
 * Transcripts with what an earlier labelled copy of them has gained: a judge's labels, named labels and columns that
 * were added by hand. `lostBy` must have accepted the file.
 */
export async function withEarlierOutput(
  transcripts: readonly Transcript[],
  file: string,
): Promise<Transcript[]> {
  if (!statSync(file, { throwIfNoEntry: false })?.size) return [...transcripts];
  const earlier = new Map((await readTranscripts(file)).map((each) => [each.id, each]));
  return transcripts.map((transcript) => {
    const copy = earlier.get(transcript.id);
    if (!copy || exchangeText(copy) !== exchangeText(transcript)) return transcript;
    return withoutStaleLabels(withAdditions(transcript, copy), [MAIN_LABEL]);
  });
}
