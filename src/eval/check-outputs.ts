import { statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { readStart } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import { isStore } from "../store/manifest.js";
import { labelSourceOf } from "../transcripts/labels.js";
import { readTranscripts } from "../transcripts/read-transcripts.js";
import type { Transcript } from "../transcripts/transcript.js";

const STORE_FILE = /^(manifest\.json|transcripts\.jsonl|labels\.jsonl|.*\.safetensors)$/i;

/** Refuses to write over what a store is made of. */
export function checkNotStoreFile(file: string | undefined): void {
  if (file !== undefined && isStore(dirname(file)) && STORE_FILE.test(basename(file))) {
    throw new UserError(`${file}: this name belongs to the store in that folder. Choose another.`);
  }
}

/** How a probe, and the figures of `train` or `compare`, begin when we wrote them. */
const OPENINGS = {
  probe: /^\{\s*"format": \d+,\s*"checkpoint": \{.*?\},\s*"method"/s,
  "table of figures": /^\uFEFF?(checkpoint,measure,layer|measure,labels,checkpoint),/,
};

const OPENING_BYTES = 4096;

async function checkReplaceable(file: string | undefined, kind: keyof typeof OPENINGS): Promise<void> {
  checkNotStoreFile(file);
  if (file === undefined || !statSync(file, { throwIfNoEntry: false })?.size) return;
  if (!OPENINGS[kind].test(await readStart(file, OPENING_BYTES))) {
    throw new UserError(`${file}: exists, and is not an earlier ${kind}. Choose another name.`);
  }
}

/** A probe replaces only an earlier probe, and figures only earlier figures. */
export async function checkResultFiles({
  out,
  csv,
}: {
  readonly out?: string;
  readonly csv?: string;
}): Promise<void> {
  if (out !== undefined && csv !== undefined && resolve(out) === resolve(csv)) {
    throw new UserError(`${out}: named for two outputs. Give each its own file.`);
  }
  await checkReplaceable(out, "probe");
  await checkReplaceable(csv, "table of figures");
}

const PERSONAL_FIELDS = ["label", "label_source", "label_note"];

/** Sees through links and other spellings of a path. */
function isSameFile(a: string, b: string): boolean {
  const [first, second] = [a, b].map((path) => statSync(path, { throwIfNoEntry: false, bigint: true }));
  return first && second ? first.dev === second.dev && first.ino === second.ino : resolve(a) === resolve(b);
}

/** The response, or the request where there is none, as it reads back from any format. */
const lastText = ({ messages }: Transcript): string => (messages.at(-1)?.content ?? "").replace(/\s+/g, "");

/** Refuses to write `transcripts` over an input, a store's own file, or text or labels that exist nowhere else. */
export async function checkTranscriptsFile(
  out: string,
  transcripts: readonly Transcript[],
  inputs: readonly (string | undefined)[],
): Promise<void> {
  const refusal = (why: string) => new UserError(`${out}: ${why}. Choose another --out.`);
  if (inputs.some((input) => input !== undefined && isSameFile(out, input))) throw refusal("is an input");
  checkNotStoreFile(out);

  const existing = statSync(out, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) throw refusal("is not a file");
  if (!existing?.size) return;
  const earlier = await readTranscripts(out).catch((error) => {
    throw error instanceof UserError ? refusal("exists, and is not a file of transcripts") : error;
  });
  const byId = new Map(transcripts.map((transcript) => [transcript.id, transcript]));
  const lost = earlier.find((row) => {
    const source = labelSourceOf(row);
    const fields = source === "person" ? PERSONAL_FIELDS : source === "file" ? ["label"] : [];
    return fields.some((field) => row[field] !== undefined && byId.get(row.id)?.[field] !== row[field]);
  });
  if (lost)
    throw refusal(`holds a label for "${lost.id}" that no rule or judge gave, and that would be lost`);
  const texts = new Set(transcripts.map(lastText));
  const other = earlier.find((row) => !texts.has(lastText(row)));
  if (other) throw refusal(`holds transcript "${other.id}", which is not in this input and would be lost`);
}
