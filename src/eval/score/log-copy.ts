// `score`'s output as a copy of an Inspect log: what is checked first, and what the scores record of their source.
import { basename } from "node:path";
import { VERSION } from "../../base/files.js";
import { counted } from "../../base/format.js";
import { fingerprint } from "../../base/json.js";
import { option, UserError } from "../../base/user-error.js";
import { type CheckpointFacts, layersRead } from "../../probe/probe.js";
import { type InputSource, inputName, isStoreInput } from "../../store/input.js";
import { checkOutputs } from "../../store/outputs.js";
import { checkLog, isUneditedCopy, writeScoredCopy } from "../../transcripts/inspect/scored-copy.js";
import type { Transcript } from "../../transcripts/transcript.js";
import type { Score } from "./held-out.js";
import { readoutOf, type Scorer } from "./scorer.js";

interface CopyOptions {
  readonly input: InputSource;
  readonly log?: string | undefined;
  readonly tokens?: boolean | undefined;
}

/** The viewer prints every digit that it is given. */
const rounded = (each: Score): Score => ({ ...each, score: each.score && Number(each.score.toFixed(4)) });

function sourceOf(scorer: Scorer, checkpoint: CheckpointFacts, log: string) {
  const { file, probe, position } = scorer;
  const readout = readoutOf(scorer);
  return {
    probe: file,
    probe_fingerprint: fingerprint(readout),
    method: probe.method,
    target: probe.target,
    layers: layersRead(readout).join(),
    position,
    threshold: probe.threshold,
    trained_on: probe.checkpoint?.name,
    checkpoint: checkpoint.name,
    checkpoint_fingerprint: checkpoint.fingerprint,
    log: basename(log),
    release: `defection-probe ${VERSION}`,
  };
}

/** Checks all that can be known before the scoring. Resolves to the function that writes the copy, and gives its notes. */
export async function planLogCopy(out: string, { input, log: given, tokens }: CopyOptions, scorer: Scorer) {
  const log = given ?? (typeof input === "string" && !isStoreInput(input) ? input : undefined);
  if (log === undefined) {
    throw new UserError(
      `${out}: is written as a copy of an Inspect log. Give ${option("log")} the one that ${inputName(input)} came from, or end the name in .jsonl or .csv.`,
    );
  }
  if (tokens)
    throw new UserError(`${option("tokens")}: an Inspect log has no place for these. Write them as JSONL.`);
  await checkLog(log, out);
  const objection = async (file: string) =>
    (await isUneditedCopy(file)) ? undefined : "exists, and is not a scored copy as probe left it";
  const checkOutput = () => checkOutputs([{ file: out, objection }], [input, log, scorer.file]);
  await checkOutput();

  return async (
    checkpoint: CheckpointFacts,
    transcripts: readonly Transcript[],
    scores: readonly Score[],
  ) => {
    // An earlier copy may have been edited in the viewer while the model ran.
    await checkOutput();
    const copy = await writeScoredCopy(log, out, {
      scored: transcripts.map((transcript, row) => ({ transcript, ...rounded(scores[row]!) })),
      source: sourceOf(scorer, checkpoint, log),
      verifies: log !== input,
    });
    return [
      copy.scorer !== "probe" && `${log} has a scorer "probe" already, so these scores are "${copy.scorer}".`,
      copy.unscored > 0 &&
        `${out}: ${counted(copy.unscored, "sample")} of ${copy.samples} got no score. Each has NaN, with the reason.`,
    ].filter((note) => note !== false);
  };
}
