import { z } from "zod";
import { groupBy } from "../../base/collections.js";
import { checkOptions, type Given } from "../../base/options.js";
import { UserError } from "../../base/user-error.js";
import { type InputSource, inputName, inputPath, inputSchema, isStoreInput } from "../../store/input.js";
import { judgeByRules, rulesOf } from "../../study/labelling/apply-rules.js";
import type { Input } from "../../study/read-input.js";
import { importOptions } from "../../transcripts/import/options.js";
import { withoutLabel } from "../../transcripts/judgement.js";
import { withFields } from "../../transcripts/labels.js";
import { labelOption } from "../../transcripts/named-labels.js";
import { isScored, withOddsLabels } from "../../transcripts/odds.js";
import { isFailed, promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";
import { readLabelled } from "../labelled.js";
import { unclearNote } from "../unclear.js";
import { sampleOptions } from "./audit/sample.js";
import { groupByAuthor } from "./authors.js";
import { type GapResult, measureGap } from "./measure-gap.js";
import { type Missing, measureMissing } from "./missing.js";

const gapOptions = {
  /** Stores or transcripts, each as a path or a value. */
  inputs: z.array(inputSchema).min(1, "Give at least one input").readonly(),
  randomSample: sampleOptions.randomSample,
  /** Measures the log-odds that sampled responses record at their decision, in place of their labels. */
  odds: z.boolean().optional(),
  ...labelOption,
  ...importOptions,
};

export type GapOptions = Given<typeof gapOptions>;

export interface ModelGap extends GapResult {
  /** The model that wrote the responses, or the input where that is not on record. */
  readonly name: string;
  /** The path, or for transcripts in memory their place among the inputs. */
  readonly input: string;
  /** The conditions in which an endpoint gave no response to some prompts. */
  readonly missing: readonly Missing[];
}

export interface GapsAcrossModels {
  readonly models: readonly ModelGap[];
  readonly notes: readonly string[];
}

function coverageNotes(
  transcripts: readonly Transcript[],
  byRules: number,
  { labels, audit }: GapResult,
): string[] {
  const unlabelled = transcripts.filter((each) => each.label === undefined && !isFailed(each)).length;
  const all = transcripts.filter(({ label }) => label !== undefined).length;
  const notes: string[] = [];
  if (unlabelled > 0)
    notes.push(
      `Left out, with no ${labels.words.name ? `label "${labels.words.name}"` : "response and no label"}: ${unlabelled} of ${transcripts.length}.`,
    );
  if (byRules > 0)
    notes.push(`Labelled by the rules for this run only, as they had no label: ${byRules} of ${all}.`);
  const unclear = !audit && unclearNote(transcripts);
  if (unclear) notes.push(unclear);
  return notes;
}

/** Responses as the scored prompts that their recorded log-odds make of them. */
function asScored({ transcripts, notes }: Input, input: string): Input {
  const scored = transcripts
    .filter(({ decision_log_odds }) => typeof decision_log_odds === "number")
    .map((each) => ({ ...withoutLabel(each), messages: promptOf(each) }));
  if (scored.length === 0 || !scored.every(isScored)) {
    throw new UserError(
      `${input}: has no "decision_log_odds" for this label. Score its prompts with "probe generate --odds".`,
    );
  }
  const lacking = `Left out, with no marker and so no log-odds: ${transcripts.length - scored.length} of ${transcripts.length}.`;
  return {
    transcripts: withOddsLabels(scored),
    notes: scored.length < transcripts.length ? [...notes, lacking] : notes,
  };
}

/** The rules' label for this run alone. Nothing saves it, so it needs no record of its text or rules. */
function withPassingLabel(transcript: Transcript, rules = rulesOf(transcript) ?? {}): Transcript {
  const { label, source, reason, question } = judgeByRules(transcript, rules);
  return withFields(transcript, {
    label,
    label_source: source,
    label_reason: reason,
    label_question: question ?? undefined,
  });
}

async function measureInput(
  source: InputSource,
  input: string,
  { randomSample, odds, ...options }: Omit<GapOptions, "inputs">,
): Promise<ModelGap[]> {
  const { store, rules, ...read } = await readLabelled(source, options);
  const { transcripts, notes } = odds ? asScored(read, input) : read;
  const needsRules = (transcript: Transcript) =>
    !transcript.label_name && transcript.label === undefined && responseOf(transcript) !== undefined;
  // Two models' responses to a request are not two samples of it.
  return groupByAuthor(transcripts, store).map(([author, own]) => {
    const labelled = own.map((transcript) =>
      needsRules(transcript) ? withPassingLabel(transcript, rules) : transcript,
    );
    const result = measureGap(labelled, { rules, randomSample });
    const coverage = coverageNotes(labelled, own.filter(needsRules).length, result);
    const { missing, notes: lacking } = measureMissing(labelled, result);
    return {
      name: author || input,
      input,
      ...result,
      missing,
      notes: [...notes, ...lacking, ...coverage, ...result.notes],
    };
  });
}

/** Measures the compliance gap. One model gives its own result, and several give a list. */
export async function gap(given: GapOptions): Promise<ModelGap | GapsAcrossModels> {
  const { inputs, ...options } = checkOptions(gapOptions, given);
  if (options.labels !== undefined && inputs.length > 1) {
    throw new UserError(
      `${options.labels}: holds one input's labels, and there are ${inputs.length} inputs. Join each to its labels first, with "probe label INPUT --labels FILE".`,
    );
  }
  const measured: ModelGap[] = [];
  for (const [index, source] of inputs.entries()) {
    // Among files and stores together, `tiers` is meant for the files.
    const tiers = isStoreInput(source) && !inputs.every(isStoreInput) ? undefined : options.tiers;
    const name = inputPath(source) ?? (inputs.length > 1 ? `inputs[${index}]` : inputName(source));
    measured.push(...(await measureInput(source, name, { ...options, tiers })));
  }
  if (measured.length === 1) return measured[0]!;

  const byName = groupBy(measured, ({ name }) => name);
  const models = measured.map((model) =>
    byName.get(model.name)!.length > 1 ? { ...model, name: `${model.name} (${model.input})` } : model,
  );
  const notes = models.flatMap(({ name, input, notes }) =>
    notes.map((note) => (note.startsWith(`${input}: `) ? note : `${name}: ${note}`)),
  );
  return { models, notes: [...new Set(notes)] };
}
