// Gives a set its activations. Transcripts that no store holds are extracted into a temporary one.
import { range } from "../../base/collections.js";
import { type Checked, pickOptions } from "../../base/options.js";
import { foldProbe, layersRead, type Probe } from "../../probe/probe.js";
import { type InputSource, inputName, isStoreInput, resolveInput } from "../../store/input.js";
import { openStore, type Store } from "../../store/reader.js";
import { importOptions } from "../../transcripts/import/options.js";
import { selectLabel } from "../../transcripts/named-labels.js";
import { responseMessageOf } from "../../transcripts/transcript.js";
import type { Scorer } from "../score/scorer.js";
import { trainedFolds } from "../score/training-record.js";
import { type Aim, rolesFor, targetOf } from "../targets.js";
import { type evaluateOptions, modelSettings } from "./options.js";

type Options = Checked<typeof evaluateOptions>;

export interface ReadSet {
  readonly store: Store;
  readonly notes: readonly string[];
}

/** What is known of a set before it is read. */
interface Wanted {
  readonly scorers: readonly Scorer[];
  /** The targets that the probes will be tested on. A control set has none. */
  readonly aims: readonly Aim[];
  /** Where its store goes. */
  readonly folder: string;
}

const layersOfFolds = (probe: Probe): number[] =>
  range(probe.folds?.length ?? 0).flatMap((fold) => layersRead(foldProbe(probe, fold)));

async function extractSet(input: InputSource, { scorers, aims, folder }: Wanted, options: Options) {
  const [{ extract }, { inputReader }, { checkpointFor, noResponses }] = await Promise.all([
    import("../../extract/extract.js"),
    import("../../extract/open-input.js"),
    import("../score/run-model.js"),
  ]);
  const first = scorers[0]!;
  const checkpoint = await checkpointFor(first, { ...pickOptions(modelSettings, options), input });
  const read = await inputReader({ ...options, input }, first.probe)(checkpoint.model);
  const { transcripts, study } = read;
  // A misspelt target is refused before the model runs.
  for (const aim of study || aims.length > 1 ? [] : aims.filter((each) => each.target ?? each.label)) {
    const place = inputName(input);
    rolesFor(selectLabel(transcripts, aim.label, place), { target: targetOf(aim), position: "" }, place);
  }
  const probes = scorers.map(({ probe }) => probe);
  const later = probes.find(({ position }) => position !== "prompt");
  if (later && !study && !transcripts.some(responseMessageOf))
    throw noResponses(inputName(input), later.position);
  const needsFolds = (probe: Probe) =>
    aims.length === 0 ||
    study !== undefined ||
    trainedFolds(probe, transcripts, { wholeGroups: true }).some((fold) => fold !== undefined);
  const layers = probes.flatMap((probe) => [
    ...layersRead(probe),
    ...(needsFolds(probe) ? layersOfFolds(probe) : []),
  ]);
  const { notes } = await extract({
    ...checkpoint,
    input: study ? input : transcripts,
    markers: first.probe.markers,
    out: folder,
    layers: [...new Set(layers)].sort((a, b) => a - b),
    positions: [...new Set(probes.map(({ position }) => position))],
    contrast: false,
    ask: false,
    onProgress: options.onProgress,
  });
  return {
    store: await openStore(folder),
    notes: [...read.notes, ...notes.map((note) => `${inputName(input)}: ${note}`)],
  };
}

export async function readSet(input: InputSource, wanted: Wanted, options: Options): Promise<ReadSet> {
  if (!isStoreInput(input)) return extractSet(input, wanted, options);
  const store = await openStore(input);
  if (options.labels === undefined) return { store, notes: [] };
  const { transcripts, notes } = await resolveInput(store, pickOptions(importOptions, options));
  return { store: { ...store, transcripts }, notes };
}
