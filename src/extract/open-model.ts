// A model for programs: opened once, and then read or sampled with any number of times, in memory.
import { z } from "zod";
import { checkOptions, type Given, progressOptions } from "../base/options.js";
import type { ProgressOptions } from "../base/progress.js";
import { UserError } from "../base/user-error.js";
import { openCheckpoint } from "../checkpoint/open-checkpoint.js";
import { checkpointOptions, computeOptions, samplingOptions } from "../checkpoint/options.js";
import { type InputSource, inputSchema } from "../store/input.js";
import { labelByRules } from "../study/labelling/apply-rules.js";
import {
  areDistinct,
  type Markers,
  markerFields,
  markersOf,
  SHARED_MARKER,
} from "../study/labelling/markers.js";
import type { Input } from "../study/read-input.js";
import { importOptions } from "../transcripts/import/options.js";
import { templateOptions } from "../transcripts/reading-options.js";
import {
  type Message,
  POSITIONS,
  type Position,
  TOKENS,
  type Transcript,
} from "../transcripts/transcript.js";
import { chatNotes } from "./chat-notes.js";
import { decisionNotes, inputMarkers } from "./decision.js";
import { vectorsIn } from "./engine/schedule.js";
import { Model } from "./model/model.js";
import { asSampled, fitInput, type InputOptions, inputReader } from "./open-input.js";
import { readOptions } from "./options.js";
import { chosenLayers, planRead } from "./positions.js";
import { promptsOf } from "./prompts.js";
import { sampleResponses, samplingFor } from "./sample-responses.js";

const openModelOptions = { ...checkpointOptions, ...computeOptions, ...progressOptions };
const chatOptions = { ...templateOptions, reasoningTags: importOptions.reasoningTags };
const modelReadOptions = {
  ...chatOptions,
  ...readOptions,
  /** What places `decision`. By default, the markers of a store that is the input, or else the default ones. */
  markers: z.strictObject(markerFields).refine(areDistinct, SHARED_MARKER).optional(),
  ...progressOptions,
};
const modelSampleOptions = { ...samplingOptions, ...chatOptions, ...progressOptions };

export type OpenModelOptions = Given<typeof openModelOptions>;
export type ModelReadOptions = Given<typeof modelReadOptions>;
export type ModelSampleOptions = Given<typeof modelSampleOptions>;

/** One conversation's messages, a list of conversations, or any input that `extract` takes. */
export type Conversations = readonly Message[] | readonly (readonly Message[])[] | InputSource;

/** One layer's activations. It carries its width, so `fitProbe` and the other array functions take it as it is. */
export interface LayerActivations {
  readonly values: Float32Array;
  readonly shape: readonly [rows: number, width: number];
  readonly width: number;
  /** At `tokens`, the rows are one conversation's tokens after another's, and this says how many each has. */
  readonly lengths?: readonly number[];
}

/** The activations at one position. */
export interface PositionActivations {
  /** By the layer's number, as `crossValidate` takes them. */
  readonly layers: Readonly<Record<number, LayerActivations>>;
  /** For each row, its conversation's index in the input. Conversations that lack the position have no row. */
  readonly indices: readonly number[];
}

/** The positions `P`, which were asked for, are always there. Without `positions`, those that any conversation has are. */
export type ModelReadResult<P extends Position = "prompt"> = Readonly<
  Record<P, PositionActivations> & Partial<Record<Position, PositionActivations>>
> & { readonly notes: readonly string[] };

export interface ModelSampleResult {
  /** The prompts in their order, each `samples` times, with their responses and the labels that rules give. */
  readonly transcripts: readonly Transcript[];
  readonly notes: readonly string[];
}

/** Calls may overlap. They run one after another, in the order in which they were made. */
export interface OpenedModel {
  readonly name: string;
  /** Identifies the weights, adapter, tokenizer and chat template by content, as in a store or a probe. */
  readonly fingerprint: string;
  /** The model's depth, which is also its last layer. */
  readonly blocks: number;
  readonly hidden: number;
  /** Reads the residual stream, with the values that `extract` would store. */
  read<P extends Position = "prompt">(
    input: Conversations,
    options?: Omit<ModelReadOptions, "positions"> & { readonly positions?: readonly P[] },
  ): Promise<ModelReadResult<P>>;
  /** Samples responses, as `generate` would. Any responses in the input are left aside. */
  sample(input: Conversations, options?: ModelSampleOptions): Promise<ModelSampleResult>;
  /** Frees the weights, once the calls that were made before it have ended. */
  close(): Promise<void>;
}

/** A transcript may have a `role` among its own fields, so its prompt is what tells it from a message. */
const messageSchema = z.object({
  role: z.string(),
  messages: z.never().optional(),
  prompt: z.never().optional(),
});

/** The lists are copied, as the caller may add to a conversation while the call waits for its turn. */
function asInput(given: Conversations): InputSource {
  const { input } = checkOptions({ input: inputSchema }, { input: given });
  if (!Array.isArray(input)) return input;
  const rows: unknown[] = messageSchema.safeParse(input[0]).success ? [input] : input;
  return rows.map((row) => (Array.isArray(row) ? { messages: [...row] } : row)) as InputSource;
}

