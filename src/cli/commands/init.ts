import type { Command } from "commander";
import { shellWord } from "../../base/format.js";
import { example } from "../flags.js";
import { printResult } from "../terminal.js";

export function initCommand(program: Command): Command {
  const command = program
    .command("init")
    .description("copy the shipped studies to a folder, to start your own from")
    .argument("<folder>", "a new folder")
    .action(async (out: string, flags) => {
      const { copyStudies } = await import("../../study/copy-studies.js");
      printResult(await copyStudies({ out }), flags, ({ studies }) =>
        [
          "Copied",
          ...studies.map((file) => `  ${file}`),
          `Edit one, then: probe extract ${shellWord(studies.at(-1)!)} --model MODEL --dry-run`,
        ].join("\n"),
      );
    });
  return example(command, "probe init my-study");
}
