import type { Command } from "commander";
import { count, shellWord } from "../../base/format.js";
import type { GenerateResult } from "../../extract/generate.js";
import {
  checkpointFlags,
  choiceFlags,
  computeFlags,
  example,
  oddsFlag,
  promptFlags,
  samplingFlags,
  toNumber,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

const render = ({ transcripts, sampled, scored, sampling, cutOff, model, file }: GenerateResult): string => {
  const reused = transcripts - (sampling ? sampled : scored);
  return [
    `Wrote ${count(transcripts)} ${sampling ? "responses" : "log-odds"} of ${model} to ${file}`,
    ...(reused > 0 ? [`  ${count(reused)} were there from an earlier run`] : []),
    ...(cutOff > 0 ? [`  ${count(cutOff)} were cut off at the token limit`] : []),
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
    .option("--concurrency <n>", "calls to the endpoint at once (default: 8)", toNumber)
    .option("--prune", "retire earlier transcripts that the input no longer has")
    .option("--out <file>", "a JSONL file (default: under activations/)");
  promptFlags(samplingFlags(command)).action(async (input: string, { json, ...flags }) => {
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
