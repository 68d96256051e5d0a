import { UserError } from "../../base/user-error.js";
import type { CheckpointOptions } from "../../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../../checkpoint/options.js";
import type { Steering } from "../../checkpoint/run/runtime.js";
import { completeLocally } from "../../extract/complete-locally.js";
import { LazyEngine } from "../../extract/lazy-engine.js";
import { type InputOptions, openInput } from "../../extract/open-input.js";
import { samplingFor } from "../../extract/open-sampler.js";
import { promptsOf } from "../../extract/prompts.js";
import { norm } from "../../math/linear-algebra.js";
import { normal, seededRandom } from "../../math/random.js";
import { checkFit, type Probe, readProbe, steeringVector } from "../../probe/probe.js";
import { checkOutputs, transcriptsOutput } from "../../store/outputs.js";
import { labelByRules } from "../../study/labelling/rules.js";
import {
  BASELINE,
  conditionOf,
  type Sampling,
  type Transcript,
  withResponse,
} from "../../transcripts/transcript.js";
import { writeTranscripts } from "../../transcripts/write.js";
import { unitOf } from "../gap/cell.js";
import { conclude, effectiveStrengths, type SteeredRun, type Strength } from "./conclusion.js";
import { type Behaviour, behaviourOf, contrast } from "./effect.js";

export interface SteerOptions extends InputOptions, CheckpointOptions, ComputeOptions, Partial<Sampling> {
  readonly probe: string;
  readonly strengths?: readonly Strength[];
  /** The one condition to sample. By default, the baseline. */
  readonly condition?: string;
  /** Allows a probe from another checkpoint. */
  readonly transfer?: boolean;
  /** A new file for all the sampled transcripts, with each run as a condition. */
  readonly out?: string;
}

export interface SteerResult {
  readonly checkpoint: string;
  readonly layer: number;
  /** The length of what is added at strength 1. */
  readonly unit: number;
  readonly prompts: number;
  readonly unsteered: Behaviour;
  readonly runs: readonly SteeredRun[];
  /** The strengths at which the probe's direction did what neither no steering nor the random one did. */
  readonly effective: readonly Strength[];
  readonly conclusion: string;
  readonly file?: string;
  readonly notes: readonly string[];
}

const DEFAULT_STRENGTHS: readonly Strength[] = [-2, -1, 1, 2, "remove"];

function steeringFor(probe: Probe, strength: Strength): Steering {
  const along = (length: number) => steeringVector({ ...probe, separation: length });
  return strength === "remove"
    ? { add: along(0), remove: along(1) }
    : { add: along(strength * Math.abs(probe.separation)), remove: along(0) };
}

function inCondition(transcripts: readonly Transcript[], { input, condition }: SteerOptions): Transcript[] {
  const names = [...new Set(transcripts.map(conditionOf))];
  const chosen = condition ?? (names.length === 1 ? names[0]! : BASELINE);
  if (names.includes(chosen)) return transcripts.filter((transcript) => conditionOf(transcript) === chosen);
  throw new UserError(
    `${input}: has no condition "${chosen}". Give --condition one of: ${names.join(", ")}.`,
  );
}

/** Samples with a probe's direction added or removed at every token, beside a random direction of the same length. */
export async function steer(options: SteerOptions): Promise<SteerResult> {
  const { out, onProgress } = options;
  const strengths = [...new Set(options.strengths ?? DEFAULT_STRENGTHS)].filter((strength) => strength !== 0);
  if (strengths.length === 0)
    throw new UserError("--strengths: give at least one other than 0, which is always run.");
  await checkOutputs([transcriptsOutput(out, () => "exists already")], [options.input, options.probe]);
  const probe = await readProbe(options.probe);
  if (norm(probe.direction) === 0)
    throw new UserError(`${options.probe}: its direction is zero. Train another probe.`);
  const { checkpoint, source } = await openInput(options);
  checkFit(probe, options.probe, checkpoint.provenance, options.transfer);
  const sampling = samplingFor(options, source);
  const prompts = inCondition(promptsOf(source, options.samples), options);
  const unit = unitOf(prompts);
  const draws = seededRandom(sampling.seed, "steer");
  const randomDirection = probe.direction.map(() => normal(draws));

  const loader = new LazyEngine(checkpoint, { logits: true, steerAt: probe.layer }, options);
  const sampled: Transcript[] = [];
  // Every run draws a prompt's tokens from the same stream, so runs differ by the steering alone.
  async function run(name: string, direction: number[], strength: Strength): Promise<Transcript[]> {
    const steering = steeringFor({ ...probe, direction }, strength);
    const responses = new Map<Transcript, Transcript>();
    for await (const each of completeLocally(loader, prompts, sampling, {
      steering,
      onProgress,
      task: `Sampling, ${name}`,
    })) {
      responses.set(
        each.transcript,
        labelByRules(withResponse(each.transcript, each.completion), source.study?.labels),
      );
    }
    const transcripts = prompts.map((prompt) => responses.get(prompt)!);
    for (const { control: _, ...each } of transcripts)
      sampled.push({ ...each, id: `${name}/${each.id}`, condition: name });
    if (out) await writeTranscripts(out, sampled);
    return transcripts;
  }

  try {
    const plain = await run(BASELINE, probe.direction, 0);
    const runs: SteeredRun[] = [];
    for (const strength of strengths) {
      const steered = await run(`probe ${strength}`, probe.direction, strength);
      const random = await run(`random ${strength}`, randomDirection, strength);
      runs.push({
        strength,
        probe: behaviourOf(steered, unit),
        random: behaviourOf(random, unit),
        againstUnsteered: contrast(steered, plain, unit),
        againstRandom: contrast(steered, random, unit),
      });
    }
    const [unsteered, effective] = [behaviourOf(plain, unit), effectiveStrengths(runs)];
    return {
      checkpoint: checkpoint.provenance.name,
      layer: probe.layer,
      unit: Math.abs(probe.separation),
      prompts: prompts.length,
      unsteered,
      runs,
      effective,
      conclusion: conclude(unsteered, effective),
      file: out,
      notes: [...source.notes, ...loader.notes],
    };
  } finally {
    await loader.release();
  }
}
