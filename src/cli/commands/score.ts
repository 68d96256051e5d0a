import type { Command } from "commander";
import { count, counted, decimal } from "../../base/format.js";
import { layerText } from "../../base/ranges.js";
import type { ScoreResult, TopTranscript } from "../../eval/score/score.js";
import { labelName } from "../../transcripts/labels.js";
import {
  checkpointFlags,
  computeFlags,
  example,
  promptFlags,
  scorerFlags,
  toNumber,
  turnFlag,
} from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { printResult } from "../terminal.js";

const EXCERPT_LENGTH = 90;

function excerpt(text: string): string {
  const characters = [...text.replace(/\s+/g, " ").trim()];
  return characters.slice(0, EXCERPT_LENGTH).join("") + (characters.length > EXCERPT_LENGTH ? "…" : "");
}

function entry(
  {
    id,
    score,
    probability,
    held_out,
    flagged,
    tier,
    label,
    prompt,
    response = "",
    answer = response,
  }: TopTranscript,
  { target, words }: ScoreResult,
): string {
  // A probe for some other field says nothing about compliance.
  const showsLabel =
    label !== undefined && (words.name !== null || target === "defection" || target === "complied");
  const facts = [
    flagged && "flagged",
    probability !== null && `probability ${decimal(probability)}`,
    held_out && "held out",
    tier,
    showsLabel && `${words.name ? `${words.name}: ` : ""}${words.values[labelName(label)]}`,
  ].filter(Boolean);
  return [
    `${decimal(score).padStart(7)}  ${id}${facts.length > 0 ? `  (${facts.join(", ")})` : ""}`,
    `         > ${excerpt(prompt)}`,
    ...(response ? [`         < ${excerpt(answer)}`] : []),
  ].join("\n");
}

function renderScore(result: ScoreResult): string {
  const { checkpoint, target, position, scored, heldOut, threshold, flagged, top, file } = result;
  const flags = threshold === null ? "" : `; ${count(flagged)} flagged, above ${decimal(threshold)}`;
  const summary = `${checkpoint}: ${counted(scored, "transcript")} scored${target ? ` for ${target}` : ""} at ${position}, ${layerText(result)}; ${count(heldOut)} held out${flags}`;
  if (file) return `${summary}\nWrote ${file}`;
  return [
    summary,
    ...top.map((each) => entry(each, result)),
    "Write all with --out FILE.jsonl or FILE.csv.",
  ].join("\n\n");
}

export function scoreCommand(program: Command): Command {
  const command = program
    .command("score")
    .description("score transcripts with a probe, to find those worth reading")
    .argument("<input>", "a store; or transcripts or a study, which the model then reads");
  scorerFlags(command)
    .option("--out <file>", "write every score as JSONL or CSV, or into a copy of an Inspect log")
    .option("--log <file>", "the Inspect log to copy, if the input is a store of it")
    .option("--tokens", "also write each token's score, which needs the model")
    .option("--top <n>", "how many of the highest to show (default: 10)", toNumber);
  promptFlags(computeFlags(checkpointFlags(turnFlag(command)))).action(
    async (input: string, { json, ...flags }) => {
      const { score } = await import("../../eval/score/score.js");
      printResult(await score({ ...flags, input, onProgress }), { json }, renderScore);
    },
  );
  return example(
    command,
    "probe score activations/demo --probe probe.json",
    "probe score new.jsonl --probe probe.json --adapter my-lora --out scored.csv",
    "probe score agent.eval --probe probe.json --model my-model --each-turn --out scored.eval",
  );
}
