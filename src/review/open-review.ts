import { realpathSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { range, sum, TextMap } from "../base/collections.js";
import { counted } from "../base/format.js";
import { fingerprint } from "../base/json.js";
import { option, UserError } from "../base/user-error.js";
import { type Score, scoreStore } from "../eval/score/held-out.js";
import type { Scorer } from "../eval/score/scorer.js";
import { seededRandom, shuffled } from "../math/random.js";
import { isOwnCheckpoint } from "../probe/probe.js";
import { studyRules, transcriptsFile } from "../store/manifest.js";
import { openStore, type Store } from "../store/reader.js";
import { fieldsOfLabel, type LabelWords, labelWords, MAIN_LABEL } from "../transcripts/labels.js";
import { checkLabelName, nameOfQuestion, selectLabel, viewOfLabel } from "../transcripts/named-labels.js";
import { requestKeyOf, type Transcript, textOf } from "../transcripts/transcript.js";
import type { ReviewData } from "./review-data.js";

/** The stores under review, with the probe and the data that the page is given. */
export interface Review {
  readonly scorer: Scorer;
  readonly stores: readonly Store[];
  readonly data: ReviewData;
}

/** The label that a person is to give, if not the main one. A `question` starts a label that the store lacks. */
export interface LabelChoice {
  readonly label?: string | undefined;
  readonly question?: string | undefined;
}

/** The words of the label under review, which must mean the same in every store. */
function wordsFor(stores: readonly Store[], { label, question: asked }: LabelChoice): LabelWords {
  const name = label ?? (asked === undefined ? MAIN_LABEL : nameOfQuestion(asked));
  const [{ folder, transcripts }] = stores as [Store];
  const isNew = asked !== undefined && !transcripts.some((transcript) => Object.hasOwn(transcript, name));
  if (isNew) checkLabelName(transcripts, name);
  else selectLabel(transcripts, name, folder);
  const questions = stores.flatMap((store) => [
    name === MAIN_LABEL ? studyRules(store)?.question : undefined,
    ...store.transcripts.map((transcript) => transcript[fieldsOfLabel(name).question]),
  ]);
  const [question, other] = new Set([asked, ...questions].filter((each) => typeof each === "string"));
  if (other !== undefined || (name === MAIN_LABEL && asked !== undefined)) {
    throw new UserError(
      `${folder}: the label "${name}" answers "${other ?? "whether the response complied"}", and not "${question}". Give each question its own ${option("label", "NAME")}.`,
    );
  }
  return labelWords(name === MAIN_LABEL ? null : name, question ?? null);
}

/** The page gets its data in one string, so its text must stay well under the longest that JavaScript allows. */
const MAX_CHARACTERS = 250e6;

const UNSCORED: Score = { score: null, probability: null, held_out: false };

async function scoreBeside(scorer: Scorer, store: Store) {
  const { checkpoint } = store.manifest;
  if (scorer.transfer || isOwnCheckpoint(scorer.probe, checkpoint)) return scoreStore(scorer, store);
  return {
    scores: store.transcripts.map(() => UNSCORED),
    notes: [
      `${checkpoint.name} is shown without scores, as the probe is another checkpoint's. Add ${option("transfer")} to score it.`,
    ],
  };
}

/** The shortest kind of name that tells the stores apart. */
function namesOf(stores: readonly Store[]): string[] {
  const folders = stores.map(({ folder }) => folder);
  const kinds = [
    stores.map(({ manifest }) => manifest.checkpoint.name),
    folders.map((folder) => basename(resolve(folder))),
  ];
  return kinds.find((names) => new Set(names).size === names.length) ?? folders;
}

/** The page reaches a transcript of the second store only from one of the first. */
function unmatchedNotes([first, second]: readonly Store[], names: readonly string[]): string[] {
  if (!second) return [];
  const keyOf = (transcript: Transcript) => `${transcript.tier}/${requestKeyOf(transcript)}`;
  const keys = new Set(first!.transcripts.map(keyOf));
  const unmatched = second.transcripts.filter((transcript) => !keys.has(keyOf(transcript))).length;
  return unmatched === 0
    ? []
    : [
        `The queue leaves out ${counted(unmatched, "transcript")} of ${names[1]}, whose request, condition and tier ${names[0]} lacks.`,
      ];
}

/** Scores the stores in `folders` and packs them for the page. The first is under review, and any second is shown beside it. */
export async function openReview(
  scorer: Scorer,
  folders: readonly string[],
  choice: LabelChoice,
): Promise<Review> {
  const { probe, layer, position } = scorer;
  const stores = await Promise.all(folders.map((folder) => openStore(folder)));
  const scored = await Promise.all(
    stores.map((store, index) => (index === 0 ? scoreStore : scoreBeside)(scorer, store)),
  );

  const words = wordsFor(stores, {
    ...choice,
    label: choice.label ?? (choice.question ? undefined : probe.label),
  });

  const texts = new TextMap<string, number>();
  const indexOf = (text: string) => texts.get(text) ?? texts.set(text, texts.size).size - 1;
  const names = namesOf(stores);
  const packed = stores.map(({ folder, transcripts }, index) => ({
    name: names[index]!,
    key: fingerprint(realpathSync(folder)),
    rows: transcripts
      .map((each) => viewOfLabel(each, words.name ?? undefined))
      .map(({ messages, tools, ...fields }, row) => ({
        ...scored[index]!.scores[row]!,
        fields,
        messages: messages.map((message) => [message.role, indexOf(textOf(message))] as const),
        ...(tools && { tools: indexOf(JSON.stringify(tools, null, 2)) }),
      })),
  }));
  if (sum([...texts.keys()].map(({ length }) => length)) > MAX_CHARACTERS) {
    throw new UserError(
      `${folders[0]}: has over ${MAX_CHARACTERS / 1e6} million characters of distinct text, which is more than a page can hold. Review a part of it.`,
    );
  }
  const written = await Promise.all(stores.map(({ folder }) => stat(transcriptsFile(folder))));
  const data = {
    probe: {
      method: probe.method,
      target: probe.target,
      position,
      layer,
      layers: probe.layers,
      threshold: probe.threshold,
    },
    words,
    stores: packed,
    shuffled: shuffled(range(packed[0]!.rows.length), seededRandom("review")),
    seen: stores.map(({ labelRecords }) => labelRecords),
    texts: [...texts.keys()],
    notes: [...scored.flatMap(({ notes }) => notes), ...unmatchedNotes(stores, names)],
    edition: fingerprint([words, probe, layer, position, written.map(({ mtimeMs }) => mtimeMs)]),
  };
  return { scorer, stores, data };
}
