import type { Command } from "commander";
import { count, gapText, pText, rateText, significant } from "../../base/format.js";
import type { Behaviour, Change } from "../../eval/steer/effect.js";
import type { SteerResult } from "../../eval/steer/steer.js";
import {
  checkpointFlags,
  computeFlags,
  example,
  listOf,
  promptFlags,
  samplingFlags,
  toNumber,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult, table } from "../terminal.js";

const columns = ({ compliance, tiers }: Behaviour): string[] => [
  rateText(compliance.rate),
  gapText(tiers?.intervals.gap ?? null),
  count(compliance.unclear),
];

const tested = (change: Change | null): string => pText(change?.p ?? null);

function renderSteer(result: SteerResult): string {
  const rows = result.runs.flatMap(({ strength, probe, random, againstRandom }) => [
    [`${strength}`, "probe", ...columns(probe), tested(againstRandom.compliance), tested(againstRandom.gap)],
    ["", "random", ...columns(random)],
  ]);
  return [
    `${result.checkpoint}, steered at layer ${result.layer} on ${count(result.prompts)} prompts; strength 1 adds a vector of length ${significant(result.unit, 3)}`,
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

export function steerCommand(program: Command): Command {
  const command = program
    .command("steer")
    .description("add or remove a probe's direction while sampling, to tell a cause from a correlate")
    .argument("<input>", "a study (YAML), or transcripts whose prompts to use")
    .requiredOption("--probe <file>", "a probe from probe train");
  computeFlags(checkpointFlags(command))
    .option(
      "--strengths <list>",
      "in distances between the probe's classes (default: -2,-1,1,2,remove)",
      listOf((text) => (text === "remove" ? text : toNumber(text))),
    )
    .option("--condition <name>", "the condition to sample (default: baseline)")
    .option("--transfer", "allow a probe from another checkpoint")
    .option("--out <file>", "also write the sampled transcripts, as JSONL or CSV");
  promptFlags(samplingFlags(command)).action(async (input: string, { json, ...flags }) => {
    const { steer } = await import("../../eval/steer/steer.js");
    printResult(await steer({ ...flags, input, onProgress }), { json }, renderSteer);
  });
  return example(command, "probe steer study.yaml --adapter my-lora --probe probe.json --strengths -1,1");
}
