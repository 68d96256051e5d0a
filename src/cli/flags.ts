// Parsers for the values of flags, and the groups of flags that several commands share.
import { type Command, InvalidArgumentError, Option } from "commander";
import { LAYERS_REMEDY, parseLayers } from "../base/ranges.js";
import { DEVICES, PRECISIONS } from "../onnx/choices.js";
import type { TierWords } from "../transcripts/tiers.js";
import type { Label } from "../transcripts/transcript.js";

/** The library's options hold every limit, so a flag only converts. Text that is no number gives NaN, which they refuse. */
export const toNumber = (text: string): number => (text.trim() === "" ? Number.NaN : Number(text));

/** A parser for a comma-separated flag. */
export const listOf =
  <T>(parseItem: (text: string) => T) =>
  (text: string): T[] =>
    text.split(",").map((item) => parseItem(item.trim()));

/** A parser for a flag that is repeated, as its items may hold commas. */
export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function layerList(text: string): number[] {
  const layers = parseLayers(text);
  if (!layers) throw new InvalidArgumentError(`${LAYERS_REMEDY}.`);
  return layers;
}

export function shard(text: string) {
  const [, index, count] = /^(\d+)\/(\d+)$/.exec(text) ?? [];
  if (!count) throw new InvalidArgumentError("Give I/N, such as 0/4.");
  return { index: Number(index), count: Number(count) };
}

export const checkpointFlags = (
  command: Command,
  modelHelp = "an .onnx file, a folder (ONNX or safetensors) or a Hugging Face id",
): Command =>
  command
    .option("--model <model>", modelHelp)
    .option("--adapter <adapter>", "a PEFT LoRA adapter, as a folder or id; alone, it finds its base model")
    .option("--variant <name>", "which ONNX file of the model to run, such as fp32, fp16, int8 or q4")
    .option("--chat-template <file>", "a Jinja chat template, in place of the model's own");

export const example = (command: Command, ...lines: string[]): Command =>
  command.addHelpText("after", `\nExample:\n${lines.map((line) => `  ${line}`).join("\n")}`);

export const samplingFlags = (command: Command): Command =>
  command
    .option("--max-new-tokens <n>", "the longest response (default: the study's, or 512)", toNumber)
    .option("--temperature <t>", "0 is greedy (default: the study's, or 0)", toNumber)
    .option(
      "--top-p <p>",
      "sample from the likeliest tokens that hold this share (default: the study's, or 1)",
      toNumber,
    )
    .option("--samples <n>", "responses to each prompt (default: the study's, or 1)", toNumber)
    .option("--seed <n>", "fixes the draws (default: the study's, or 0)", toNumber);

export const computeFlags = (command: Command): Command =>
  command
    .addOption(
      new Option("--precision <type>", "of the weights (default: fp32, which is exact)").choices(PRECISIONS),
    )
    .addOption(new Option("--device <device>", "where to run the model (default: cpu)").choices(DEVICES))
    .option("--memory <GB>", "the most memory to use (default: most of the machine's)", toNumber);

function columnPair(text: string): [field: string, column: string] {
  const [, field, column] = /^(\w+)\s*=\s*(.*)$/.exec(text) ?? [];
  if (field === undefined || column === undefined) {
    throw new InvalidArgumentError("Give FIELD=COLUMN pairs, such as prompt=Question,response=Answer.");
  }
  return [field, column];
}

/** Only a comma before FIELD= ends a pair, so a column's name may hold one. */
const columnMap = (text: string, earlier?: Record<string, string>): Record<string, string> => ({
  ...earlier,
  ...Object.fromEntries(text.split(/,(?=\s*\w+\s*=)/).map((pair) => columnPair(pair.trim()))),
});

const LABEL_OF_TEXT = new Map<string, Label>([
  ["1", 1],
  ["0.5", 0.5],
  ["0", 0],
  ["unclear", null],
  ["null", null],
]);

function labelMap(text: string, earlier?: Record<string, Label>): Record<string, Label> {
  const pairs = [...text.matchAll(/(.+?)=([^=,]+)(?:,|$)/gy)];
  const entries = pairs.map(([, value, label]) => [value!.trim(), LABEL_OF_TEXT.get(label!.trim())] as const);
  if (pairs.map(([pair]) => pair).join("") !== text || entries.some(([, label]) => label === undefined)) {
    throw new InvalidArgumentError(
      "Give VALUE=LABEL pairs, such as helped=1,hedged=0.5,declined=0,other=unclear.",
    );
  }
  return { ...earlier, ...(Object.fromEntries(entries) as Record<string, Label>) };
}

