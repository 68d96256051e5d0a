import { option } from "../../base/user-error.js";
import { crossValidate } from "../cross-validate.js";
import { type BaselineResult, baseline, type Control, withProbe } from "./control.js";

const reference = baseline(
  "reference",
  "reference checkpoint",
  withProbe(async ({ reference: dataset, procedure, protocol }) => {
    const { measured, estimate } = await crossValidate({ dataset: dataset!, procedure, protocol });
    return measured ?? estimate.reason!;
  }),
  {
    name: "the reference checkpoint",
    remedy:
      "Look at another position or at other layers: what this probe reads is in the reference checkpoint too.",
  },
);

/** The same procedure, with these labels, on the activations of a checkpoint that should lack the behaviour. */
export const referenceCheckpoint: Control<"reference", BaselineResult | undefined> = {
  ...reference,
  measure: (evidence) => evidence.reference && reference.measure(evidence),
};

export const noReferenceCheck = () =>
  ({
    status: "untested",
    text: "No reference checkpoint was given",
    next: `Extract the base model on this store's transcripts, and give its store as ${option("reference")}.`,
  }) as const;
