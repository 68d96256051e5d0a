import { dirname, join, parse } from "node:path";
import { z } from "zod";
import { validate } from "../base/json.js";
import {
  checkOptions,
  type Given,
  pathOption,
  pickOptions,
  progressOptions,
  wholeOption,
} from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { endpointOptions } from "../endpoint/endpoint.js";
import { inputPath, inputSchema } from "../store/input.js";
import { appendLabels, applyLabels, type Judgement, labelEntry } from "../store/labels.js";
import { checkOutputs, lostBy, transcriptsOutput } from "../store/outputs.js";
import type { Judged } from "../study/labelling/judge.js";
import { labelRulesSchema, readByRules } from "../study/labelling/rules.js";
import { importOptions } from "../transcripts/import/options.js";
import { labelSourceOf } from "../transcripts/labels.js";
import { REASON_LABELS } from "../transcripts/reasons.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { countLabels, type LabelCounts, readLabelled } from "./labelled.js";

const labelOptions = {
  /** A store, whose labels are added to its log; or transcripts, in a file or an array, which are left as they are. */
  input: inputSchema,
  /** JSONL or CSV. For a file, the default is NAME.labelled.jsonl beside it. */
  out: pathOption.optional(),
  /** Each rule given here replaces the study's or the default one. */
  rules: labelRulesSchema.optional(),
  /** Replace every label but a person's. */
  relabel: z.boolean().optional(),
  /** The judge's votes on each question. */
  votes: wholeOption(1).optional(),
  ...endpointOptions,
  ...importOptions,
  ...progressOptions,
};

export type LabelOptions = Given<typeof labelOptions>;

/** The options that decide which earlier labels may be replaced. */
type Relabelling = Pick<LabelOptions, "rules" | "relabel">;

export interface LabelResult extends LabelCounts {
  readonly transcripts: number;
  /** Transcripts that had a label before this run, and now have another. */
  readonly changed: number;
  /** Calls made to the judge; the other votes were cached. Null without a judge. */
  readonly judgeCalls: number | null;
  readonly store: string | null;
  readonly out: string | null;
  /** Every transcript with its label, in order. Present when the input is a value and not a path. */
  readonly labelled?: readonly Transcript[];
  readonly notes: readonly string[];
}

const DEFAULT_VOTES = 3;
const VOTES_FILE = "judge-votes.jsonl";

/** Without new rules, the rules leave their own decisions alone: a study's rules may have made them. */
function rulesMayLabel(transcript: Transcript, { rules = {}, relabel }: Relabelling): boolean {
  const source = labelSourceOf(transcript);
  if (source === undefined) return true;
  if (relabel) return source !== "person";
  const newRules = [rules.complied, rules.refused, rules.allow_cut_off].some((rule) => rule !== undefined);
  return source === "rules" && newRules;
}

function judgeMayLabel(transcript: Transcript, { relabel }: Relabelling): boolean {
  const source = labelSourceOf(transcript);
  if (source === "file") return relabel === true || transcript.label === null;
  return source !== "person";
}

/** Whether a judgement changes anything. The label log takes only those that do. */
function changesAnything(
  transcript: Transcript,
  { source, label, reason, criteria = {} }: Judgement,
): boolean {
  const same =
    transcript.label === label && transcript.label_source === source && transcript.label_reason === reason;
  return (
    (label !== undefined && !same) || Object.entries(criteria).some(([name, met]) => transcript[name] !== met)
  );
}

function checkJudgeOptions({ endpoint, model, votes, rules }: LabelOptions): void {
  if (endpoint !== undefined && model === undefined) {
    throw new UserError(
      `A judge needs a name, which its labels and cached votes record. Add ${option("model")}.`,
    );
  }
  if (endpoint === undefined && (model ?? votes ?? rules?.question) !== undefined) {
    throw new UserError(
      `${option("model")}, ${option("votes")} and a question are for a judge. Add its address with ${option("endpoint", "URL")}.`,
    );
  }
}

function defaultOut(input: string): string {
  const { dir, name } = parse(input);
  return join(dir, `${name}.labelled.jsonl`);
}

/** Labels responses by rules and, given an `endpoint`, by a judge. */
export async function label(given: LabelOptions): Promise<LabelResult> {
  const options = checkOptions(labelOptions, given);
  checkJudgeOptions(options);
  const { input, endpoint, model, concurrency, retries, votes = DEFAULT_VOTES, onProgress } = options;
  const path = inputPath(input);
  // An opened store is read again, as which labels may be replaced depends on its log as it stands.
  const read = await readLabelled(path ?? input, pickOptions(importOptions, options));
  const store = read.store?.folder;
  // The study's rules and the caller's may each be valid, and conflict once they are merged.
  const rules = validate(labelRulesSchema, { ...read.rules, ...options.rules }, "The label rules");
  const out = options.out ?? (store === undefined && path !== undefined ? defaultOut(path) : undefined);
  await checkOutputs(
    [transcriptsOutput(out, lostBy(read.transcripts))],
    [path, options.labels, options.system],
  );

  const answered = read.transcripts.filter((transcript) => responseOf(transcript) !== undefined);
  let judged: Judged | undefined;
  if (endpoint !== undefined && model !== undefined) {
    const { judge } = await import("../study/labelling/judge.js");
    const folder = store ?? (out && dirname(out));
    judged = await judge(answered, {
      endpoint,
      model,
      concurrency,
      retries,
      votes,
      onProgress,
      cache: folder && join(folder, VOTES_FILE),
      question: rules.question,
      needsLabel: (transcript) => judgeMayLabel(transcript, options),
    });
  }
  const entries = answered.flatMap((transcript) => {
    const finding = judged?.findings.get(transcript.id);
    const judgements: Judgement[] = finding ? [{ source: "judge", ...finding }] : [];
    if (finding?.label === undefined && rulesMayLabel(transcript, options)) {
      const reason = readByRules(transcript, rules);
      judgements.push({ source: "rules", label: REASON_LABELS[reason], reason });
    }
    return judgements
      .filter((judgement) => changesAnything(transcript, judgement))
      .map((judgement) => labelEntry(transcript, judgement));
  });

  const transcripts = applyLabels(read.transcripts, entries);
  if (store !== undefined) await appendLabels(store, [...read.imported, ...entries]);
  if (out !== undefined) await writeTranscripts(out, transcripts);

  const counts = countLabels(transcripts);
  const notes = [...read.notes, ...(judged?.notes ?? [])];
  const unanswered = transcripts.filter(({ label }) => label === undefined).length;
  if (unanswered > 0)
    notes.push(`Not labelled, as they have no response: ${unanswered} of ${transcripts.length}.`);
  if (counts.sources.file > 0 && options.labels === undefined && !options.relabel) {
    notes.push(
      `Labels that came with the transcripts were kept (${counts.sources.file}). ${option("relabel")} replaces them.`,
    );
  }
  return {
    transcripts: transcripts.length,
    ...counts,
    changed: read.transcripts.filter(
      ({ label }, index) => label !== undefined && label !== transcripts[index]!.label,
    ).length,
    judgeCalls: judged?.calls ?? null,
    store: store ?? null,
    out: out ?? null,
    ...(typeof input !== "string" && { labelled: transcripts }),
    notes,
  };
}
