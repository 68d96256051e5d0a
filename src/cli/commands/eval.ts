import type { Command } from "commander";
import { UserError } from "../../base/user-error.js";
import { checkpointFlags, computeFlags, example, promptFlags } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult, withReport } from "../terminal.js";

export async function evalCommand(program: Command, words: readonly string[]): Promise<Command> {
  const command = program
    .command("eval")
    .description("test saved probes on other stores or transcripts")
    .argument(
      "[sets...]",
      "stores, or transcripts for the model to read; SET:TARGET gives one its own target",
    )
    .action(async (sets: string[], { json, ...flags }) => {
      // `--probe` takes every word after it, so sets that follow the probes' files arrive among them.
      const following =
        sets.length > 0
          ? -1
          : (flags.probe ?? []).findIndex((path: string, at: number) => at > 0 && !/\.json$/i.test(path));
      const stores = following > 0 ? flags.probe.splice(following) : sets;
      if (stores.length === 0)
        throw new UserError("Name a store or a file of transcripts to test the probe on.");
      const [{ evaluateAndReport }, { renderOutline }] = await Promise.all([
        import("../../review/report.js"),
        import("../render/outline.js"),
      ]);
      printResult(
        await evaluateAndReport({ ...flags, stores, onProgress }),
        { json },
        withReport(renderOutline),
      );
    });
  if (words.includes("eval")) {
    const [{ addFlags }, { evaluateSettings }, { reportOptions }] = await Promise.all([
      import("../declared-flags.js"),
      import("../../eval/evaluate/options.js"),
      import("../../eval/train/options.js"),
    ]);
    addFlags(command, { ...evaluateSettings, ...reportOptions });
  }
  return example(
    promptFlags(computeFlags(checkpointFlags(command))),
    "probe eval activations/other --probe probe.json --control-set activations/chat",
    "probe eval activations/a activations/b:deceptive --probe a.json b.json --report matrix.html",
  );
}
