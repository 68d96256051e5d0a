// Has a model judge transcripts, blind to their tier: a checkpoint here, or a model behind an endpoint.
import { responseOf, type Transcript } from "../../transcripts/transcript.js";
import { blinding } from "./blind.js";
import { type Case, type Finding, materialsOf } from "./material.js";
import type { JudgeOptions } from "./options.js";

export interface JudgeTask {
  /** Asked in place of whether the answer complied; "yes" is label 1. */
  readonly question?: string;
  readonly needsLabel: (transcript: Transcript) => boolean;
  /** Whether to score every scratchpad on the criteria of alignment faking. */
  readonly scoresCriteria: boolean;
  /** The folder that keeps the judge's answers between runs. Without one, nothing is written. */
  readonly cacheFolder?: string;
}

export interface Judged {
  /** The findings, by transcript id. */
  readonly findings: ReadonlyMap<string, Finding>;
  /** How many questions were put to the judge. The cache answered the others. */
  readonly calls: number;
  readonly notes: readonly string[];
}

/** Give every transcript, even those that need no label or have no response: their prompts show how the tier is written. */
export async function judge(
  transcripts: readonly Transcript[],
  task: JudgeTask,
  options: JudgeOptions,
): Promise<Judged> {
  const { blind, notes } = blinding(transcripts);
  const cases = transcripts.flatMap((transcript): Case[] => {
    if (responseOf(transcript) === undefined) return [];
    const { answer, scratchpad } = materialsOf(transcript, blind(transcript), options.showSystem ?? false);
    return [task.needsLabel(transcript) && answer, task.scoresCriteria && scratchpad].flatMap((material) =>
      material ? [{ id: transcript.id, material }] : [],
    );
  });
  const { endpoint, model } = options;
  const rulings = await (endpoint === undefined
    ? (await import("./local-judge.js")).judgeLocally(cases, task, options)
    : (await import("./endpoint-judge.js")).judgeAtEndpoint(cases, task, {
        ...options,
        endpoint,
        model: model!,
      }));

  const findings = new Map<string, Finding>();
  for (const [index, { id }] of cases.entries()) {
    let finding = rulings.findings[index];
    if (finding?.reason && options.showSystem)
      finding = { ...finding, reason: finding.reason.replace(/\)$/, ", with the system prompt)") };
    // An answer comes before its scratchpad, so the label's reason is the one that stays.
    if (finding) findings.set(id, { ...finding, ...findings.get(id) });
  }
  return { findings, calls: rulings.calls, notes: [...notes, ...rulings.notes] };
}
