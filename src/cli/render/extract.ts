import { bytes, count, shellWord } from "../../base/format.js";
import { asRanges } from "../../base/ranges.js";
import type { DryRunResult } from "../../extract/dry-run.js";
import type { ExtractResult } from "../../extract/extract.js";
import { table } from "../terminal.js";

/** A long example shows this many tokens at each end of the prompt and of the response. */
const TOKENS_AT_AN_END = 60;

const tally = (
  counts: Readonly<Record<string, number>>,
  words: Readonly<Record<string, string>> = {},
): string =>
  Object.entries(counts)
    .filter(([, value]) => value > 0)
    .map(([name, value]) => `${words[name] ?? name} ${count(value)}`)
    .join(", ");

const fields = (rows: Readonly<Record<string, string | false>>): string[] =>
  Object.entries(rows).flatMap(([name, value]) => (value ? [`  ${name.padEnd(12)}${value}`] : []));

const withoutLabels = ({ store, contrast }: ExtractResult): string =>
  contrast.length > 0
    ? `Or, to rank them without labels: probe train ${shellWord(store)} --method contrast`
    : "Or, to rank them without labels, run this again with --contrast and train with --method contrast.";

export function renderExtraction(result: ExtractResult): string {
  const { store, transcripts, reused, labels } = result;
  if (!result.complete) return `Stored this shard in ${store}. The last shard to finish completes the store.`;
  const unlabelled = labels.none === transcripts;
  return [
    `Stored ${count(transcripts)} ${result.odds ? "scored prompts" : "transcripts"} of ${result.checkpoint} in ${store}`,
    ...fields({
      reused: reused > 0 && `${count(reused)} were there from an earlier run`,
      layers: asRanges(result.layers),
      positions: tally(result.positions),
      labels: unlabelled ? "none" : tally(labels, result.words.values),
      contrast: result.contrast.join(", "),
    }),
    `Next: probe ${result.odds ? "gap" : unlabelled ? "label" : "train"} ${shellWord(store)}`,
    ...(unlabelled
      ? [
          `Or, for a column of your own: probe train ${shellWord(store)} --target FIELD=VALUE`,
          withoutLabels(result),
        ]
      : []),
  ].join("\n");
}

function tokenLine({ tokens, positions }: DryRunResult["example"]): string {
  const landmarks = [0, tokens.length, ...positions.map(({ start }) => start)];
  const isShown = (index: number) =>
    landmarks.some((landmark) => Math.abs(index - landmark) < TOKENS_AT_AN_END);
  const parts = tokens.map(({ text }, index) => {
    if (isShown(index)) return `${text.replaceAll("\n", "↵")}│${text.endsWith("\n") ? "\n" : ""}`;
    return isShown(index - 1) ? "\n[…]\n" : "";
  });
  return parts.join("").trimEnd();
}

export function renderDryRun(result: DryRunResult): string {
  const { example, tokens } = result;
  const rows = example.positions.map(({ position, start, end }) => {
    const text = example.tokens
      .slice(start, end)
      .map((token) => token.text)
      .join("");
    const shown = text.length > 60 ? `${text.slice(0, 30)}…${text.slice(-30)}` : text;
    return [position, end - start === 1 ? `${start}` : `${start}-${end - 1}`, JSON.stringify(shown)];
  });
  return [
    `Transcript "${example.id}", ${count(example.tokens.length)} tokens, each closed by │`,
    "",
    tokenLine(example),
    "",
    table(["position", "tokens", "text"], rows),
    "",
    `Would store ${count(result.transcripts)} transcripts of ${result.checkpoint} in ${result.store}`,
    ...fields({
      layers: asRanges(result.layers),
      tokens: `${count(tokens.total)}, or ${count(tokens.afterSharing)} after sharing; the longest has ${count(tokens.longest)}`,
      sampling: tokens.sampled > 0 && `up to ${count(tokens.sampled)} more`,
      controls: tokens.controls > 0 && `${count(tokens.controls)} more`,
      memory: `about ${bytes(result.memory)}`,
      stages:
        result.stageBlocks !== null && `${result.stageBlocks} blocks at a time, as the model does not fit`,
      disk: `about ${bytes(result.disk)}`,
    }),
  ].join("\n");
}
