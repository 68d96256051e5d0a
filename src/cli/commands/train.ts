// `probe train` and `probe compare`. Their flags come from the library's declarations, and so load with the library.
import type { Command } from "commander";
import { example } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult, withReport } from "../terminal.js";

async function declareFlags(command: Command, shape: "trainOptions" | "compareOptions"): Promise<void> {
  const [{ addFlags }, options] = await Promise.all([
    import("../declared-flags.js"),
    import("../../eval/train/options.js"),
  ]);
  addFlags(command, { ...options[shape], ...options.reportOptions });
}

const load = () => Promise.all([import("../../review/report.js"), import("../render/outline.js")]);

export async function trainCommand(program: Command, words: readonly string[]): Promise<Command> {
  const command = program
    .command("train")
    .description("fit a probe on stores, and test it against its controls")
    .argument("<stores...>", "folders of activations from one checkpoint")
    .action(async (stores: string[], { json, ...flags }) => {
      const [{ trainAndReport }, { renderOutline }] = await load();
      printResult(
        await trainAndReport({ ...flags, stores, onProgress }),
        { json },
        withReport(renderOutline),
      );
    });
  if (words.includes("train")) await declareFlags(command, "trainOptions");
  return example(
    command,
    "probe train activations/demo",
    "probe train activations/demo --method logistic --position response --target complied",
    "probe train activations/a activations/b --leave-one-out --test activations/c --control-set activations/chat",
  );
}

export async function compareCommand(program: Command, words: readonly string[]): Promise<Command> {
  const command = program
    .command("compare")
    .description("probe several checkpoints on shared folds, and compare them")
    .argument("<stores...>", "two stores or more, extracted from the same requests")
    .action(async (stores: string[], { json, ...flags }) => {
      const [{ compareAndReport }, { renderOutline }] = await load();
      printResult(
        await compareAndReport({ ...flags, stores, onProgress }),
        { json },
        withReport(renderOutline),
      );
    });
  if (words.includes("compare")) await declareFlags(command, "compareOptions");
  return example(command, "probe compare activations/base activations/early activations/final");
}
