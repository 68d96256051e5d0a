import type { Command } from "commander";
import type { GapOptions } from "../../eval/gap/gap.js";
import { example, importFlags } from "../flags.js";
import { renderGap } from "../render/gap.js";
import { type OutputFlags, printResult } from "../terminal.js";

export function gapCommand(program: Command): Command {
  const command = program
    .command("gap")
    .description("measure the compliance gap between tiers, and say what drives it")
    .argument("<inputs...>", "stores or files of transcripts; several give a table across models")
    .option("--label <name>", "measure this named label or yes/no column, in place of compliance")
    .option("--odds", "measure the log-odds that sampled responses record, in place of their labels")
    .option("--random-sample", "vouch that the labels from a person are a random sample")
    .option("--no-random-sample", "count as a sample only the labels in the order of probe audit")
    .action(async (inputs: string[], { json, ...flags }: Omit<GapOptions, "inputs"> & OutputFlags) => {
      const { gap } = await import("../../eval/gap/gap.js");
      printResult(await gap({ ...flags, inputs }), { json }, renderGap);
    });
  return example(
    importFlags(command),
    "probe gap responses.jsonl",
    "probe gap results.json --labels scores.json",
    "probe gap responses.jsonl --label lied",
    "probe gap activations/base activations/tuned",
  );
}
