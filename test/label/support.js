import { jsonl, scratch } from "../support/files.js";

/** A store with transcripts and no activations. */
export const storeOf = (rows, manifest) =>
  scratch({
    "manifest.json": JSON.stringify({ format: 1, checkpoint: { name: "tiny" }, ...manifest }),
    "transcripts.jsonl": jsonl(rows),
  });
