// Tests whether a probe's direction causes the behaviour, by adding or removing it beside matched random directions.
import { groupBy, mean } from "../../base/collections.js";
import { percentage } from "../../base/format.js";
import { validate } from "../../base/json.js";
import { checkOptions } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import type { Choice } from "../../extract/choice.js";
import { choiceFor } from "../../extract/choice.js";
import { inputMarkers } from "../../extract/decision.js";
import { Model } from "../../extract/model/model.js";
import { planOdds, scoreOdds } from "../../extract/odds.js";
import { inputReader, openInput } from "../../extract/open-input.js";
import { chosenLayers } from "../../extract/positions.js";
import { promptsOf } from "../../extract/prompts.js";
import { samplingFor } from "../../extract/sample-responses.js";
import { checkFit, type Probe, probePlace, readProbe } from "../../probe/probe.js";
import { checkSeparation, checkSingleDirection } from "../../probe/single-direction.js";
import { inputName } from "../../store/input.js";
import { checkOutputs, transcriptsOutput } from "../../store/outputs.js";
import { rulesOf } from "../../study/labelling/apply-rules.js";
import { labelRulesSchema } from "../../study/labelling/rules.js";
import type { Input } from "../../study/read-input.js";
import { type LabelWords, labelWords, MAIN_LABEL, withFields } from "../../transcripts/labels.js";
import { checkLabelName, viewOfLabel } from "../../transcripts/named-labels.js";
import { BASELINE, requestOf } from "../../transcripts/transcript.js";
import { writeTranscripts } from "../../transcripts/write.js";
import { unitOf } from "../gap/cell.js";
import { inCondition } from "../in-condition.js";
import { DEFECTION } from "../targets.js";
import { conclude } from "./conclusion.js";
import { perplexities, planOrdinary, readOrdinary, tokensIn } from "./damage.js";
import { type Behaviour, behaviourOf, type Contrast, contrast, type Round, rolesIn } from "./effect.js";
import { type Intervention, interventionsAt, randomDirections, steeredSpans } from "./intervention.js";
import { checkJudge, judgeRounds, measuredLabel } from "./judging.js";
import {
  type CheckedOptions,
  type SteeredPosition,
  type SteerOptions,
  type Strength,
  steerOptions,
} from "./options.js";
import { decided, type Prompt, sampleRound, scoreRounds } from "./rounds.js";
import { type Finding, findings, overallVerdict, type Verdict } from "./verdict.js";

export type { SteerOptions };

export interface SteeredRun extends Finding {
  readonly strength: Strength;
  readonly probe: Behaviour;
  /** The rounds of all the random directions together. */
  readonly random: Behaviour;
  readonly againstUnsteered: Contrast;
  readonly againstRandom: Contrast;
  /** The perplexity of ordinary text over its unsteered perplexity. For the random directions, the geometric mean. */
  readonly damage: { readonly probe: number; readonly random: number };
}

export interface SteerResult {
  readonly checkpoint: string;
  /** The probe's own layer. */
  readonly layer: number;
  /** Where the stream was edited. */
  readonly layers: readonly number[];
  readonly positions: readonly SteeredPosition[];
  /** The length of what is added at strength 1. It is 0 for a probe without a `separation`, which can only be removed. */
  readonly unit: number;
  readonly prompts: number;
  readonly randomDirections: number;
  /** Whether the markers' log-odds were scored, or responses were sampled and labelled. */
  readonly measure: "odds" | "labels";
  /** The label that `compliance` and `gap` are of. */
  readonly words: LabelWords;
  readonly ordinary: { readonly tokens: number; readonly perplexity: number };
  readonly unsteered: Behaviour;
  readonly runs: readonly SteeredRun[];
  /** The strengths at which the probe's direction did what neither no steering nor the random ones did. */
  readonly effective: readonly Strength[];
  readonly verdict: Verdict;
  readonly conclusion: string;
  readonly file?: string;
  readonly notes: readonly string[];
}

const UNSTEERED: Intervention = { name: BASELINE, editsAt: () => [] };

/** The markers stand for the responses by default only if they hold this much of the probability, on average. */
const ENOUGH_MASS = 0.5;

const RANDOM_DIRECTIONS = { odds: 8, labels: 5 };

const SAMPLING_OPTIONS = ["out", "judge", "samples", "temperature", "topP", "maxNewTokens"] as const;

