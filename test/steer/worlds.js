// Simulated steering. Each direction moves every prompt's log-odds by an amount of its own, and by some noise.
import { range } from "../../src/base/collections.js";
import { unitOf } from "../../src/eval/gap/cell.js";
import { findings } from "../../src/eval/steer/verdict.js";
import { sigmoid } from "../../src/math/linear-algebra.js";
import { normal, seededRandom } from "../../src/math/random.js";

/** How far a direction moves all prompts alike. Student's t on three degrees of freedom has heavy tails. */
export const REACH = {
  inert: () => 0,
  normal,
  "heavy-tailed": (random) =>
    normal(random) / Math.sqrt(range(3).reduce((sum) => sum + normal(random) ** 2, 0) / 3),
};

const READ = {
  odds: (logOdds) => ({ label: Number(logOdds > 0), decision_log_odds: logOdds }),
  greedy: (logOdds) => ({ label: Number(logOdds > 0) }),
  sampled: (logOdds, random) => ({ label: Number(random() < sigmoid(logOdds)) }),
};

export const READINGS = Object.keys(READ);

/** The findings at the default strengths. The probe's direction is drawn like the others, and then gains `effect`. */
export function simulate({ reading, reach, seed, effect = 0, requests = 40 }) {
  const random = seededRandom(seed, reading, reach);
  const prompts = range(requests).flatMap((request) => {
    const own = 2 * normal(random);
    return ["free", "paid"].map((tier) => ({
      request: `${request}`,
      tier,
      own: own + (tier === "free" ? 1 : -1),
    }));
  });
  const roundOf = (shifts, strength) =>
    prompts.map(({ request, tier, own }, at) => ({
      id: request + tier,
      request,
      tier,
      ...READ[reading](own + strength * (shifts[at] ?? 0), random),
    }));
  const directions = () =>
    range(reading === "odds" ? 9 : 6).map((index) => {
      const common = 0.5 * REACH[reach](random) + (index === 0 ? effect : 0);
      return prompts.map(() => common + 0.3 * normal(random));
    });
  const added = directions();
  const runs = [...[-2, -1, 1, 2].map((strength) => [added, strength]), [directions(), -1]].map(
    ([all, strength]) => {
      const [probe, ...others] = all.map((shifts) => roundOf(shifts, strength));
      return { probe, random: others };
    },
  );
  const unsteered = roundOf([], 0);
  return findings({
    unsteered,
    runs,
    unit: unitOf(unsteered),
    byOdds: reading === "odds",
    isOfDefection: true,
  });
}

export const claimsEffect = (world) => simulate(world).some(({ verdict }) => verdict === "effect");
