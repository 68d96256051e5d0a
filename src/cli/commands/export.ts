import { type Command, Option } from "commander";
import { shellWord } from "../../base/format.js";
import { UserError } from "../../base/user-error.js";
import type { ExportResult } from "../../checkpoint/export-checkpoint.js";
import type { ExportDirectionResult } from "../../probe/export-direction.js";
import { checkpointFlags, example } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

const renderCheckpoint = ({ name, blocks, hidden, graph, folder }: ExportResult): string =>
  `Exported ${name} (${blocks} blocks, ${hidden} wide) to ${graph}\nUse it with: --model ${shellWord(folder)}`;

const renderDirection = ({ file, format, tensors, layer, checkpoint }: ExportDirectionResult): string =>
  [
    `Exported the direction at layer ${layer}${checkpoint ? ` of ${checkpoint}` : ""} to ${file}, as ${tensors.join(", ")}`,
    format === "gguf"
      ? `Steer at strength 1 in llama.cpp with: --control-vector-scaled ${shellWord(`${file}:1`)}`
      : `In transformers, layer ${layer} is the ${layer > 0 ? `output of model.layers[${layer - 1}]` : "input of model.layers[0]"}.`,
  ].join("\n");

export function exportCommand(program: Command): Command {
  const command = program
    .command("export")
    .description("write a probe's direction as GGUF or safetensors, or a checkpoint as ONNX");
  checkpointFlags(command, "a safetensors checkpoint to write as ONNX (extract does not need this step)")
    .addOption(
      new Option("--probe <file>", "a probe whose direction to write, in place of a checkpoint").conflicts([
        "model",
        "adapter",
        "variant",
        "chatTemplate",
      ]),
    )
    .option(
      "--out <path>",
      "a direction's .gguf or .safetensors file, or a checkpoint's folder (default: under checkpoints/)",
    )
    .action(async ({ json, ...flags }) => {
      if (flags.probe === undefined) {
        if (/\.(gguf|safetensors)$/i.test(flags.out ?? "")) {
          throw new UserError(
            `${flags.out}: such a file holds a probe's direction. Name the probe with --probe, or give --out a folder to export a checkpoint as ONNX.`,
          );
        }
        const { exportCheckpoint } = await import("../../checkpoint/export-checkpoint.js");
        return printResult(await exportCheckpoint({ ...flags, onProgress }), { json }, renderCheckpoint);
      }
      const { exportDirection } = await import("../../probe/export-direction.js");
      printResult(await exportDirection(flags), { json }, renderDirection);
    });
  return example(
    command,
    "probe export --probe probe.json --out direction.gguf",
    "probe export --model HuggingFaceTB/SmolLM2-135M-Instruct --adapter my-lora",
  );
}
