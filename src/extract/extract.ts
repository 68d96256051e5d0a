// Reads a checkpoint's residual stream into a store: plan, run, label, commit.
import { range, sum } from "../base/collections.js";
import { announce } from "../base/progress.js";
import { checkDisk } from "../base/resources.js";
import { option } from "../base/user-error.js";
import { type Lock, WHOLE } from "../store/lock.js";
import { studyRules } from "../store/manifest.js";
import { tensorName } from "../store/shards.js";
import { underRules } from "../study/labelling/apply-rules.js";
import { countByLabel, type LABELS, type LabelWords, wordsOf } from "../transcripts/labels.js";
import { massNotes } from "../transcripts/odds.js";
import { checkReasoningTags, unknownOpening } from "../transcripts/reasoning.js";
import { POSITIONS, responseOf, type Transcript } from "../transcripts/transcript.js";
import { chatNotes } from "./chat-notes.js";
import { computeMissing } from "./compute-missing.js";
import { decisionNotes } from "./decision.js";
import type { ExtractOptions } from "./options.js";
import { type Extraction, planExtraction, tokenise } from "./plan-extraction.js";
import type { PlannedStore } from "./plan-store.js";
import { storeBytes, tokenCost } from "./store-size.js";
import { withdrawEarlierRules, withLoggedLabels } from "./study-labels.js";

export interface ExtractResult {
  readonly store: string;
  readonly checkpoint: string;
  readonly transcripts: number;
  /** False while other shards are unfinished. */
  readonly complete: boolean;
  /** How many of the transcripts an earlier run had finished. */
  readonly reused: number;
  readonly layers: readonly number[];
  /** How many transcripts were read at each position. */
  readonly positions: Readonly<Record<string, number>>;
  readonly labels: Readonly<Record<keyof typeof LABELS | "none", number>>;
  /** What the counts are called, which is yes and no where the study asks its own question. */
  readonly words: LabelWords;
  readonly contrast: readonly string[];
  readonly asked: boolean;
  /** Whether the prompts were scored, and nothing was sampled. */
  readonly odds: boolean;
  readonly notes: readonly string[];
}

/**
 * Reads a checkpoint's residual stream into a store. A study's responses are sampled and labelled too, or with
 * `odds` its prompts are scored.
 * Run again, it continues the same store and computes only what is missing.
 */
export async function extract(options: ExtractOptions): Promise<ExtractResult> {
  // Plan. All that can be checked is checked before anything is written.
  const extraction = await planExtraction(options);
  const { model, stores, share } = extraction;
  const [main] = stores;
  const writers = stores.map(({ writer }) => writer);
  for (const writer of writers) await writer.survey();
  const jobs = tokenise(extraction, options);
  announce(options, tokenCost(extraction, jobs));
  const remedy = `Free some space, choose fewer ${option("layers")}, or give ${option("out")} on a larger disk.`;
  await checkDisk(main.folder, storeBytes(extraction, jobs), remedy);

  let lock: Lock | undefined;
  try {
    if (jobs.length > 0) await model.prepare(jobs);
    lock = await main.writer.lock(share);
    // Only what is on disk under the lock counts, and only once its checksums have been verified.
    for (const writer of writers) await writer.survey(share);
    const reused = main.writer.transcripts(share).filter((each) => main.writer.rows.has(each)).length;
    const damaged = writers.flatMap((writer) => writer.rows.damaged);
    const repairs = [
      ...damaged.map((file) => `${file} was damaged, and is computed anew.`),
      ...(main.writer.rows.outdated.length > 0
        ? ['The markers have changed and moved the "decision", so those activations are computed anew.']
        : []),
      ...(writers.some((writer) => writer.rows.states().some(({ isMisread }) => isMisread))
        ? [
            main.choice
              ? "The markers or the prefill have changed, so the log-odds and activations are computed anew."
              : "Some transcripts were stored with other tokens or another scratchpad, so those activations are computed anew.",
          ]
        : []),
    ];
    const { folder, study } = main;
    const { earlierManifest: manifest } = main.writer;
    const earlierRules = manifest && studyRules({ folder, manifest });
    const withdrawn =
      study && earlierRules ? await withdrawEarlierRules(folder, earlierRules, study.labels) : [];

    // Run.
    if (
      repairs.length > 0 ||
      writers.some((writer) => writer.rows.states().some(({ isStale }) => isStale) || !writer.isComplete())
    ) {
      for (const writer of writers) await writer.begin();
      // A response that opens with an unknown tag is read only once the others have shown that to be rare.
      await computeMissing(extraction, lock, (each) => !!main.sampling && !!unknownOpening(each));
      if (main.sampling) {
        checkReasoningTags(main.writer.transcripts(share), main.study!.file, true);
        if (!writers.every((writer) => writer.isComplete(share))) await computeMissing(extraction, lock);
      }
    }

    // Label.
    const transcripts = labelled(main);

    // Commit. Whichever writer finds that nothing is missing does it, and the main store comes last.
    lock.check();
    const complete = writers.every((writer) => writer.isComplete());
    if (complete) {
      for (const writer of writers.slice(1)) await writer.commit(writer.transcripts(), share);
      await main.writer.commit(transcripts, share);
    }
    const changes = [
      ...repairs,
      ...withdrawn,
      ...(complete ? main.writer.earlier.notes(main.writer.lost) : []),
    ];
    const logged = complete ? await withLoggedLabels(folder, transcripts) : transcripts;
    return summarise(extraction, logged, { complete, reused, changes });
  } finally {
    lock?.release();
    await model.close();
  }
}

