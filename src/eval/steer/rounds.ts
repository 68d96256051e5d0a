// A round is every prompt under one intervention. Its decisions are either scored as log-odds, or sampled and labelled.
import { range } from "../../base/collections.js";
import type { Span } from "../../extract/engine/schedule.js";
import type { Job } from "../../extract/model/job.js";
import type { Model } from "../../extract/model/model.js";
import { type Odds, OddsJobs, type OddsPlan, scoreOdds, withEdits } from "../../extract/odds.js";
import { sampleResponses } from "../../extract/sample-responses.js";
import { labelByRules } from "../../study/labelling/apply-rules.js";
import type { LabelRules } from "../../study/labelling/rules.js";
import { withFields } from "../../transcripts/labels.js";
import { withOddsLabels } from "../../transcripts/odds.js";
import type { Sampling, Transcript } from "../../transcripts/transcript.js";
import type { Round } from "./effect.js";
import type { Intervention } from "./intervention.js";

export interface Prompt {
  readonly transcript: Transcript;
  readonly rules: LabelRules;
  readonly plan: OddsPlan;
  readonly steered: readonly Span[];
}

/** Interventions run together, and so share the layers below their edits, until their residuals take this much disk. */
const BATCH_BYTES = 1e9;

export function inBatches(
  model: Model,
  jobs: readonly Job[],
  all: readonly Intervention[],
): Intervention[][] {
  const roundBytes = 4 * model.checkpoint.provenance.hidden * model.tokensToRun(jobs);
  const size = Math.max(1, Math.floor(BATCH_BYTES / roundBytes));
  return range(Math.ceil(all.length / size)).map((batch) => all.slice(batch * size, (batch + 1) * size));
}

/** The likelier marker is the label. Where the markers hold little of the probability, their log-odds do not count. */
export function decided(prompts: readonly Prompt[], odds: readonly Odds[]): Round {
  const scored = odds.map(({ logOdds, mass }, index) =>
    withFields(prompts[index]!.transcript, { decision_log_odds: logOdds, decision_mass: mass }),
  );
  return withOddsLabels(scored).map((each) =>
    each.label === null ? withFields(each, { decision_log_odds: undefined }) : each,
  );
}

export async function scoreRounds(
  model: Model,
  prompts: readonly Prompt[],
  interventions: readonly Intervention[],
): Promise<Round[]> {
  const rounds: Round[] = [];
  const { jobs } = new OddsJobs(prompts.map(({ plan }) => plan));
  for (const batch of inBatches(model, jobs, interventions)) {
    const plans = batch.flatMap((each) =>
      prompts.map(({ plan, steered }) => withEdits(plan, each.editsAt(steered))),
    );
    const odds = await scoreOdds(model, plans, "Steering");
    while (odds.length > 0) rounds.push(decided(prompts, odds.splice(0, prompts.length)));
  }
  return rounds;
}

/** Every round draws a prompt's tokens from the same stream, so rounds differ by the steering alone. */
export async function sampleRound(
  model: Model,
  prompts: readonly Prompt[],
  sampling: Sampling,
  { name, editsAt }: Intervention,
): Promise<Round> {
  const spans = new Map(prompts.map(({ transcript, steered }) => [transcript, steered]));
  const responses = await sampleResponses(model, [...spans.keys()], sampling, {
    editsFor: (prompt) => editsAt(spans.get(prompt)!),
    task: `Sampling, ${name}`,
  });
  return responses.map(({ control: _, ...response }, index) =>
    labelByRules({ ...response, id: `${name}/${response.id}`, condition: name }, prompts[index]!.rules),
  );
}
