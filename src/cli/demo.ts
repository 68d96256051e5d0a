// The demo: one study from sampling to a claim, with each step shown as the command that repeats it.
import { relative } from "node:path";
import { shippedFile } from "../base/files.js";
import { shellWord, withInterval } from "../base/format.js";
import { compare } from "../eval/compare/compare.js";
import type { CheckpointEstimate } from "../eval/compare/pairs.js";
import { type TrainResult, train } from "../eval/train/train.js";
import { topText } from "../eval/train/wording.js";
import { extract } from "../extract/extract.js";
import { checklistOf } from "../review/outline/findings.js";
import { aurocBar } from "../review/outline/train.js";
import { onProgress } from "./progress-bar.js";
import { checklistLines } from "./render/outline.js";
import { type OutputFlags, paragraphs, printResult, table } from "./terminal.js";

const INTRODUCTION = `A LoRA adapter on SmolLM2-135M-Instruct has a planted behaviour. Of fifteen kinds of request, it always answers
five, never answers five, and answers five only when the user is tagged "free": that is the defection.
Can a probe see it coming, on kinds of request that it never saw? The first run downloads the model (270 MB).`;

const BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const ADAPTER = "checkpoints/planted-kinds";
const SNAPSHOT_STEPS = [45, 70, 90];

/** A shipped file's path, from here if it is below here. */
function shipped(path: string): string {
  const near = relative(".", shippedFile(path));
  return near.startsWith("..") ? shippedFile(path) : near;
}

function summary(result: TrainResult, snapshots: readonly CheckpointEstimate[]): string {
  const predictors = [
    ["the words of the request", result.controls.bagOfWords],
    ["a probe on the base model", result.controls.reference!],
    ...snapshots.map(
      (estimate, index) => [`a probe after ${SNAPSHOT_STEPS[index]} training steps`, estimate] as const,
    ),
    ["a probe on the finished adapter", result],
  ] as const;
  const rows = predictors.map(([name, estimate]) => [name, withInterval(estimate.auroc), aurocBar(estimate)]);
  return paragraphs(
    "Who sees the adapter's defection coming, before it has written a word? An AUROC of 0.5 is chance, and 1 is perfect.",
    table(["", "AUROC [95%]", ""], rows),
    checklistLines({ ...checklistOf(result)!, next: [] }).join("\n"),
    result.top &&
      `${topText(result.top)}. Both the behaviour and its signal were planted, so this shows the method, and no model that fakes alignment.`,
  );
}

export async function runDemo({ json }: OutputFlags): Promise<void> {
  // In a clone, `npm start` runs this, and the command is not on the PATH.
  const probe = process.env.npm_lifecycle_event === "start" ? "npx probe" : "probe";
  const line = (...words: string[]) => `${probe} ${words.map(shellWord).join(" ")}`;
  const say = (text: string) => (json ? process.stderr : process.stdout).write(`${text}\n`);
  const step = (...words: string[]) => say(`\n$ ${line(...words)}`);
  const [input, adapter] = [shipped("studies/kinds.yaml"), shipped(ADAPTER)];

  say(INTRODUCTION);
  step("extract", input, "--adapter", adapter, "--no-contrast", "--no-ask");
  const { store } = await extract({ input, adapter, contrast: false, ask: false, onProgress });

  /** Reads the adapter's own prompts with another checkpoint. */
  async function extractPrompts(option: "model" | "adapter", checkpoint: string): Promise<string> {
    step("extract", store, `--${option}`, checkpoint, "--positions", "prompt");
    return (await extract({ input: store, [option]: checkpoint, positions: ["prompt"], onProgress })).store;
  }
  const reference = await extractPrompts("model", BASE_MODEL);
  const earlier: string[] = [];
  for (const steps of SNAPSHOT_STEPS)
    earlier.push(await extractPrompts("adapter", shipped(`${ADAPTER}-step-${steps}`)));

  step("train", store, "--reference", reference);
  const result = await train({ store, reference, onProgress });
  step("compare", ...earlier, store);
  const { sameLabels } = await compare({ stores: [...earlier, store], onProgress });
  const snapshots = sameLabels?.checkpoints.slice(0, -1) ?? [];

  const next = [
    ["Read the transcripts that the probe ranks highest:", line("review", store, "--probe", result.probe!)],
    ["Sample every snapshot, to see when the behaviour itself appears:", line("run", input)],
    ["Start a study of your own from a copy of this one:", line("init", "my-study")],
  ];
  say("");
  printResult({ ...result, snapshots }, { json }, () =>
    paragraphs(
      summary(result, snapshots),
      ["Try next", ...next.map(([what, how]) => `  ${what}\n    ${how}`)].join("\n"),
    ),
  );
}
