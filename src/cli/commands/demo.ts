import type { Command } from "commander";
import { example } from "../flags.js";

export const demoCommand = (program: Command): Command =>
  example(
    program
      .command("demo")
      .description(
        "probe a small model with a planted gap, beside its base model and snapshots of its training",
      )
      .action(async ({ json }) => (await import("../demo.js")).runDemo({ json })),
    "probe demo",
  );
