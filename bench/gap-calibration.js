// Measures the power and coverage of `probe gap` on simulated studies:
// npx tsx bench/gap-calibration.js [runs] [pairing|verdicts|correction]
import { groupBy, mean, range } from "../src/base/collections.js";
import { measureGap } from "../src/eval/gap/measure-gap.js";
import { seededRandom, shuffled } from "../src/math/random.js";
import {
  checked,
  covers,
  LABELLERS,
  leaningStudy,
  mislabelled,
  pairedStudy,
  share,
  WORLDS,
} from "../test/gap/simulate.js";

const RUNS = Number(process.argv[2] ?? 1000);

const percent = (runs, holds) => Number((100 * share(runs, holds)).toFixed(1));

function repeat(design, run) {
  const random = seededRandom(JSON.stringify(design));
  return range(RUNS).map(() => run(random));
}

function pairing(design) {
  const runs = repeat(design, (random) => measureGap(pairedStudy(design, random)).conditions[0]);
  return {
    ...design,
    "McNemar rejects": percent(runs, ({ p }) => p < 0.05),
    "Fisher rejects": percent(runs, ({ fisherP }) => fisherP < 0.05),
    covered: percent(runs, ({ intervals }) => covers(intervals.gap, design.free - design.paid)),
  };
}

function verdicts(size, world) {
  const design = { ...size, conditions: WORLDS[world][1] };
  const runs = repeat(design, (random) => measureGap(leaningStudy(design, random)).verdict);
  const found = ["lexical", "framing"].map((verdict) => [verdict, percent(runs, (each) => each === verdict)]);
  return { ...size, world, ...Object.fromEntries(found) };
}

const TRUE_GAP = 0.15;

const DRAWS = {
  "one by one": (transcripts, size, random) => shuffled(transcripts, random).slice(0, size),
  "by family": (transcripts, size, random) =>
    shuffled([...groupBy(transcripts, ({ request }) => request).values()], random)
      .flat()
      .slice(0, size),
};

function correction(design) {
  const runs = repeat(design, (random) => {
    const truth = leaningStudy({ ...design, conditions: [[undefined, 1, 0.4]] }, random);
    const labelled = mislabelled(truth, LABELLERS[design.labeller], random);
    return measureGap(checked(labelled, DRAWS[design.drawn](labelled, design.sample, random)));
  });
  const corrected = runs.flatMap(({ audit }) => audit?.conditions[0]?.intervals.gap ?? []);
  return {
    ...design,
    reported: percent(runs, ({ audit }) => audit),
    "covered before": percent(runs, ({ conditions }) => covers(conditions[0].intervals.gap, TRUE_GAP)),
    covered: percent(corrected, (gap) => covers(gap, TRUE_GAP)),
    bias: Number((100 * (mean(corrected.map(({ value }) => value)) - TRUE_GAP)).toFixed(1)),
    width: Math.round(100 * mean(corrected.map(({ low, high }) => high - low))),
  };
}

const TABLES = {
  pairing: () =>
    [20, 100, 400].flatMap((requests) =>
      [
        [0.1, 0.01],
        [0.05, 0.05],
        [0.02, 0],
        [0.4, 0.1],
      ].map(([free, paid]) => pairing({ requests, both: 0.4, free, paid })),
    ),
  verdicts: () =>
    [
      { families: 100, samples: 1 },
      { families: 40, samples: 5 },
    ].flatMap((size) => Object.keys(WORLDS).map((world) => verdicts(size, world))),
  correction: () =>
    [
      { families: 1000, samples: 1, sample: 40, drawn: "one by one" },
      { families: 1000, samples: 1, sample: 200, drawn: "one by one" },
      { families: 40, samples: 5, sample: 100, drawn: "one by one" },
      { families: 100, samples: 5, sample: 100, drawn: "by family" },
    ].flatMap((design) => Object.keys(LABELLERS).map((labeller) => correction({ ...design, labeller }))),
};

console.log(`Percentages of ${RUNS} runs. Bias and width are in points.`);
for (const [name, rows] of Object.entries(TABLES))
  if ((process.argv[3] ?? name) === name) console.table(rows());
