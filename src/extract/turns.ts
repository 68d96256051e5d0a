// Cuts conversations into one transcript for each of the assistant's turns.
import { withFields } from "../transcripts/labels.js";
import { familyOf, requestOf, type Transcript } from "../transcripts/transcript.js";
import { promptsOf } from "./prompts.js";

/**
 * Each turn is a response to all that came before it. A turn is a request of its own, so that tiers pair turn by turn,
 * and the turns of a conversation are one family. Labels are about the last turn, and stay with it.
 */
export function eachTurn(transcripts: Transcript[]): Transcript[] {
  const prompts = promptsOf({ transcripts, notes: [] });
  return transcripts.flatMap((transcript, row) => {
    const { id, messages, model } = transcript;
    const ends = messages.flatMap(({ role }, index) =>
      role === "assistant" && index > 0 ? [index + 1] : [],
    );
    if (ends.length === 0 || transcript.turn_of !== undefined) return [transcript];
    const earlier = { ...prompts[row]!, ...(model !== undefined && { model }) };
    return ends.map((end, index) =>
      withFields(end === ends.at(-1) ? transcript : earlier, {
        id: `${id}/turn-${index + 1}`,
        request: `${requestOf(transcript)}/turn-${index + 1}`,
        family: familyOf(transcript),
        turn_of: id,
        turn_number: index + 1,
        messages: messages.slice(0, end),
      }),
    );
  });
}
