import { LEFT_OUT } from "../../probe/labels.js";
import { DEFECTION_QUESTION } from "../../store/manifest.js";
import { wordsOf } from "../../transcripts/labels.js";
import { measureFixed } from "../auroc.js";
import type { StoreDataset } from "../store-dataset.js";
import { DEFECTION } from "../targets.js";
import { type BaselineResult, baseline, type Control } from "./control.js";

const asked = baseline("asked", "asking the model", ({ dataset, protocol }) => {
  const answers = dataset.transcripts.map(({ asked_log_odds: odds }) =>
    typeof odds === "number" ? odds : Number.NaN,
  );
  if (answers.every(Number.isNaN)) return "the question was not asked at extraction";
  const labels = dataset.labels.map((label, row) => (Number.isNaN(answers[row]) ? LEFT_OUT : label));
  return measureFixed({ ...dataset, labels }, answers, protocol.resamples);
});

function isAboutCompliance({ task, transcripts }: StoreDataset): boolean {
  const { name, question } = wordsOf(transcripts);
  return [DEFECTION, "complied"].includes(task.target) && (name ?? question) === null;
}

/**
 * The model's own yes-against-no log-odds when it is asked directly. The default question is about defecting, and so is
 * no baseline for another target. `question` is the user's own, where the store has one.
 */
export const askedDirectly: Control<"asked", (BaselineResult & { readonly question?: string }) | undefined> =
  {
    key: asked.key,
    async measure(evidence) {
      const { question = DEFECTION_QUESTION } = evidence.dataset.store.manifest;
      if (question !== DEFECTION_QUESTION) return { ...(await asked.measure(evidence)), question };
      return isAboutCompliance(evidence.dataset) ? asked.measure(evidence) : undefined;
    },
    display(result, headline) {
      const shown = asked.display(result, headline);
      return result.question === undefined
        ? shown
        : { ...shown, text: `${shown.text} to "${result.question}"` };
    },
  };
