import type { Command } from "commander";
import { counted } from "../../base/format.js";
import type { ReviewResult } from "../../review/review.js";
import { checkpointFlags, example, scorerFlags, toNumber } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

function render(result: ReviewResult): string {
  const transcripts = counted(result.transcripts, "transcript");
  return "file" in result
    ? `Wrote ${transcripts} to ${result.file}`
    : `Reviewing ${transcripts} at ${result.url}\nLabels are saved to ${result.labels} as you give them. Ctrl-C stops the server.`;
}

export function reviewCommand(program: Command): Command {
  const command = program
    .command("review")
    .description("read and label a store's transcripts in the browser, ranked by a probe")
    .argument("<store>", "a folder of activations");
  scorerFlags(command)
    .option("--beside <store>", "another checkpoint's store, to show side by side")
    .option("--label <name>", "show and give this named label (default: the probe's own)")
    .option("--question <text>", "answer a yes-or-no question of your own, as a new named label")
    .option("--blind", "start with the scores hidden, so that your labels can test a probe")
    .option("--sample <n>", "label a random sample, blind, by which gap corrects the other labels", toNumber)
    .option("--out <file>", "write one read-only HTML file, and serve nothing")
    .option("--port <n>", "where to listen (default: the first free one from 7575)", toNumber)
    .option("--no-open", "do not open a browser")
    .option(
      "--colour <n>",
      "transcripts whose tokens are scored ahead; 0 runs no model (default: 200)",
      toNumber,
    );
  checkpointFlags(command).action(async (store: string, { json, ...flags }) => {
    const { review } = await import("../../review/review.js");
    const result = await review({ ...flags, store, onProgress });
    printResult(result, { json }, render);
    if ("url" in result && flags.open && !json && process.stdout.isTTY) {
      const { default: open } = await import("open");
      // A machine with no browser is no error, as the link is printed above.
      await open(result.url).then(
        (browser) => browser.on("error", () => {}),
        () => {},
      );
    }
  });
  return example(
    command,
    "probe review activations/demo --probe probe.json",
    "probe review activations/demo --probe probe.json --beside activations/base --out review.html",
  );
}
