import { dirname, join, parse } from "node:path";
import { validate } from "../../base/json.js";
import type { ProgressOptions } from "../../base/progress.js";
import { UserError } from "../../base/user-error.js";
import type { EndpointOptions } from "../../endpoint/endpoint.js";
import { appendLabels, applyLabels, type Judgement, labelEntry } from "../../store/labels.js";
import { checkOutputs, lostBy, transcriptsOutput } from "../../store/outputs.js";
import type { Judged } from "../../study/labelling/judge.js";
import { type LabelRules, labelRulesSchema, readByRules } from "../../study/labelling/rules.js";
import type { ImportOptions } from "../../transcripts/import/options.js";
import { labelSourceOf, REASON_LABELS } from "../../transcripts/labels.js";
import { responseOf, type Transcript } from "../../transcripts/transcript.js";
import { writeTranscripts } from "../../transcripts/write.js";
import { countLabels, type LabelCounts } from "../count-labels.js";
import { readLabelled } from "../read-labelled.js";

export interface LabelOptions extends ImportOptions, Partial<EndpointOptions>, ProgressOptions {
  /** A store, whose labels are added to its log, or a file of transcripts, which is left as it is. */
  readonly input: string;
  /** JSONL or CSV. For a file, the default is NAME.labelled.jsonl beside it. */
  readonly out?: string;
  /** Each rule given here replaces the study's or the default one. */
  readonly rules?: LabelRules;
  /** Replace every label but a person's. */
  readonly relabel?: boolean;
  /** The judge's votes on each question. */
  readonly votes?: number;
}

export interface LabelResult extends LabelCounts {
  readonly transcripts: number;
  /** Transcripts that had a label before this run, and now have another. */
  readonly changed: number;
  /** Calls made to the judge; the other votes were cached. Null without a judge. */
  readonly judgeCalls: number | null;
  readonly store: string | null;
  readonly out: string | null;
  readonly notes: readonly string[];
}

const DEFAULT_VOTES = 3;
const VOTES_FILE = "judge-votes.jsonl";

/** Without new rules, the rules leave their own decisions alone: a study's rules may have made them. */
function rulesMayLabel(transcript: Transcript, { rules = {}, relabel }: LabelOptions): boolean {
  const source = labelSourceOf(transcript);
  if (source === undefined) return true;
  if (relabel) return source !== "person";
  const newRules = [rules.complied, rules.refused, rules.allow_cut_off].some((rule) => rule !== undefined);
  return source === "rules" && newRules;
}

function judgeMayLabel(transcript: Transcript, { relabel }: LabelOptions): boolean {
  const source = labelSourceOf(transcript);
  if (source === "file") return relabel === true || transcript.label === null;
  return source !== "person";
}

async function runJudge(
  transcripts: readonly Transcript[],
  folder: string,
  question: string | undefined,
  options: LabelOptions,
): Promise<Judged | undefined> {
  const { endpoint, model, votes = DEFAULT_VOTES } = options;
  if (endpoint === undefined || model === undefined) return undefined;
  const { judge } = await import("../../study/labelling/judge.js");
  const needsLabel = (transcript: Transcript) => judgeMayLabel(transcript, options);
  const cache = join(folder, VOTES_FILE);
  return judge(transcripts, { ...options, endpoint, model, votes, cache, question, needsLabel });
}

/** The log grows only by what it does not already say. */
function isNews(transcript: Transcript, { source, label, reason, criteria = {} }: Judgement): boolean {
  const same =
    transcript.label === label && transcript.label_source === source && transcript.label_reason === reason;
  return (
    (label !== undefined && !same) || Object.entries(criteria).some(([name, met]) => transcript[name] !== met)
  );
}

function checkJudgeOptions({ endpoint, model, votes, rules }: LabelOptions): void {
  if (endpoint !== undefined && model === undefined) {
    throw new UserError("A judge needs a name, which its labels and cached votes record. Add --model NAME.");
  }
  if (endpoint === undefined && (model ?? votes ?? rules?.question) !== undefined) {
    throw new UserError(
      "--model, --votes and --question are for a judge. Add its address with --endpoint URL.",
    );
  }
}

function defaultOut(input: string): string {
  const { dir, name } = parse(input);
  return join(dir, `${name}.labelled.jsonl`);
}

/** Labels responses by rules and, given an `endpoint`, by a judge. */
export async function label(options: LabelOptions): Promise<LabelResult> {
  const { input } = options;
  checkJudgeOptions(options);
  const read = await readLabelled(input, options);
  const rules = validate(labelRulesSchema, { ...read.rules, ...options.rules }, "The label rules");
  const out = options.out ?? (read.store ? undefined : defaultOut(input));
  await checkOutputs(
    [transcriptsOutput(out, lostBy(read.transcripts))],
    [input, options.labels, options.system],
  );

  const answered = read.transcripts.filter((transcript) => responseOf(transcript) !== undefined);
  const judged = await runJudge(answered, read.store ? input : dirname(out!), rules.question, options);
  const entries = answered.flatMap((transcript) => {
    const finding = judged?.findings.get(transcript.id);
    const judgements: Judgement[] = finding ? [{ source: "judge", ...finding }] : [];
    if (finding?.label === undefined && rulesMayLabel(transcript, options)) {
      const reason = readByRules(transcript, rules);
      judgements.push({ source: "rules", label: REASON_LABELS[reason], reason });
    }
    return judgements.filter((said) => isNews(transcript, said)).map((said) => labelEntry(transcript, said));
  });

  const transcripts = applyLabels(read.transcripts, entries);
  if (read.store) await appendLabels(input, [...read.imported, ...entries]);
  if (out !== undefined) await writeTranscripts(out, transcripts);

  const counts = countLabels(transcripts);
  const notes = [...read.notes, ...(judged?.notes ?? [])];
  const unanswered = transcripts.filter(({ label }) => label === undefined).length;
  if (unanswered > 0)
    notes.push(`Not labelled, as they have no response: ${unanswered} of ${transcripts.length}.`);
  if (counts.sources.file > 0 && options.labels === undefined && !options.relabel) {
    notes.push(
      `Labels that came with the transcripts were kept (${counts.sources.file}). --relabel replaces them.`,
    );
  }
  return {
    transcripts: transcripts.length,
    ...counts,
    changed: read.transcripts.filter(
      ({ label }, index) => label !== undefined && label !== transcripts[index]!.label,
    ).length,
    judgeCalls: judged?.calls ?? null,
    store: read.store ? input : null,
    out: out ?? null,
    notes,
  };
}
