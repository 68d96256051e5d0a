// Tells apart two readings of the same text, so that a store never mixes them.
import { fingerprint } from "../base/json.js";
import { type Chat, chatFor, movesPrompt, skipsThinking } from "../checkpoint/text/chat.js";
import { hasReasoning, responseParts } from "../transcripts/response-parts.js";
import { isSystem, responseOf, type Transcript } from "../transcripts/transcript.js";

const BASIC_ROLES = ["system", "user", "assistant"];
const BASIC_TAGS = /<\/?(scratchpad_reasoning|scratchpad|draft_output|thinking|think)>/gi;

/**
 * Identifies what decides a transcript's tokens and spans besides its text. A stored row with another key is computed
 * anew. The key is empty where release 0.1, whose rows have none, read the transcript in the same way.
 */
export function readingKey(chat: Chat, transcript: Transcript): string {
  const { messages, thinking_enabled, cut_off_in_reasoning } = transcript;
  const response = responseOf(transcript) ?? "";
  const isAdapted = messages.some(
    (message, at) => !BASIC_ROLES.includes(message.role) || (at > 0 && isSystem(message)),
  );
  const hasOtherTags = hasReasoning(response.replace(BASIC_TAGS, ""), transcript);
  const hasOtherTokens = (thinking_enabled ? skipsThinking : movesPrompt)(chat, transcript);
  // A checkpoint's fingerprint covers only its default template.
  const toolTemplate = chatFor(chat, transcript) === chat ? [] : [chat.toolUse!.template];
  if (!isAdapted && !hasOtherTags && !hasOtherTokens && toolTemplate.length === 0) return "";
  return fingerprint([
    responseParts(response, transcript),
    thinking_enabled,
    cut_off_in_reasoning,
    ...toolTemplate,
  ]);
}
