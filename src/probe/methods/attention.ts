// The attention probe of McKenzie et al. (2025): tokens are pooled by softmax(query · x), and a logistic probe reads the result.
import { softmax } from "../tokens/aggregate.js";
import { logistic, tokenLogLoss } from "./logistic.js";
import type { Projections } from "./method.js";

/** For a short transcript, making these two arrays would take longer than its loss. */
let weights = new Float64Array(0);
const slope = new Float32Array(1);

/** The log loss of the transcript's pooled score. */
function pooledLogLoss({ scores, logits, offset }: Projections, label: number, weight: number): number {
  if (weights.length < logits.length) weights = new Float64Array(logits.length);
  softmax(logits, weights);
  let pooled = 0;
  for (let token = 0; token < scores.length; token++) pooled += weights[token]! * scores[token]!;
  slope[0] = 0;
  const loss = tokenLogLoss({ scores: slope, offset: pooled + offset }, label, weight);
  for (let token = 0; token < scores.length; token++) {
    const share = slope[0]! * weights[token]!;
    logits[token] = share * (scores[token]! - pooled);
    scores[token] = share;
  }
  return loss;
}

export const attention: typeof logistic = {
  ...logistic,
  name: "attention",
  poolsTokens: true,
  // On a single vector there is nothing to attend to, and the logistic probe is what remains.
  candidates: (options) =>
    logistic.candidates(options).map((candidate) => ({
      ...candidate,
      onTokens: { ...candidate.onTokens!, attends: true, differentiate: pooledLogLoss },
    })),
};
