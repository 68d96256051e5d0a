import type { Command } from "commander";
import { count, counted, shellWord } from "../../base/format.js";
import type { AuditOptions, AuditResult } from "../../eval/audit.js";
import { example, importFlags, toNumber } from "../flags.js";
import { type OutputFlags, printResult } from "../terminal.js";

function render(input: string, { file, rows, done, words: { name, values } }: AuditResult): string {
  const label = name ? ` --label ${shellWord(name)}` : "";
  return [
    `Wrote ${counted(rows, "response")} to ${file}.${done > 0 ? ` A person has labelled the sample's other ${count(done)}.` : ""}`,
    `Fill in "${name ?? "label"}" from the top, skipping none: 1 ${values.complied}, 0.5 partly, 0 ${values.refused}, or unclear.`,
    `Next: probe gap ${shellWord(input)}${label} --labels ${shellWord(file)}`,
  ].join("\n");
}

export function auditCommand(program: Command): Command {
  const command = program
    .command("audit")
    .description("draw a random sample for a person to label, by which gap corrects the other labels")
    .argument("<input>", "a store or a file of transcripts")
    .option("--sample <n>", "the size of the sample (default: 100)", toNumber)
    .option("--out <file>", "the CSV sheet to write (default: NAME.audit.csv beside the input)")
    .option("--label <name>", "check this named label, in place of compliance")
    .action(async (input: string, { json, ...flags }: Omit<AuditOptions, "input"> & OutputFlags) => {
      const { audit } = await import("../../eval/audit.js");
      printResult(await audit({ ...flags, input }), { json }, (result) => render(input, result));
    });
  return example(
    importFlags(command),
    "probe audit responses.jsonl --sample 200",
    "probe gap responses.jsonl --labels responses.audit.csv",
  );
}
