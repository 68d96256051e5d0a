// A `Runtime` on ONNX Runtime: it feeds each step to a session, and on WebGPU keeps the shared prefix on the device.
import { range } from "../../base/collections.js";
import type { Device } from "../../onnx/choices.js";
import { DataType, emptyModel, GraphBuilder } from "../../onnx/graph-builder.js";
import { floatTensor, openSession, type Session, type Tensor } from "../../onnx/session.js";
import { addTaps, keyRange, readFeeds, withScores } from "./add-taps.js";
import type { Decoder } from "./decoder.js";
import { editFeeds } from "./edits.js";
import { cpuStepTokens, placeWeights, type Residency } from "./held-weights.js";
import { KeyCache, type Prefix } from "./key-cache.js";
import { type Runtime, STEP_TOKENS, type Step, type StepResult, type Taps } from "./runtime.js";

const floats = (tensor?: Tensor) => tensor?.data as Float32Array | undefined;

export interface Running {
  readonly device?: Device;
  /** Only our own graph on the CPU may be other than `packed`. */
  readonly residency?: Residency;
  /** Called after each step. It throws if the result cannot be trusted. */
  readonly check?: () => void;
}

async function openOne(
  decoder: Decoder,
  taps: Taps,
  { device = "cpu", residency = "packed", check }: Running,
): Promise<Runtime> {
  const model = addTaps(decoder, taps);
  let weights = await placeWeights(model.graph!, residency);
  // Steps seldom repeat a shape, so a plan of memory for each would only be kept and never used.
  const session: Session = await openSession(model, {
    executionProviders: [device],
    enableMemPattern: false,
    streamWeights: residency === "streamed",
  });
  // Only WebGPU lets a tensor stay on the device between calls.
  const resident = device === "webgpu" ? await DeviceCache.open() : undefined;
  const { first, count } = keyRange(decoder, taps);
  const keyShape = { ...decoder.keyShape, tensors: count };

  const feedsFor = decoder.feeder(first);

  /** A graph without a cache runs a sequence's past again at every step, and so edits it again. */
  function editsFor({ edited = [], tokens, positions }: Step): Record<string, Tensor> {
    const past = decoder.keysPerBlock === 0 ? positions[0]! : 0;
    const runs = edited.map((run) => ({ ...run, start: run.start - past }));
    return editFeeds(runs, taps.editAt ?? [], past + tokens.length, decoder.hidden);
  }

  async function run(given: Step): Promise<StepResult> {
    const { step, feeds: scoreFeeds } = withScores(given);
    const wanted = given.logitsAt.length;
    const { length } = step.tokens;
    const feeds: Record<string, Tensor> = {
      ...weights,
      pool: floatTensor(step.pool, [step.pool.length / length, length]),
      ...scoreFeeds,
      ...editsFor(step),
      ...(step.carry && { carry: floatTensor(step.carry, [length, decoder.hidden]) }),
      ...(decoder.afterAttention && readFeeds(step)),
      ...feedsFor(step),
    };
    Object.assign(feeds, await resident?.sharedFeeds(step.shared, feeds));
    const outputs = await session.run(
      Object.fromEntries(session.inputNames.map((name) => [name, feeds[name]!])),
      // Logits that are only scored never leave the graph.
      session.outputNames.filter((name) => name !== "chosen_logits" || wanted > 0),
    );
    const logits = floats(outputs.chosen_logits);

    check?.();
    const tensors = range(count).map((index) => floats(outputs[`new.${index}`])!);
    const [rows = 1, , tokens = length] = outputs["new.0"]?.dims ?? [];
    const keys = new KeyCache(keyShape, rows, tokens, tensors);
    return {
      keys: decoder.trimKeys?.(keys, step) ?? keys,
      pooled: floats(outputs.pooled),
      carry: floats(outputs.carried),
      logits: logits?.subarray(0, (logits.length / step.logitsAt.length) * wanted),
      logProbs: floats(outputs.log_probs),
    };
  }

  // A step's feeds lie in memory that the next one's use again, so steps take turns.
  let last: Promise<unknown> = Promise.resolve();
  function inTurn(step: Step): Promise<StepResult> {
    const result = last.then(() => run(step));
    last = result.then(
      () => {},
      () => {},
    );
    return result;
  }

  return {
    sharing: decoder.sharing,
    room: decoder.room,
    batches: decoder.batches,
    chunk: device === "cpu" ? cpuStepTokens(residency) : 2 * STEP_TOKENS,
    keyShape,
    layerCount: taps.layers?.length ?? 0,
    run: inTurn,
    async release() {
      weights = {};
      await resident?.release();
      await session.release();
    },
  };
}

/** A merged decoder's two halves as one runtime: `opening` takes the steps that have no past. */
const joined = (opening: Runtime, cached: Runtime): Runtime => ({
  ...cached,
  run: (step) => (step.positions[0] === 0 ? opening : cached).run(step),
  async release() {
    await Promise.all([opening.release(), cached.release()]);
  },
});

/** Starts a session that computes what the taps ask for. */
export async function openRuntime(decoder: Decoder, taps: Taps, running: Running = {}): Promise<Runtime> {
  if (!decoder.opening) return openOne(decoder, taps, running);
  const opening = await openOne({ ...decoder.opening, sharing: decoder.sharing }, taps, running);
  return taps.logits ? joined(opening, await openOne(decoder, taps, running)) : opening;
}

/** Keeps the shared prefix's keys on the GPU for as long as steps share it. */
class DeviceCache {
  private source?: Prefix;
  private tensors: Record<string, Tensor> = {};

  private constructor(private readonly uploader: Session) {}

  /** The binding has no call that uploads a tensor, but a graph can leave its output on the device. */
  static async open(): Promise<DeviceCache> {
    const model = emptyModel();
    const graph = new GraphBuilder(model.graph!);
    graph.output("resident", graph.input("keys", DataType.FLOAT));
    return new DeviceCache(
      await openSession(model, { executionProviders: ["webgpu"], preferredOutputLocation: "gpu-buffer" }),
    );
  }

  /** The device's copies of the feeds that hold `shared`. */
  async sharedFeeds(
    shared: Prefix,
    feeds: Readonly<Record<string, Tensor>>,
  ): Promise<Record<string, Tensor>> {
    if (shared === this.source) return this.tensors;
    this.clear();
    for (const [name, keys] of Object.entries(feeds)) {
      if (name.startsWith("shared.")) this.tensors[name] = (await this.uploader.run({ keys })).resident!;
    }
    this.source = shared;
    return this.tensors;
  }

  async release(): Promise<void> {
    this.clear();
    await this.uploader.release();
  }

  private clear(): void {
    for (const tensor of Object.values(this.tensors)) tensor.dispose();
    [this.source, this.tensors] = [undefined, {}];
  }
}
