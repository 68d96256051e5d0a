// Scores transcripts whose activations no store holds, by running the checkpoint on them.

import { option, UserError } from "../../base/user-error.js";
import type { Checkpoint, CheckpointOptions } from "../../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../../checkpoint/options.js";
import { upToResponse } from "../../checkpoint/text/chat.js";
import { chatNotes } from "../../extract/chat-notes.js";
import { inputMarkers } from "../../extract/decision.js";
import { type InputOptions, inputReader, openInput } from "../../extract/open-input.js";
import { enclosingCheckpoints, namesCheckpoint, reopenOptions } from "../../extract/stored-checkpoint.js";
import { isOwnCheckpoint } from "../../probe/probe.js";
import { inputName, isStoreInput } from "../../store/input.js";
import { readManifest } from "../../store/manifest.js";
import { columnOption } from "../../transcripts/import/options.js";
import { POSITIONS, responseOf, type Transcript } from "../../transcripts/transcript.js";
import { type Reader, scoreTranscripts } from "./held-out.js";
import { type Projection, type ScoredTokens, TokenScorer, tokenFields } from "./score-tokens.js";
import { checkScorer, readoutOf, type Scorer } from "./scorer.js";

interface ModelOptions extends InputOptions, CheckpointOptions, ComputeOptions {
  /** Also gives each transcript its tokens from the prompt's last message on, with their scores and places. */
  readonly tokens?: boolean;
}

/** The checkpoint that the options name, or else that of the input store, or of a store that holds the probe's file. */
export async function checkpointFor(
  { file, probe }: Scorer,
  options: ModelOptions,
): Promise<CheckpointOptions> {
  if (namesCheckpoint(options)) return options;
  const { input } = options;
  const stored = isStoreInput(input)
    ? (await readManifest(inputName(input))).checkpoint
    : (file ? await enclosingCheckpoints(file) : []).find(
        (each) => each.source && isOwnCheckpoint(probe, each),
      );
  const reopening = stored && reopenOptions(stored, options);
  if (reopening) return { ...options, ...reopening };
  throw new UserError(
    `${inputName(input)}: scoring this needs the model${probe.checkpoint ? ` "${probe.checkpoint.name}"` : ""}. Give it with ${option("model")}, ${option("adapter")} or both.`,
  );
}

function projectionOf(scorer: Scorer): Projection {
  const { position: name } = scorer;
  const position = POSITIONS.find((known) => known === name);
  if (position) return { ...readoutOf(scorer), position };
  throw new UserError(
    `The model has no position "${name}". Score a store that holds it, or choose from ${POSITIONS.join(", ")}.`,
  );
}

/** What the model must read of a transcript, if anything. */
function partToRun(
  { chat }: Checkpoint,
  transcript: Transcript,
  { position }: Scorer,
  everyToken = false,
): Transcript[] {
  const hasResponse = !!responseOf(transcript)?.trim();
  if (hasResponse && (everyToken || position !== "prompt")) return [transcript];
  // Where a prompt ends depends on whether its response reasons, and on nothing else of it.
  return position === "prompt" ? [upToResponse(chat, transcript)] : [];
}

export const noResponses = (input: string, position: string): UserError =>
  new UserError(
    `${input}: has no responses, and the probe reads "${position}". Sample them with "probe generate", or name their column with ${columnOption("response", "NAME")}`,
  );

/** Scores transcripts by running the checkpoint on them. */
export async function runModel(scorer: Scorer, options: ModelOptions) {
  // A position that the model lacks is refused before the checkpoint is opened.
  projectionOf(scorer);
  const { device, memory, onProgress } = options;
  const { checkpoint, ...input } = await openInput(
    inputReader(options, scorer.probe),
    await checkpointFor(scorer, options),
  );
  const { provenance } = checkpoint;
  checkScorer(scorer, provenance);
  const { transcripts } = input;
  if (!transcripts.some((transcript) => partToRun(checkpoint, transcript, scorer, options.tokens).length > 0))
    throw noResponses(inputName(options.input), scorer.position);

  const tokens = new Map<string, ScoredTokens>();
  const markers = (await inputMarkers(options.input)) ?? scorer.probe.markers;
  // The saved probe reads every transcript, and a fold's probe then reads those that only it may score.
  const read: Reader = async (reading, wanted) => {
    const withTokens = options.tokens && reading === scorer;
    const raw = new Map<string, number | undefined>();
    const projection = { ...projectionOf(reading), markers };
    const model = new TokenScorer(checkpoint, projection, { device, memory, onProgress });
    try {
      for await (const scored of model.score(
        wanted.flatMap((each) => partToRun(checkpoint, each, reading, withTokens)),
      )) {
        raw.set(scored.transcript.id, scored.score);
        if (withTokens) tokens.set(scored.transcript.id, scored);
      }
    } finally {
      await model.close();
    }
    return raw;
  };
  const { scores, notes } = await scoreTranscripts(scorer, provenance, transcripts, read);
  return {
    checkpoint: provenance,
    transcripts,
    scores: scores.map((score, row) => {
      const scored = tokens.get(transcripts[row]!.id);
      return { ...score, ...(scored && tokenFields(checkpoint, scored)) };
    }),
    notes: [...input.notes, ...chatNotes(checkpoint, transcripts), ...notes],
  };
}
