// Runs a few blocks at a time over the whole input, for a model that does not fit or for edits at many layers. The
// stream passes from stage to stage through a file for each step. A stage's prefix tree tells sequences apart only by
// the edits so far, so all that lies below an edit's layer is computed once. A step whose files exist is replayed from
// them, which is all that resuming takes.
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
import { joined } from "../../math/linear-algebra.js";
import { readFloats, readHeader, writeSafetensors } from "../../safetensors.js";
import { Engine, type Reading } from "../engine/engine.js";
import { type Branch, editChanges, prefixTree } from "../engine/prefix-tree.js";
import { type Segment, type Sequence, schedule, tokensToRun, vectorsIn } from "../engine/schedule.js";

/** Some consecutive blocks, or the head, and the tree that they run. */
export interface Stage<T> {
  readonly taps: Taps & Required<Pick<Taps, "stage">>;
  /** Its sequences have only the edits up to this stage. `whole` is the sequence that was given. */
  readonly tree: readonly Branch<Sequence & { readonly whole: T }>[];
}

/**
 * Cuts the model at every layer where a sequence has its first edit, and so that no stage has more than `stageBlocks`.
 * The head is a stage of its own. A layer is read and edited by the stage that it enters, or else by the last.
 */
export function planStages<T extends Sequence>(
  decoder: Decoder,
  taps: Taps,
  sequences: readonly T[],
  stageBlocks = Number.POSITIVE_INFINITY,
): Stage<T>[] {
  const depth = depthOf(decoder, taps);
  const firstEdits = new Set(sequences.map(({ edits = [] }) => Math.min(...edits.map(({ layer }) => layer))));
  const cuts = [0];
  for (let layer = 1; layer <= depth; layer++)
    if (layer === depth || firstEdits.has(layer) || layer - cuts.at(-1)! >= stageBlocks) cuts.push(layer);
  if (taps.logits) cuts.push(depth);

  const edited = new Set(sequences.flatMap(({ edits = [] }) => edits.map(({ layer }) => layer)));
  let tree: Stage<T>["tree"] | undefined;
  return cuts.slice(1).map((to, index) => {
    const from = cuts[index]!;
    const end = index === cuts.length - 2 ? to + 1 : to;
    const holds = (layer: number) => from <= layer && layer < end;
    if (!tree || [...edited].some(holds)) {
      tree = prefixTree(
        sequences.map((whole) => ({
          ...whole,
          edits: whole.edits?.filter(({ layer }) => layer < end),
          whole,
        })),
      );
    }
    const stage = { from, to, isLast: from < to && to === depth };
    const [layers, editAt] = [taps.layers?.filter(holds), taps.editAt?.filter(holds)];
    return { taps: { stage, layers, editAt, logits: from === to }, tree };
  });
}

/** The work that the stages do, in tokens through all of the blocks. */
export function stagedTokens(stages: readonly Stage<unknown>[]): number {
  const depth = stages.at(-1)!.taps.stage.to;
  return (
    sum(stages.map(({ taps: { stage }, tree }) => (stage.to - stage.from) * tokensToRun(tree, "tree"))) /
    depth
  );
}

/** Names a staging's folder by all that decides its steps, so that only the same run replays them. */
export function stagingKey(stages: readonly Stage<unknown>[], checkpointFingerprint: string): string {
  const shape = stages.at(-1)!.tree.map(({ sequence, shared }) => {
    const { tokens, spans, wantsLogits, scored } = sequence;
    return [
      tokens.subarray(shared).join(),
      shared,
      spans,
      wantsLogits,
      scored?.join(),
      editChanges(sequence),
    ];
  });
  return fingerprint([checkpointFingerprint, shape, stages.map(({ taps }) => taps), VERSION]);
}

/** The most bytes that the steps' files hold at once. */
export function spillBytes(decoder: Decoder, stages: readonly Stage<unknown>[], vocabulary: number): number {
  const passed = stages.map(({ taps: { stage }, tree }) => {
    const keys = bytesPerToken({
      ...decoder.keyShape,
      tensors: decoder.keysPerBlock * (stage.to - stage.from),
    });
    return tokensToRun(tree, "tree") * (4 * decoder.hidden + keys);
  });
  const layers = sum(stages.map(({ taps }) => taps.layers?.length ?? 0));
  const outputs = stages[0]!.tree.map(
    ({ sequence: { spans, wantsLogits } }) =>
      4 * (vectorsIn(spans) * layers * decoder.hidden + (wantsLogits ? vocabulary : 0)),
  );
  return 2 * Math.max(...passed) + sum(outputs);
}

type Spilled = Partial<Record<string, Float32Array>>;

async function spill(file: string, tensors: Spilled): Promise<void> {
  const present = Object.entries(tensors).flatMap(([name, values]) =>
    values ? [[name, { shape: [values.length], values }] as const] : [],
  );
  await writeSafetensors(file, new Map(present), {});
}

