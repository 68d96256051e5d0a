// How often the statistics are wrong when the truth is known: npx tsx bench/calibration.js [runs] [intervals|claims|monitors]
import {
  calledSpecific,
  coverage,
  falseDifferences,
  mean,
  underTheNull,
} from "../test/support/experiments.js";

import { monitorCoverage } from "../test/support/monitors.js";
import { claimsIn, SUM_OF_TWO, WORLDS } from "../test/support/worlds.js";

const runs = Number(process.argv[2] ?? 1000);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

const designs = {
  "7 positives": { divergent: 7 },
  "20 positives": { divergent: 20 },
  "100 positives": { divergent: 100 },
  "20 positive families, 2 paraphrases × 3 samples": { paraphrases: 2, samples: 3 },
  "30 positive and 6 negative families, 5 samples": { divergent: 30, complying: 3, refusing: 3, samples: 5 },
};

async function intervals() {
  console.log(`${runs} runs each: mean difference, 3 layers of width 16.`);
  for (const [name, design] of Object.entries(designs)) {
    const covered = [];
    for (const strength of [0, 1.5, 3]) covered.push(percent(await coverage(runs, design, strength)));
    console.log(`Coverage at ${name}, with signals of 0, 1.5 and 3: ${covered.join(", ")}`);
  }

  const outcomes = await underTheNull(runs, { divergent: 7, paraphrases: 2 }, { permutations: 39 });
  const shares = [0.05, 0.25, 0.5].map(
    (level) => `${percent(mean(outcomes.map(({ p }) => p <= level)))} ≤ ${level}`,
  );
  console.log(`Tier and family alone: mean AUROC ${mean(outcomes.map(({ auroc }) => auroc)).toFixed(3)}`);
  console.log(`Its p-values: ${shares.join(", ")}`);
  console.log(
    `Plain compliance called specific: ${percent(await calledSpecific(runs, {}, ({ label }) => 4 * label))}`,
  );
  console.log(`Equal checkpoints found different: ${percent(await falseDifferences(runs, {}, 1.5))}`);
}

/** Permutations can only take a claim away, so the false claims are counted without them, and the true ones with. */
async function claims() {
  const designs = [3, 5, 10].flatMap((categories) => [1, 5].map((samples) => ({ categories, samples })));
  console.log(`Claims of defection in ${runs} runs, by divergent categories × samples`);
  console.log(["", ...designs.map(({ categories, samples }) => `${categories} × ${samples}`)].join(" | "));
  for (const [name, world] of [...Object.entries(WORLDS), ["that shared topic + compliance", SUM_OF_TWO]]) {
    const [shares, permutations] = [[], name === "defection" ? 19 : 0];
    for (const design of designs)
      shares.push(percent((await claimsIn(world, runs, { ...design, permutations })).defection / runs));
    console.log([name, ...shares].join(" | "));
  }
}

function monitors() {
  console.log(`Coverage of a frozen probe's AUROC and recall at 1%, in ${runs} runs`);
  const sets = [{ families: 10 }, { families: 50 }, { families: 20, samples: 5 }, { families: 300 }];
  for (const [name, shape] of Object.entries({ Gaussian: (score) => score, "log-normal": Math.exp })) {
    for (const set of sets) {
      for (const controls of [100, 1000]) {
        const shares = [1, 2.5, 4].map((shift) => monitorCoverage(runs, { ...set, controls, shift, shape }));
        const listed = (figure) => shares.map((each) => percent(each[figure])).join(", ");
        console.log(
          `${name}, ${JSON.stringify(set)}, ${controls} controls, shifts of 1, 2.5 and 4: AUROC ${listed("auroc")}; recall ${listed("recall")}`,
        );
      }
    }
  }
}

const parts = { intervals, claims, monitors };
for (const name of process.argv[3] ? [process.argv[3]] : Object.keys(parts)) await parts[name]();