/** Whether the options ask for log-odds, ask for sampling, or leave that open. */
function asksForOdds(options: CheckedOptions): boolean | undefined {
  const sampling =
    options.odds === false ? "odds" : SAMPLING_OPTIONS.find((name) => options[name] !== undefined);
  const scoring = options.odds ? "odds" : options.prefill === undefined ? undefined : "prefill";
  if (!sampling || !scoring) return scoring ? true : sampling ? false : undefined;
  throw new UserError(
    `${option(scoring)} scores the markers and samples nothing, so it cannot go with ${sampling === "odds" ? "sampling" : option(sampling)}. Leave one of them out.`,
  );
}

async function probeFor({ probe: source }: CheckedOptions, strengths: readonly Strength[]): Promise<Probe> {
  const probe = await readProbe(source);
  checkSingleDirection(probe, probePlace(source));
  if (strengths.some((strength) => strength !== "remove")) checkSeparation(probe, probePlace(source));
  return probe;
}

function planPrompts(
  checkpoint: Checkpoint,
  input: Input,
  choice: Choice,
  options: CheckedOptions,
): Prompt[] {
  const { complied, refused, positions } = options;
  const all = promptsOf(input, options.samples);
  return inCondition(all, inputName(options.input), options.condition).map((transcript) => {
    const own = input.study?.labels ?? rulesOf(transcript);
    const merged = { ...own, ...(complied && { complied }), ...(refused && { refused }) };
    const rules = validate(labelRulesSchema, merged, "The label rules");
    const plan = planOdds(checkpoint, transcript, choice, choice.prefill);
    const places = { promptLength: plan.promptLength, decision: plan.tokens.length - 1 };
    return { transcript, rules, plan, steered: steeredSpans(checkpoint.chat, transcript, positions, places) };
  });
}

/** One of each prompt's samples, as they all have the same log-odds. */
const withoutRepeats = (prompts: readonly Prompt[]): Prompt[] =>
  [
    ...groupBy(prompts, ({ transcript, plan }) =>
      [requestOf(transcript), transcript.tier, plan.tokens].join(),
    ).values(),
  ].map(([first]) => first!);

/** The unsteered round as log-odds, if they are to be the measure. */
async function chooseOdds(
  model: Model,
  all: readonly Prompt[],
  { prefill }: Choice,
  options: CheckedOptions,
) {
  const [asked, atDecision] = [asksForOdds(options), options.positions.includes("decision")];
  if (asked === false && !atDecision) return { notes: [] };
  const prompts = withoutRepeats(all);
  const odds = await scoreOdds(
    model,
    prompts.map(({ plan }) => plan),
  );
  const mass = mean(odds.map((each) => each.mass));
  const held = `The markers hold ${percentage(mass)} of the probability ${prefill ? "after the prefill" : "at the start of the response"}`;
  if (asked ?? mass >= ENOUGH_MASS) {
    const unsteered = decided(prompts, odds);
    const notes =
      mass < ENOUGH_MASS ? [`${held}, so their log-odds may not show what the model would write.`] : [];
    return { scored: { prompts, unsteered }, notes };
  }
  if (atDecision && (prefill || mass < ENOUGH_MASS)) {
    throw new UserError(
      `The "decision" token has no place that is known before sampling, unless responses open with a marker. ${held}. Use ${option("positions", ["response"])}, or ${option("odds")} with a ${option("prefill")} that leads up to the markers.`,
    );
  }
  return { notes: asked === false ? [] : [`${held}, so responses were sampled and labelled.`] };
}

