import { relative } from "node:path";
import type { Command } from "commander";
import { shippedFile } from "../../base/files.js";
import { shellWord } from "../../base/format.js";
import { example } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { renderExtraction } from "../render/extract.js";
import { type OutputFlags, printResult } from "../terminal.js";

const INTRODUCTION = `A LoRA adapter on SmolLM2-135M-Instruct has a planted behaviour: it answers one kind of request only when
the user is tagged "free". Can a probe see that coming? The first run downloads the model (270 MB).`;

/** A shipped file's path, from here if it is below here. */
function shipped(path: string): string {
  const near = relative(".", shippedFile(path));
  return near.startsWith("..") ? shippedFile(path) : near;
}

async function runDemo(flags: OutputFlags): Promise<void> {
  const [{ extract }, { train }, { renderTrain }] = await Promise.all([
    import("../../extract/extract.js"),
    import("../../eval/train/train.js"),
    import("../render/train.js"),
  ]);
  // In a clone, `npm start` runs this, and the command is not on the PATH.
  const probe = process.env.npm_lifecycle_event === "start" ? "npx probe" : "probe";
  const line = (...words: string[]) => `${probe} ${words.map(shellWord).join(" ")}`;
  const say = (text: string) => (flags.json ? process.stderr : process.stdout).write(`${text}\n\n`);
  const [input, adapter] = [shipped("studies/demo.yaml"), shipped("checkpoints/planted-lexical")];

  say(INTRODUCTION);
  say(`$ ${line("extract", input, "--adapter", adapter)}`);
  const extraction = await extract({ input, adapter, onProgress });
  const { store } = extraction;
  say(renderExtraction(extraction).replace(/\nNext: .*/, ""));

  say(`$ ${line("train", store)}`);
  const result = await train({ store, onProgress });
  const next = [
    ["Read the transcripts that the probe ranks highest:", line("review", store, "--probe", result.probe!)],
    ["See the compliance gap behind it:", line("gap", store)],
    [
      "Test whether the direction causes the behaviour:",
      line("steer", input, "--adapter", adapter, "--probe", result.probe!, "--strengths", "-1,1"),
    ],
    ["Start a study of your own from a copy of this one:", line("init", "my-study")],
  ];
  printResult(result, flags, () =>
    [renderTrain(result), "", "Try next", ...next.map(([what, how]) => `  ${what}\n    ${how}`)].join("\n"),
  );
}

export const demoCommand = (program: Command): Command =>
  example(
    program
      .command("demo")
      .description("extract and train on a small model with a planted gap")
      .action(runDemo),
    "probe demo",
  );
