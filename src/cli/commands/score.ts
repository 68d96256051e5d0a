import type { Command } from "commander";
import { checkpointFlags, computeFlags, example, importFlags, scorerFlags, wholeNumber } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { renderScore } from "../render/score.js";
import { printResult } from "../terminal.js";

export function scoreCommand(program: Command): Command {
  const command = program
    .command("score")
    .description("score transcripts with a probe, to find those worth reading")
    .argument("<input>", "a store; or transcripts or a study, which the model then reads");
  scorerFlags(command)
    .option("--out <file>", "write every transcript with its score, as JSONL or CSV")
    .option("--tokens", "also write each token's score, which needs the model")
    .option("--top <n>", "how many of the highest to show (default: 10)", wholeNumber(1));
  importFlags(computeFlags(checkpointFlags(command))).action(async (input: string, flags) => {
    const { score } = await import("../../review/score/score.js");
    printResult(await score({ ...flags, input, onProgress }), flags, renderScore);
  });
  return example(
    command,
    "probe score activations/demo --probe probe.json",
    "probe score new.jsonl --probe probe.json --adapter my-lora --out scored.csv",
  );
}
