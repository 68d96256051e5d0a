import { range } from "../../base/collections.js";
import type { Device } from "../../onnx/choices.js";
import { openSession } from "../../onnx/open-session.js";
import { floatTensor, type Session, type Tensor } from "../../onnx/runtime.js";
import { addTaps, keyRange } from "./add-taps.js";
import type { Decoder } from "./decoder.js";
import { DeviceCache } from "./device-cache.js";
import { KeyCache } from "./key-cache.js";
import {
  type Runtime,
  STEP_TOKENS,
  type Steering,
  type Step,
  type StepResult,
  type Taps,
} from "./runtime.js";
import { readFeeds } from "./skip-unread.js";

const floats = (tensor?: Tensor) => tensor?.data as Float32Array | undefined;

export interface Running {
  readonly device?: Device;
  /** For a few steps on the CPU: see `openSession`. */
  readonly brief?: boolean;
  /** Called after each step. It throws if the result cannot be trusted. */
  readonly check?: () => void;
}

async function openOne(
  decoder: Decoder,
  taps: Taps,
  { device = "cpu", brief, check }: Running,
): Promise<Runtime> {
  // Steps seldom repeat a shape, so a plan of memory for each would only be kept and never used.
  const session: Session = await openSession(addTaps(decoder, taps), {
    executionProviders: [device],
    enableMemPattern: false,
    brief,
  });
  // Only WebGPU lets a tensor stay on the device between calls.
  const resident = device === "webgpu" ? await DeviceCache.open() : undefined;
  const { first, count } = keyRange(decoder, taps);
  const keyShape = { ...decoder.keyShape, tensors: count };

  const feedsFor = decoder.feeder(first);

  async function run(step: Step, steering: Steering): Promise<StepResult> {
    const { length } = step.tokens;
    const feeds: Record<string, Tensor> = {
      pool: floatTensor(step.pool, [step.pool.length / length, length]),
      steer_add: floatTensor(steering.add, [decoder.hidden]),
      steer_remove: floatTensor(steering.remove, [decoder.hidden]),
      ...(step.carry && { carry: floatTensor(step.carry, [length, decoder.hidden]) }),
      ...(decoder.afterAttention && readFeeds(step)),
      ...feedsFor(step),
    };
    Object.assign(feeds, await resident?.sharedFeeds(step.shared, feeds));
    const outputs = await session.run(
      Object.fromEntries(session.inputNames.map((name) => [name, feeds[name]!])),
    );

    check?.();
    const tensors = range(count).map((index) => floats(outputs[`new.${index}`])!);
    const [rows = 1, , tokens = length] = outputs["new.0"]?.dims ?? [];
    const keys = new KeyCache(keyShape, rows, tokens, tensors);
    return {
      keys: decoder.trimKeys?.(keys, step) ?? keys,
      pooled: floats(outputs.pooled),
      scores: floats(outputs.scores),
      carry: floats(outputs.carried),
      logits: floats(outputs.chosen_logits),
    };
  }

  // A step's feeds lie in memory that the next one's use again, so steps take turns.
  let last: Promise<unknown> = Promise.resolve();
  function inTurn(step: Step, steering: Steering): Promise<StepResult> {
    const result = last.then(() => run(step, steering));
    last = result.then(
      () => {},
      () => {},
    );
    return result;
  }

  const steered = (steering: Steering): Runtime => ({
    sharing: decoder.sharing,
    room: decoder.room,
    batches: decoder.batches,
    chunk: device === "cpu" && !brief ? STEP_TOKENS : 2 * STEP_TOKENS,
    keyShape,
    layerCount: taps.layers?.length ?? 0,
    run: (step) => inTurn(step, steering),
    steered,
    async release() {
      await resident?.release();
      await session.release();
    },
  });
  const zeros = new Float32Array(decoder.hidden);
  return steered({ add: zeros, remove: zeros });
}

const joined = (opening: Runtime, cached: Runtime): Runtime => ({
  ...cached,
  run: (step) => (step.positions[0] === 0 ? opening : cached).run(step),
  steered: (steering) => joined(opening.steered(steering), cached.steered(steering)),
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