/** Which of `count` shards still need the model, because of work that is not done or is damaged. Leaves the store as it is. */
export async function missingShards(options: ExtractOptions, count: number): Promise<number[]> {
  const writers = (await planExtraction(options)).stores.map(({ writer }) => writer);
  for (const writer of writers) await writer.survey(WHOLE);
  return range(count).filter((index) => !writers.every((writer) => writer.isComplete({ index, count })));
}

/** Labels a study's responses by its rules. What a person has added to them in the store's own file is kept. */
const labelled = ({ study, writer }: PlannedStore): Transcript[] =>
  writer
    .withAdditions()
    .map((each) => (study && responseOf(each) !== undefined ? underRules(each, study.labels) : each));

function summarise(
  { model, stores: [main, ...contrasts], notes }: Extraction,
  transcripts: readonly Transcript[],
  { complete, reused, changes }: { complete: boolean; reused: number; changes: readonly string[] },
): ExtractResult {
  const count = (test: (transcript: Transcript) => boolean) => transcripts.filter(test).length;
  const rowsAt = (position: string) =>
    sum(
      main.writer.rows.shards.map(({ ids, tensors }) =>
        tensors.has(tensorName(position, main.layers[0]!)) ? ids.length : 0,
      ),
    );
  const { unlabelled: none, ...labels } = countByLabel(transcripts);
  const cutOff = count(({ finish }) => finish === "length");
  const empty = count((transcript) => responseOf(transcript)?.trim() === "");
  const absent = main.positions?.filter((position) => complete && rowsAt(position) === 0) ?? [];
  // A study that never mentions markers has the default ones, and it is no news that its responses lack them.
  const expectsMarkers =
    main.positions ?? main.study?.labels.complied ?? main.study?.labels.refused ?? rowsAt("decision") > 0;
  return {
    store: main.folder,
    checkpoint: model.checkpoint.provenance.name,
    transcripts: transcripts.length,
    complete,
    reused,
    layers: main.layers,
    positions: Object.fromEntries(POSITIONS.filter(rowsAt).map((position) => [position, rowsAt(position)])),
    labels: { ...labels, none },
    words: wordsOf(transcripts),
    contrast: contrasts.map(({ name }) => name),
    asked: main.ask,
    odds: main.choice !== undefined,
    notes: [
      ...notes,
      ...changes,
      ...model.notes,
      ...chatNotes(model.checkpoint, transcripts),
      ...(cutOff > 0 ? [`${cutOff} of the responses were cut off at the token limit.`] : []),
      ...(empty > 0 ? [`${empty} of the responses are empty, and are read at the prompt alone.`] : []),
      ...(main.markers && expectsMarkers ? decisionNotes(transcripts, main.markers) : []),
      ...massNotes(transcripts),
      ...absent.map((position) => `No transcript has the position "${position}".`),
    ],
  };
}
