import type { Command } from "commander";
import { shellWord } from "../../base/format.js";
import { checkpointFlags, example } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

export function exportCommand(program: Command): Command {
  const command = program
    .command("export")
    .description("write a safetensors checkpoint and its adapter as ONNX (extract does not need this step)");
  checkpointFlags(command)
    .option("--out <folder>", "the export's folder (default: under checkpoints/)")
    .action(async ({ json, ...flags }) => {
      const { exportCheckpoint } = await import("../../checkpoint/export-checkpoint.js");
      printResult(
        await exportCheckpoint({ ...flags, onProgress }),
        { json },
        ({ name, blocks, hidden, graph, folder }) =>
          `Exported ${name} (${blocks} blocks, ${hidden} wide) to ${graph}\nUse it with: --model ${shellWord(folder)}`,
      );
    });
  return example(command, "probe export --model HuggingFaceTB/SmolLM2-135M-Instruct --adapter my-lora");
}
