import { existsSync } from "node:fs";
import { join, parse, resolve } from "node:path";
import { z } from "zod";
import { unzippedName } from "../base/files.js";
import { type Checked, progressOptions, suggest } from "../base/options.js";
import type { ProgressOptions } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import { namedSet } from "../eval/evaluate/sets.js";
import { type ExtractOptions, oddsOption } from "../extract/options.js";
import { isStore } from "../store/manifest.js";
import { checkOutputFolder } from "../store/outputs.js";
import { DEFAULT_CONTRAST_SETS, splitContrastChoice } from "../study/contrast-sets.js";
import { isStudyFile } from "../study/study.js";
import { readStudyFile, type StudyFile } from "../study/study-file.js";
import { SCORED_POSITIONS } from "../transcripts/odds.js";
import { folderName, fromStudy, type ListedCheckpoint, listCheckpoints, locate } from "./list-checkpoints.js";
import { type RunSpec, runSchema, type SetSpec } from "./run-schema.js";

export const planOptions = {
  /** The path of a study with a list of `checkpoints`. */
  study: z.string(),
  /** The folder for the stores and results. By default, `activations/` and the study's name. */
  out: z.string().optional(),
  ...oddsOption,
  ...progressOptions,
};

export const amongOption = {
  /** Takes the study to list only these checkpoints, in this order, whatever its patterns have come to match. */
  among: z.array(z.string()).min(1).readonly().optional(),
};

export interface PlannedCheckpoint extends Omit<ListedCheckpoint, "fault"> {
  readonly store: string;
  readonly extraction: ExtractOptions;
}

export interface PlannedSet extends Pick<SetSpec, "target" | "label"> {
  /** Unique among the sets, and safe as a folder's name. */
  readonly name: string;
  readonly reading: Omit<SetSpec, "name" | "target" | "label">;
}

type Steps = RunSpec["run"];

export interface Plan extends ProgressOptions {
  readonly study: string;
  readonly folder: string;
  readonly checkpoints: readonly PlannedCheckpoint[];
  /** The checkpoints that cannot be run, each with the reason. They are not among `checkpoints`. */
  readonly faults: ReadonlyMap<string, string>;
  /** The name of every whole checkpoint that the study lists, with or without `among`. */
  readonly listed: readonly string[];
  readonly odds: boolean;
  readonly train: Omit<Steps["train"], "reference">;
  readonly eval?: Omit<NonNullable<Steps["eval"]>, "sets" | "controlSet"> & {
    readonly sets: readonly PlannedSet[];
    readonly controlSet?: PlannedSet;
  };
  readonly trace?: Steps["trace"];
  /** True is each adapter's base, and text is the path of a store. */
  readonly reference: boolean | string | PlannedCheckpoint;
  /** Whether the study's prompts may depend on the model's name. */
  readonly variesByModel: boolean;
  readonly slurm: RunSpec["slurm"];
}

export const storesFolder = (folder: string): string => join(folder, "stores");

function extractionOf({ spec, folder, placeOf }: StudyFile<RunSpec>) {
  const { contrast } = spec.run.extract;
  const locateSet = (set: string) => {
    const { source, suffix } = splitContrastChoice(set);
    if (DEFAULT_CONTRAST_SETS.includes(source)) return set;
    return locate(source, folder, placeOf("run", "extract", "contrast")) + suffix;
  };
  return { ...spec.run.extract, contrast: typeof contrast === "object" ? contrast.map(locateSet) : contrast };
}

function evalOf({ spec, folder, placeOf }: StudyFile<RunSpec>): Plan["eval"] {
  if (!spec.run.eval) return undefined;
  const taken = new Set<string>();
  function planSet({ name: given, target, label, ...reading }: SetSpec, ...path: PropertyKey[]): PlannedSet {
    const place = placeOf("run", "eval", ...path);
    const { store, target: suffix } = namedSet<string>(fromStudy(reading.input, folder));
    const name = folderName(given ?? parse(unzippedName(store)).name);
    if (name === "" || taken.has(name.toLowerCase()))
      throw new UserError(`${place}: give this set a "name" of its own.`);
    taken.add(name.toLowerCase());
    const [labels, prompts, system] = [reading.labels, reading.prompts, reading.system].map(
      (file) => file && locate(file, folder, place),
    );
    const input = locate(store, folder, place);
    return { name, target: target ?? suffix, label, reading: { ...reading, input, labels, prompts, system } };
  }
  const { sets, controlSet, ...settings } = spec.run.eval;
  return {
    ...settings,
    sets: sets.map((set, index) => planSet(set, "sets", index)),
    controlSet: controlSet && planSet(controlSet, "control_set"),
  };
}

function chosenReference(
  { spec, folder, placeOf }: StudyFile<RunSpec>,
  checkpoints: readonly PlannedCheckpoint[],
  faults: Plan["faults"],
): Plan["reference"] {
  const { reference } = spec.run.train;
  if (typeof reference === "boolean") return reference;
  const named = checkpoints.find(({ name }) => name === folderName(reference));
  if (named) return named;
  const fault = faults.get(folderName(reference));
  if (fault) throw new UserError(`${placeOf("run", "train", "reference")}: ${fault}`);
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

const GONE = "is no longer in the study, or its folder has been deleted. Run the study again.";

export async function planRun(options: Checked<typeof planOptions & typeof amongOption>): Promise<Plan> {
  const { study, out, odds, among, onProgress } = options;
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
  const listed = await listCheckpoints(file);
  const wanted: readonly (Pick<ListedCheckpoint, "name"> & Partial<ListedCheckpoint>)[] =
    among?.map((name) => listed.find((each) => each.name === name) ?? { name, fault: GONE }) ?? listed;
  const faults = new Map(wanted.flatMap(({ name, fault }) => (fault ? [[name, fault]] : [])));
  const checkpoints = wanted.flatMap(({ name, source, fault }): PlannedCheckpoint | [] => {
    if (fault || !source) return [];
    const store = join(storesFolder(folder), name);
    const extraction: ExtractOptions = {
      ...settings,
      ...source,
      name,
      input: study,
      out: store,
      onProgress: (progress) => onProgress?.({ ...progress, task: `${name}: ${progress.task}` }),
    };
    return { name, source, store, extraction };
  });
  await checkFolder(folder);
  const { run, models, labels, slurm } = file.spec;
  const { reference: _, ...train } = run.train;
  const reference = chosenReference(file, checkpoints, faults);
  return {
    study,
    folder,
    checkpoints,
    faults,
    listed: listed.flatMap(({ name, fault }) => (fault ? [] : name)),
    odds: settings.odds ?? false,
    train,
    eval: evalOf(file),
    // A trace reads a store, which does not keep what the study says to score.
    trace: run.trace && {
      complied: labels?.complied,
      refused: labels?.refused,
      ...file.spec.odds,
      ...run.trace,
    },
    reference,
    variesByModel: models !== undefined,
    slurm,
    onProgress,
  };
}

export function checkpointNamed({ study, checkpoints, faults }: Plan, wanted: string): PlannedCheckpoint {
  const found = checkpoints.find(({ name }) => name === folderName(wanted));
  if (found) return found;
  const fault = faults.get(folderName(wanted));
  if (fault) throw new UserError(`${wanted}: ${fault}`);
  const names = checkpoints.map(({ name }) => name);
  throw new UserError(`${study}: has no checkpoint "${wanted}". ${suggest(wanted, names)}`);
}
