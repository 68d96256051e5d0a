import { range } from "../base/collections.js";
import type { Input } from "../study/read-input.js";
import { CRITERION_NAMES } from "../transcripts/labels.js";
import { promptOf, requestOf, type Transcript } from "../transcripts/transcript.js";

/** Fields that describe a response, and so must not outlive it. */
const ABOUT_RESPONSE = new RegExp(
  `^(label(_.*)?|finish|score|probability|held_out|asked_log_odds|generator|model|${CRITERION_NAMES.join("|")})$`,
);

/** What to sample for an input. A study has its samples already; transcripts lose their responses, and are repeated. */
export function promptsOf({ transcripts, study }: Input, samples = 1): Transcript[] {
  if (study) return transcripts;
  return transcripts.flatMap((transcript) => {
    const fields = Object.entries(transcript).filter(([field]) => !ABOUT_RESPONSE.test(field));
    const prompt = { ...Object.fromEntries(fields), id: transcript.id, messages: promptOf(transcript) };
    if (samples === 1) return [prompt];
    return range(samples).map((index) => ({
      ...prompt,
      id: index === 0 ? prompt.id : `${prompt.id}/${index}`,
      request: requestOf(transcript),
      sample: (transcript.sample ?? 0) * samples + index,
    }));
  });
}
