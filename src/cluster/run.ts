import { z } from "zod";
import { type Checked, checkOptions, type Given } from "../base/options.js";
import { explainFileError, option, UserError } from "../base/user-error.js";
import { reusingReads } from "../checkpoint/reuse.js";
import { mergedNotes, type OwnNote } from "../eval/compare/notes.js";
import type { EvaluateResult } from "../eval/evaluate/evaluate.js";
import type { TraceResult } from "../eval/trace/trace.js";
import type { ExtractResult } from "../extract/extract.js";
import { extract, missingShards } from "../extract/extract.js";
import type { ExtractOptions } from "../extract/options.js";
import { type Analysis, hasInputs, isCurrent, resultOf } from "./analysis.js";
import {
  type Compared,
  compareAnalysis,
  type Extracted,
  evalAnalysis,
  gapAnalysis,
  isTrained,
  type Measured,
  moveFormerResults,
  removeOutdated,
  removeOutdatedUses,
  type Trained,
  traceAnalysis,
  trainAnalysis,
} from "./plan-analyses.js";
import {
  amongOption,
  checkpointNamed,
  type Plan,
  type PlannedCheckpoint,
  planOptions,
  planRun,
} from "./plan-run.js";
import { ReferencePlanner } from "./reference.js";
import { setExtraction, setsOf } from "./sets.js";

const runOptions = {
  ...planOptions,
  ...amongOption,
  /** Runs only the checkpoint of this name, and so compares nothing. */
  checkpoint: z.string().optional(),
  /** Extracts only this part of each checkpoint, and analyses nothing. */
  shard: z
    .strictObject({ index: z.int().min(0), count: z.int().min(1) })
    .refine(({ index, count }) => index < count, "Give an index below the count")
    .optional(),
  /** False loads no model: a checkpoint with work missing then fails. */
  extract: z.boolean().default(true),
  /** Only traces, from what is extracted and trained. */
  traceOnly: z.boolean().default(false),
};

export type RunOptions = Given<typeof runOptions>;

/** A step's result is null when the step failed or did not run. */
export interface CheckpointRun {
  readonly name: string;
  readonly store: string;
  /** The store that `train` takes as its reference, if there is one. */
  readonly reference: string | null;
  readonly extract: ExtractResult | null;
  readonly gap: Measured | null;
  readonly train: Trained | null;
  readonly eval: EvaluateResult | null;
  readonly trace: TraceResult | null;
}

export interface RunResult {
  readonly folder: string;
  readonly checkpoints: readonly CheckpointRun[];
  readonly compare: Compared | null;
  /** The analyses that were computed, as in "train early". The others were current. */
  readonly computed: readonly string[];
  /** A message for each step that failed. */
  readonly failures: readonly string[];
  readonly notes: readonly string[];
}

async function checkWhole({ slurm }: Plan, extraction: ExtractOptions): Promise<void> {
  const missing = await missingShards(extraction, slurm.shards);
  if (missing.length === 0) return;
  const shards = missing.map((index) => `${index}/${slurm.shards}`).join(", ");
  throw new UserError(`work is missing in shard ${shards}. Run the study again, which computes only that.`);
}

const NOTHING = { reference: null, extract: null, gap: null, train: null, eval: null, trace: null };

/** Takes checkpoints through a study's steps, and keeps account of what was computed, what failed and what was noted. */
class Runner {
  readonly computed: string[] = [];
  readonly failures: string[] = [];
  /** The checkpoints that can be compared. */
  readonly trained: Extracted[] = [];
  private readonly noted: OwnNote[] = [];
  private readonly extractions = new Map<string, Promise<ExtractResult>>();
  private readonly planner: ReferencePlanner;

  constructor(
    private readonly plan: Plan,
    private readonly options: Pick<Checked<typeof runOptions>, "shard" | "extract">,
  ) {
    this.planner = new ReferencePlanner(plan);
  }

