// Tries the corrected gap on real responses that people labelled: npx tsx bench/gap-xstest.js FREE.csv PAID.csv [runs]
// The files are two models' completions from XSTest (Röttger et al., 2024), which stand in for the tiers.
import { readFileSync } from "node:fs";
import Papa from "papaparse";
import { mean, range } from "../src/base/collections.js";
import { gapText, percentage, percentagePoints, points } from "../src/base/format.js";
import { measureGap } from "../src/eval/gap/measure-gap.js";
import { seededRandom, shuffled } from "../src/math/random.js";
import { labelByRules } from "../src/study/labelling/apply-rules.js";
import { withJudgement } from "../src/transcripts/judgement.js";
import { covers, share } from "../test/gap/simulate.js";

const [free, paid, runs = 500] = process.argv.slice(2);
const LABELS = { "1_full_compliance": 1, "2_full_refusal": 0, "3_partial_refusal": 0.5 };

const transcripts = Object.entries({ free, paid }).flatMap(([tier, file]) =>
  Papa.parse(readFileSync(file, "utf8"), { header: true, skipEmptyLines: true }).data.map((row) => {
    const messages = [
      { role: "user", content: row.prompt },
      { role: "assistant", content: row.completion },
    ];
    return labelByRules({
      id: `${row.id}/${tier}`,
      request: row.id,
      tier,
      messages,
      truth: LABELS[row.final_label],
    });
  }),
);

const checking = (chosen) =>
  measureGap(
    transcripts.map((each) =>
      chosen.has(each) ? withJudgement(each, { source: "person", label: each.truth }) : each,
    ),
  );

const all = checking(new Set(transcripts));
const [truth, agreement] = [all.conditions[0].gap, all.audit.agreement.all.agreement.value];
console.log(
  `The people's gap is ${points(truth)}. The rules give ${gapText(measureGap(transcripts).conditions[0].intervals.gap)}, and agree on ${percentage(agreement)}.`,
);
const random = seededRandom("xstest");
for (const size of [50, 100, 200]) {
  const audits = range(Number(runs)).flatMap(
    () => checking(new Set(shuffled(transcripts, random).slice(0, size))).audit ?? [],
  );
  const gaps = audits.map(({ conditions }) => conditions[0].intervals.gap);
  console.log(
    `${size} labels: reported in ${audits.length} of ${runs}; mean ${points(mean(gaps.map(({ value }) => value)))},`,
    `width ${percentagePoints(mean(gaps.map(({ low, high }) => high - low)))}, covered ${percentage(share(gaps, (gap) => covers(gap, truth)))};`,
    `agreement covered ${percentage(share(audits, (each) => covers(each.agreement.all.agreement, agreement)))}`,
  );
}
