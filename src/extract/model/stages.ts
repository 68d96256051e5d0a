// A model that does not fit runs a few blocks at a time over the whole input. Every stage walks the same tree, so its
// nth step has the same tokens, and the stream passes from stage to stage through a file for each step. A step whose
// files exist is replayed from them, which is all that resuming takes.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { range, sum } from "../../base/collections.js";
import { VERSION, writeWhole } from "../../base/files.js";
import { fingerprint } from "../../base/json.js";
import { depthOf } from "../../checkpoint/run/add-taps.js";
import type { Decoder } from "../../checkpoint/run/decoder.js";
import { bytesPerToken, KeyCache } from "../../checkpoint/run/key-cache.js";
import {
  type Runtime,
  STEP_TOKENS,
  type Step,
  type StepResult,
  type Taps,
} from "../../checkpoint/run/runtime.js";
import { readFloats, readHeader, writeSafetensors } from "../../safetensors.js";
import { Engine } from "../engine/engine.js";
import type { Branch } from "../engine/schedule.js";
import { type Sequence, tokensToRun, vectorsIn } from "../engine/schedule.js";

/** How a decoder is cut into stages. */
interface Layout {
  readonly decoder: Decoder;
  readonly taps: Taps;
  readonly stageBlocks: number;
}

interface Staging extends Layout {
  /** Holds the steps' files. It must be named by `stagingKey`. */
  readonly folder: string;
  readonly open: (taps: Taps) => Promise<Runtime>;
}

type Spilled = Partial<Record<string, Float32Array>>;

/** Each stage's taps. The head is a stage of its own. */
export function stageTaps({ decoder, taps, stageBlocks }: Layout): Taps[] {
  const depth = depthOf(decoder, taps);
  const stages = range(Math.ceil(depth / stageBlocks)).map((index): Taps => {
    const to = Math.min(depth, (index + 1) * stageBlocks);
    const stage = { from: index * stageBlocks, to, isLast: to === depth };
    const holds = (layer: number) => (layer > stage.from || index === 0) && layer <= stage.to;
    return { stage, layers: taps.layers?.filter(holds) };
  });
  return taps.logits ? [...stages, { stage: { from: depth, to: depth }, logits: true }] : stages;
}

/** Names a staging's folder by all that decides its steps, so that only the same run replays them. */
export function stagingKey({ taps, stageBlocks }: Layout, tree: readonly Branch<Sequence>[]): string {
  const shape = tree.map(({ sequence: { tokens, spans, wantsLogits }, shared }) => [
    tokens.subarray(shared).join(),
    shared,
    spans,
    wantsLogits,
  ]);
  return fingerprint([shape, taps, stageBlocks, VERSION]);
}

/** The most bytes that the steps' files hold at once. */
export function spillBytes(
  { decoder, taps, stageBlocks }: Layout,
  tree: readonly Branch<Sequence>[],
  vocabulary: number,
): number {
  const keys = bytesPerToken({ ...decoder.keyShape, tensors: decoder.keysPerBlock * stageBlocks });
  const outputs = tree.map(
    ({ sequence: { spans, wantsLogits } }) =>
      4 * (vectorsIn(spans) * (taps.layers?.length ?? 0) * decoder.hidden + (wantsLogits ? vocabulary : 0)),
  );
  return tokensToRun(tree, "tree") * 2 * (4 * decoder.hidden + keys) + sum(outputs);
}

async function spill(file: string, tensors: Spilled): Promise<void> {
  const present = Object.entries(tensors).flatMap(([name, values]) =>
    values ? [[name, { shape: [values.length], values }] as const] : [],
  );
  await writeSafetensors(file, new Map(present), {});
}

async function unspill(file: string): Promise<Spilled> {
  const tensors: Spilled = {};
  for (const [name, tensor] of (await readHeader(file, "Delete its folder, and run the command again."))
    .tensors) {
    tensors[name] = new Float32Array(tensor.length / 4);
    await readFloats(tensor, tensors[name]);
  }
  return tensors;
}

/** `passed` is what the next stage and a resumed run need, and `kept` is what is read in the end. */
const filesOf = (folder: string, stage: number, step: number) => ({
  passed: join(folder, `passed-${stage}`, `${step}`),
  kept: join(folder, `kept-${stage}`, `${step}`),
});

/** A stage's runtime, which writes each step's results to files, and replays the steps that have them already. */
function recording(runtime: Runtime, folder: string, stage: number): Runtime {
  let next = 0;
  async function run(step: Step): Promise<StepResult> {
    const index = next++;
    const { passed, kept } = filesOf(folder, stage, index);
    const keyNames = range(runtime.keyShape.tensors).map(String);
    if (existsSync(kept)) {
      const spilled = await unspill(passed);
      return {
        keys: new KeyCache(
          runtime.keyShape,
          1,
          step.tokens.length,
          keyNames.map((name) => spilled[name]!),
        ),
      };
    }
    const { carry } = stage === 0 ? {} : await unspill(filesOf(folder, stage - 1, index).passed);
    const { keys, carry: carried, ...outputs } = await runtime.run({ ...step, carry });
    const keyTensors = keyNames.map((name) => [name, keys.tensor(Number(name), 1).data]);
    await spill(passed, { ...Object.fromEntries(keyTensors), carry: carried });
    await spill(kept, outputs);
    return { keys };
  }
  return { ...runtime, run };
}

/** A runtime that answers each step of the same tree with what the stages kept. */
function replaying(folder: string, stages: number, layerCount: number): Runtime {
  const keyShape = { tensors: 0, heads: 0, headSize: 0 };
  let next = 0;
  async function run(): Promise<StepResult> {
    const index = next++;
    const parts = await Promise.all(
      range(stages).map((stage) => unspill(filesOf(folder, stage, index).kept)),
    );
    const joined = (name: string) => {
      const bytes = parts.flatMap((part) => (part[name] ? [new Uint8Array(part[name].buffer)] : []));
      return bytes.length > 0 ? new Float32Array(new Uint8Array(Buffer.concat(bytes)).buffer) : undefined;
    };
    return {
      keys: new KeyCache(keyShape, 1, 0),
      pooled: joined("pooled"),
      logits: joined("logits"),
    };
  }
  const runtime: Runtime = {
    sharing: "tree",
    batches: false,
    chunk: STEP_TOKENS,
    keyShape,
    layerCount,
    run,
    steered: () => runtime,
    release: async () => {},
  };
  return runtime;
}

/** Runs every stage over a tree, and returns the engine on which one walk of that tree gives the readings. */
export async function runStages(
  staging: Staging,
  tree: readonly Branch<Sequence>[],
  onTokens: (count: number) => void,
): Promise<Engine> {
  const { folder, taps, open } = staging;
  const stages = stageTaps(staging);
  for (const [stage, each] of stages.entries()) {
    const done = join(folder, `done-${stage}`);
    if (existsSync(done)) {
      onTokens(tokensToRun(tree, "tree"));
    } else {
      const runtime = await open(each);
      try {
        // The steps must be the same in every stage, and on any device that resumes.
        for await (const _ of new Engine(recording(runtime, folder, stage), STEP_TOKENS).walk(
          tree,
          onTokens,
        ));
      } finally {
        await runtime.release();
      }
      await writeWhole(done, "");
    }
    await rm(join(folder, `passed-${stage - 1}`), { recursive: true, force: true });
  }
  return new Engine(replaying(folder, stages.length, taps.layers?.length ?? 0));
}
