import { isDeepStrictEqual } from "node:util";
import { option } from "../base/user-error.js";
import type { Markers } from "../study/labelling/markers.js";
import type { Transcript } from "../transcripts/transcript.js";
import { isOddsStore, type Manifest } from "./manifest.js";
import { occupiedFolder } from "./outputs.js";
import { retiredPrecision } from "./precision.js";

export type RunManifest = Manifest & {
  readonly checkpoint: { readonly hidden: number };
  /** All but `markers` and `odds` must match, as must the checkpoint's fingerprint, for two runs to share a store. */
  readonly settings: {
    readonly layers: readonly number[];
    /** Present when the store holds the `decision` position, which these place. */
    readonly markers?: Markers;
    /** Present when the transcripts are scored prompts. */
    readonly odds?: { readonly prefill: string };
    readonly [setting: string]: unknown;
  };
};

/** What a store will hold once it is complete. */
export interface StorePlan {
  readonly folder: string;
  readonly manifest: RunManifest;
  readonly transcripts: readonly Transcript[];
  /** Whether the transcripts are prompts that get sampled responses. */
  readonly needsResponses: boolean;
  /** Whether the store may lose whatever has left the input, and not only a study's edited requests. */
  readonly prune: boolean;
  /** Whether the input is the store's own file of transcripts. */
  readonly readsItself: boolean;
  /** Whether each gets `asked_log_odds`, the model's answer to the direct question. */
  readonly needsAnswers: boolean;
  /** Keeps the decisions' log-odds. */
  readonly odds: {
    read(): Promise<void>;
    /** A transcript with the figures that hold for it, and with no others. */
    restore(transcript: Transcript, earlier?: Transcript): Transcript;
    lacks(transcript: Transcript): boolean;
  };
  /** Whether a transcript has any of the store's positions, and so gets a row of activations. */
  readonly needsRow: (transcript: Transcript) => boolean;
  /** What decides a transcript's tokens and spans besides its text. A row that was read in another way is stale. */
  readonly readingOf?: (transcript: Transcript) => string;
  /** The token at which markers put a transcript's `decision`, if they give it one. */
  readonly decisionOf: (transcript: Transcript, markers: Markers) => number | undefined;
}

/** One thing that a store lacks. */
export interface Missing {
  readonly transcript: Transcript;
  readonly kind: "response" | "row" | "answer" | "odds";
}

/** The manifest to write in a folder that is new or holds the same run. Any other content is refused. */
export function continuedManifest(
  { folder, manifest, readsItself }: StorePlan,
  earlier?: Manifest,
): RunManifest {
  if (!earlier) return manifest;
  const retired = retiredPrecision(earlier);
  if (retired)
    throw occupiedFolder(folder, `activations in ${retired}`, "It can still be read and trained on.");
  if (earlier.checkpoint.fingerprint !== manifest.checkpoint.fingerprint) {
    throw occupiedFolder(
      folder,
      `activations of another checkpoint or chat template ("${earlier.checkpoint.name}")`,
    );
  }
  if (isOddsStore(earlier) !== isOddsStore(manifest))
    throw occupiedFolder(folder, `a run ${isOddsStore(earlier) ? "with" : "without"} ${option("odds")}`);
  const stored: Record<string, unknown> = { ...(earlier.settings as object) };
  for (const [key, value] of Object.entries(manifest.settings)) {
    if (key !== "markers" && key !== "odds" && !isDeepStrictEqual(stored[key], value)) {
      throw occupiedFolder(folder, `a run with other ${key} (${JSON.stringify(stored[key] ?? "none")})`);
    }
  }
  // A store that is extended from its own transcripts keeps the record of how they were made.
  const input = readsItself ? earlier.input : manifest.input;
  return { ...earlier, ...manifest, input, settings: { ...stored, ...manifest.settings } };
}
