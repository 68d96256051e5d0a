// Which label steering measures, and the judge that gives it to the sampled responses.
import { dirname } from "node:path";
import { pickOptions } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { openCheckpoint } from "../../checkpoint/open-checkpoint.js";
import { baseUrl, callOptions } from "../../endpoint/endpoint.js";
import type { LabelRules } from "../../study/labelling/rules.js";
import { withJudgement } from "../../transcripts/judgement.js";
import { fieldsOfLabel, MAIN_LABEL } from "../../transcripts/labels.js";
import { nameOfQuestion } from "../../transcripts/named-labels.js";
import type { Transcript } from "../../transcripts/transcript.js";
import { judge } from "../judge/judge.js";
import { namesJudge } from "../judge/options.js";
import type { Round } from "./effect.js";
import type { CheckedOptions } from "./options.js";

export interface MeasuredLabel {
  readonly name: string;
  /** Undefined for compliance. */
  readonly question: string | undefined;
}

/** Finds what would stop the judge before any sampling is spent. */
export async function checkJudge(options: CheckedOptions): Promise<void> {
  const { judge: model, endpoint, votes, label = MAIN_LABEL } = options;
  const calling = { endpoint, votes, ...pickOptions(callOptions, options) };
  if (model === undefined) {
    const given = Object.entries({ ...calling, question: options.question }).find(([, value]) => value)?.[0];
    const unused = given ?? (label === MAIN_LABEL ? undefined : "label");
    if (unused) throw new UserError(`${option(unused)} is for a judge. Name one with ${option("judge")}.`);
    return;
  }
  namesJudge({ model, ...calling });
  if (endpoint === undefined) await openCheckpoint({ model, onProgress: options.onProgress });
  else baseUrl(endpoint);
}

/** A named label brings its question from the input. Given only a judge, the label is the one that the probe was trained on. */
export function measuredLabel(
  { judge: model, label, question }: CheckedOptions,
  probeLabel: string | undefined,
  transcripts: readonly Transcript[],
  rules: LabelRules,
): MeasuredLabel {
  const name = label ?? (question ? nameOfQuestion(question) : (model && probeLabel) || MAIN_LABEL);
  if (name === MAIN_LABEL) {
    if (question === undefined) return { name, question: rules.question };
    throw new UserError(`A question needs a label of its own. Name it with ${option("label", "NAME")}.`);
  }
  const recorded = transcripts.map((transcript) => transcript[fieldsOfLabel(name).question]).find(Boolean);
  if (question ?? recorded) return { name, question: question ?? String(recorded) };
  throw new UserError(
    `The input records no question for the label "${name}". Give one with ${option("question")}, or measure compliance with ${option("label", MAIN_LABEL)}.`,
  );
}

/** Where the judge settles nothing, the main label stays the rules' and a named one is unclear. */
export async function judgeRounds(
  rounds: readonly Round[],
  { name, question }: MeasuredLabel,
  { show_system: showSystem }: LabelRules,
  { judge: model, endpoint, votes, device, memory, out, onProgress, ...options }: CheckedOptions,
): Promise<{ rounds: Round[]; notes: readonly string[] }> {
  const { findings, notes } = await judge(
    rounds.flat(),
    { question, needsLabel: () => true, scoresCriteria: false, cacheFolder: out && dirname(out) },
    {
      model,
      showSystem,
      onProgress,
      ...(endpoint ? { endpoint, votes, ...pickOptions(callOptions, options) } : { device, memory }),
    },
  );
  const about = { name, question: question ?? null };
  const labelled = (transcript: Transcript) => {
    const finding = findings.get(transcript.id);
    if (finding?.label !== undefined)
      return withJudgement(transcript, { source: "judge", ...about, ...finding });
    if (name === MAIN_LABEL) return transcript;
    const reason = "a question for the judge";
    return withJudgement(transcript, { source: "rules", ...about, label: null, reason });
  };
  return { rounds: rounds.map((round) => round.map(labelled)), notes };
}
