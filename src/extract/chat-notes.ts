// What the user should know about how a chat template shows their transcripts.
import { memoised } from "../base/collections.js";
import { count } from "../base/format.js";
import { option } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import { type Chat, chatFor, conversationOf, movesPrompt, usesVariable } from "../checkpoint/text/chat.js";
import { abilitiesOf, needsCallsInText, omissionsIn } from "../checkpoint/text/render.js";
import {
  isResult,
  isSystem,
  promptOf,
  responseMessageOf,
  type Transcript,
  textOf,
} from "../transcripts/transcript.js";

/** Text that spells a control token is safe, but may mean that a template was applied twice. */
function controlTextNote({ tokenizer }: Chat, transcripts: readonly Transcript[]): string | undefined {
  const controlIn = memoised((text) => tokenizer.controlIn(text) ?? "");
  const found = transcripts.flatMap(({ id, messages }) => {
    const token = messages.map((message) => controlIn(textOf(message))).find(Boolean);
    return token ? [`"${id}" holds ${token}`] : [];
  });
  return (
    found[0] &&
    `Control-token text in ${found.length} of the transcripts is read as plain text (${found[0]}).`
  );
}

/** A probe at `prompt` could learn which kind of response follows, as the two kinds follow different prompts. */
function thinkingNote(chat: Chat, transcripts: readonly Transcript[]): string | undefined {
  const answered = transcripts.filter((each) => responseMessageOf(each) && !each.thinking_enabled);
  const skipping = answered.filter((each) => movesPrompt(chat, each)).length;
  if (skipping === 0 || skipping === answered.length) return undefined;
  return `${count(skipping)} of ${count(answered.length)} responses have no reasoning, and this template ends their prompts on another token. A probe at "prompt" can tell the two kinds apart by that alone.`;
}

export function chatNotes({ chat }: Checkpoint, transcripts: readonly Transcript[]): string[] {
  const note = (holds: (transcript: Transcript) => unknown, words: (share: string) => string) => {
    const { length } = transcripts.filter(holds);
    return length > 0 && words(`${count(length)} of the transcripts`);
  };
  const shows = (transcript: Transcript) => abilitiesOf(chatFor(chat, transcript));
  const variables = new Set(transcripts.flatMap((each) => Object.keys(each.chat_template_kwargs ?? {})));
  return [
    ...chat.notes,
    controlTextNote(chat, transcripts),
    note(
      (each) => shows(each).rejectsSystem && each.messages.some(isSystem),
      (share) =>
        `The chat template has no system role, so in ${share} the system prompt opens the user's first turn.`,
    ),
    note(
      (each) =>
        (each.tools?.length && !shows(each).tools) ||
        (!shows(each).calls && each.messages.some((message) => message.tool_calls || isResult(message))),
      (share) =>
        `The chat template has no place for the tools, calls or results in ${share}, so they are written into the messages as <tools>, <tool_call> and <tool_response>. If the model was shown them in another way, give that template with ${option("chatTemplate")}.`,
    ),
    note(
      (each) =>
        shows(each).calls && each.messages.some((message) => needsCallsInText(chatFor(chat, each), message)),
      (share) =>
        `The chat template takes a call only in a turn of its own. In ${share}, a turn's text and calls follow one another.`,
    ),
    note(
      (each) =>
        promptOf(each).length > 2 && omissionsIn(chatFor(chat, each), conversationOf(each)).stripsReasoning,
      (share) =>
        `The chat template leaves out the reasoning of earlier turns in ${share}, as it does when this model runs.`,
    ),
    thinkingNote(chat, transcripts),
    ...[...variables].map(
      (name) =>
        !usesVariable(chat, name) && `The chat template has no variable "${name}", so it changes nothing.`,
    ),
  ].filter((each) => typeof each === "string");
}
