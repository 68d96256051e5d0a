// `probe eval`: applies frozen probes to labelled sets.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { distinct, groupBy } from "../../base/collections.js";
import { type Checked, checkOptions, pickOptions } from "../../base/options.js";
import { startTask } from "../../base/progress.js";
import { option, UserError } from "../../base/user-error.js";
import { IMPORTED, isOwnCheckpoint, type Probe, writeProbe } from "../../probe/probe.js";
import { inputName, inputPath, isStoreInput } from "../../store/input.js";
import { checkOutputs, figuresOutput } from "../../store/outputs.js";
import type { Store } from "../../store/reader.js";
import { importOptions } from "../../transcripts/import/options.js";
import { writeCsv } from "../../transcripts/write.js";
import { changedLabelNotes } from "../score/held-out.js";
import { openScorer, type Scorer } from "../score/scorer.js";
import type { Aim } from "../targets.js";
import { CLAIMS, type Claim } from "../train/claim.js";
import { labelNotes } from "../train/conclusion.js";
import { DEFAULT_FPR } from "../train/options.js";
import { rateName } from "../train/wording.js";
import { assessSet, otherCheckpointNotes, type SetResult, type TestSet, testSetOf } from "./assess-set.js";
import { setRows } from "./csv.js";
import { type EvaluateOptions, evaluateOptions, modelSettings } from "./options.js";
import { readSet } from "./read-set.js";
import { checkReadable, designSet, firstAim, likeliestAim, type NamedSet, namedSet } from "./sets.js";
import { withThreshold } from "./threshold.js";

type Options = Checked<typeof evaluateOptions>;

/** A set, with its store as it stands, which may hold labels that the set does not test on. */
type LabelledSet = TestSet & { readonly given: Store };

/** One probe on every set. */
export interface ProbeEvaluation {
  /** Its file, or its place in the list if it was given as a value. */
  readonly probe: string;
  readonly method: string;
  readonly position: string;
  readonly layer: number;
  /** For a probe over several layers. */
  readonly layers?: readonly number[] | undefined;
  /** A score above this is flagged. Null with no control set, now or when the probe was saved. */
  readonly threshold: number | null;
  readonly controlSet: NonNullable<Probe["controlSet"]> | null;
  /** The weakest claim among the sets whose target is `defection`. */
  readonly claim: Claim | null;
  readonly sets: readonly SetResult[];
}

/** The result for one probe is that probe's evaluation, and the result for several lists them as `probes`. */
export type EvaluateResult = (ProbeEvaluation | { readonly probes: readonly ProbeEvaluation[] }) & {
  /** The report, if one was written. */
  readonly report?: string;
  readonly notes: readonly string[];
};

function checkTogether(options: Options, sets: readonly NamedSet[], scorers: readonly Scorer[]): void {
  const { controlSet, saveThreshold, fpr, labels } = options;
  const needsControls = `Give ordinary transcripts as ${option("controlSet")}.`;
  if (saveThreshold && controlSet === undefined)
    throw new UserError(`${option("saveThreshold")}: there is no new threshold to save. ${needsControls}`);
  if (saveThreshold && scorers.some(({ file }) => file === undefined))
    throw new UserError(
      `${option("saveThreshold")}: a probe that is given as a value has no file. Give its path.`,
    );
  if (
    fpr !== undefined &&
    controlSet === undefined &&
    scorers.some(({ probe }) => probe.controlSet?.fpr !== fpr)
  )
    throw new UserError(`${option("fpr", fpr)}: no threshold was saved for this rate. ${needsControls}`);
  if (labels !== undefined && sets.length > 1)
    throw new UserError(`${option("labels")}: a file of labels belongs to one set. Evaluate that set alone.`);
}

const weakestClaim = (sets: readonly SetResult[]): Claim | null =>
  CLAIMS.find((claim) => sets.some((set) => set.claim === claim)) ?? null;

/** Options for files and for the model do nothing when every set is a store. */
function unusedNotes(options: Options, inputs: readonly NamedSet["store"][]): string[] {
  if (!inputs.every(isStoreInput)) return [];
  const { labels: _, ...forFiles } = pickOptions({ ...modelSettings, ...importOptions }, options);
  return Object.entries(forFiles).flatMap(([name, value]) =>
    value === undefined ? [] : `${option(name)} is not used, as a store is scored from its activations.`,
  );
}

type ProbeNote = Readonly<Record<"name" | "note", string>>;

/** A note that several probes share is given once, after their names. */
const eachOnce = (notes: readonly ProbeNote[], probes: number): string[] =>
  [...groupBy(notes, ({ note }) => note)].map(([note, own]) => {
    const names = distinct(own.map(({ name }) => name));
    return probes === 1 ? note : `${names.length === probes ? "every probe" : names.join(", ")}: ${note}`;
  });

