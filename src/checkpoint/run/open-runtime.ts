import { range } from "../../base/collections.js";
import type { Device } from "../../onnx/choices.js";
import { openSession } from "../../onnx/open-session.js";
import { floatTensor, type Session, type Tensor } from "../../onnx/runtime.js";
import { addTaps, keyRange } from "./add-taps.js";
import type { Decoder } from "./decoder.js";
import { DeviceCache } from "./device-cache.js";
import { KeyCache } from "./key-cache.js";
import type { Runtime, Steering, Step, StepResult, Taps } from "./runtime.js";

const floats = (tensor?: Tensor) => tensor?.data as Float32Array | undefined;

/** A CPU is fastest while a step's tensors fit its caches. A GPU needs more work to hide the cost of a call. */
const CHUNK = { cpu: 256, webgpu: 512, cuda: 512 };

async function openOne(decoder: Decoder, taps: Taps, device: Device): Promise<Runtime> {
  const session: Session = await openSession(addTaps(decoder, taps), { executionProviders: [device] });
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
      ...feedsFor(step),
    };
    Object.assign(feeds, await resident?.sharedFeeds(step.shared, feeds));
    const outputs = await session.run(
      Object.fromEntries(session.inputNames.map((name) => [name, feeds[name]!])),
    );

    const tensors = range(count).map((index) => floats(outputs[`new.${index}`])!);
    const keys = new KeyCache(keyShape, step.rows, outputs["new.0"]?.dims[2] ?? length, tensors);
    return {
      keys: decoder.trimKeys?.(keys, step) ?? keys,
      pooled: floats(outputs.pooled),
      scores: floats(outputs.scores),
      carry: floats(outputs.carried),
      logits: floats(outputs.chosen_logits),
    };
  }

  const steered = (steering: Steering): Runtime => ({
    sharing: decoder.sharing,
    batches: decoder.batches,
    chunk: CHUNK[device],
    keyShape,
    layerCount: taps.layers?.length ?? 0,
    run: (step) => run(step, steering),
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
export async function openRuntime(decoder: Decoder, taps: Taps, device: Device = "cpu"): Promise<Runtime> {
  if (!decoder.opening) return openOne(decoder, taps, device);
  const opening = await openOne({ ...decoder.opening, sharing: decoder.sharing }, taps, device);
  return taps.logits ? joined(opening, await openOne(decoder, taps, device)) : opening;
}
