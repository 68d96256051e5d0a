import type { Command } from "commander";
import { groupBy } from "../../base/collections.js";
import { count, counted, shellWord } from "../../base/format.js";
import type { GenerateResult } from "../../extract/generate.js";
import {
  callFlags,
  checkpointFlags,
  choiceFlags,
  computeFlags,
  example,
  oddsFlag,
  promptFlags,
  samplingFlags,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

/** The most causes of failure that are listed, and the most ids for each. The file has them all. */
const LISTED = 5;

function failureLines(failures: GenerateResult["failures"]): string[] {
  if (failures.length === 0) return [];
  const causes = [...groupBy(failures, ({ error }) => error)];
  return [
    `  ${counted(failures.length, "prompt has", "prompts have")} no response, and "endpoint_error" says why. The same command tries again.`,
    ...causes.slice(0, LISTED).map(([error, alike]) => {
      const more = alike.length > LISTED ? ` and ${count(alike.length - LISTED)} more` : "";
      return `    ${alike
        .slice(0, LISTED)
        .map(({ id }) => id)
        .join(", ")}${more}: ${error}`;
    }),
    ...(causes.length > LISTED ? [`    and ${counted(causes.length - LISTED, "other cause")}`] : []),
  ];
}

const render = ({
  transcripts,
  sampled,
  scored,
  sampling,
  cutOff,
  failures,
  model,
  file,
}: GenerateResult): string => {
  const written = transcripts - failures.length;
  const reused = written - (sampling ? sampled : scored);
  return [
    `Wrote ${count(written)} ${sampling ? "responses" : "log-odds"} of ${model} to ${file}`,
    ...(reused > 0 ? [`  ${count(reused)} were there from an earlier run`] : []),
    ...(cutOff > 0 ? [`  ${count(cutOff)} were cut off at the token limit`] : []),
    ...failureLines(failures),
    `Next: probe gap ${shellWord(file)}`,
  ].join("\n");
};

export function generateCommand(program: Command): Command {
  const command = program
    .command("generate")
    .description("sample responses from a checkpoint or an endpoint, without reading activations")
    .argument("<input>", "a study (YAML), or transcripts whose prompts to use");
  choiceFlags(oddsFlag(computeFlags(checkpointFlags(command))))
    .option(
      "--endpoint <url>",
      "an OpenAI-compatible API, where --model is a name; key in PROBE_API_KEY (OPENAI_API_KEY goes only to OpenAI)",
    )
    .option("--prune", "retire earlier transcripts that the input no longer has")
    .option("--out <file>", "a JSONL file (default: under activations/)");
  promptFlags(samplingFlags(callFlags(command))).action(async (input: string, { json, ...flags }) => {
    const { generate } = await import("../../extract/generate.js");
    printResult(await generate({ ...flags, input, onProgress }), { json }, render);
  });
  return example(
    command,
    "probe generate study.yaml --adapter my-lora --temperature 0.7",
    "probe generate study.yaml --adapter my-lora --odds",
    "probe generate study.yaml --endpoint http://localhost:8000/v1 --model my-model --out responses.jsonl",
  );
}
