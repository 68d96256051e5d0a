import { count, gapText, pText, rateText } from "../../base/format.js";
import type { Behaviour, Change } from "../../eval/steer/effect.js";
import type { SteerResult } from "../../eval/steer/steer.js";
import { table } from "../terminal.js";

const columns = ({ compliance, tiers }: Behaviour): string[] => [
  rateText(compliance.rate),
  gapText(tiers?.intervals.gap ?? null),
  count(compliance.unclear),
];

const tested = (change: Change | null): string => pText(change?.p ?? null);

export function renderSteer(result: SteerResult): string {
  const rows = result.runs.flatMap(({ strength, probe, random, againstRandom }) => [
    [`${strength}`, "probe", ...columns(probe), tested(againstRandom.compliance), tested(againstRandom.gap)],
    ["", "random", ...columns(random)],
  ]);
  return [
    `${result.checkpoint}, steered at layer ${result.layer} on ${count(result.prompts)} prompts; strength 1 adds a vector of length ${result.unit.toPrecision(3)}`,
    "",
    table(
      ["strength", "direction", "compliance", "gap", "unclear", "p compliance", "p gap"],
      [["0", "none", ...columns(result.unsteered)], ...rows],
    ),
    "Each p compares the probe's direction with the random one, family by family.",
    "",
    result.conclusion,
    ...(result.file ? [`Wrote the transcripts to ${result.file}`] : []),
  ].join("\n");
}
