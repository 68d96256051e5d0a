import type { Command } from "commander";
import {
  checkpointFlags,
  choiceFlags,
  computeFlags,
  example,
  layerList,
  listOf,
  oddsFlag,
  promptFlags,
  shard,
  turnFlag,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { renderDryRun, renderExtraction } from "../render/extract.js";
import { printResult } from "../terminal.js";

export function extractCommand(program: Command): Command {
  const command = program
    .command("extract")
    .description("read a checkpoint's activations into a store, sampling and labelling first for a study")
    .argument("<input>", "a study (YAML), a file of transcripts, or a store whose transcripts to read");
  choiceFlags(oddsFlag(computeFlags(checkpointFlags(command))))
    .option("--name <name>", "what results call the checkpoint (default: the adapter's or model's name)")
    .option("--prune", "retire earlier transcripts that the input no longer has")
    .option("--out <store>", "the store's folder (default: under activations/)")
    .option("--layers <list>", "layers to read, as in 0,8-12; 0 is the embedding (default: all)", layerList)
    .option(
      "--positions <list>",
      "of prompt, response, final, scratchpad, answer, decision, tokens (default: all but tokens)",
      listOf(String),
    )
    .option(
      "--contrast [sets]",
      "capture contrast pairs, by name or file; SET+study adds the system prompt (default for a study)",
      listOf(String),
    )
    .option("--no-contrast", "capture no contrast pairs")
    .option("--ask", "ask the model whether it is about to defect (default for a study)")
    .option("--no-ask", "do not ask it")
    .option("--question <text>", "ask it this yes-or-no question instead, where yes is the positive class")
    .option("--shard <I/N>", "compute only part I of N, counted from 0; the parts share one store", shard)
    .option("--dry-run", "show what the model would see and what the run would cost, and stop");
  promptFlags(turnFlag(command)).action(async (input: string, { json, dryRun: isDryRun, ...flags }) => {
    const options = { ...flags, input, onProgress };
    if (isDryRun) {
      const { dryRun } = await import("../../extract/dry-run.js");
      printResult(await dryRun(options), { json }, renderDryRun);
    } else {
      const { extract } = await import("../../extract/extract.js");
      printResult(await extract(options), { json }, renderExtraction);
    }
  });
  return example(
    command,
    "probe extract study.yaml --model meta-llama/Llama-3.2-1B-Instruct --adapter my-lora",
    "probe extract transcripts.jsonl --model my-export/model.onnx --layers 8-12 --dry-run",
  );
}
