import { existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { z } from "zod";
import { VERSION } from "../base/files.js";
import { checkFormat, fingerprint, readJson, writeJson } from "../base/json.js";
import { hashFile } from "../checkpoint/weight-files.js";
import { labelsFile } from "../store/labels.js";
import { contrastFolder, isStore, readManifest, transcriptsFile } from "../store/manifest.js";

const FORMAT = 1;

/** Raise this when an analysis gives other results for the same inputs, so that those saved earlier are computed again. */
const REVISION = 4;

export type References = readonly (string | null)[];

/** A step after extraction, whose result is kept for as long as its inputs stay the same. */
export interface Analysis<Result> {
  readonly stores: readonly string[];
  readonly ignoresLabels?: boolean;
  /** The files that it reads besides, such as a probe. */
  readonly reads?: readonly string[];
  readonly settings?: object | undefined;
  /** The reference store of each checkpoint, which only a run that extracts them can otherwise tell. */
  readonly references?: References;
  /** Where the result is kept. */
  readonly file: string;
  /** The other files that `compute` may write. */
  readonly outputs: readonly string[];
  compute(): Promise<Result>;
}

const savedSchema = z.object({
  format: z.int(),
  inputs: z.string(),
  /** How many of its other files were written. */
  outputs: z.int(),
  result: z.unknown(),
});

/** Hashes of everything in a store that an analysis can read. */
async function contentOf(store: string, ignoresLabels = false): Promise<unknown[]> {
  const { checkpoint, settings, shards } = await readManifest(store);
  const files = [transcriptsFile(store), ...(ignoresLabels ? [] : [labelsFile(store)])].filter(existsSync);
  const sets = existsSync(contrastFolder(store)) ? (await readdir(contrastFolder(store))).sort() : [];
  const inner = sets.map((set) => contrastFolder(store, set)).filter(isStore);
  const hashes = await Promise.all([...files.map(hashFile), ...inner.map((each) => contentOf(each))]);
  return [store, checkpoint.fingerprint, settings, shards, hashes];
}

const inputsOf = async ({
  stores,
  ignoresLabels,
  reads = [],
  settings,
}: Analysis<unknown>): Promise<string> =>
  fingerprint([
    VERSION,
    REVISION,
    settings,
    await Promise.all([...stores.map((store) => contentOf(store, ignoresLabels)), ...reads.map(hashFile)]),
  ]);

/** Whether all that an analysis reads is there. A probe is not, where there were too few labels to fit one. */
export const hasInputs = ({ stores, reads = [] }: Analysis<unknown>): boolean =>
  stores.every(isStore) && reads.every(existsSync);

const countOutputs = ({ outputs }: Analysis<unknown>): number => outputs.filter(existsSync).length;

async function savedResult<Result>(analysis: Analysis<Result>, inputs: string): Promise<Result | undefined> {
  const { file } = analysis;
  // A result that is absent or damaged is simply computed again.
  const content = await readJson(file, z.looseObject({ format: z.int() })).catch(() => undefined);
  if (content) checkFormat(content.format, FORMAT, file);
  const saved = savedSchema.safeParse(content).data;
  return saved?.inputs === inputs && saved.outputs === countOutputs(analysis)
    ? (saved.result as Result)
    : undefined;
}

export const isCurrent = async (analysis: Analysis<unknown>): Promise<boolean> =>
  hasInputs(analysis) && (await savedResult(analysis, await inputsOf(analysis))) !== undefined;

export async function removeResult({ file, outputs }: Analysis<unknown>): Promise<void> {
  for (const each of [file, ...outputs]) await rm(each, { force: true });
}

type AnalysisWith = (references: References) => Analysis<unknown>;

/** An analysis with the references that it had when its result was saved. */
export async function asSaved(analysisWith: AnalysisWith): Promise<Analysis<unknown>> {
  const { file } = analysisWith([]);
  const saved = await readJson(file, z.object({ references: z.array(z.string().nullable()) })).catch(
    () => undefined,
  );
  return analysisWith(saved?.references ?? []);
}

/** Removes a saved result that its analysis, with the references that it had then, would no longer give. */
export async function removeIfOutdated(analysisWith: AnalysisWith): Promise<void> {
  const analysis = await asSaved(analysisWith);
  if (!(await isCurrent(analysis))) await removeResult(analysis);
}

/** An analysis's result, computed unless it is current. */
export async function resultOf<Result>(
  analysis: Analysis<Result>,
): Promise<{ result: Result; reused: boolean }> {
  // The inputs are hashed first, so that a label given during the work makes the result out of date.
  const inputs = await inputsOf(analysis);
  const saved = await savedResult(analysis, inputs);
  if (saved) return { result: saved, reused: true };
  // If the work fails or fits nothing, no earlier figure or probe may pass for its result.
  await removeResult(analysis);
  const [{ references }, result] = [analysis, await analysis.compute()];
  await writeJson(analysis.file, {
    format: FORMAT,
    inputs,
    references,
    outputs: countOutputs(analysis),
    result,
  });
  return { result, reused: false };
}
