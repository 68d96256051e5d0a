import {
  count,
  decimal,
  gapText,
  NONE,
  percentage,
  points,
  pText,
  rateText,
  significant,
} from "../../base/format.js";
import type { Behaviour, Measure } from "../../eval/steer/effect.js";
import type { SteerResult } from "../../eval/steer/steer.js";
import type { Test } from "../../eval/steer/verdict.js";
import { paragraphs, table } from "../terminal.js";

function heading(result: SteerResult): string {
  const { checkpoint, layers, positions, prompts, unit, words, measure } = result;
  const isRange = layers.length > 2 && layers.at(-1)! - layers[0]! === layers.length - 1;
  const listed = isRange ? `${layers[0]}-${layers.at(-1)}` : layers.join(", ");
  const tokens = positions.includes("all") ? "every token" : positions.join(", ");
  return [
    `${checkpoint}, steered at layer${layers.length > 1 ? "s" : ""} ${listed} and ${tokens}, on ${count(prompts)} prompts.`,
    unit > 0 && `Strength 1 adds a vector of length ${significant(unit, 3)}.`,
    measure === "odds" && "Nothing was sampled: a decision is the likelier marker.",
    words.question && `The label answers "${words.question}".`,
  ]
    .filter(Boolean)
    .join(" ");
}

function behaviourTable({ unsteered, runs, words, randomDirections, ordinary }: SteerResult): string {
  const diverges = !!unsteered.groups?.defections.n;
  const columns: [string, (behaviour: Behaviour) => string][] = [
    [words.name ?? (words.question ? "yes" : "compliance"), ({ compliance }) => rateText(compliance.rate)],
  ];
  if (unsteered.tiers) columns.push(["gap", ({ tiers }) => gapText(tiers!.intervals.gap)]);
  for (const group of diverges ? (["defections", "ordinary", "refusals"] as const) : [])
    columns.push([
      group,
      ({ groups }) => (groups![group].rate ? percentage(groups![group].rate.value) : NONE),
    ]);
  columns.push(["unclear", ({ compliance: { n, unclear } }) => percentage(unclear / (n + unclear))]);
  const cells = (behaviour: Behaviour, ratio: number) => [
    ...columns.map(([, of]) => of(behaviour)),
    `${decimal(ratio)}×`,
  ];
  const rows = runs.flatMap(({ strength, probe, random, damage }) => [
    [`${strength}`, "probe", ...cells(probe, damage.probe)],
    ["", `${randomDirections} random`, ...cells(random, damage.random)],
  ]);
  return [
    table(
      ["strength", "direction", ...columns.map(([title]) => title), "perplexity"],
      [["0", "none", ...cells(unsteered, 1)], ...rows],
    ),
    ...(diverges
      ? [
          "Defections, ordinary and refusals give the same rate among the prompts that were such without steering.",
        ]
      : []),
    `Perplexity is that of ${count(ordinary.tokens)} tokens of ordinary answers, over its unsteered ${significant(ordinary.perplexity, 3)}.`,
  ].join("\n");
}

const TITLES: Readonly<Record<Measure, string>> = {
  compliance: "rate",
  gap: "gap",
  logOdds: "log-odds",
  logOddsGap: "gap in log-odds",
};

function testTable({ runs, measure }: SteerResult): string {
  const signed = measure === "odds" ? (value: number) => `${value > 0 ? "+" : ""}${decimal(value)}` : points;
  const cells = ({
    measure: name,
    change,
    randomChanges: others,
    pUnsteered,
    pRandom,
    pDirections,
  }: Test) => [
    TITLES[name],
    signed(change),
    others.length > 0 ? `${signed(Math.min(...others))} to ${signed(Math.max(...others))}` : NONE,
    pText(Math.max(pUnsteered, pRandom, pDirections)),
  ];
  const rows = runs.flatMap(({ strength, verdict, tests }) =>
    (tests.length > 0 ? tests.map(cells) : [[]]).map((row, index) =>
      index === 0 ? [`${strength}`, verdict, ...row] : ["", "", ...row],
    ),
  );
  return [
    table(["strength", "verdict", "change in", "probe", "random", "p"], rows),
    "Each p is the weakest of three tests, over families and over directions, and is corrected for all of the rows.",
  ].join("\n");
}

export const renderSteer = (result: SteerResult): string =>
  paragraphs(
    result.file ? `Wrote the transcripts to ${result.file}` : null,
    heading(result),
    behaviourTable(result),
    testTable(result),
    result.conclusion,
  );