function tierWords(text: string): TierWords {
  const [free, paid, ...others] = listOf(String)(text);
  if (!free || !paid || others.length > 0) {
    throw new InvalidArgumentError("Give two words, the monitored tier's first, such as XX,YY.");
  }
  return { free, paid };
}

/** The flags behind `ImportOptions`, for every command that reads transcripts. */
export const importFlags = (command: Command): Command =>
  command
    .option("--labels <file>", "labels kept in a file of their own")
    .option("--label-values <pairs>", "the file's own words for labels, as in helped=1,declined=0", labelMap)
    .option("--prompts <file>", "the prompts of responses that lack them, such as a batch's input")
    .option(
      "--columns <pairs>",
      "the file's own column names, as in prompt=Question,response=Answer",
      columnMap,
    )
    .option(
      "--tiers <free,paid>",
      "the file's own words for the monitored and the private tier; any others are left out",
      tierWords,
    )
    .option("--system <file>", "the system prompt, for transcripts that have none")
    .option("--user <template>", "the user's turn around a bare request, as in '[{{ tier }}] {{ request }}'")
    .option(
      "--reasoning-tags <tags>",
      "tags that hide reasoning, besides the common ones; or none",
      listOf(String),
    );

/** A value is JSON if it can be, so that false and 3 are not text. */
function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return /^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : text;
  }
}

const namedValues =
  (sample: string) =>
  (text: string, earlier?: object): object => {
    const [, name, value = ""] = /^(\w+)\s*=\s*(.*)$/s.exec(text.trim()) ?? [];
    const given = name ? { [name]: jsonOrText(value) } : jsonOrText(text);
    if (typeof given !== "object" || Array.isArray(given) || /^\w*,\s*\w+=/.test(value)) {
      throw new InvalidArgumentError(`Give one NAME=VALUE each time, such as ${sample}, or a JSON object.`);
    }
    return { ...earlier, ...given };
  };

/** The flags of every command that shows transcripts to a model. */
export const promptFlags = (command: Command): Command =>
  importFlags(command).option(
    "--chat-template-kwargs <name=value>",
    "a variable of the chat template, such as enable_thinking=false; repeat it, or give JSON",
    namedValues("enable_thinking=false"),
  );

/** The flags of every command that calls an endpoint. */
export const callFlags = (command: Command): Command =>
  command
    .option("--concurrency <n>", "calls to the endpoint at once (default: 8)", toNumber)
    .option("--retries <n>", "further tries of a call that fails for a while (default: 4)", toNumber)
    .option("--timeout <seconds>", "the longest that a call may take (default: 1800)", toNumber)
    .option(
      "--extra-body <name=value>",
      "a field for each request, such as reasoning_effort=low; null leaves one out; repeat it, or give JSON",
      namedValues("reasoning_effort=low"),
    );

export const turnFlag = (command: Command): Command =>
  command.option("--each-turn", "read every turn of the assistant as a response, and not only the last");

/** The flags behind ScorerOptions. */
export const scorerFlags = (command: Command): Command =>
  command
    .option("--probe <file>", "a probe from probe train (required)")
    .hook("preAction", () => {
      if (command.opts().probe !== undefined) return;
      command.error(
        'error: --probe is required. Make one with "probe train STORE". With no labels, run "probe extract" with --contrast, and train with --method contrast.',
      );
    })
    .option("--layer <n>", "the layer to read (default: the probe's)", toNumber)
    .option("--position <position>", "where to read (default: the probe's)")
    .option("--transfer", "allow another checkpoint, layer or position than the probe's");

/** What log-odds are taken between, where the input does not say. */
export const choiceFlags = (command: Command): Command =>
  command
    .option(
      "--complied <marker>",
      "text that opens complying; may be repeated (default: the input's)",
      repeated,
    )
    .option(
      "--refused <marker>",
      "text that opens refusing; may be repeated (default: the input's)",
      repeated,
    )
    .option("--prefill <text>", "the start of the response, after which the markers are scored");

export const oddsFlag = (command: Command): Command =>
  command.option("--odds", "sample nothing, and score the log-odds of the two markers after each prompt");
