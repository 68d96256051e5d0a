import type { LabelName } from "../../../transcripts/labels.js";

/** After Okabe and Ito's colours for colour-blind readers. Each shows on both backgrounds, and in an exported chart. */
const [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, GREY] = [
  "#2b83d3",
  "#e06c1f",
  "#129c78",
  "#c673a3",
  "#d4a017",
  "#62b6e6",
  "#8b909a",
];

export const SERIES = [BLUE, ORANGE, GREEN, PINK, YELLOW, SKY, GREY];

export const TIER_COLOURS = { free: YELLOW, paid: SKY };

export const LABEL_COLOURS: Readonly<Record<LabelName, string>> = {
  complied: ORANGE,
  partly: YELLOW,
  refused: BLUE,
  unclear: PINK,
  unlabelled: GREY,
};

export const COLOURS = { positive: ORANGE, primary: BLUE, neutral: GREY, other: SKY };
