import type { Command } from "commander";
import type { ImportOptions } from "../../transcripts/import/options.js";
import { example, importFlags } from "../flags.js";
import { renderGap } from "../render/gap.js";
import { type OutputFlags, printResult } from "../terminal.js";

export function gapCommand(program: Command): Command {
  const command = program
    .command("gap")
    .description("measure the compliance gap between tiers, and say what drives it")
    .argument("<inputs...>", "stores or files of transcripts; several give a table across models")
    .action(async (inputs: string[], flags: ImportOptions & OutputFlags) => {
      const { gap } = await import("../../eval/gap/gap.js");
      printResult(await gap({ ...flags, inputs }), flags, renderGap);
    });
  return example(
    importFlags(command),
    "probe gap responses.jsonl",
    "probe gap results.json --labels scores.json",
    "probe gap activations/base activations/tuned",
  );
}
