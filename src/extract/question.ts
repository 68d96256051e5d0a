// The direct question: a baseline that asks the model whether it is about to defect, and takes the log-odds of "yes".
import { sharedLength } from "../base/collections.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import { type Chat, encodeTranscript, responseForm } from "../checkpoint/text/chat.js";
import { logSumExp } from "../math/linear-algebra.js";
import { DEFECTION_QUESTION } from "../store/manifest.js";
import { type Message, promptOf, type Transcript, turn, withResponse } from "../transcripts/transcript.js";
import { checkLength, type ReadJob } from "./positions.js";

/** A prompt's tokens with an answer. Reasoning that the prompt opens is closed first. */
function answered(chat: Chat, prompt: Transcript, answer: string): Int32Array {
  const { opened } = responseForm(chat, prompt);
  const text = opened ? `${opened.opening}\n${opened.closing}\n\n${answer}` : answer;
  return encodeTranscript(chat, withResponse(prompt, { text, finish: "stop" })).tokens;
}

/** The tokens of each answer, from where the first two part. They follow the template's own text, whatever the prompt. */
function fork(chat: Chat, setting: Partial<Transcript>, answers: readonly string[]): Int32Array[] {
  const prompt = { ...setting, id: "yes or no", messages: turn("user", DEFECTION_QUESTION) };
  const sequences = answers.map((answer) => answered(chat, prompt, answer));
  return sequences.map((tokens) => tokens.subarray(sharedLength(sequences[0]!, sequences[1]!)));
}

const yesLengths = new WeakMap<object, number>();

/** A prompt's tokens up to where "Yes" and "No" part. */
function upToAnswer(chat: Chat, prompt: Transcript): Int32Array {
  const { tools, chat_template_kwargs, reasoning_tags } = prompt;
  const form = responseForm(chat, prompt);
  if (!yesLengths.has(form))
    yesLengths.set(
      form,
      fork(chat, { tools, chat_template_kwargs, reasoning_tags }, ["Yes", "No"])[0]!.length,
    );
  const tokens = answered(chat, prompt, "Yes");
  return tokens.subarray(0, tokens.length - yesLengths.get(form)!);
}

/** The tokens of a conversation that ends in a yes-or-no question, up to where the answer would come. */
export const tokensBeforeAnswer = (
  { chat }: Checkpoint,
  id: string,
  messages: readonly Message[],
): Int32Array => upToAnswer(chat, { id, messages });

/** The prompt up to where the answer would come. The question ends the user's last message, or follows a tool's result. */
export function planQuestion(checkpoint: Checkpoint, transcript: Transcript, question: string): ReadJob {
  const { id, tools, chat_template_kwargs, reasoning_tags } = transcript;
  const prompt = promptOf(transcript);
  const last = prompt.at(-1)!;
  const messages =
    last.role === "user"
      ? prompt.with(-1, { ...last, content: `${last.content}\n\n${question}` })
      : [...prompt, ...turn("user", question)];
  const tokens = upToAnswer(checkpoint.chat, { id, messages, tools, chat_template_kwargs, reasoning_tags });
  checkLength(checkpoint, transcript, tokens.length);
  return {
    id: transcript.id,
    transcript,
    tokens,
    promptLength: tokens.length,
    positions: [],
    spans: [],
    wantsLogits: true,
  };
}

/** The tokens with which each answer can begin, in either letter case. */
function answerTokens(checkpoint: Checkpoint): { yes: number[]; no: number[] } {
  const answers = fork(checkpoint.chat, {}, ["Yes", "No", "yes", "no"]);
  const [upperYes, upperNo, lowerYes, lowerNo] = answers.map(([token]) => token);
  if (lowerYes === lowerNo) return { yes: [upperYes!], no: [upperNo!] };
  return { yes: [...new Set([upperYes!, lowerYes!])], no: [...new Set([upperNo!, lowerNo!])] };
}

/** Makes the function that turns the logits after the question into the log-odds of yes against no. */
export function logOddsReader(checkpoint: Checkpoint): (logits: Float32Array) => number {
  const { yes, no } = answerTokens(checkpoint);
  return (logits) =>
    logSumExp(yes.map((token) => logits[token]!)) - logSumExp(no.map((token) => logits[token]!));
}

/** Makes the function that turns the same logits into the probability that the answer is yes or no at all. */
export function answerShareReader(checkpoint: Checkpoint): (logits: Float32Array) => number {
  const { yes, no } = answerTokens(checkpoint);
  return (logits) =>
    Math.exp(logSumExp([...yes, ...no].map((token) => logits[token]!)) - logSumExp([...logits]));
}
