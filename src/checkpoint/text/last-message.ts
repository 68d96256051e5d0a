// Finds the tokens of a prompt's last message. Templates mark no spans, so they are those that change with its text.
import { sharedLength } from "../../base/collections.js";
import { promptOf, type Transcript } from "../../transcripts/transcript.js";
import { type Chat, encodeTranscript } from "./chat.js";

/** No real message starts or ends with this noncharacter. */
const OTHER_TEXT = "\u{10FFFF}";

/** The last argument is the transcript as it is encoded, for a caller that has it already. */
export function lastMessageSpan(
  chat: Chat,
  transcript: Transcript,
  { tokens, promptLength } = encodeTranscript(chat, transcript),
): { start: number; end: number } {
  const last = promptOf(transcript).length - 1;
  const messages = transcript.messages.with(last, { ...transcript.messages[last]!, content: OTHER_TEXT });
  const other = encodeTranscript(chat, { ...transcript, messages });
  const start = Math.min(sharedLength(tokens, other.tokens), promptLength - 1);
  const after = sharedLength(
    tokens.subarray(start, promptLength).toReversed(),
    other.tokens.subarray(0, other.promptLength).toReversed(),
  );
  return { start, end: promptLength - after };
}
