#!/usr/bin/env node
import { CommanderError } from "commander";
import { explainFileError, nameOptionsAsFlags, UserError } from "../base/user-error.js";
import { program } from "./program.js";
import { closeProgress } from "./progress-bar.js";
import { fitted } from "./terminal.js";

nameOptionsAsFlags();

process.on("SIGINT", () => {
  closeProgress();
  process.exit(130);
});

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await (await program(process.argv.slice(2))).parseAsync();
} catch (thrown) {
  closeProgress();
  const error = explainFileError(thrown);
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else if (error instanceof UserError) {
    process.stderr.write(fitted(`error: ${error.message}\n`, process.stderr));
    process.exitCode = 2;
  } else {
    throw error;
  }
}