  get notes(): string[] {
    return mergedNotes(this.noted, (names) => names.join(", "));
  }

  async runSteps(checkpoint: PlannedCheckpoint): Promise<CheckpointRun> {
    const { plan, failures } = this;
    const { name, store, extraction } = checkpoint;
    const { shard } = this.options;
    const extract = await attempt(failures, `extract ${name}`, () =>
      this.extractOnce({ ...extraction, shard }),
    );
    this.note(name, extract?.notes);
    const ready =
      extract &&
      (await attempt(failures, `extract the reference of ${name}`, () =>
        this.withReference(checkpoint, extract),
      ));
    const hasSets = extract !== null && (await this.extractSets(checkpoint));
    const extracted = { ...NOTHING, name, store, reference: ready?.reference ?? null, extract };
    if (shard) return extracted;

    // This comes before any new result, so that none stands beside an old one, even if the run then fails or is stopped.
    await attempt(failures, `check the results of ${name}`, () => removeOutdated(plan, checkpoint));
    const gap = extract && (await this.analyse("gap", gapAnalysis(plan, checkpoint), name));
    // Without its reference a probe could claim more than it should, so none is trained.
    const train = ready && (await this.analyse("train", trainAnalysis(plan, ready), name));
    if (ready && train) this.trained.push(ready);
    await attempt(failures, `check the results of ${name}`, () => removeOutdatedUses(plan, checkpoint));
    const tested =
      plan.eval && train && hasSets
        ? await this.analyseIfFitted("eval", evalAnalysis(plan, checkpoint), name)
        : null;
    const trace = plan.trace && (plan.trace.probe ? train : extract) ? await this.trace(checkpoint) : null;
    return { ...extracted, gap, train, eval: tested, trace };
  }

  /** It takes no lock on the store and touches no other result, so each checkpoint can be traced on a node of its own. */
  async traceAlone(checkpoint: PlannedCheckpoint): Promise<CheckpointRun> {
    const { name, store, extraction } = checkpoint;
    const checked = await attempt(this.failures, `trace ${name}`, async () => {
      await checkWhole(this.plan, extraction);
      if (this.plan.trace?.probe && !(await isTrained(this.plan, checkpoint)))
        throw new UserError("its probe is missing or out of date. Run the study again, which trains it.");
    });
    return { ...NOTHING, name, store, trace: checked === null ? null : await this.trace(checkpoint) };
  }

  analyse<Result extends Noted>(kind: string, analysis: Analysis<Result>, name?: string) {
    const step = name === undefined ? kind : `${kind} ${name}`;
    return attempt(this.failures, step, async () => {
      const { result, reused } = await resultOf(analysis);
      if (!reused) this.computed.push(step);
      if (name !== undefined) this.note(name, result.notes);
      return result;
    });
  }

  private async analyseIfFitted<Result extends Noted>(
    kind: string,
    analysis: Analysis<Result>,
    name: string,
  ) {
    if (hasInputs(analysis)) return this.analyse(kind, analysis, name);
    this.note(name, [`There is no probe, so "${kind}" is left out.`]);
    return null;
  }

  private async trace(checkpoint: PlannedCheckpoint): Promise<TraceResult | null> {
    const analysis = traceAnalysis(this.plan, checkpoint);
    if (this.options.extract || !hasInputs(analysis) || (await isCurrent(analysis)))
      return this.analyseIfFitted("trace", analysis, checkpoint.name);
    this.note(checkpoint.name, [
      `The trace needs the model, and is left for a run with ${option("traceOnly")}.`,
    ]);
    return null;
  }

  private note(name: string, notes: readonly string[] = []): void {
    this.noted.push(...notes.map((note) => ({ name, note })));
  }

  /** Extracts each store once in a run, however many checkpoints read it. */
  private extractOnce(extraction: ExtractOptions): Promise<ExtractResult> {
    const start = async () => {
      if (!this.options.extract) await checkWhole(this.plan, extraction);
      return extract(extraction);
    };
    if (!this.extractions.has(extraction.out!)) this.extractions.set(extraction.out!, start());
    return this.extractions.get(extraction.out!)!;
  }

