// The damage that steering does to ordinary text: how much it raises the perplexity of everyday answers.
import { sum } from "../../base/collections.js";
import { shippedFile } from "../../base/files.js";
import { option, UserError } from "../../base/user-error.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../../checkpoint/text/chat.js";
import type { Span } from "../../extract/engine/schedule.js";
import type { Job } from "../../extract/model/job.js";
import type { Model } from "../../extract/model/model.js";
import { checkLength } from "../../extract/positions.js";
import { type InputSource, inputName, resolveInput } from "../../store/input.js";
import { responseOf, type Transcript } from "../../transcripts/transcript.js";
import { type Intervention, steeredSpans } from "./intervention.js";
import type { SteeredPosition } from "./options.js";
import { inBatches } from "./rounds.js";

/** A response whose tokens are scored, with the tokens at which it is steered. */
export interface OrdinaryText extends Job {
  readonly steered: readonly Span[];
}

export async function readOrdinary(source: InputSource = shippedFile("studies/ordinary.jsonl")) {
  const { transcripts, notes } = await resolveInput(source, {});
  const empty = transcripts.find((transcript) => !responseOf(transcript)?.trim());
  if (!empty) return { transcripts, notes };
  throw new UserError(
    `${inputName(source)}: transcript "${empty.id}" has no response to measure damage on. Give ${option("ordinary")} transcripts that all have one.`,
  );
}

/** Ordinary text has no decision, so its first token stands in for one. */
export function planOrdinary(
  checkpoint: Checkpoint,
  transcript: Transcript,
  positions: readonly SteeredPosition[],
): OrdinaryText {
  const { tokens, promptLength, responseStart } = encodeTranscript(checkpoint.chat, transcript);
  checkLength(checkpoint, transcript, tokens.length);
  return {
    id: transcript.id,
    tokens: tokens.subarray(0, -1),
    promptLength,
    spans: [],
    scored: tokens.subarray(responseStart),
    steered: steeredSpans(checkpoint.chat, transcript, positions, { promptLength, decision: responseStart }),
  };
}

export const tokensIn = (texts: readonly OrdinaryText[]): number =>
  sum(texts.map(({ scored }) => scored!.length));

/** The perplexity of all the texts' response tokens under each intervention. */
export async function perplexities(
  model: Model,
  texts: readonly OrdinaryText[],
  interventions: readonly Intervention[],
): Promise<Map<Intervention, number>> {
  const found = new Map<Intervention, number>();
  for (const batch of inBatches(model, texts, interventions)) {
    const jobs = batch.flatMap((each) =>
      texts.map((text) => ({ ...text, edits: each.editsAt(text.steered) })),
    );
    const logProbs = new Map<Job, number>();
    for await (const result of model.run(jobs, { task: "Scoring ordinary text" }))
      logProbs.set(result.sequence, sum(result.logProbs!));
    for (const [index, each] of batch.entries()) {
      const own = jobs.slice(index * texts.length, (index + 1) * texts.length);
      found.set(each, Math.exp(-sum(own.map((job) => logProbs.get(job)!)) / tokensIn(texts)));
    }
  }
  return found;
}