async function unspill(file: string, only?: string): Promise<Spilled> {
  const tensors: Spilled = {};
  for (const [name, tensor] of (await readHeader(file, "Delete its folder, and run the command again."))
    .tensors) {
    if (only && name !== only) continue;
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

/** The steps must be the same in every walk of a stage, and on any device that resumes. */
const stepsOf = ({ tree }: Stage<unknown>): Segment[][] => [...schedule(tree, "tree", STEP_TOKENS)];

/** A segment, with the step that ran it and where its first token lies among that step's `length`. */
interface Placed extends Segment {
  readonly step: number;
  readonly offset: number;
  readonly length: number;
}

/** For each sequence, the segments that hold its tokens in a stage, in order. Of two that overlap, the later counts. */
function pathsIn<T>(stage: Stage<T>): Map<T, readonly Placed[]> {
  const paths = new Map<T, readonly Placed[]>();
  let path: readonly Placed[] = [];
  for (const [step, segments] of stepsOf(stage).entries()) {
    const length = sum(segments.map(({ start, end }) => end - start));
    let offset = 0;
    for (const segment of segments) {
      path = [...path.filter(({ start }) => start < segment.start), { ...segment, step, offset, length }];
      paths.set(stage.tree[segment.branch]!.sequence.whole, path);
      offset += segment.end - segment.start;
    }
  }
  return paths;
}

/** Makes the function that gathers the stream for one of a stage's steps from the files of the stage before. */
function carryReader<T>(folder: string, stages: readonly Stage<T>[], index: number) {
  const [paths, steps] = [pathsIn(stages[index - 1]!), stepsOf(stages[index]!)];
  return async (step: number): Promise<Float32Array> => {
    const files = new Map<number, Spilled>();
    const parts: Float32Array[] = [];
    for (const { branch, start, end } of steps[step]!) {
      const path = paths.get(stages[index]!.tree[branch]!.sequence.whole)!;
      for (const [place, held] of path.entries()) {
        const [from, to] = [Math.max(start, held.start), Math.min(end, path[place + 1]?.start ?? end)];
        if (from >= to) continue;
        if (!files.has(held.step))
          files.set(held.step, await unspill(filesOf(folder, index - 1, held.step).passed, "carry"));
        const carry = files.get(held.step)!.carry!;
        const at = (position: number) => ((held.offset + position - held.start) * carry.length) / held.length;
        parts.push(carry.subarray(at(from), at(to)));
      }
    }
    return joined(parts);
  };
}

/** A stage's runtime, which writes each step's results to files, and replays the steps that have them already. */
function recording<T>(runtime: Runtime, folder: string, stages: readonly Stage<T>[], stage: number): Runtime {
  const carryFor = stage > 0 ? carryReader(folder, stages, stage) : undefined;
  let next = 0;
  async function run(step: Step): Promise<StepResult> {
    const index = next++;
    const { passed, kept } = filesOf(folder, stage, index);
    const keyNames = range(runtime.keyShape.tensors).map(String);
    if (existsSync(kept)) {
      const spilled = await unspill(passed);
      const tensors = keyNames.map((name) => spilled[name]!);
      return { keys: new KeyCache(runtime.keyShape, 1, step.tokens.length, tensors) };
    }
    const { keys, carry, ...outputs } = await runtime.run({ ...step, carry: await carryFor?.(index) });
    const keyTensors = keyNames.map((name) => [name, keys.tensor(Number(name), 1).data]);
    await spill(passed, { ...Object.fromEntries(keyTensors), carry });
    await spill(kept, outputs);
    return { keys };
  }
  return { ...runtime, run };
}

/** A runtime that answers each step of a stage with what the stage kept. */
function replaying(folder: string, stage: number, layerCount: number): Runtime {
  const keyShape = { tensors: 0, heads: 0, headSize: 0 };
  let next = 0;
  return {
    sharing: "tree",
    batches: false,
    chunk: STEP_TOKENS,
    keyShape,
    layerCount,
    run: async () => ({
      keys: new KeyCache(keyShape, 1, 0),
      ...(await unspill(filesOf(folder, stage, next++).kept)),
    }),
    release: async () => {},
  };
}

/** Walks the stages that kept anything side by side, and yields each sequence once all of them have reached it. */
async function* replay<T>(folder: string, stages: readonly Stage<T>[]): AsyncGenerator<Reading<T>> {
  const walks = stages.flatMap(({ taps: { layers = [] }, tree }, stage) =>
    layers.length > 0 || stage === stages.length - 1
      ? [new Engine(replaying(folder, stage, layers.length)).walk(tree)]
      : [],
  );
  const pending = new Map<T, Map<number, Reading<Sequence>>>();
  for (const _ of stages[0]!.tree) {
    for (const [index, walk] of walks.entries()) {
      const reading = (await walk.next()).value as Reading<Sequence & { readonly whole: T }>;
      const { whole: sequence, spans } = reading.sequence;
      const arrived = (pending.get(sequence) ?? new Map<number, Reading<Sequence>>()).set(index, reading);
      pending.set(sequence, arrived);
      if (arrived.size < walks.length) continue;
      pending.delete(sequence);
      const parts = range(walks.length).map((each) => arrived.get(each)!);
      const means = spans.map((_, span) => joined(parts.flatMap((part) => part.means[span] ?? [])));
      yield { ...parts.at(-1)!, sequence, means };
    }
  }
}

/** Runs every stage, and then yields the readings. `folder` holds the steps' files, and must be named by `stagingKey`. */
export async function* runStages<T>(
  stages: readonly Stage<T>[],
  folder: string,
  open: (taps: Taps) => Promise<Runtime>,
  onTokens: (count: number) => void,
): AsyncGenerator<Reading<T>> {
  for (const [stage, { taps, tree }] of stages.entries()) {
    const done = join(folder, `done-${stage}`);
    if (existsSync(done)) {
      onTokens(tokensToRun(tree, "tree"));
    } else {
      const runtime = await open(taps);
      try {
        const engine = new Engine(recording(runtime, folder, stages, stage), STEP_TOKENS);
        for await (const _ of engine.walk(tree, onTokens));
      } finally {
        await runtime.release();
      }
      await writeWhole(done, "");
    }
    await rm(join(folder, `passed-${stage - 1}`), { recursive: true, force: true });
  }
  yield* replay(folder, stages);
}
