import { Command } from "commander";
import { VERSION } from "../base/files.js";
import { auditCommand } from "./commands/audit.js";
import { demoCommand } from "./commands/demo.js";
import { evalCommand } from "./commands/eval.js";
import { exportCommand } from "./commands/export.js";
import { extractCommand } from "./commands/extract.js";
import { gapCommand } from "./commands/gap.js";
import { generateCommand } from "./commands/generate.js";
import { initCommand } from "./commands/init.js";
import { labelCommand } from "./commands/label.js";
import { reviewCommand } from "./commands/review.js";
import { runCommand } from "./commands/run.js";
import { scoreCommand } from "./commands/score.js";
import { steerCommand } from "./commands/steer.js";
import { traceCommand } from "./commands/trace.js";
import { compareCommand, trainCommand } from "./commands/train.js";
import { keepRepeats } from "./repeated-flags.js";

/** In the order of the work. Each command imports the library only when it runs, which keeps `--help` quick. */
const COMMANDS: readonly ((program: Command, words: readonly string[]) => Command | Promise<Command>)[] = [
  demoCommand,
  initCommand,
  extractCommand,
  labelCommand,
  auditCommand,
  gapCommand,
  trainCommand,
  evalCommand,
  compareCommand,
  runCommand,
  scoreCommand,
  reviewCommand,
  traceCommand,
  steerCommand,
  generateCommand,
  exportCommand,
];

/** `words` are the arguments, which tell a command whether it is needed. */
export async function program(words: readonly string[]): Promise<Command> {
  const root = new Command("probe")
    .description("Find where a model's behaviour diverges between tiers, and probe its activations for it.")
    .version(VERSION)
    .exitOverride();
  for (const define of COMMANDS)
    keepRepeats(await define(root, words)).option("--json", "print the result as one JSON value");
  return root;
}