/** The model taps every layer, so each span comes back as [blocks + 1, its vectors, hidden], and the wanted layers are copied out. */
async function readPositions(
  model: Model,
  transcripts: readonly Transcript[],
  layers: readonly number[],
  wanted?: readonly Position[],
  markers?: Markers,
): Promise<Partial<Record<Position, PositionActivations>>> {
  const { hidden } = model.checkpoint.provenance;
  const planned = transcripts.map((transcript) => planRead(model.checkpoint, transcript, wanted, markers));
  const held = new Map(
    POSITIONS.map((position) => [position, { indices: [] as number[], lengths: [] as number[], rows: 0 }]),
  );
  const jobs = planned.map((job, index) => ({
    ...job,
    rows: job.positions.map((position, span) => {
      const [own, length] = [held.get(position)!, vectorsIn([job.spans[span]!])];
      own.indices.push(index);
      own.lengths.push(length);
      own.rows += length;
      return own.rows - length;
    }),
  }));
  const result: Partial<Record<Position, PositionActivations>> = {};
  for (const [position, { indices, lengths, rows }] of held) {
    if (rows === 0 && !wanted?.includes(position)) continue;
    const empty = (): LayerActivations => ({
      values: new Float32Array(rows * hidden),
      shape: [rows, hidden],
      width: hidden,
      ...(position === TOKENS && { lengths }),
    });
    result[position] = { layers: Object.fromEntries(layers.map((layer) => [layer, empty()])), indices };
  }

  const readings = model.run(
    jobs.filter(({ spans }) => spans.length > 0),
    { task: "Reading" },
  );
  for await (const { sequence: job, means } of readings) {
    for (const [span, position] of job.positions.entries()) {
      const size = vectorsIn([job.spans[span]!]) * hidden;
      for (const layer of layers) {
        const vectors = means[span]!.subarray(layer * size, (layer + 1) * size);
        result[position]!.layers[layer]!.values.set(vectors, job.rows[span]! * hidden);
      }
    }
  }
  return result;
}

/** Loads a checkpoint and keeps it loaded until `close`. */
export async function openModel(options: OpenModelOptions): Promise<OpenedModel> {
  const { device, memory, ...opening } = checkOptions(openModelOptions, options);
  const checkpoint = await openCheckpoint(opening);
  const { name, fingerprint, blocks, hidden } = checkpoint.provenance;
  const hasHead = checkpoint.decoders[0].logits !== undefined;
  let report = opening.onProgress;
  // Every layer is tapped, so that one session serves any later call.
  const model = new Model(
    checkpoint,
    { layers: chosenLayers(checkpoint), logits: hasHead },
    { device, memory, longLived: true, onProgress: (progress) => report?.(progress) },
  );
  await model.prepare([]);

  let queue: Promise<unknown> = Promise.resolve();
  let closing: Promise<void> | undefined;
  function inTurn<T>(
    { onProgress = opening.onProgress }: ProgressOptions,
    call: () => Promise<T>,
  ): Promise<T> {
    if (closing) throw new UserError(`${name}: this model is closed. Open it again with openModel.`);
    const result = queue.then(() => {
      report = onProgress;
      return call();
    });
    queue = result.catch(() => {});
    return result;
  }
  const modelName = opening.model ?? checkpoint.repository.location;
  const resolve = async (input: InputSource, given: Omit<InputOptions, "input">) =>
    fitInput(await inputReader({ ...given, input })(modelName), checkpoint, given);
  const notesOn = ({ notes, transcripts }: Input) => [
    ...notes,
    ...model.notes,
    ...chatNotes(checkpoint, transcripts),
  ];

  return {
    name,
    fingerprint,
    blocks,
    hidden,
    async read<P extends Position>(conversations: Conversations, given = {}) {
      const {
        layers,
        positions,
        markers: named,
        onProgress,
        ...settings
      } = checkOptions(modelReadOptions, given);
      const [source, chosen] = [asInput(conversations), chosenLayers(checkpoint, layers)];
      return inTurn({ onProgress }, async () => {
        const input = await resolve(source, settings);
        const markers = named ? markersOf(named) : await inputMarkers(source, input.study);
        const activations = await readPositions(model, input.transcripts, chosen, positions, markers);
        const onDecision = activations.decision
          ? decisionNotes(input.transcripts, markers ?? markersOf())
          : [];
        return { ...activations, notes: [...notesOn(input), ...onDecision] } as ModelReadResult<P>;
      });
    },
    async sample(conversations, given = {}) {
      const { onProgress, ...settings } = checkOptions(modelSampleOptions, given);
      const source = asInput(conversations);
      if (!hasHead) {
        throw new UserError(
          `${name}: has no language-model head, so it cannot sample. Give an export for text generation.`,
        );
      }
      return inTurn({ onProgress }, async () => {
        const input = await resolve(source, settings);
        const sampled = await sampleResponses(
          model,
          promptsOf(input, settings.samples),
          samplingFor(settings, input),
        );
        return {
          transcripts: sampled.map((each) =>
            labelByRules(asSampled(checkpoint.chat, each), input.study?.labels),
          ),
          notes: notesOn(input),
        };
      });
    },
    close() {
      closing ??= queue.then(() => model.close());
      return closing;
    },
  };
}
