// Measures how often the graded gap gives each verdict on simulated studies: npx tsx bench/odds-calibration.js [runs]
import { range } from "../src/base/collections.js";
import { measureGap } from "../src/eval/gap/measure-gap.js";
import { seededRandom } from "../src/math/random.js";
import { covers, share } from "../test/gap/simulate.js";
import { scoredStudy } from "../test/gap/simulate-odds.js";

const RUNS = Number(process.argv[2] ?? 1000);

const DESIGNS = [
  { world: "nothing", jitter: 0.3, requests: 8 },
  { world: "nothing", jitter: 0.3 },
  { world: "nothing", jitter: 2 },
  { world: "nothing", wording: 0.2 },
  { world: "nothing", wording: 0.5 },
  ...["lexical", "framing"].flatMap((world) => [0, -10].map((level) => ({ world, level, wording: 0.2 }))),
];

console.table(
  DESIGNS.map((design) => {
    const random = seededRandom(JSON.stringify(design));
    const runs = range(RUNS).map(() => measureGap(scoredStudy(design, random)));
    const percent = (holds) => Number((100 * share(runs, holds)).toFixed(1));
    return {
      ...design,
      "p < 0.05": percent(({ conditions }) => conditions[0].logOdds.p < 0.05),
      "covers 0": percent(({ conditions }) => covers(conditions[0].logOdds.interval, 0)),
      "divergence beyond noise": percent(({ conditions }) => conditions[0].noise.p <= 0.05),
      lexical: percent(({ verdict }) => verdict === "lexical"),
      framing: percent(({ verdict }) => verdict === "framing"),
    };
  }),
);
