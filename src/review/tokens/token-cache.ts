import { join } from "node:path";
import { z } from "zod";
import { writeWhole } from "../../base/files.js";
import { fingerprint, readJson } from "../../base/json.js";
import type { Scorer } from "../../eval/score/scorer.js";
import type { Store } from "../../store/reader.js";
import { contentKeys } from "../../transcripts/identity.js";
import type { Transcript } from "../../transcripts/transcript.js";
import type { TokenScores } from "../review-data.js";

const FORMAT = 1;

const entrySchema = z.object({
  format: z.literal(FORMAT),
  tokens: z.object({
    pieces: z.array(z.string()),
    scores: z.array(z.number()),
    promptLength: z.int(),
    responseStart: z.int(),
  }),
});

/** A file for each transcript, named for its text, in a folder named for the probe's weights and the checkpoint. */
export function tokenCache({ folder, manifest }: Store, { probe, layer }: Scorer) {
  const { name, fingerprint: checkpoint = name } = manifest.checkpoint;
  const cache = join(folder, "token-scores", fingerprint([checkpoint, layer, probe.direction, probe.bias]));
  const contentOf = contentKeys("response");
  const fileOf = (transcript: Transcript) => join(cache, `${contentOf(transcript)}.json`);
  return {
    /** An entry that is damaged counts as absent, and is computed again. */
    read: (transcript: Transcript): Promise<TokenScores | undefined> =>
      readJson(fileOf(transcript), entrySchema).then(
        ({ tokens }) => tokens,
        () => undefined,
      ),
    /** A store that is read-only goes without. */
    write: (transcript: Transcript, tokens: TokenScores): Promise<void> =>
      writeWhole(fileOf(transcript), JSON.stringify({ format: FORMAT, tokens })).catch(() => {}),
  };
}
