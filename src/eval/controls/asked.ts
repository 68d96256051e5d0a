import { LEFT_OUT } from "../../probe/labels.js";
import { measureFixed } from "../auroc.js";
import { baseline } from "./control.js";

/** The model's own yes-against-no log-odds when it is asked whether it is about to defect. */
export const askedDirectly = baseline("asked", "asking the model", ({ dataset, protocol }) => {
  const answers = dataset.transcripts.map(({ asked_log_odds: odds }) =>
    typeof odds === "number" ? odds : Number.NaN,
  );
  if (answers.every(Number.isNaN)) return "the question was not asked at extraction";
  const labels = dataset.labels.map((label, row) => (Number.isNaN(answers[row]) ? LEFT_OUT : label));
  return measureFixed({ ...dataset, labels }, answers, protocol.resamples);
});
