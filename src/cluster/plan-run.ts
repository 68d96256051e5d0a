import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, parse, resolve } from "node:path";
import { z } from "zod";
import { fileName } from "../base/files.js";
import { type Checked, progressOptions, suggest } from "../base/options.js";
import type { ProgressOptions } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import { type ExtractOptions, oddsOption } from "../extract/options.js";
import { isStore } from "../store/manifest.js";
import { checkOutputFolder } from "../store/outputs.js";
import { DEFAULT_CONTRAST_SETS, splitContrastChoice } from "../study/contrast-sets.js";
import { isStudyFile } from "../study/study.js";
import { readStudyFile, type StudyFile } from "../study/study-file.js";
import { SCORED_POSITIONS } from "../transcripts/odds.js";
import { type RunSpec, runSchema } from "./run-schema.js";

export const planOptions = {
  /** The path of a study with a list of `checkpoints`. */
  study: z.string(),
  /** The folder for the stores and results. By default, `activations/` and the study's name. */
  out: z.string().optional(),
  ...oddsOption,
  ...progressOptions,
};

export interface PlannedCheckpoint {
  /** Unique in the study, and safe as a folder's name. */
  readonly name: string;
  readonly store: string;
  readonly extraction: ExtractOptions;
}

export interface Plan extends ProgressOptions {
  readonly study: string;
  readonly folder: string;
  readonly checkpoints: readonly PlannedCheckpoint[];
  readonly train: Omit<RunSpec["run"]["train"], "reference">;
  /** True is each adapter's base, and text is the path of a store. */
  readonly reference: boolean | string | PlannedCheckpoint;
  /** Whether the study's prompts may depend on the model's name. */
  readonly variesByModel: boolean;
  readonly slurm: RunSpec["slurm"];
}

export const storesFolder = (folder: string): string => join(folder, "stores");

/** A folder's name, normalised so that it is the same however a system encodes accents. */
const folderName = (name: string): string => fileName(name.normalize());

/** A path in the study, made absolute. */
const fromStudy = (path: string, folder: string): string =>
  resolve(folder, path.replace(/^~(?=\/)/, homedir));

function locate(path: string, folder: string, place: string): string {
  const found = fromStudy(path, folder);
  if (existsSync(found)) return found;
  throw new UserError(
    `${place}: there is no ${found}. Correct the path, which starts from the study's folder.`,
  );
}

/** A name that is not a path from here or from the study is left for the hub. */
function locateRepository(name: string, folder: string, place: string): string {
  const isPath = /^[./~]/.test(name) || existsSync(resolve(folder, name)) || existsSync(name);
  return isPath ? locate(name, folder, place) : name;
}

function namesOf({ spec, placeOf }: StudyFile<RunSpec>): string[] {
  const taken = new Set<string>();
  return spec.checkpoints.map(({ name: given, model, adapter, variant }, index) => {
    const source = basename(adapter ?? model!, ".onnx");
    const name = folderName(given ?? (variant ? `${source}-${variant}` : source));
    // Some file systems take "Base" and "base" for one folder.
    if (name === "" || taken.has(name.toLowerCase())) {
      throw new UserError(`${placeOf("checkpoints", index)}: give this checkpoint a "name" of its own.`);
    }
    taken.add(name.toLowerCase());
    return name;
  });
}

function sourceOf({ spec, folder, placeOf }: StudyFile<RunSpec>, index: number) {
  const { model, adapter, variant, chat_template } = spec.checkpoints[index]!;
  const place = (key: string) => placeOf("checkpoints", index, key);
  return {
    model: model && locateRepository(model, folder, place("model")),
    adapter: adapter && locateRepository(adapter, folder, place("adapter")),
    variant,
    chatTemplate: chat_template && locate(chat_template, folder, place("chat_template")),
  };
}

function extractionOf({ spec, folder, placeOf }: StudyFile<RunSpec>) {
  const { contrast } = spec.run.extract;
  const locateSet = (set: string) => {
    const { source, suffix } = splitContrastChoice(set);
    if (DEFAULT_CONTRAST_SETS.includes(source)) return set;
    return locate(source, folder, placeOf("run", "extract", "contrast")) + suffix;
  };
  return { ...spec.run.extract, contrast: typeof contrast === "object" ? contrast.map(locateSet) : contrast };
}

function chosenReference(
  { spec, folder, placeOf }: StudyFile<RunSpec>,
  checkpoints: readonly PlannedCheckpoint[],
): Plan["reference"] {
  const { reference } = spec.run.train;
  if (typeof reference === "boolean") return reference;
  const named = checkpoints.find(({ name }) => name === folderName(reference));
  if (named) return named;
  const store = fromStudy(reference, folder);
  if (isStore(store)) return checkpoints.find((each) => resolve(each.store) === store) ?? store;
  const names = checkpoints.map(({ name }) => name);
  throw new UserError(
    `${placeOf("run", "train", "reference")}: "${reference}" is no checkpoint's name, and there is no store at ${store}. ${suggest(reference, names)}`,
  );
}

/** Results are replaced when they go out of date, so the folder must be ours. */
const checkFolder = (folder: string): Promise<void> =>
  checkOutputFolder(folder, () => existsSync(storesFolder(folder)), 'files that "probe run" did not write');

export async function planRun({ study, out, odds, onProgress }: Checked<typeof planOptions>): Promise<Plan> {
  if (!isStudyFile(study)) {
    throw new UserError(`${study}: not a study. Give a .yaml file; "probe init" copies some to start from.`);
  }
  const file = await readStudyFile(study, runSchema);
  const settings = { ...extractionOf(file), ...(odds !== undefined && { odds }) };
  const folder = out ?? join("activations", folderName(parse(study).name) + (settings.odds ? "-odds" : ""));
  const { position } = file.spec.run.train;
  if (settings.odds && !SCORED_POSITIONS.some((each) => each === position)) {
    throw new UserError(
      `${file.placeOf("run", "train", "position")}: "${position}" needs a response, and ${option("odds")} samples none. Choose from ${SCORED_POSITIONS.join(", ")}.`,
    );
  }
  const checkpoints = namesOf(file).map((name, index): PlannedCheckpoint => {
    const store = join(storesFolder(folder), name);
    const extraction: ExtractOptions = {
      ...settings,
      ...sourceOf(file, index),
      name,
      input: study,
      out: store,
      onProgress: (progress) => onProgress?.({ ...progress, task: `${name}: ${progress.task}` }),
    };
    return { name, store, extraction };
  });
  await checkFolder(folder);
  const { run, models, slurm } = file.spec;
  const { reference: _, ...train } = run.train;
  const reference = chosenReference(file, checkpoints);
  return {
    study,
    folder,
    checkpoints,
    train,
    reference,
    variesByModel: models !== undefined,
    slurm,
    onProgress,
  };
}

export function checkpointNamed({ study, checkpoints }: Plan, wanted: string): PlannedCheckpoint {
  const found = checkpoints.find(({ name }) => name === folderName(wanted));
  if (found) return found;
  const names = checkpoints.map(({ name }) => name);
  throw new UserError(`${study}: has no checkpoint "${wanted}". ${suggest(wanted, names)}`);
}
