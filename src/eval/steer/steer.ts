// Tests whether a probe's direction causes the behaviour, by sampling with it added or removed.
import { z } from "zod";
import { checkOptions, type Given, pathOption } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { samplingOptions } from "../../checkpoint/options.js";
import { ablation, addition, type Edit, everyToken } from "../../checkpoint/run/edits.js";
import { Model } from "../../extract/model/model.js";
import { inputReader, openInput } from "../../extract/open-input.js";
import { modelRunOptions } from "../../extract/options.js";
import { promptsOf } from "../../extract/prompts.js";
import { sampleResponses, samplingFor } from "../../extract/sample-responses.js";
import { normal, seededRandom } from "../../math/random.js";
import {
  checkFit,
  type Probe,
  probeOption,
  probePlace,
  readProbe,
  steeringVector,
} from "../../probe/probe.js";
import { checkSingleDirection } from "../../probe/single-direction.js";
import { inputName } from "../../store/input.js";
import { checkOutputs, transcriptsOutput } from "../../store/outputs.js";
import { labelByRules } from "../../study/labelling/apply-rules.js";
import { BASELINE, type Transcript } from "../../transcripts/transcript.js";
import { writeTranscripts } from "../../transcripts/write.js";
import { unitOf } from "../gap/cell.js";
import { inCondition } from "../in-condition.js";
import {
  type Behaviour,
  behaviourOf,
  conclude,
  contrast,
  effectiveStrengths,
  type SteeredRun,
  type Strength,
} from "./effect.js";

const steerOptions = {
  ...modelRunOptions,
  ...samplingOptions,
  probe: probeOption,
  /** Multiples of the distance between the probe's classes, or "remove". By default, -2, -1, 1, 2 and "remove". */
  strengths: z
    .array(z.union([z.number(), z.literal("remove")], 'Give a number or "remove"'))
    .readonly()
    .optional(),
  /** The one condition to sample. By default, the baseline. */
  condition: z.string().optional(),
  /** Allows a probe from another checkpoint. */
  transfer: z.boolean().optional(),
  /** A new file for all the sampled transcripts, with each run as a condition. */
  out: pathOption.optional(),
};

export type SteerOptions = Given<typeof steerOptions>;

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

function editFor(probe: Probe, strength: Strength): Edit {
  const site = everyToken(probe.layer);
  if (strength === "remove") return ablation(site, probe.direction);
  return addition(site, steeringVector({ ...probe, separation: strength * Math.abs(probe.separation!) }));
}

/** Samples with a probe's direction added or removed at every token, beside a random direction of the same length. */
export async function steer(given: SteerOptions): Promise<SteerResult> {
  const options = checkOptions(steerOptions, given);
  const { out, device, memory, onProgress } = options;
  const strengths = [...new Set(options.strengths ?? DEFAULT_STRENGTHS)].filter((strength) => strength !== 0);
  if (strengths.length === 0)
    throw new UserError(`${option("strengths")}: give at least one other than 0, which is always run.`);
  await checkOutputs([transcriptsOutput(out, () => "exists already")], [options.input, options.probe]);
  const probe = await readProbe(options.probe);
  if (probe.separation === undefined) {
    throw new UserError(
      `${probePlace(options.probe)}: lacks "separation" (the length of one step of steering, in the activations' own units). Add it.`,
    );
  }
  checkSingleDirection(probe, probePlace(options.probe));
  const { checkpoint, ...input } = await openInput(inputReader(options), options);
  checkFit(probe, probePlace(options.probe), checkpoint.provenance, options.transfer);
  const sampling = samplingFor(options, input);
  const prompts = inCondition(promptsOf(input, options.samples), inputName(options.input), options.condition);
  const unit = unitOf(prompts);
  const draws = seededRandom(sampling.seed, "steer");
  const randomDirection = probe.direction.map(() => normal(draws));

  const model = new Model(
    checkpoint,
    { logits: true, editAt: [probe.layer] },
    { device, memory, onProgress },
  );
  const sampled: Transcript[] = [];
  // Every run draws a prompt's tokens from the same stream, so runs differ by the steering alone.
  async function run(name: string, direction: number[], strength: Strength): Promise<Transcript[]> {
    const edits = [editFor({ ...probe, direction }, strength)];
    const responses = await sampleResponses(model, prompts, sampling, {
      editsFor: () => edits,
      task: `Sampling, ${name}`,
    });
    const transcripts = responses.map((each) => labelByRules(each, input.study?.labels));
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
      notes: [...input.notes, ...model.notes],
    };
  } finally {
    await model.close();
  }
}
