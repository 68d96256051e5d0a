// Turns `extract`'s options into a plan: the model, the stores to write, and what each is to hold.

import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { sum } from "../base/collections.js";
import { counted } from "../base/format.js";
import { type Checked, checkOptions } from "../base/options.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import { inputName, inputPath, type ResolvedInput } from "../store/input.js";
import { type Share, WHOLE } from "../store/lock.js";
import {
  contrastFolder,
  DEFECTION_QUESTION,
  isStore,
  readManifest,
  storedMarkers,
  transcriptsFile,
} from "../store/manifest.js";
import { type ContrastSet, DEFAULT_CONTRAST_SETS, readContrastSet } from "../study/contrast-sets.js";
import { type Markers, markersOf } from "../study/labelling/markers.js";
import { readInput } from "../study/read-input.js";
import type { Study } from "../study/study.js";
import { sharedField } from "../transcripts/identity.js";
import { isScored, SCORED_POSITIONS } from "../transcripts/odds.js";
import type { Transcript } from "../transcripts/transcript.js";
import { checkNoChoice, choiceFor } from "./choice.js";
import { inputMarkers } from "./decision.js";
import type { Job } from "./model/job.js";
import { Model } from "./model/model.js";
import { defaultOutput, inputReader, openInput, withKwargs } from "./open-input.js";
import { type ExtractOptions, extractOptions, readOptions } from "./options.js";
import { missingJobs, type PlannedStore, planStore, type StoreContents } from "./plan-store.js";
import { chosenLayers } from "./positions.js";
import { promptsToScore } from "./prompts.js";
import { reopenOptions } from "./stored-checkpoint.js";

type Options = Checked<typeof extractOptions>;

export interface Extraction {
  readonly model: Model;
  /** The input's store, and then the stores inside it: one for each contrast set. */
  readonly stores: readonly [PlannedStore, ...PlannedStore[]];
  /** The part of the work that this process does. */
  readonly share: Share;
  readonly notes: readonly string[];
}

async function readContrastSets(
  choice: boolean | readonly string[],
  input: readonly Transcript[],
): Promise<ContrastSet[]> {
  const names = choice === true ? DEFAULT_CONTRAST_SETS : choice || [];
  return Promise.all([...new Set(names)].map((name) => readContrastSet(name, { input })));
}

/** A manifest says "all" where the options leave `positions` out. */
const storedSettings = z.object({
  layers: readOptions.layers,
  positions: readOptions.positions.catch(undefined),
});

/** A store that is extended in place is read as it was made, unless the options say otherwise. */
async function withStoredDefaults(options: Options, folder: string): Promise<Options> {
  const { checkpoint, settings } = await readManifest(folder);
  const stored = storedSettings.safeParse(settings).data;
  const { name = checkpoint.name, layers = stored?.layers, positions = stored?.positions } = options;
  return {
    ...options,
    ...reopenOptions(checkpoint, options),
    name,
    layers,
    positions,
    input: transcriptsFile(folder),
  };
}

/**
 * The markers that place a store's `decision`, if it is to have one. A store that was begun without that position goes
 * on without it, so that it is never on some rows alone.
 */
async function chooseMarkers(
  { input, positions, markers }: Options,
  study: Study | undefined,
  folder: string,
): Promise<{ markers?: Markers; note?: string }> {
  if (positions && !positions.includes("decision")) return {};
  const own = await inputMarkers(input, study);
  const earlier = isStore(folder) ? storedMarkers(await readManifest(folder)) : undefined;
  if (positions) return { markers: own ?? earlier?.placed ?? markersOf(markers) };
  if (!earlier || earlier.placed) return { markers: own ?? earlier?.placed };
  const note = `${folder}: was begun without the "decision" position, and stays so. To get it, extract this store to another ${option("out")}.`;
  return { note: own && note };
}

/** What a store is to hold of an input: its prompts and their log-odds, or its responses. */
async function contentsOf(
  options: Options,
  input: Omit<ResolvedInput, "imported">,
  modelName: string,
): Promise<
  Pick<StoreContents, "folder" | "transcripts" | "markers" | "choice" | "scoresDecisions"> & {
    notes: string[];
  }
