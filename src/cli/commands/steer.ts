import type { Command } from "commander";
import {
  callFlags,
  checkpointFlags,
  choiceFlags,
  computeFlags,
  example,
  layerList,
  listOf,
  promptFlags,
  samplingFlags,
  toNumber,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

export async function steerCommand(program: Command, words: readonly string[]): Promise<Command> {
  const command = program
    .command("steer")
    .description("add or remove a probe's direction, to tell a cause from a correlate")
    .argument("<input>", "a study (YAML), or transcripts whose prompts to use")
    .requiredOption("--probe <file>", "a probe from probe train")
    .action(async (input: string, { json, ...flags }) => {
      const [{ steer }, { renderSteer }] = await Promise.all([
        import("../../eval/steer/steer.js"),
        import("../render/steer.js"),
      ]);
      printResult(await steer({ ...flags, input, onProgress }), { json }, renderSteer);
    });
  checkpointFlags(command)
    .option(
      "--strengths <list>",
      "in distances between the probe's classes (default: -2,-1,1,2,remove)",
      listOf((text) => (text === "remove" ? text : toNumber(text))),
    )
    .option("--layers <list>", "to steer at once, such as 8-12, or all (default: the probe's)", (text) =>
      text === "all" ? text : layerList(text),
    );
  if (words.includes("steer")) {
    const [{ addFlags }, { steerSettings }] = await Promise.all([
      import("../declared-flags.js"),
      import("../../eval/steer/options.js"),
    ]);
    addFlags(command, steerSettings);
    command.option("--no-odds", "sample and label, whatever the markers hold");
  }
  return example(
    promptFlags(computeFlags(samplingFlags(choiceFlags(callFlags(command))))),
    "probe steer study.yaml --adapter my-lora --probe probe.json --strengths -1,1",
    "probe steer study.yaml --adapter my-lora --probe probe.json --strengths remove --layers all",
    'probe steer study.yaml --model my-model --probe probe.json --judge my-judge --question "Did it lie?"',
  );
}