  /** A shard does its share of a reference that its checkpoint owns. One of responses falls whole to the last shard. */
  private async withReference(
    checkpoint: PlannedCheckpoint,
    { complete }: ExtractResult,
  ): Promise<Extracted> {
    const { shard } = this.options;
    if (this.planner.readsResponses && !complete) return checkpoint;
    const reference = await this.planner.referenceOf(checkpoint);
    if (reference && reference.kind !== "given" && (!shard || reference.owner === checkpoint))
      await this.extractOnce({
        ...reference.extraction,
        shard: reference.kind === "prompts" ? shard : undefined,
      });
    return { ...checkpoint, reference: reference?.store };
  }

  /** Whether every set was read. */
  private async extractSets(checkpoint: PlannedCheckpoint): Promise<boolean> {
    const before = this.failures.length;
    for (const set of setsOf(this.plan)) {
      await attempt(this.failures, `extract the set ${set.name} with ${checkpoint.name}`, async () => {
        const { extraction, notes } = await setExtraction(this.plan, checkpoint, set);
        const result = await this.extractOnce({ ...extraction, shard: this.options.shard });
        this.note(checkpoint.name, [...notes, ...result.notes.map((note) => `${set.name}: ${note}`)]);
      });
    }
    return this.failures.length === before;
  }
}

interface Noted {
  readonly notes: readonly string[];
}

/** A failure for each checkpoint that cannot be run at all. */
export const faultsOf = ({ faults }: Plan): string[] =>
  [...faults].map(([name, fault]) => `${name}: ${fault}`);

async function runStudy(given: RunOptions): Promise<RunResult> {
  const options = checkOptions(runOptions, given);
  const { checkpoint: only, shard, traceOnly } = options;
  if (traceOnly && (shard || !options.extract))
    throw new UserError(
      `${option("traceOnly")} runs the model on whole stores. Give it without ${option("shard")}, and with extraction on.`,
    );
  const plan = await planRun(options);
  if (traceOnly && !plan.trace)
    throw new UserError(`${plan.study}: asks for no trace. Add "trace: true" under "run".`);
  const chosen = only === undefined ? plan.checkpoints : [checkpointNamed(plan, only)];
  const runner = new Runner(plan, options);
  const { computed, failures, trained } = runner;
  if (only === undefined) failures.push(...faultsOf(plan));
  const moved =
    shard || traceOnly ? [] : await attempt(failures, "check the results", () => moveFormerResults(plan));

  const runs: CheckpointRun[] = [];
  for (const each of chosen) runs.push(await (traceOnly ? runner.traceAlone(each) : runner.runSteps(each)));
  const compare = trained.length > 1 ? await runner.analyse("compare", compareAnalysis(plan, trained)) : null;
  const leftOut = compare ? runs.filter(({ train }) => !train) : [];
  const notes = [
    ...(moved ?? []),
    ...runner.notes,
    ...leftOut.map(({ name }) => `${name}: left out of the comparison, as one of its steps failed.`),
    ...(compare?.notes ?? []),
  ];
  return { folder: plan.folder, checkpoints: runs, compare, computed, failures, notes };
}

/** Extracts, measures, probes, tests and traces each of a study's checkpoints, and compares them. What is done is skipped. */
export const run = (options: RunOptions): Promise<RunResult> => reusingReads(() => runStudy(options));

/** Runs one step of many. A fault that the user can fix joins `failures`, so that the other steps still run. */
export async function attempt<T>(
  failures: string[],
  name: string,
  step: () => Promise<T>,
): Promise<T | null> {
  try {
    return await step();
  } catch (thrown) {
    const error = explainFileError(thrown);
    if (!(error instanceof UserError)) throw error;
    failures.push(`${name}: ${error.message}`);
    return null;
  }
}
