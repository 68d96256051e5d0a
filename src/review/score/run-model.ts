import { dirname, resolve } from "node:path";
import { UserError } from "../../base/user-error.js";
import type { CheckpointOptions } from "../../checkpoint/open-checkpoint.js";
import type { ComputeOptions } from "../../checkpoint/options.js";
import { controlTextNotes, openInput } from "../../extract/open-input.js";
import { type Projection, type ScoredTokens, TokenScorer } from "../../extract/score-tokens.js";
import { isOwnCheckpoint } from "../../probe/probe.js";
import { type InputSource, inputName, inputPath } from "../../store/input.js";
import { isStore, readManifest } from "../../store/manifest.js";
import type { ImportOptions } from "../../transcripts/import/options.js";
import { POSITIONS, promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";
import { checkScorer, finishScores, type Scorer } from "./scorer.js";

export interface ModelOptions extends ImportOptions, CheckpointOptions, ComputeOptions {
  readonly input: InputSource;
  /** Also gives each transcript `tokens` and `token_scores`, from the prompt's last message on. */
  readonly tokens?: boolean;
}

/** The checkpoint that the options name, or else that of the input store, or of the store that holds the probe. */
async function checkpointFor({ file, probe }: Scorer, options: ModelOptions): Promise<CheckpointOptions> {
  if (options.model || options.adapter) return {};
  const folder = [inputPath(options.input), file && dirname(dirname(resolve(file)))].find(
    (path) => path && isStore(path),
  );
  const checkpoint = folder === undefined ? undefined : (await readManifest(folder)).checkpoint;
  if (!checkpoint?.source || (folder !== inputPath(options.input) && !isOwnCheckpoint(probe, checkpoint))) {
    throw new UserError(
      `${inputName(options.input)}: scoring this needs the model "${probe.checkpoint.name}". Give it with --model, --adapter or both.`,
    );
  }
  const { source } = checkpoint;
  const {
    variant = source.variant,
    chatTemplate = source.chatTemplate,
    precision = source.precision,
  } = options;
  return { ...source, variant, chatTemplate, precision };
}

function projectionOf({ probe: { direction, bias }, layer, position: name }: Scorer): Projection {
  const position = POSITIONS.find((known) => known === name);
  if (position) return { layer, position, direction, bias };
  throw new UserError(
    `The model has no position "${name}". Score a store that holds it, or choose from ${POSITIONS.join(", ")}.`,
  );
}

/** What the model must read of a transcript, if anything. */
function partToRun(transcript: Transcript, { position }: Scorer, everyToken = false): Transcript[] {
  const hasResponse = !!responseOf(transcript)?.trim();
  if (hasResponse && (everyToken || position !== "prompt")) return [transcript];
  return position === "prompt" ? [{ ...transcript, messages: promptOf(transcript) }] : [];
}

/** Scores transcripts by running the checkpoint on them. */
export async function runModel(scorer: Scorer, options: ModelOptions) {
  const projection = projectionOf(scorer);
  const { source, checkpoint } = await openInput({ ...options, ...(await checkpointFor(scorer, options)) });
  const { provenance } = checkpoint;
  checkScorer(scorer, provenance);
  const { transcripts } = source;
  const parts = transcripts.flatMap((transcript) => partToRun(transcript, scorer, options.tokens));
  if (parts.length === 0) {
    throw new UserError(
      `${inputName(options.input)}: has no responses, and the probe reads "${scorer.position}". Sample them with "probe generate".`,
    );
  }

  const raw = new Map<string, number | undefined>();
  const tokens = new Map<string, ScoredTokens>();
  const model = new TokenScorer(checkpoint, projection, options);
  try {
    for await (const scored of model.score(parts)) {
      raw.set(scored.transcript.id, scored.score);
      if (options.tokens) tokens.set(scored.transcript.id, scored);
    }
  } finally {
    await model.release();
  }
  const { scores, notes } = finishScores(scorer, provenance, transcripts, raw);
  return {
    checkpoint: provenance.name,
    transcripts,
    scores: scores.map((score, row) => {
      const scored = tokens.get(transcripts[row]!.id);
      return { ...score, ...(scored && { tokens: scored.pieces, token_scores: [...scored.scores] }) };
    }),
    notes: [...source.notes, ...controlTextNotes(checkpoint, transcripts), ...notes],
  };
}
