// A checkpoint that runs jobs. It hides how much fits in memory, whether it runs in stages, and whose graph it is.
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { groupBy, sum } from "../../base/collections.js";
import { readJson, writeJson } from "../../base/json.js";
import { type ProgressOptions, startTask } from "../../base/progress.js";
import { checkDisk } from "../../base/resources.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../../checkpoint/options.js";
import type { Taps } from "../../checkpoint/run/runtime.js";
import { Engine } from "../engine/engine.js";
import { branchesOf, tokensToRun } from "../engine/schedule.js";
import type { Draft, Job, JobResult } from "./job.js";
import { type Compute, computeFor, loadWhole, ownRuntimes } from "./load.js";
import { covers, type MemoryPlan, planMemory, STREAMING_TOKENS } from "./memory.js";
import { checkFinite } from "./non-finite.js";
import { sampleJobs } from "./sampling.js";
import { planStages, runStages, type Stage, spillBytes, stagedTokens, stagingKey } from "./stages.js";

interface ModelOptions extends Pick<ComputeOptions, "device" | "memory">, ProgressOptions {
  /** Says that many runs will follow, so that loading the weights pays however small the first run is. */
  readonly longLived?: boolean;
}

interface RunOptions<J extends Job> {
  /** What progress reports call the run. */
  readonly task: string;
  /** Is given the unfinished responses twice a minute. A job that ends in its draft continues that response. */
  readonly onDrafts?: (drafts: readonly Draft<J>[]) => Promise<void>;
  /**
   * The jobs that read a sampling job's response, asked for once that response has been yielded. They take what they
   * share with its tokens from the sampling, which has computed it.
   */
  readonly followUps?: (job: J) => readonly J[];
  /** A folder in which a run may keep its work, and a lasting name for each job. See `interruptedJobs`. */
  readonly resume?: { readonly folder: string; readonly nameOf: (job: J) => string };
}

/** What a run would take. Sizes are estimates, in bytes. */
interface Cost {
  readonly memory: number;
  /** The disk that the run needs for its own work. */
  readonly disk: number;
  /** How many blocks would run at a time, if the model does not fit in memory. */
  readonly stageBlocks?: number;
}

/** Past this size, loading or one step can hold the thread for seconds. */
const BLOCKING_BYTES = 3e9;

/** On the smallest models, starting a stage takes about as long as this many tokens through every block. */
const STAGE_TOKENS = 32;

const jobsFile = (folder: string): string => join(folder, "jobs.json");

/** The names of the jobs whose work a stopped run left in a folder. It resumes only if all of them are run again. */
export const interruptedJobs = async (folder: string): Promise<string[]> =>
  existsSync(jobsFile(folder)) ? readJson(jobsFile(folder), z.array(z.string())) : [];

/** The weights load when a job first needs them, and stay until `close`. Runs on one model must not overlap. */
export class Model {
  private readonly compute: Compute;
  private readonly remarks = new Set<string>();
  private prepared?: MemoryPlan;
  private loaded?: { readonly engine: Engine; readonly isStreamed: boolean };

  /** `taps` is all that any job will take from the graph. The blocks above the deepest tap are never loaded. */
  constructor(
    readonly checkpoint: Checkpoint,
    private readonly taps: Taps,
    private readonly options: ModelOptions = {},
  ) {
    this.compute = computeFor(checkpoint, options.device);
  }

  /** What the user should know about how the model has run. */
  get notes(): string[] {
    return [...this.remarks];
  }

  /** Loads nothing. Throws if the jobs cannot fit in memory. */
  cost(jobs: readonly Job[]): Cost {
    const { peak, stageBlocks } = this.planFor(jobs);
    if (!stageBlocks) return { memory: peak, disk: 0 };
    const stages = planStages(this.checkpoint.decoders[0], this.taps, jobs, stageBlocks);
    return { memory: peak, disk: this.spillBytes(stages), stageBlocks };
  }

  /** How many tokens the jobs take to compute, with all that this graph can share counted once. */
  tokensToRun(jobs: readonly Job[]): number {
    const { sharing } = this.checkpoint.decoders[0];
    return tokensToRun(branchesOf(jobs, sharing), sharing);
  }

  /** Plans memory once for the runs that will share out these jobs, and loads the weights, so that a fault shows now. */
  async prepare(jobs: readonly Job[]): Promise<void> {
    this.prepared = this.planFor(jobs);
    if (!this.prepared.stageBlocks) await this.engineFor(this.prepared);
  }

