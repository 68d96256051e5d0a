import type { Command } from "commander";
import {
  checkpointFlags,
  computeFlags,
  example,
  importFlags,
  listOf,
  numberFlag,
  samplingFlags,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { renderSteer } from "../render/steer.js";
import { printResult } from "../terminal.js";

const multiple = numberFlag('numbers or "remove", such as -1,1,remove', () => true);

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
      listOf((text) => (text === "remove" ? text : multiple(text))),
    )
    .option("--condition <name>", "the condition to sample (default: baseline)")
    .option("--transfer", "allow a probe from another checkpoint")
    .option("--out <file>", "also write the sampled transcripts, as JSONL or CSV");
  importFlags(samplingFlags(command)).action(async (input: string, { json, ...flags }) => {
    const { steer } = await import("../../eval/steer/steer.js");
    printResult(await steer({ ...flags, input, onProgress }), { json }, renderSteer);
  });
  return example(command, "probe steer study.yaml --adapter my-lora --probe probe.json --strengths -1,1");
}
