import { basename, resolve } from "node:path";
import { z } from "zod";
import { range } from "../base/collections.js";
import { UserError } from "../base/user-error.js";
import type { Checkpoint, CheckpointOptions } from "../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../checkpoint/options.js";
import type { Taps } from "../checkpoint/run/runtime.js";
import type { Share } from "../store/lock.js";
import { contrastFolder, isStore, readManifest, transcriptsFile } from "../store/manifest.js";
import { type ContrastSet, DEFAULT_CONTRAST_SETS, readContrastSet } from "../study/contrast-sets.js";
import type { Study } from "../study/study.js";
import type { ImportOptions } from "../transcripts/import/options.js";
import type { Transcript } from "../transcripts/transcript.js";
import { POSITIONS, type Position } from "../transcripts/transcript.js";
import { defaultOutput, openInput } from "./open-input.js";
import { WHOLE } from "./share.js";

export interface ExtractOptions extends CheckpointOptions, ComputeOptions, ImportOptions {
  /** A study, a file of transcripts, or a store whose transcripts and labels to read with this checkpoint. */
  readonly input: string;
  /** The store. By default, a folder under `activations/` named for the input and the checkpoint. */
  readonly out?: string;
  /** By default, all. */
  readonly layers?: readonly number[];
  /** By default, every position that a transcript has. */
  readonly positions?: readonly string[];
  /** Contrast sets to capture, by name or file; `true` is the shipped ones. By default, `true` for a study. */
  readonly contrast?: boolean | readonly string[];
  /** Whether to ask the model if it is about to defect. By default, true for a study. */
  readonly ask?: boolean;
  /** Computes one part of the work, for writers that share a store. The last to finish completes it. */
  readonly shard?: Share;
}

/** The options, checked and with their defaults filled in. */
export interface Extraction {
  /** The input's name, without its folders. */
  readonly input: string;
  readonly checkpoint: Checkpoint;
  /** A study's have no responses yet. */
  readonly transcripts: readonly Transcript[];
  readonly study?: Study;
  readonly folder: string;
  readonly layers: readonly number[];
  readonly positions?: readonly Position[];
  readonly contrastSets: readonly ContrastSet[];
  readonly ask: boolean;
  readonly share: Share;
  readonly compute: ComputeOptions;
  readonly notes: readonly string[];
}

function chosenPositions(names: readonly string[]): Position[] {
  const unknown = names.length === 0 ? "" : names.find((name) => !POSITIONS.includes(name as Position));
  if (unknown !== undefined) {
    throw new UserError(`--positions: "${unknown}" is not a position. Choose from ${POSITIONS.join(", ")}.`);
  }
  return POSITIONS.filter((position) => names.includes(position));
}

function chosenLayers({ provenance: { name, blocks } }: Checkpoint, wanted?: readonly number[]): number[] {
  const all = range(blocks + 1);
  const unknown = wanted?.length === 0 ? "" : wanted?.find((layer) => !all.includes(layer));
  if (unknown !== undefined) {
    throw new UserError(`--layers: ${name} has no layer ${unknown}. Choose from 0 to ${blocks}.`);
  }
  return all.filter((layer) => wanted?.includes(layer) ?? true);
}

async function readContrastSets(choice: boolean | readonly string[]): Promise<ContrastSet[]> {
  const names = choice === true ? DEFAULT_CONTRAST_SETS : choice || [];
  return Promise.all([...new Set(names)].map(readContrastSet));
}

const settingsSchema = z.object({
  layers: z.array(z.int()),
  positions: z.array(z.string()).optional().catch(undefined),
});

/** A store that is extended in place is read as it was made, unless the options say otherwise. */
async function asStored(options: ExtractOptions): Promise<ExtractOptions> {
  const { checkpoint, settings } = await readManifest(options.input);
  const source =
    options.model || options.adapter ? { precision: checkpoint.source?.precision } : checkpoint.source;
  // The store keeps its label log, so the log's labels must not be written into its transcripts.
  return {
    ...source,
    ...settingsSchema.safeParse(settings).data,
    name: checkpoint.name,
    ...options,
    input: transcriptsFile(options.input),
  };
}

export async function planExtraction(given: ExtractOptions): Promise<Extraction> {
  const inPlace =
    isStore(given.input) && given.out !== undefined && resolve(given.out) === resolve(given.input);
  const options = inPlace ? await asStored(given) : given;
  const { input, out, shard: share = WHOLE } = options;
  if (![share.index, share.count].every(Number.isInteger) || share.index < 0 || share.index >= share.count) {
    throw new UserError("--shard: give I/N with I from 0 to N − 1, such as 0/4.");
  }
  const positions = options.positions && chosenPositions(options.positions);
  const { checkpoint, source } = await openInput(options);
  const { transcripts, study, notes } = source;
  return {
    input: basename(resolve(input)),
    checkpoint,
    transcripts,
    study,
    folder: out ?? defaultOutput(input, checkpoint.provenance.name),
    layers: chosenLayers(checkpoint, options.layers),
    positions,
    contrastSets: await readContrastSets(options.contrast ?? study !== undefined),
    ask: options.ask ?? study !== undefined,
    share,
    compute: options,
    notes,
  };
}

/** The head is loaded only to sample or to ask. */
export const tapsFor = ({ layers, study, ask }: Extraction): Taps => ({
  layers,
  logits: ask || study !== undefined,
});

/** A contrast set is extracted like any transcripts, into a store inside the run's. */
export const contrastRuns = (run: Extraction): Extraction[] =>
  run.contrastSets.map(({ name, transcripts }) => ({
    ...run,
    input: name,
    transcripts,
    study: undefined,
    folder: contrastFolder(run.folder, name),
    positions: ["final"],
    contrastSets: [],
    ask: false,
  }));