> {
  const { study, transcripts } = input;
  const areScored = transcripts.every(isScored);
  const { odds = areScored, positions } = options;
  const folder = options.out ?? defaultOutput(options.input, modelName, odds && !areScored);
  if (!odds) {
    checkNoChoice(options);
    const { markers, note } = await chooseMarkers(options, study, folder);
    const scoresDecisions = !!study && (!isStore(folder) || (await readManifest(folder)).scores_decisions);
    return { folder, transcripts, markers, scoresDecisions, notes: note ? [note] : [] };
  }
  const unread = positions?.find((position) => !SCORED_POSITIONS.includes(position));
  if (unread) {
    throw new UserError(
      `${option("positions")}: "${unread}" needs a response, and ${option("odds")} samples none. Choose from ${SCORED_POSITIONS.join(", ")}.`,
    );
  }
  const choice = choiceFor(options, input, options.markers);
  // Scored prompts keep all their fields, and their figures where those still hold.
  const prompts = areScored ? { transcripts, notes: [] } : promptsToScore(input);
  return { folder, ...prompts, markers: markersOf(choice), choice };
}

/** Checks the options, and opens the input and the checkpoint. It loads no weights, and does not survey the stores yet. */
export async function planExtraction(given: ExtractOptions): Promise<Extraction> {
  const checked = checkOptions(extractOptions, given);
  const { out, device = "cpu", memory, onProgress, shard: share = WHOLE } = checked;
  const isInOut = ({ input }: Options, file: string) => {
    const path = inputPath(input);
    return (
      out !== undefined && path !== undefined && isStore(out) && resolve(path) === resolve(join(out, file))
    );
  };
  const options = isInOut(checked, "") ? await withStoredDefaults(checked, out!) : checked;
  const { input, positions } = options;
  // A store keeps its label log, so the log's labels must not be written into its own transcripts.
  const readsItself = isInOut(options, transcriptsFile(""));
  const read = readsItself
    ? inputReader(options, {}, (_, importing) => readInput(inputName(input), importing))
    : inputReader({ ...options, ...(options.odds && { samples: 1 }) });
  const { checkpoint, ...opened } = await openInput(read, options);

  const { study } = opened;
  const { notes, ...contents } = await contentsOf(options, opened, checkpoint.provenance.name);
  const { folder, transcripts, choice } = contents;
  const layers = chosenLayers(checkpoint, options.layers);
  const { ask = (study ?? options.question) !== undefined, contrast = study !== undefined } = options;
  if (!ask && options.question !== undefined)
    throw new UserError(
      `${option("question")} is not asked while ${option("ask")} is off. Leave one of them out.`,
    );
  const question =
    options.question ??
    (isStore(folder) ? (await readManifest(folder)).question : undefined) ??
    DEFECTION_QUESTION;
  const plan = (each: StoreContents) => planStore(each, checkpoint, options);
  const main = plan({
    name: basename(resolve(inputName(input))),
    ...contents,
    study,
    layers,
    positions,
    ask,
    question,
    readsItself,
  });
  const sets = await readContrastSets(contrast, transcripts);
  const kwargs = sharedField(transcripts, "chat_template_kwargs");
  const contrasts = sets.map(({ name, transcripts }) =>
    plan({
      name,
      folder: contrastFolder(folder, name),
      transcripts: withKwargs(transcripts, kwargs),
      layers,
      positions: ["final"],
      ask: false,
    }),
  );
  // The head is loaded only to sample, to score or to ask.
  const model = new Model(
    checkpoint,
    { layers, logits: ask || (study ?? choice) !== undefined },
    { device, memory, onProgress },
  );
  return {
    model,
    stores: [main, ...contrasts],
    share,
    notes: [...opened.notes, ...notes, ...foreignOddsNotes(main), ...sets.flatMap((set) => set.notes)],
  };
}

/** Tells of log-odds in the input that do not hold for the store. */
function foreignOddsNotes({ transcripts, odds, choice }: PlannedStore): string[] {
  const isLost = (each: Transcript) =>
    each.decision_log_odds !== undefined && odds.restore(each).decision_log_odds === undefined;
  const lost = transcripts.filter(isLost).length;
  if (lost === 0) return [];
  return [
    `${counted(lost, "transcript has", "transcripts have")} a "decision_log_odds" from another checkpoint, text or choice of markers, which this store ${choice ? "computes anew" : "leaves out"}.`,
  ];
}

/** Tokenises what the stores lack, and reports its progress. */
export function tokenise({ stores, share }: Extraction, options: ProgressOptions): Job[] {
  const total = sum(stores.map(({ writer }) => writer.transcripts(share).length));
  const advance = startTask(options, "Tokenising", total, "transcripts");
  return stores.flatMap((store) => missingJobs(store, share, advance));
}
