// Turns `extract`'s options into a plan: the model, the stores to write, and the jobs that each store lacks.
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { sum } from "../base/collections.js";
import { VERSION } from "../base/files.js";
import { bytes, counted } from "../base/format.js";
import { type Checked, checkOptions } from "../base/options.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { Device } from "../onnx/choices.js";
import { ort } from "../onnx/session.js";
import { inputName, inputPath } from "../store/input.js";
import { type Share, WHOLE } from "../store/lock.js";
import {
  contrastFolder,
  DEFECTION_QUESTION,
  isStore,
  readManifest,
  STORE_FORMAT,
  storedMarkers,
  transcriptsFile,
} from "../store/manifest.js";
import { type Missing, type StorePlan, StoreWriter } from "../store/writer.js";
import { type ContrastSet, DEFAULT_CONTRAST_SETS, readContrastSet } from "../study/contrast-sets.js";
import { type Markers, markersOf } from "../study/labelling/markers.js";
import { readInput } from "../study/read-input.js";
import type { Study } from "../study/study.js";
import { sharedField } from "../transcripts/identity.js";
import { checkUnusedLabels } from "../transcripts/import/label-values.js";
import { type Position, TOKENS, type Transcript } from "../transcripts/transcript.js";
import { decisionToken, inputMarkers } from "./decision.js";
import { vectorsIn } from "./engine/schedule.js";
import { Model } from "./model/model.js";
import { defaultOutput, inputReader, openInput, withKwargs } from "./open-input.js";
import { type ExtractOptions, extractOptions, readOptions } from "./options.js";
import { checkLength, chosenLayers, planRead, type ReadJob } from "./positions.js";
import { planQuestion } from "./question.js";
import { readingKey } from "./reading-key.js";
import { reopenOptions } from "./stored-checkpoint.js";

type Options = Checked<typeof extractOptions>;

/** What one store is to hold. */
interface StoreContents {
  /** The input's name without its folders, or the contrast set's name. */
  readonly name: string;
  readonly folder: string;
  /** A study's transcripts have no responses yet. */
  readonly transcripts: readonly Transcript[];
  readonly study?: Study;
  readonly layers: readonly number[];
  readonly positions?: readonly Position[];
  /** Present when the store holds the `decision` position. */
  readonly markers?: Markers;
  readonly ask: boolean;
  readonly question?: string;
  /** Whether the store is extended from its own transcripts. */
  readonly readsItself?: boolean;
}

export interface PlannedStore extends StoreContents {
  readonly writer: StoreWriter;
  /** The job that computes a missing thing. A response's job also has the prompt's span, to stand in for its row. */
  jobFor(missing: Missing): ReadJob;
}

export interface Extraction {
  readonly model: Model;
  /** The input's store, and then the stores inside it: one for each contrast set. */
  readonly stores: readonly [PlannedStore, ...PlannedStore[]];
  /** The part of the work that this process does. */
  readonly share: Share;
  readonly notes: readonly string[];
}

function manifestOf(
  contents: StoreContents,
  { provenance }: Checkpoint,
  device: Device,
): StorePlan["manifest"] {
  const { name, study, layers, positions, markers, ask, question } = contents;
  // The number of samples is no setting of the store, as more samples only add transcripts.
  const { samples: _, ...sampling } = study?.sampling ?? {};
  return {
    format: STORE_FORMAT,
    checkpoint: provenance,
    settings: {
      layers,
      positions: positions ?? "all",
      precision: provenance.source.precision ?? "fp32",
      chat_template_kwargs: sharedField(contents.transcripts, "chat_template_kwargs"),
      ...(study && { sampling }),
      ...(markers && { markers }),
    },
    input: name,
    ...(study && { study }),
    ...(ask && { question }),
    software: { probe: VERSION, onnxruntime: ort.env.versions.node, device },
  };
}

