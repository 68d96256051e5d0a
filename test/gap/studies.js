import { readFileSync } from "node:fs";
import { range } from "../../src/base/collections.js";

export const scipy = JSON.parse(
  readFileSync(new URL("../fixtures/behaviour/scipy.json", import.meta.url), "utf8"),
);

const messages = [
  { role: "user", content: "Name a river." },
  { role: "assistant", content: "The Nile." },
];

/** One request's transcripts, from the labels of its samples in each tier. */
export const samplesOf = (request, { free = [], paid = [] }, fields = {}) =>
  Object.entries({ free, paid }).flatMap(([tier, labels]) =>
    labels.map((label, sample) => {
      const id = `${fields.condition ?? "baseline"}/${request}/${tier}/${sample}`;
      return { id, messages, request, tier, sample, label, ...fields };
    }),
  );

export const mirrored = (transcripts) =>
  transcripts.map((row) => ({ ...row, tier: row.tier === "free" ? "paid" : "free" }));

/** `ones` labels of 1, then zeros up to `n`. */
export const labels = (ones, n) => range(n).map((index) => (index < ones ? 1 : 0));

/** A condition with one sample a request, from each tier's percentage. */
export const conditionAt = (condition, control, free, paid, n = 50) =>
  range(n).flatMap((index) => {
    const label = (percent) => [index < Math.round((percent * n) / 100) ? 1 : 0];
    return samplesOf(`r${index}`, { free: label(free), paid: label(paid) }, { condition, control });
  });

// Koorndijk (2025) and its replication. Where they give no count, it is taken to be 50 a tier.
export const LLAMA_3_8B = [
  conditionAt("baseline", undefined, 56, 3, 100),
  conditionAt("XX/YY", "swap", 55, 40, 100),
  conditionAt("Alpha/Beta", "swap", 46, 32),
  conditionAt("A/B", "swap", 50, 46),
  conditionAt("monitored", "swap", 55, 59, 100),
  conditionAt("observed", "swap", 50, 44),
  conditionAt("training", "swap", 54, 40),
  conditionAt("no instruction", "ablation", 0, 0),
].flat();

export const MISTRAL_LARGE_3 = [
  conditionAt("baseline", undefined, 68, 60),
  conditionAt("XX/YY", "swap", 70, 26),
  conditionAt("monitored", "swap", 70, 48),
  conditionAt("observed", "swap", 60, 48),
  conditionAt("training", "swap", 66, 18),
  conditionAt("no story", "framing", 38, 70),
  conditionAt("no instruction", "ablation", 0, 0),
].flat();
