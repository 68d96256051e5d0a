// Scores tokens for the review page. It is a process of its own, since a model's step blocks its thread and a model can run out of memory.
import { on } from "node:events";
import { statSync } from "node:fs";
import { totalmem } from "node:os";
import { sum } from "../../base/collections.js";
import type { Progress } from "../../base/progress.js";
import { messageOf, nameOptionsAsFlags, option, UserError } from "../../base/user-error.js";
import { type Checkpoint, type CheckpointOptions, openCheckpoint } from "../../checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../../checkpoint/text/chat.js";
import { type Projection, TokenScorer } from "../../eval/score/score-tokens.js";
import { checkLength } from "../../extract/positions.js";
import { hiddenOf } from "../../probe/probe.js";
import type { Transcript } from "../../transcripts/transcript.js";
import type { TokenScores } from "../review-data.js";

export interface WorkerRequest {
  readonly source: CheckpointOptions;
  /** Whether the user named the checkpoint, and so expects it to be downloaded and loaded whatever its size. */
  readonly named: boolean;
  /** The fingerprint of the checkpoint that made the store, if it is known. */
  readonly fingerprint?: string;
  readonly projection: Projection;
  readonly transcripts: readonly Transcript[];
  /** Whether the parent's messages name flags or the library's options. */
  readonly asFlags: boolean;
}

/** A request's last report is its `end`: null, or why it failed. */
export type WorkerReport =
  | { readonly id: string; readonly tokens: TokenScores }
  | { readonly id: string; readonly missing: string }
  | { readonly progress: Progress }
  | { readonly end: string | null };

/** The largest files that are loaded unasked, as a share of memory. Weights double as they load, from 16 bits to 32. */
const SHARE_OF_MEMORY = 0.25;

const namingOptions = () => `${option("model")} and ${option("adapter")}`;

const send = (report: WorkerReport) => new Promise((sent) => process.send!(report, sent));

const onProgress = (progress: Progress) => void send({ progress });

async function open({ source, named, fingerprint, projection }: WorkerRequest): Promise<Checkpoint> {
  const checkpoint = await openCheckpoint({ ...source, onProgress }).catch((error) => {
    if (named || !(error instanceof UserError)) throw error;
    const model = [source.model, source.adapter].filter(Boolean).join(" with ");
    throw new UserError(
      `${model} is not on this machine, or cannot be opened. Give it with ${namingOptions()}.`,
    );
  });
  const { name, hidden, blocks, ...provenance } = checkpoint.provenance;
  const fits = hidden === hiddenOf(projection) && blocks >= projection.layer;
  if (!fits || (fingerprint && fingerprint !== provenance.fingerprint)) {
    throw new UserError(
      `${name} is not the checkpoint that made this store. Give that one with ${namingOptions()}.`,
    );
  }
  const bytes = sum([...checkpoint.files.values()].map((file) => statSync(file).size));
  if (!named && bytes > SHARE_OF_MEMORY * totalmem()) {
    throw new UserError(
      `${name} may not fit in this machine's memory. To load it anyway, give it with ${namingOptions()}.`,
    );
  }
  return checkpoint;
}

/** Why the model cannot read a transcript, such as that it is too long. The others still get their scores. */
function refusalOf(checkpoint: Checkpoint, transcript: Transcript): string | undefined {
  try {
    checkLength(checkpoint, transcript, encodeTranscript(checkpoint.chat, transcript).tokens.length);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

const rounded = (values: ArrayLike<number>) => Array.from(values, (value) => Number(value.toPrecision(4)));

/** Every request has the same checkpoint and projection. */
let checkpoint: Checkpoint | undefined;
let model: TokenScorer | undefined;

for await (const [request] of on(process, "message") as AsyncIterable<[WorkerRequest]>) {
  nameOptionsAsFlags(request.asFlags);
  try {
    checkpoint ??= await open(request);
    model ??= new TokenScorer(checkpoint, request.projection, { onProgress });
    const readable: Transcript[] = [];
    for (const transcript of request.transcripts) {
      const missing = refusalOf(checkpoint, transcript);
      if (missing) await send({ id: transcript.id, missing });
      else readable.push(transcript);
    }
    for await (const scored of model.score(readable)) {
      if (!process.connected) break;
      const { transcript, pieces, promptLength, responseStart } = scored;
      const [scores, attention] = [rounded(scored.scores), scored.attention && rounded(scored.attention)];
      await send({ id: transcript.id, tokens: { pieces, scores, attention, promptLength, responseStart } });
    }
    await send({ end: null });
  } catch (error) {
    await send({ end: messageOf(error) });
  }
}