  /** Yields the jobs as they finish, in any order. Tokens that jobs share are computed once, and every value is finite. */
  async *run<J extends Job>(jobs: readonly J[], options: RunOptions<J>): AsyncGenerator<JobResult<J>> {
    if (jobs.length === 0) return;
    if (jobs.some(({ edits }) => edits?.some(({ layer }) => !this.taps.editAt?.includes(layer))))
      throw new Error("An edit needs its layer in the tap `editAt`.");
    const plan = this.planFor(jobs);
    const stages = this.stagesFor(jobs, plan);
    if (stages) return yield* this.runInStages(jobs, stages, plan, options);

    const engine = await this.engineFor(plan);
    const { task, onDrafts, followUps } = options;
    const reads = jobs.filter(({ sampling }) => !sampling);
    if (reads.length === jobs.length) return yield* this.read(engine, jobs, task);
    const { chat, provenance } = this.checkpoint;
    const memory = {
      batchBytes: plan.batchBytes,
      streamBytes: 4 * engine.runtime.layerCount * provenance.hidden,
    };
    const settings = { ...memory, task, onDrafts, followUps, onProgress: this.options.onProgress };
    // Only jobs with the same sampling can share a batch. The first such group takes along the jobs that only read.
    for (const [sampling, group] of groupBy(jobs, (job) => job.sampling))
      if (sampling) yield* sampleJobs(engine, chat, group, { ...settings, sampling, reads: reads.splice(0) });
  }

  /** Frees the weights. A later run loads them again. */
  async close(): Promise<void> {
    const { loaded } = this;
    this.loaded = undefined;
    await loaded?.engine.runtime.release();
  }

  private planFor(jobs: readonly Job[]): MemoryPlan {
    if (this.prepared && covers(this.prepared, jobs)) return this.prepared;
    const { memory, longLived } = this.options;
    return planMemory(this.checkpoint, this.taps, jobs, { ...this.compute, memory, longLived });
  }

  /** The stages in which to run jobs: if the model does not fit, or if sharing the layers below edits pays for starting them. */
  private stagesFor<J extends Job>(jobs: readonly J[], { stageBlocks }: MemoryPlan): Stage<J>[] | undefined {
    const { checkpoint, taps } = this;
    if (stageBlocks) return planStages(checkpoint.decoders[0], taps, jobs, stageBlocks);
    const mayShare = jobs.some(({ edits }) => edits?.length) && !jobs.some(({ sampling }) => sampling);
    if (checkpoint.kind !== "own" || !mayShare) return undefined;
    const stages = planStages(checkpoint.decoders[0], taps, jobs);
    const reloading = this.loaded && !this.loaded.isStreamed ? STREAMING_TOKENS : 0;
    const saved = this.tokensToRun(jobs) - stagedTokens(stages);
    return saved > reloading + STAGE_TOKENS * stages.length ? stages : undefined;
  }

  private async engineFor(plan: MemoryPlan): Promise<Engine> {
    // A session that streams its weights from their files is too slow for a long job.
    const isStreamed = plan.residency === "streamed";
    if (this.loaded?.isStreamed && !isStreamed) await this.close();
    if (!this.loaded) {
      this.announceLoading(plan);
      const { runtime, notes } = await loadWhole(this.checkpoint, this.taps, this.loading(plan));
      for (const note of notes) this.remarks.add(note);
      this.loaded = { engine: new Engine(runtime), isStreamed };
    }
    return this.loaded.engine;
  }

  private read<J extends Job>(engine: Engine, jobs: readonly J[], task: string) {
    const { sharing } = engine.runtime;
    const tree = branchesOf(jobs, sharing);
    const onTokens = startTask(this.options, task, tokensToRun(tree, sharing), "tokens");
    return checkFinite(engine.walk(tree, onTokens), jobs, engine.runtime);
  }

  private async *runInStages<J extends Job>(
    jobs: readonly J[],
    stages: readonly Stage<J>[],
    plan: MemoryPlan,
    { task, resume }: RunOptions<J>,
  ) {
    const { checkpoint, taps } = this;
    if (checkpoint.kind !== "own") throw new Error("Only our own graph can run in stages.");
    await this.close();
    if (resume) await writeJson(jobsFile(resume.folder), jobs.map(resume.nameOf));
    const parent = resume?.folder ?? (await mkdtemp(join(tmpdir(), "probe-")));
    try {
      const folder = join(parent, stagingKey(stages, checkpoint.provenance.fingerprint));
      if (!existsSync(folder)) {
        const needed = this.spillBytes(stages);
        await checkDisk(folder, needed, "Free some space, or write to a larger disk.");
      }
      this.announceLoading(plan);
      const open = await ownRuntimes(checkpoint, taps, this.loading(plan));
      if (plan.stageBlocks) {
        this.remarks.add(
          `The model does not fit in memory, so it ran in ${stages.length} stages. The activations are the same.`,
        );
      }
      const total = sum(stages.map(({ tree }) => tokensToRun(tree, "tree")));
      const onTokens = startTask(this.options, `${task}, in ${stages.length} stages`, total, "tokens");
      yield* checkFinite(runStages(stages, folder, open, onTokens), jobs);
    } finally {
      if (!resume) await rm(parent, { recursive: true, force: true });
    }
  }

  private spillBytes(stages: readonly Stage<Job>[]): number {
    const { decoders, chat } = this.checkpoint;
    return spillBytes(decoders[0], stages, chat.tokenizer.size);
  }

  private loading({ residency }: MemoryPlan) {
    return { ...this.compute, residency, onProgress: this.options.onProgress };
  }

  private announceLoading({ peak }: MemoryPlan): void {
    if (peak <= BLOCKING_BYTES) return;
    this.options.onProgress?.({
      task: "Loading the model",
      done: 0,
      total: peak,
      unit: "bytes",
      blocking: true,
    });
  }
}