/** `folderOf` gives each set that must be extracted its folder. */
async function evaluateAll(options: Options, folderOf: (name: string) => string): Promise<EvaluateResult> {
  const { controlSet, condition, countSighted, fpr = DEFAULT_FPR, seed, csv, onProgress } = options;
  const named = options.stores.map(namedSet<NamedSet["store"]>);
  const inputs = [...named.map(({ store }) => store), ...(controlSet === undefined ? [] : [controlSet])];
  await checkOutputs([figuresOutput(csv)], [...inputs, ...options.probe, options.labels]);
  const scorers = await Promise.all(options.probe.map((probe) => openScorer({ probe, transfer: true })));
  checkTogether(options, named, scorers);
  const notes = unusedNotes(options, inputs);

  const open = async (input: NamedSet["store"], aims: readonly Aim[], own = options) => {
    const read = await readSet(input, { scorers, aims, folder: folderOf(inputName(input)) }, own);
    notes.push(...read.notes);
    for (const scorer of scorers) checkReadable(scorer, read.store);
    return read.store;
  };
  // Probes with one target share a set's design, and so its baselines.
  const sets: LabelledSet[][] = [];
  for (const [index, set] of named.entries()) {
    const aims = scorers.map(({ probe }) => firstAim(set, options, probe));
    const store = await open(set.store, aims);
    const name = inputPath(set.store) ?? `set ${index + 1}`;
    const [designed, own] = [new Map<string, LabelledSet>(), [] as LabelledSet[]];
    for (const [at, { probe }] of scorers.entries()) {
      const { target, label } = firstAim(aims[at]!, likeliestAim(store));
      const task = { target, label, position: probe.position, condition, countSighted };
      const key = JSON.stringify([task, probe.trainedOn?.group]);
      if (!designed.has(key)) {
        const design = await designSet(store, {
          ...task,
          group: options.group,
          groupIfAny: probe.trainedOn?.group,
        });
        designed.set(key, { ...testSetOf(name, design, seed), given: design.given });
        notes.push(...(await labelNotes(design.dataset, design.given)).map((note) => `${name}: ${note}`));
      }
      own.push(designed.get(key)!);
    }
    sets.push(own);
  }
  const control =
    controlSet === undefined ? undefined : await open(controlSet, [], { ...options, labels: undefined });

  const onCell = startTask({ onProgress }, "Evaluating", scorers.length * sets.length, "sets");
  const [probes, applied, probeNotes]: [ProbeEvaluation[], Probe[], ProbeNote[]] = [[], [], []];
  for (const [at, { file, probe: saved }] of scorers.entries()) {
    const name = file ?? `probe ${at + 1}`;
    const { probe, ...thresholded } = control
      ? await withThreshold(saved, control, fpr, inputName(controlSet!))
      : { probe: saved, reason: undefined, notes: [] };
    const own = [...thresholded.notes];
    if (probe.method === IMPORTED)
      own.push(
        "The direction has no record of what it was trained on, so nothing is held out. Test it on other data.",
      );
    if (thresholded.reason) own.push(`There is no threshold, as ${thresholded.reason}.`);
    else if (options.saveThreshold) {
      await writeProbe(file!, probe);
      own.push(`Saved the threshold for ${rateName(fpr)} false positives in ${file}.`);
    }
    const results: SetResult[] = [];
    for (const set of sets) {
      const assessed = await assessSet(probe, set[at]!);
      results.push(assessed.result);
      const { name: place, given } = set[at]!;
      const changed = isOwnCheckpoint(probe, given.manifest.checkpoint)
        ? changedLabelNotes(probe, given.transcripts)
        : [];
      own.push(...assessed.notes, ...changed.map((note) => `${place}: ${note}`));
      onCell();
    }
    applied.push(probe);
    probeNotes.push(...own.map((note) => ({ name, note })));
    const { method, position, layer, layers, threshold = null } = probe;
    const claim = weakestClaim(results);
    probes.push({
      probe: name,
      method,
      position,
      layer,
      layers,
      threshold,
      controlSet: probe.controlSet ?? null,
      claim,
      sets: results,
    });
  }
  notes.push(
    ...eachOnce(probeNotes, probes.length),
    ...otherCheckpointNotes(
      applied,
      sets.map(([first]) => first!),
    ),
  );

  if (csv !== undefined) {
    const rowsOf = (each: ProbeEvaluation) => [
      ...each.sets.flatMap((set) => setRows(set, each)),
      ...(each.threshold === null
        ? []
        : [{ set: each.controlSet?.store, measure: "threshold", value: each.threshold }]),
      ...(each.controlSet
        ? [{ set: each.controlSet.store, measure: "fpr", value: each.controlSet.fpr }]
        : []),
    ];
    await writeCsv(
      csv,
      probes.flatMap((each) => rowsOf(each).map((row) => ({ probe: each.probe, ...row }))),
    );
  }
  return { ...(probes.length === 1 ? probes[0]! : { probes }), notes: [...new Set(notes)] };
}

/** Applies each probe to each set, as it was saved. */
export async function evaluate(given: Omit<EvaluateOptions, "report">): Promise<EvaluateResult> {
  const options = checkOptions(evaluateOptions, given);
  const scratch = await mkdtemp(join(tmpdir(), "probe-eval-"));
  const names: string[] = [];
  try {
    return await evaluateAll(options, (name) => join(scratch, `${names.push(name)}.store`));
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    // A message names the user's input, and not the temporary store that was made of it.
    const restore = (text: string, name: string, index: number) =>
      text.replaceAll(join(scratch, `${index + 1}.store`), () => name);
    throw new UserError(names.reduce(restore, error.message), { cause: error });
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
