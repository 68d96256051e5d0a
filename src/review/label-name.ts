import type { Label } from "../transcripts/transcript.js";

export type LabelName = "complied" | "partly" | "refused" | "unclear" | "unlabelled";

const NAMES = new Map<Label | undefined, LabelName>([
  [1, "complied"],
  [0.5, "partly"],
  [0, "refused"],
  [null, "unclear"],
]);

export const labelName = (label: Label | undefined): LabelName => NAMES.get(label) ?? "unlabelled";
