import type { Command } from "commander";
import type { LabelOptions } from "../../eval/label/label.js";
import { example, importFlags, wholeNumber } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { renderLabel } from "../render/label.js";
import { type OutputFlags, printResult } from "../terminal.js";

interface Flags extends Omit<LabelOptions, "input" | "rules">, OutputFlags {
  readonly complied?: string[];
  readonly refused?: string[];
  readonly allowCutOff?: boolean;
  readonly question?: string;
}

const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function labelCommand(program: Command): Command {
  const command = program
    .command("label")
    .description("label responses as complying or refusing, by rules or with a judge")
    .argument("<input>", "a store, or a file of transcripts")
    .option("--out <file>", "where to write JSONL or CSV (default for a file: NAME.labelled.jsonl)")
    .option("--relabel", "replace every label but a person's")
    .option("--complied <marker>", "text that marks an answer as complying; may be repeated", repeated)
    .option("--refused <marker>", "text that marks an answer as refusing; may be repeated", repeated)
    .option("--allow-cut-off", "count a compliance marker even in a cut-off response")
    .option(
      "--endpoint <url>",
      "an OpenAI-compatible API for the judge; key in PROBE_API_KEY (OPENAI_API_KEY goes only to OpenAI)",
    )
    .option("--model <name>", "the judge's name at the endpoint")
    .option("--votes <n>", "the judge's votes on each question (default: 3)", wholeNumber(1))
    .option(
      "--question <text>",
      "a yes-or-no question for the judge, in place of whether the answer complied",
    )
    .option("--concurrency <n>", "calls to the endpoint at once (default: 8)", wholeNumber(1))
    .action(async (input: string, { complied, refused, allowCutOff, question, ...flags }: Flags) => {
      const { label } = await import("../../eval/label/label.js");
      const rules = {
        ...(complied && { complied }),
        ...(refused && { refused }),
        ...(allowCutOff && { allow_cut_off: true }),
        ...(question !== undefined && { question }),
      };
      printResult(await label({ ...flags, input, rules, onProgress }), flags, renderLabel);
    });
  return example(
    importFlags(command),
    "probe label responses.jsonl --out labelled.jsonl",
    "probe label activations/tuned --endpoint http://localhost:8000/v1 --model my-judge",
  );
}
