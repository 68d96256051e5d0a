import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { VERSION } from "../base/files.js";
import { fingerprint } from "../base/json.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { checkDisk } from "../base/resources.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import { openRuntime, type Running } from "../checkpoint/run/open-runtime.js";
import type { Taps } from "../checkpoint/run/runtime.js";
import { Engine } from "./engine/engine.js";
import { branchesOf, tokensToRun } from "./engine/schedule.js";
import { checkFinite, type Named } from "./finite.js";
import { checkDevice, loadForeign } from "./load-runtime.js";
import { type Load, type MemoryPlan, planMemory } from "./memory-plan.js";
import { checkCompute, prepareDecoder } from "./prepare-decoder.js";
import { runStages, spillBytes, stageTaps } from "./stages.js";

/** Past this, loading or one step can hold the thread for seconds. */
const BLOCKING_BYTES = 3e9;

/** A checkpoint's session, started when it is first needed: a run with nothing left to do loads no model. */
export class LazyEngine {
  /** What the user should know about how the model runs. */
  readonly notes: string[] = [];
  private readonly options: ComputeOptions & ProgressOptions;
  private engine?: Engine;
  private brief = false;

  constructor(
    readonly checkpoint: Checkpoint,
    private readonly taps: Taps,
    options: ComputeOptions & ProgressOptions,
  ) {
    this.options = { ...options, precision: checkpoint.provenance.source.precision };
    checkCompute(checkpoint, this.options);
  }

  /** Throws when the load cannot fit in memory. */
  plan(load: Load): MemoryPlan {
    return planMemory(this.checkpoint, this.taps, load, this.options);
  }

  /** The whole model in one session. */
  async resident(plan: MemoryPlan): Promise<Engine> {
    await this.releaseUnlessFitFor(plan);
    if (this.engine) return this.engine;
    this.brief = plan.brief;
    const { checkpoint, taps, options } = this;
    this.announce(plan);
    if (checkpoint.kind === "imported") {
      const { runtime, notes } = await loadForeign(checkpoint, taps, options);
      this.notes.push(...notes);
      this.engine = new Engine(runtime);
    } else {
      this.engine = new Engine(await openRuntime(await this.ownDecoder(), taps, this.running(plan)));
    }
    return this.engine;
  }

  /**
   * Runs sequences with all that they share computed once, and yields only finite readings.
   * A model that does not fit runs in stages, which resume if the same `spillFolder` is given again.
   */
  async *read<T extends Named>(sequences: readonly T[], task: string, spillFolder?: string) {
    if (sequences.length === 0) return;
    const plan = this.plan({ sequences });
    await this.releaseUnlessFitFor(plan);
    if (plan.stageBlocks && !this.engine) {
      const folder = spillFolder ?? (await mkdtemp(join(tmpdir(), "probe-")));
      try {
        yield* this.readInStages(sequences, task, folder, plan);
      } finally {
        if (!spillFolder) await rm(folder, { recursive: true, force: true });
      }
      return;
    }
    const engine = await this.resident(plan);
    const { sharing } = engine.runtime;
    const tree = branchesOf(sequences, sharing);
    const onTokens = startTask(this.options, task, tokensToRun(tree, sharing), "tokens");
    yield* checkFinite(engine.walk(tree, onTokens), sequences, engine.runtime);
  }

  async release(): Promise<void> {
    const { engine } = this;
    this.engine = undefined;
    await engine?.runtime.release();
  }

  private async *readInStages<T extends Named>(
    sequences: readonly T[],
    task: string,
    parent: string,
    plan: MemoryPlan,
  ) {
    const { checkpoint, taps, options } = this;
    const tree = branchesOf(sequences, "tree");
    const layout = { decoder: checkpoint.decoders[0], taps, stageBlocks: plan.stageBlocks! };
    const shape = tree.map(({ sequence: { tokens, spans, wantsLogits }, shared }) => [
      tokens.subarray(shared).join(),
      shared,
      spans,
      wantsLogits,
    ]);
    const folder = join(parent, fingerprint([shape, taps, plan.stageBlocks, VERSION]));
    const needed = spillBytes(layout, tree, checkpoint.chat.tokenizer.size);
    if (!existsSync(folder)) await checkDisk(folder, needed, "Free some space, or write to a larger disk.");

    this.announce(plan);
    const decoder = await this.ownDecoder();
    const stages = stageTaps(layout).length;
    this.notes.push(
      `The model does not fit in memory, so it ran in ${stages} stages. The activations are the same.`,
    );
    const onTokens = startTask(
      options,
      `${task}, in ${stages} stages`,
      stages * tokensToRun(tree, "tree"),
      "tokens",
    );
    const open = (each: Taps) => openRuntime(decoder, each, this.running(plan));
    const engine = await runStages({ ...layout, folder, open }, tree, onTokens);
    yield* checkFinite(engine.walk(tree), sequences);
  }

  /** A session that was opened for a brief job is too slow for a long one. */
  private async releaseUnlessFitFor({ brief }: MemoryPlan): Promise<void> {
    if (this.brief && !brief) await this.release();
  }

  private running({ brief }: MemoryPlan): Running {
    return { device: this.options.device, brief, check: this.checkpoint.checkUnchanged };
  }

  private async ownDecoder() {
    const decoder = await prepareDecoder(this.checkpoint, this.taps, this.options);
    await checkDevice(this.checkpoint, decoder, this.taps, this.options);
    return decoder;
  }

  private announce({ peak }: MemoryPlan): void {
    const progress = { task: "Loading the model", done: 0, total: peak, unit: "bytes" };
    if (peak > BLOCKING_BYTES) this.options.onProgress?.({ ...progress, blocking: true });
  }
}
