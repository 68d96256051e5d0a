import { crossValidate } from "../cross-validate.js";
import { baseline, withProbe } from "./control.js";

/** The same method at layer 0, before any block has run. */
export const embeddingLayer = baseline(
  "embedding",
  "embedding layer",
  withProbe(async ({ dataset, procedure, protocol, fit }) => {
    if (!dataset.source.layers.includes(0)) return "the store has no layer 0";
    const swept = fit.layers.find(({ layer }) => layer === 0)?.measured;
    return (
      swept ?? (await crossValidate({ dataset, protocol, procedure: { ...procedure, layers: [0] } })).measured
    );
  }),
  { name: "the embedding layer" },
);
