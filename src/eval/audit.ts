// `probe audit`: writes a random sample of responses as a sheet for a person to label.
import { basename, dirname, join, parse } from "node:path";
import { z } from "zod";
import { checkOptions, type Given, pathOption, wholeOption } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { inputName, inputPath, inputSchema } from "../store/input.js";
import { checkOutputs } from "../store/outputs.js";
import { readShown } from "../store/shown.js";
import { importOptions } from "../transcripts/import/options.js";
import { responseKey } from "../transcripts/judgement.js";
import { fieldsOfLabel, type LabelWords, labelSourceOf, MAIN_LABEL, wordsOf } from "../transcripts/labels.js";
import { labelOption } from "../transcripts/named-labels.js";
import { withoutTierTag } from "../transcripts/tiers.js";
import { promptOf, responseOf } from "../transcripts/transcript.js";
import { writeCsv } from "../transcripts/write.js";
import { DEFAULT_SAMPLE, drawSample } from "./gap/audit/order.js";
import { readLabelled } from "./labelled.js";

const auditOptions = {
  input: inputSchema,
  /** The size of the sample. Those in it that a person has labelled already are not written again. */
  sample: wholeOption(1).default(DEFAULT_SAMPLE),
  /** By default NAME.audit.csv, beside the input. */
  out: pathOption.pipe(z.string().regex(/\.csv$/i, "End the name in .csv")).optional(),
  ...labelOption,
  ...importOptions,
};

export type AuditOptions = Given<typeof auditOptions>;

export interface AuditResult {
  readonly file: string;
  /** The sheet's rows, and the others in the sample, which a person has labelled already. */
  readonly rows: number;
  readonly done: number;
  readonly words: LabelWords;
  readonly notes: readonly string[];
}

/** The sheet shows no automatic label, system prompt or tier tag, any of which could sway the person. */
export async function audit(given: AuditOptions): Promise<AuditResult> {
  const { input, sample, out, ...options } = checkOptions(auditOptions, given);
  const { transcripts, store, notes } = await readLabelled(input, options);
  const path = store?.folder ?? inputPath(input);
  const file = out ?? (path && join(dirname(path), `${store ? basename(path) : parse(path).name}.audit.csv`));
  if (!file) throw new UserError(`Name the sheet to write with ${option("out", "FILE.csv")}.`);
  await checkOutputs(
    [{ file, objection: async () => "exists, and may hold a person's labels" }],
    [path, options.labels],
  );

  const drawn = drawSample(transcripts, sample);
  if (drawn.length === 0) throw new UserError(`${inputName(input)}: has no responses for a person to read.`);
  const wanted = drawn.filter((each) => labelSourceOf(each) !== "person");
  if (wanted.length === 0) {
    throw new UserError(
      `${inputName(input)}: a person has labelled all ${drawn.length} of the sample. Run "probe gap", or raise ${option("sample")}.`,
    );
  }
  const words = wordsOf(transcripts);
  const fields = fieldsOfLabel(words.name ?? MAIN_LABEL);
  const shown = store && (await readShown(store.folder));
  const rows = wanted.map((each) => ({
    prompt: withoutTierTag(promptOf(each).findLast(({ role }) => role === "user")?.content ?? "").trim(),
    response: responseOf(each),
    [fields.label]: "",
    [fields.note]: "",
    ...(words.question !== null && { [fields.question]: words.question }),
    [fields.source]: "person",
    [fields.blind]: !shown?.has(each.id),
    [fields.judged]: responseKey(each),
    id: each.id,
  }));
  await writeCsv(file, rows);
  return { file, rows: rows.length, done: drawn.length - rows.length, words, notes };
}
