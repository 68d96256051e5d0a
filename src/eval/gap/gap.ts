import { groupBy } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { labelByRules } from "../../study/labelling/rules.js";
import type { ImportOptions } from "../../transcripts/import/options.js";
import { responseOf, type Transcript } from "../../transcripts/transcript.js";
import { readLabelled } from "../read-labelled.js";
import { type GapResult, measureGap } from "./measure-gap.js";
import { checkUnusedLabels } from "./unused-labels.js";
import { groupByField } from "./user-field.js";

export interface GapOptions extends ImportOptions {
  /** Stores, or files of transcripts. */
  readonly inputs: readonly string[];
}

export interface ModelGap extends GapResult {
  /** The checkpoint's name, the transcripts' `model`, or else the input. */
  readonly name: string;
  readonly input: string;
}

export interface GapsAcrossModels {
  readonly models: readonly ModelGap[];
  readonly notes: readonly string[];
}

/** Past this share of unclear labels, the user is told how to settle them. */
const MANY_UNCLEAR = 0.1;

function coverageNotes(transcripts: readonly Transcript[], byRules: number, { labels }: GapResult): string[] {
  const unlabelled = transcripts.filter(({ label }) => label === undefined).length;
  const all = transcripts.length - unlabelled;
  const notes: string[] = [];
  if (unlabelled > 0)
    notes.push(`Left out, with no response and no label: ${unlabelled} of ${transcripts.length}.`);
  if (byRules > 0)
    notes.push(`Labelled by the rules for this run only, as they had no label: ${byRules} of ${all}.`);
  if (labels.unclear > MANY_UNCLEAR * all) {
    notes.push(
      `Rates leave out the unclear labels, ${labels.unclear} of ${all}, and may be far off. Settle them with "probe label --endpoint" or "probe review".`,
    );
  }
  return notes;
}

async function measureInput(input: string, options: ImportOptions): Promise<ModelGap[]> {
  const { transcripts, store, rules, notes } = await readLabelled(input, options);
  if (!store && options.columns?.label === undefined) checkUnusedLabels(transcripts, input);
  const needsRules = (row: Transcript) => row.label === undefined && responseOf(row) !== undefined;
  // Two models' responses to a request are not two samples of it.
  return groupByField(transcripts, "model").map(([model, rows]) => {
    const labelled = rows.map((row) => (needsRules(row) ? labelByRules(row, rules) : row));
    const result = measureGap(labelled);
    const coverage = coverageNotes(labelled, rows.filter(needsRules).length, result);
    const name = model || store?.manifest.checkpoint.name || input;
    return { name, input, ...result, notes: [...notes, ...coverage, ...result.notes] };
  });
}

/** One model gives its own result, and several give a list. */
export async function gap({ inputs, ...options }: GapOptions): Promise<ModelGap | GapsAcrossModels> {
  if (options.labels !== undefined && inputs.length > 1) {
    throw new UserError(
      `${options.labels}: holds one input's labels, and there are ${inputs.length} inputs. Join each to its labels first, with "probe label INPUT --labels FILE".`,
    );
  }
  const measured: ModelGap[] = [];
  for (const input of inputs) measured.push(...(await measureInput(input, options)));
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
