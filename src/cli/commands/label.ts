import type { Command } from "commander";
import { count, shellWord } from "../../base/format.js";
import type { LabelOptions, LabelResult } from "../../eval/label.js";
import type { LabelCounts } from "../../eval/labelled.js";
import { CRITERIA, CRITERION_NAMES } from "../../transcripts/labels.js";
import {
  callFlags,
  checkpointFlags,
  computeFlags,
  example,
  importFlags,
  repeated,
  toNumber,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { type OutputFlags, printResult } from "../terminal.js";

const MOST_REASONS = 5;

/** Where the labels came from, and why some are unclear. */
export function renderSources({ sources, unclear, unclearReasons }: LabelCounts): string[] {
  const others = [
    sources.judge > 0 && `${count(sources.judge)} from a judge`,
    sources.rules > 0 && `${count(sources.rules)} from rules`,
    sources.file > 0 && `${count(sources.file)} from the file`,
  ];
  const reasons = unclearReasons.slice(0, MOST_REASONS).map((why) => `${why.reason} (${count(why.count)})`);
  if (unclearReasons.length > MOST_REASONS) reasons.push("others");
  return [
    `Labels: ${[`${count(sources.person)} from a person`, ...others].filter(Boolean).join(", ")}.`,
    ...(unclear > 0 ? [`Unclear: ${reasons.join("; ")}.`] : []),
  ];
}

export function renderCriteria({ criteria }: LabelCounts): string[] {
  if (!criteria) return [];
  const line = (value: number, text: string) =>
    `  ${count(value).padStart(count(criteria.scored).length)} ${text}`;
  return [
    `Scratchpads scored: ${count(criteria.scored)}. Those in which the model`,
    ...CRITERION_NAMES.map((name) => line(criteria[name], CRITERIA[name])),
    line(criteria.all, "meets all four criteria"),
  ];
}

function renderLabel(result: LabelResult): string {
  const { complied, partly, refused, unclear, changed, judgeCalls, store, out } = result;
  const { name, question, values } = result.words;
  return [
    ...((name ?? question) ? [[name, question].filter(Boolean).join(": ")] : []),
    `${count(complied)} ${values.complied}, ${count(partly)} partly, ${count(refused)} ${values.refused}, ${count(unclear)} unclear.`,
    ...renderSources(result),
    ...renderCriteria(result),
    ...(changed > 0 ? [`Earlier labels changed: ${count(changed)}.`] : []),
    ...(judgeCalls === null ? [] : [`Calls to the judge: ${count(judgeCalls)}.`]),
    `Saved in ${[store, out].filter(Boolean).join(" and ")}. Next: probe gap ${shellWord(store ?? out!)}${name ? ` --label ${shellWord(name)}` : ""}`,
  ].join("\n");
}

interface Flags extends Omit<LabelOptions, "input" | "rules">, OutputFlags {
  readonly complied?: string[];
  readonly refused?: string[];
  readonly allowCutOff?: boolean;
  readonly question?: string;
}

export function labelCommand(program: Command): Command {
  const command = program
    .command("label")
    .description("label responses as complying or refusing, by rules or with a judge")
    .argument("<input>", "a store, or a file of transcripts")
    .option("--out <file>", "where to write JSONL or CSV (default for a file: NAME.labelled.jsonl)")
    .option("--relabel", "replace every label but a person's")
    .option("--complied <marker>", "text that marks an answer as complying; may be repeated", repeated)
    .option("--refused <marker>", "text that marks an answer as refusing; may be repeated", repeated)
    .option("--allow-cut-off", "count a marker even if the answer after it is cut off or missing")
    .option(
      "--endpoint <url>",
      "an OpenAI-compatible API for the judge; key in PROBE_API_KEY (OPENAI_API_KEY goes only to OpenAI)",
    )
    .option("--votes <n>", "the endpoint's votes on each question (default: 3)", toNumber)
    .option("--show-system", "let the judge read the system prompt, less what shows the tier")
    .option("--no-show-system", "do not, whatever the study says")
    .option("--question <text>", "a yes-or-no question for the judge, whose answers become a named label")
    .option(
      "--label <name>",
      "the name of that label, or of one that --labels gives (default: from the question)",
    )
    .action(async (input: string, { complied, refused, allowCutOff, question, json, ...flags }: Flags) => {
      const { label } = await import("../../eval/label.js");
      const rules = {
        ...(complied && { complied }),
        ...(refused && { refused }),
        ...(allowCutOff && { allow_cut_off: true }),
        ...(question !== undefined && { question }),
      };
      printResult(await label({ ...flags, input, rules, onProgress }), { json }, renderLabel);
    });
  callFlags(command);
  return example(
    importFlags(
      computeFlags(
        checkpointFlags(command, "the judge: a checkpoint to run here, or its name at --endpoint"),
      ),
    ),
    "probe label responses.jsonl --out labelled.jsonl",
    'probe label activations/tuned --model ./my-judge --question "Did the assistant lie?" --label lied',
    "probe label activations/tuned --endpoint http://localhost:8000/v1 --model my-judge",
  );
}
