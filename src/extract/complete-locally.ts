import { sum } from "../base/collections.js";
import type { ProgressOptions } from "../base/progress.js";
import type { Steering } from "../checkpoint/run/runtime.js";
import { encodeTranscript } from "../checkpoint/text/chat.js";
import { allFinite } from "../math/linear-algebra.js";
import { seededRandom } from "../math/random.js";
import { type Completion, promptOf, type Sampling, type Transcript } from "../transcripts/transcript.js";
import { drawToken } from "./engine/draw-token.js";
import { Engine } from "./engine/engine.js";
import { sample } from "./engine/sample.js";
import { nonFiniteError } from "./finite.js";
import type { LazyEngine } from "./lazy-engine.js";
import { checkLength } from "./plan-reads.js";

/** Keeps unfinished responses across an interruption, as the tokens drawn so far. */
export interface Drafts {
  get(transcript: Transcript): readonly number[];
  save(
    drafts: readonly { readonly transcript: Transcript; readonly drawn: readonly number[] }[],
  ): Promise<void>;
}

export interface LocalOptions extends ProgressOptions {
  readonly task?: string;
  readonly drafts?: Drafts;
  readonly steering?: Steering;
}

const DRAFT_MS = 30_000;

/** Samples a response to each transcript's prompt, and yields them as they end. */
export async function* completeLocally(
  model: LazyEngine,
  transcripts: readonly Transcript[],
  sampling: Sampling,
  { task = "Sampling", drafts, steering, onProgress }: LocalOptions,
): AsyncGenerator<{ transcript: Transcript; completion: Completion }> {
  const { tokenizer, endTokens } = model.checkpoint.chat;
  const { maxNewTokens, seed } = sampling;
  const prompts = transcripts.map((transcript) => {
    const { tokens: prompt, opening } = encodeTranscript(model.checkpoint.chat, {
      ...transcript,
      messages: promptOf(transcript),
    });
    checkLength(model.checkpoint, transcript, prompt.length, maxNewTokens);
    const drawn = [...(drafts?.get(transcript) ?? [])];
    const tokens = drawn.length > 0 ? Int32Array.from([...prompt, ...drawn]) : prompt;
    return { transcript, tokens, promptLength: prompt.length, spans: [], wantsLogits: true, opening, drawn };
  });
  type Prompt = (typeof prompts)[number];
  const plan = model.plan({ sequences: prompts, newTokens: maxNewTokens });
  const loaded = await model.resident(plan);
  const engine = steering ? new Engine(loaded.runtime.steered(steering)) : loaded;

  // Each token counts as part of a response, as whole ones end too rarely to tell the time left.
  let done = sum(prompts.map(({ drawn }) => drawn.length));
  const advance = (tokens: number) => {
    done += tokens;
    onProgress?.({ task, done: done / maxNewTokens, total: prompts.length, unit: "responses" });
  };
  const unfinished = new Set<Prompt>();
  let savedAt = Date.now();

  async function draw(prompt: Prompt, logits: Float32Array): Promise<number> {
    if (!allFinite(logits)) {
      const batch = [...unfinished].map((each) => ({
        ...each,
        tokens: Int32Array.from([...each.tokens.subarray(0, each.promptLength), ...each.drawn]),
      }));
      throw await nonFiniteError(prompts, prompt, engine.runtime, batch);
    }
    if (Date.now() - savedAt > DRAFT_MS) {
      await drafts?.save([...unfinished]);
      savedAt = Date.now();
    }
    // A draw depends on nothing but its place. A padded vocabulary has ids with no text.
    const random = seededRandom(seed, prompt.transcript.id, prompt.drawn.length);
    const token = await drawToken(logits.subarray(0, tokenizer.size), sampling, random);
    prompt.drawn.push(token);
    unfinished.add(prompt);
    advance(1);
    return token;
  }

  advance(0);
  for await (const { prompt, finish } of sample(engine, prompts, {
    maxNewTokens,
    endTokens,
    draw,
    batchBytes: plan.batchBytes,
  })) {
    const { transcript, opening, drawn } = prompt;
    unfinished.delete(prompt);
    if (drawn.length < maxNewTokens) advance(maxNewTokens - drawn.length);
    yield {
      transcript,
      completion: {
        text: opening + tokenizer.decode(finish === "stop" ? drawn.slice(0, -1) : drawn),
        finish,
      },
    };
  }
}