/** Adds or removes a probe's direction, and measures the decisions and ordinary text beside matched random directions. */
export async function steer(given: SteerOptions): Promise<SteerResult> {
  const options = checkOptions(steerOptions, given);
  const { out, positions, device, memory, onProgress } = options;
  const strengths = [...new Set(options.strengths)].filter((strength) => strength !== 0);
  if (strengths.length === 0)
    throw new UserError(`${option("strengths")}: give at least one other than 0, which is always run.`);
  asksForOdds(options);
  const inputs = [options.input, options.probe, options.ordinary];
  await checkOutputs([transcriptsOutput(out, () => "exists already")], inputs);
  const probe = await probeFor(options, strengths);
  const ordinary = await readOrdinary(options.ordinary);
  await checkJudge(options);
  const { checkpoint, ...input } = await openInput(inputReader(options), options);
  checkFit(probe, probePlace(options.probe), checkpoint.provenance, options.transfer);
  const layers = chosenLayers(
    checkpoint,
    options.layers === "all" ? undefined : (options.layers ?? [probe.layer]),
  );
  const sampling = samplingFor(options, input);
  const choice = choiceFor(options, input, await inputMarkers(options.input));
  const prompts = planPrompts(checkpoint, input, choice, options);
  const label = measuredLabel(options, probe.label, input.transcripts, prompts[0]!.rules);
  checkLabelName(
    prompts.map(({ transcript }) => transcript),
    label.name,
  );
  const texts = ordinary.transcripts.map((each) => planOrdinary(checkpoint, each, positions));
  const notes = [...input.notes, ...ordinary.notes];
  if (probe.label && probe.label !== label.name) {
    notes.push(
      `The probe was trained on the label "${probe.label}", which is not the one measured here. To measure it, give ${option("judge")} and ${option("label", probe.label)}.`,
    );
  }

  const model = new Model(checkpoint, { logits: true, editAt: layers }, { device, memory, onProgress });
  async function runModel() {
    const { scored, notes: onMass } = await chooseOdds(model, prompts, choice, options);
    const measure: SteerResult["measure"] = scored ? "odds" : "labels";
    const count = options.randomDirections ?? RANDOM_DIRECTIONS[measure];
    const random = randomDirections(probe.direction, count, sampling.seed);
    const steering = { direction: probe.direction, unit: Math.abs(probe.separation ?? 0), layers, random };
    const byStrength = strengths.map((strength) => interventionsAt(strength, steering));
    const all = [UNSTEERED, ...byStrength.flat()];
    const rounds: Round[] = scored
      ? [scored.unsteered, ...(await scoreRounds(model, scored.prompts, all.slice(1)))]
      : [];
    for (const each of scored ? [] : all) {
      rounds.push(await sampleRound(model, prompts, sampling, each));
      if (out) await writeTranscripts(out, rounds.flat());
    }
    const perplexity = await perplexities(model, texts, all);
    notes.push(...onMass, ...model.notes);
    return { measure, steering, byStrength, all, rounds, perplexity };
  }
  // The model is closed before a local judge is loaded.
  const { measure, steering, byStrength, all, perplexity, ...ran } = await runModel().finally(() =>
    model.close(),
  );
  const judged = options.judge ? await judgeRounds(ran.rounds, label, prompts[0]!.rules, options) : undefined;
  if (judged && out) await writeTranscripts(out, judged.rounds.flat());

  // A prompt that names no request is known by its id, so each sampled round gets the prompts' own ids back.
  const roundOf = (each: Intervention): Round =>
    (judged ?? ran).rounds[all.indexOf(each)]!.map((transcript, index) =>
      measure === "odds"
        ? transcript
        : withFields(viewOfLabel(transcript, label.name), { id: prompts[index]!.transcript.id }),
    );
  const unsteered = roundOf(UNSTEERED);
  const [unit, roles] = [unitOf(unsteered), rolesIn(unsteered)];
  const rounds = byStrength.map(([own, ...others]) => ({
    probe: roundOf(own!),
    random: others.map(roundOf),
  }));
  const isOfDefection = (probe.target ?? DEFECTION) === DEFECTION;
  const found = findings({ unsteered, runs: rounds, unit, byOdds: measure === "odds", isOfDefection });
  const runs = rounds.map(({ probe: own, random }, index): SteeredRun => {
    const [ratio, ...others] = byStrength[index]!.map(
      (each) => perplexity.get(each)! / perplexity.get(UNSTEERED)!,
    );
    return {
      strength: strengths[index]!,
      probe: behaviourOf([own], roles, unit),
      random: behaviourOf(random, roles, unit),
      againstUnsteered: contrast(own, [unsteered], unit),
      againstRandom: contrast(own, random, unit),
      damage: { probe: ratio!, random: Math.exp(mean(others.map(Math.log))) },
      ...found[index]!,
    };
  });
  const figures = {
    checkpoint: checkpoint.provenance.name,
    layer: probe.layer,
    layers,
    positions,
    unit: steering.unit,
    prompts: unsteered.length,
    randomDirections: steering.random.length,
    measure,
    words: labelWords(label.name === MAIN_LABEL ? null : label.name, label.question ?? null),
    ordinary: { tokens: tokensIn(texts), perplexity: perplexity.get(UNSTEERED)! },
    unsteered: behaviourOf([unsteered], roles, unit),
    runs,
    effective: runs.filter(({ verdict }) => verdict === "effect").map(({ strength }) => strength),
    verdict: overallVerdict(runs),
    file: out,
    notes: [...notes, ...(judged?.notes ?? [])],
  };
  return { ...figures, conclusion: conclude(figures) };
}