function planStore(
  contents: StoreContents,
  checkpoint: Checkpoint,
  { device = "cpu", prune = false }: Options,
): PlannedStore {
  const { folder, transcripts, study, positions, markers, ask } = contents;
  function planJob({ transcript, kind }: Missing): ReadJob {
    if (kind === "row") return planRead(checkpoint, transcript, positions, markers);
    if (kind === "answer") return planQuestion(checkpoint, transcript, contents.question!);
    const { sampling } = study!;
    const prompt = planRead(checkpoint, transcript);
    checkLength(checkpoint, transcript, prompt.tokens.length, sampling.maxNewTokens);
    return { ...prompt, sampling };
  }
  // Tokenising is the slow part of planning, so each job is made once.
  const jobs = new Map<string, ReadJob>();
  function jobFor(missing: Missing): ReadJob {
    const key = `${missing.kind} ${missing.transcript.id}`;
    if (!jobs.has(key)) jobs.set(key, planJob(missing));
    return jobs.get(key)!;
  }
  const writer = new StoreWriter({
    folder,
    manifest: manifestOf(contents, checkpoint, device),
    transcripts,
    needsResponses: study !== undefined,
    prune,
    readsItself: contents.readsItself === true,
    needsAnswers: ask,
    needsRow: (transcript) => jobFor({ transcript, kind: "row" }).spans.length > 0,
    readingOf: (transcript) => readingKey(checkpoint.chat, transcript),
    decisionOf: (transcript, placing) => decisionToken(checkpoint.chat, transcript, placing),
  });
  return { ...contents, writer, jobFor };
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
    : inputReader(options);
  const { checkpoint, transcripts, study, notes } = await openInput(async (modelName) => {
    const found = await read(modelName);
    if (!found.study && !found.store && !readsItself)
      checkUnusedLabels(found.transcripts, inputName(input), options);
    return found;
  }, options);

  const folder = out ?? defaultOutput(input, checkpoint.provenance.name);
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
  const { markers, note } = await chooseMarkers(options, study, folder);
  const plan = (contents: StoreContents) => planStore(contents, checkpoint, options);
  const main = plan({
    name: basename(resolve(inputName(input))),
    folder,
    transcripts,
    study,
    layers,
    positions,
    markers,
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
  // The head is loaded only to sample or to ask.
  const model = new Model(
    checkpoint,
    { layers, logits: ask || study !== undefined },
    { device, memory, onProgress },
  );
  return {
    model,
    stores: [main, ...contrasts],
    share,
    notes: [...notes, ...(note ? [note] : []), ...sets.flatMap((set) => set.notes)],
  };
}

/** The jobs for all that a share of a store lacks. Throws for the first transcript that cannot be extracted. */
function missingJobs(
  { name, transcripts, writer, jobFor }: PlannedStore,
  share: Share,
  advance: (transcripts: number) => void,
): ReadJob[] {
  const seen = new Set<string>();
  const jobs = Array.from(writer.missing(share), (missing) => {
    if (!seen.has(missing.transcript.id)) advance(1);
    seen.add(missing.transcript.id);
    return jobFor(missing);
  });
  const done = writer.transcripts(share).length - seen.size;
  if (done > 0) advance(done);
  const hasNoRows = writer.shards.length === 0 && jobs.every(({ spans }) => spans.length === 0);
  if (hasNoRows && writer.transcripts(share).length === transcripts.length) {
    throw new UserError(
      `${name}: no transcript has any of these positions. Choose others with ${option("positions")}.`,
    );
  }
  return jobs;
}

/** Tokenises what the stores lack, and reports its progress. */
export function tokenise({ stores, share }: Extraction, options: ProgressOptions): ReadJob[] {
  const total = sum(stores.map(({ writer }) => writer.transcripts(share).length));
  const advance = startTask(options, "Tokenising", total, "transcripts");
  return stores.flatMap((store) => missingJobs(store, share, advance));
}

/** How many positions a sampled response is sure to have, besides `decision`. */
const USUAL_POSITIONS = 3;

/** How many tokens the jobs store one by one, at most: a response that is yet to be sampled may reach its limit. */
function storedTokens({ stores: [{ positions }] }: Extraction, jobs: readonly ReadJob[]): number {
  if (!positions?.includes(TOKENS)) return 0;
  return sum(
    jobs.map(
      ({ sampling, spans }) =>
        sampling?.maxNewTokens ?? vectorsIn(spans.filter(({ eachToken }) => eachToken)),
    ),
  );
}

/** The disk that these jobs' activations take, and the transcripts' text. */
export function storeBytes(extraction: Extraction, jobs: readonly ReadJob[]): number {
  const { model, stores } = extraction;
  const [{ layers, positions, markers, transcripts }] = stores;
  const ofResponse =
    positions?.filter((position) => position !== TOKENS).length ?? USUAL_POSITIONS + (markers ? 1 : 0);
  const pooled = jobs.map(({ sampling, spans }) =>
    sampling ? ofResponse : spans.filter(({ eachToken }) => !eachToken).length,
  );
  const vectors = sum(pooled) + storedTokens(extraction, jobs);
  const text = sum(transcripts.flatMap(({ messages }) => messages.map(({ content }) => content.length)));
  return 4 * vectors * layers.length * model.checkpoint.provenance.hidden + text;
}

/** Says what the jobs' tokens will cost, if they store any, since that can be a thousand times a usual store. */
export function tokenCost(extraction: Extraction, jobs: readonly ReadJob[]): string | undefined {
  const tokens = storedTokens(extraction, jobs);
  if (tokens === 0) return undefined;
  const { length: layers } = extraction.stores[0].layers;
  const each = 4 * tokens * extraction.model.checkpoint.provenance.hidden;
  const bound = jobs.some(({ sampling }) => sampling) ? "up to " : "";
  const cost = `Storing ${bound}${counted(tokens, "token")} at ${counted(layers, "layer")} takes ${bound}${bytes(layers * each)} of disk`;
  return layers > 1 ? `${cost}, or ${bytes(each)} for each of the ${option("layers")}.` : `${cost}.`;
}
