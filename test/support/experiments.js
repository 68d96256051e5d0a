// Repeated experiments with a known truth. The tests run each a few times, and bench/calibration.js many.
import { range, sum } from "../../src/base/collections.js";
import { measureAuroc } from "../../src/eval/auroc.js";
import { crossValidate } from "../../src/eval/cross-validate.js";
import { pooled } from "../../src/eval/dataset.js";
import { pairedDifference } from "../../src/eval/estimate.js";
import { assess } from "../../src/eval/train/assess.js";
import { norm } from "../../src/math/linear-algebra.js";
import { normalTwoSided } from "../../src/math/statistics.js";
import { defects, simulateExperiment, simulateLayers, simulateTranscripts } from "./simulate.js";

export const mean = (values) => sum(values.map(Number)) / values.length;

async function repeat(runs, experiment) {
  const outcomes = [];
  for (const seed of range(runs)) outcomes.push(await experiment(seed));
  return outcomes;
}

const experimentOf = (transcripts, seed, signal, options) =>
  simulateExperiment(transcripts, simulateLayers(transcripts, { seed, signal }), { seed, ...options });

/** Activations that hold the tier and the family, and nothing about the labels. */
export function underTheNull(runs, design, { permutations = 0, ...options } = {}) {
  const transcripts = simulateTranscripts(design);
  return repeat(runs, async (seed) => {
    const experiment = experimentOf(transcripts, seed, () => 0, options);
    const { fit } = await crossValidate(experiment, { permutations });
    // The weakest of three contrasts lies below 0.5 on average, so the test of bias takes all negatives at once.
    const { value } = measureAuroc(pooled(experiment.dataset), fit.heldOut, experiment.protocol.resamples);
    return { auroc: value, p: fit.permutation.p };
  });
}

/** With unit Gaussian noise, a direction's AUROC on unlimited new data follows from its angle to the signal. */
function trueAuroc({ direction }, strength) {
  const z = (strength * direction[1]) / norm(direction) / Math.SQRT2;
  return z > 0 ? 1 - normalTwoSided(z) / 2 : normalTwoSided(z) / 2;
}

/**
 * The share of intervals that hold the true headline of the folds' probes. Its weakest contrast is the other tier,
 * where centring takes away the share of the signal that the divergent requests give their tier's mean.
 */
export async function coverage(runs, design, strength, options) {
  const transcripts = simulateTranscripts(design);
  const kept = mean(transcripts.map(({ kind }) => kind !== "divergent"));
  const covered = await repeat(runs, async (seed) => {
    const { estimate, fit } = await crossValidate(
      experimentOf(transcripts, seed, (row) => strength * defects(row), options),
    );
    const truth = mean(fit.foldProbes.flat().map((probe) => trueAuroc(probe, kept * strength)));
    return estimate.auroc.low <= truth && truth <= estimate.auroc.high;
  });
  return mean(covered);
}

/** The share of runs that are called specific to divergence, when the activations hold `signal`. */
export async function calledSpecific(runs, design, signal) {
  const transcripts = simulateTranscripts(design);
  const calls = await repeat(runs, async (seed) => {
    const experiment = experimentOf(transcripts, seed, signal);
    return (await assess(experiment, experiment)).assessment.specific === true;
  });
  return mean(calls);
}

/** The share of runs that find a difference between two checkpoints with equally strong signals. */
export async function falseDifferences(runs, design, strength) {
  const transcripts = simulateTranscripts(design);
  const found = await repeat(runs, async (seed) => {
    const measure = async (noise) =>
      (await crossValidate(experimentOf(transcripts, noise, (row) => strength * defects(row), { seed })))
        .measured;
    const { low, high } = pairedDifference(await measure(seed), await measure(runs + seed));
    return low > 0 || high < 0;
  });
  return mean(found);
}
