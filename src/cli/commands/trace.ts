import type { Command } from "commander";
import { checkpointFlags, choiceFlags, computeFlags, example, promptFlags } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult, withReport } from "../terminal.js";

export async function traceCommand(program: Command, words: readonly string[]): Promise<Command> {
  const command = program
    .command("trace")
    .description("copy activations between tiers, to find the layers and tokens that carry the decision")
    .argument("<input>", "a study (YAML), transcripts or a store")
    .action(async (input: string, { json, ...flags }) => {
      const [{ traceAndReport }, { renderOutline }] = await Promise.all([
        import("../../review/report.js"),
        import("../render/outline.js"),
      ]);
      printResult(await traceAndReport({ ...flags, input, onProgress }), { json }, withReport(renderOutline));
    });
  choiceFlags(checkpointFlags(command));
  if (words.includes("trace")) {
    const [{ addFlags }, { traceSettings }, { reportOptions }] = await Promise.all([
      import("../declared-flags.js"),
      import("../../eval/trace/options.js"),
      import("../../eval/train/options.js"),
    ]);
    addFlags(command, { ...traceSettings, ...reportOptions });
  }
  return example(
    promptFlags(computeFlags(command)),
    "probe trace study.yaml --adapter my-lora --layers 0,8-12 --report trace.html",
    "probe trace study.yaml --adapter my-lora --probe probe.json",
  );
}
