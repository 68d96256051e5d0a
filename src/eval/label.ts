// `probe label`: chooses which labels may be replaced, has the rules and a judge give them, and saves the result.
import { dirname, join, parse } from "node:path";
import { z } from "zod";
import { unzippedName } from "../base/files.js";
import { validate } from "../base/json.js";
import { checkOptions, type Given, pathOption, pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { inputName, inputPath, inputSchema } from "../store/input.js";
import { appendLabels } from "../store/labels.js";
import { checkOutputs, lostBy, transcriptsOutput, withEarlierOutput } from "../store/outputs.js";
import { hasOlderRules, judgeByRules, rulesOf } from "../study/labelling/apply-rules.js";
import { type LabelRules, labelRulesSchema } from "../study/labelling/rules.js";
import { importOptions } from "../transcripts/import/options.js";
import { changesAnything, type Judgement } from "../transcripts/judgement.js";
import { applyLabels, labelEntry } from "../transcripts/label-log.js";
import {
  automaticOf,
  fieldsOfLabel,
  labelSourceOf,
  MAIN_LABEL,
  recordedRules,
  studyQuestion,
} from "../transcripts/labels.js";
import { checkLabelName, labelOption, nameOfQuestion, viewOfLabel } from "../transcripts/named-labels.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";
import { writeTranscripts } from "../transcripts/write.js";
import { judge } from "./judge/judge.js";
import { judgeOptions, namesJudge } from "./judge/options.js";
import { countLabels, type LabelCounts, olderRulesNotes, readAllLabels } from "./labelled.js";

const labelOptions = {
  /** A store, whose labels are added to its log; or transcripts, in a file or an array, which are left as they are. */
  input: inputSchema,
  /** JSONL or CSV. For a file, the default is NAME.labelled.jsonl beside it. */
  out: pathOption.optional(),
  /** Each rule given here replaces the study's or the default one. A `question` makes a named label. */
  rules: labelRulesSchema.optional(),
  /** Replace every label but a person's. */
  relabel: z.boolean().optional(),
  ...labelOption,
  ...judgeOptions,
  ...importOptions,
};

export type LabelOptions = Given<typeof labelOptions>;

export interface LabelResult extends LabelCounts {
  readonly transcripts: number;
  /** Transcripts that had a label before this run, and now have another. */
  readonly changed: number;
  /** Questions put to the judge; its other answers were cached. Null without a judge. */
  readonly judgeCalls: number | null;
  readonly store: string | null;
  readonly out: string | null;
  /** Every transcript with its label, in order. Present when the input is a value and not a path. */
  readonly labelled?: readonly Transcript[];
  readonly notes: readonly string[];
}

/** The rules give again what they gave only if it may have changed, and where it is known which rules gave it. */
function rulesMayLabel(
  transcript: Transcript,
  { relabel, hasNewRules }: { relabel: boolean; hasNewRules: boolean },
): boolean {
  const automatic = automaticOf(transcript);
  if (!automatic || relabel) return true;
  const isOutdated = hasOlderRules(transcript) && recordedRules(transcript) !== undefined;
  return automatic.source === "rules" && (hasNewRules || isOutdated);
}

/** A judge also labels what a person has, as the two are compared. The person's label stands. */
function judgeMayLabel(transcript: Transcript, name: string, relabel: boolean): boolean {
  const automatic = automaticOf(transcript, name);
  return automatic?.source !== "file" || relabel || automatic.label === null;
}

/** The question that a label answers. Labels of two questions never share a name. */
function questionOf(
  transcripts: readonly Transcript[],
  name: string,
  { given, relabel, input }: { given: string | undefined; relabel: boolean; input: string },
): string | undefined {
  const field = fieldsOfLabel(name).question;
  const askedOf = (transcript: Transcript) => studyQuestion(transcript, name) || transcript[field];
  const question = given ?? (transcripts.map(askedOf).find(Boolean) as string | undefined);
  const others = transcripts.filter((transcript) => (askedOf(transcript) ?? question) !== question);
  const isFinal = name === MAIN_LABEL || others.some((each) => labelSourceOf(each, name) === "person");
  if (others.length === 0 || (relabel && !isFinal)) return question;
  throw new UserError(
    `${input}: the label "${name}" of "${others[0]!.id}" answers "${askedOf(others[0]!)}", and not "${question}". Give this question its own ${option("label", "NAME")}${isFinal ? "" : `, or add ${option("relabel")}`}.`,
  );
}

function defaultOut(input: string): string {
  const { dir, name } = parse(unzippedName(input));
  return join(dir, `${name}.labelled.jsonl`);
}

/** Labels responses by rules and, given a `model`, by a judge. */
export async function label(given: LabelOptions): Promise<LabelResult> {
  const options = checkOptions(labelOptions, given);
  const hasJudge = namesJudge(options);
  const { input, relabel = false, rules: { question: asked, show_system, ...givenRules } = {} } = options;
  if (!hasJudge && options.labels === undefined && (asked ?? options.label) !== undefined) {
    throw new UserError(
      `${option("label")} and a question are for a judge. Name one with ${option("model")}.`,
    );
  }
  const name = options.label ?? (asked === undefined ? MAIN_LABEL : nameOfQuestion(asked));
  const isMain = name === MAIN_LABEL;
  if (isMain && asked !== undefined)
    throw new UserError(`A question needs a label of its own. Name it with ${option("label", "NAME")}.`);
  const path = inputPath(input);
  // An opened store is read again, as which labels may be replaced depends on its log as it stands.
  const read = await readAllLabels(path ?? input, {
    ...pickOptions(importOptions, options),
    label: name,
    question: asked,
  });
  const store = read.store?.folder;
  const out = options.out ?? (store === undefined && path !== undefined ? defaultOut(path) : undefined);
  await checkOutputs(
    [transcriptsOutput(out, lostBy(read.transcripts))],
    [path, options.labels, options.system],
  );
  const before = out === undefined ? read.transcripts : await withEarlierOutput(read.transcripts, out);
  checkLabelName(before, name);
  const wanted = isMain ? read.rules?.question : asked;
  const question = questionOf(before, name, { given: wanted, relabel, input: inputName(input) });
  if (!isMain && question === undefined && hasJudge)
    throw new UserError(
      `The label "${name}" has no question for the judge. Give one with ${option("question")}.`,
    );
  const hasNewRules = Object.values(givenRules).some((rule) => rule !== undefined);
  const rulesFor = (transcript: Transcript): LabelRules => {
    const own = read.rules ?? rulesOf(transcript);
    // The study's rules and the caller's may each be valid, and conflict once they are merged.
    if (hasNewRules) return validate(labelRulesSchema, { ...own, ...givenRules }, "The label rules");
    return (relabel ? own : rulesOf(transcript)) ?? own ?? {};
  };

  const answered = before.filter((transcript) => responseOf(transcript) !== undefined);
  const task = {
    question,
    needsLabel: (transcript: Transcript) => judgeMayLabel(transcript, name, relabel),
    scoresCriteria: isMain,
    cacheFolder: store ?? (out && dirname(out)),
  };
  const studyShowsSystem = (read.rules ?? (answered[0] && rulesOf(answered[0])))?.show_system;
  const showSystem = options.showSystem ?? show_system ?? studyShowsSystem;
  const judged = hasJudge
    ? await judge(before, task, { ...pickOptions(judgeOptions, options), showSystem })
    : undefined;
  const entries = answered.flatMap((transcript) => {
    const about = { ...(!isMain && { name }), question: question ?? null };
    const finding = judged?.findings.get(transcript.id);
    const judgements: Judgement[] = finding ? [{ source: "judge", ...about, ...finding }] : [];
    const isSettled = finding?.label !== undefined;
    if (!(isMain && isSettled) && rulesMayLabel(transcript, { relabel: relabel && isMain, hasNewRules }))
      judgements.push(judgeByRules(transcript, rulesFor(transcript)));
    const isUnanswered =
      !automaticOf(transcript, name) || (transcript[fieldsOfLabel(name).question] ?? question) !== question;
    if (judged && !isMain && !isSettled && isUnanswered)
      judgements.push({ source: "rules", ...about, label: null, reason: "a question for the judge" });
    return judgements
      .filter((judgement) => changesAnything(transcript, judgement))
      .map((judgement) => labelEntry(transcript, judgement));
  });

  const transcripts = applyLabels(before, entries);
  if (store !== undefined) await appendLabels(store, [...read.imported, ...entries]);
  if (out !== undefined) await writeTranscripts(out, transcripts);

  const view = transcripts.map((transcript) => viewOfLabel(transcript, name));
  const counts = countLabels(view);
  const notes = [...read.notes, ...(judged?.notes ?? []), ...olderRulesNotes(view)];
  const unanswered = view.filter((each) => each.label === undefined && responseOf(each) === undefined).length;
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
    changed: before.filter((earlier, index) => {
      const { label } = viewOfLabel(earlier, name);
      return label !== undefined && label !== view[index]!.label;
    }).length,
    judgeCalls: judged?.calls ?? null,
    store: store ?? null,
    out: out ?? null,
    ...(typeof input !== "string" && { labelled: transcripts }),
    notes,
  };
}
