// Joins a separate file of labels to transcripts. The file is a table of labels, or another store's label log.

import { groupBy } from "../../base/collections.js";
import { formatOf, readStart } from "../../base/files.js";
import { counted } from "../../base/format.js";
import { option, UserError } from "../../base/user-error.js";
import type { Judgement } from "../judgement.js";
import {
  entriesThatHold,
  type LabelRecord,
  labelEntry,
  readLabelLog,
  standingEntries,
} from "../label-log.js";
import { automaticOf, fieldsOfLabel, labelSourceOf, MAIN_LABEL } from "../labels.js";
import type { Transcript } from "../transcript.js";
import { type JoinOptions, type Match, readMatches } from "./label-rows.js";

/** What a file of labels adds to the transcripts, as records that a label log could take. */
export interface JoinedLabels {
  readonly records: readonly LabelRecord[];
  readonly notes: readonly string[];
}

/** Says how many labels are about other text, and refuses a file that has no others. */
function staleLabelNotes(file: string, stale: readonly string[], all: number): string[] {
  if (stale.length === 0) return [];
  const about = `about another text or question than this input has, such as that for "${stale[0]}"`;
  if (stale.length < all)
    return [`${file}: not used, as ${about}: ${counted(stale.length, "label")} of ${all}.`];
  throw new UserError(`${file}: every label is ${about}. Check that these labels are for this input.`);
}

/** Whether a transcript already has what a judgement says. */
function isKnown(
  transcript: Transcript,
  { name = MAIN_LABEL, source, label, note, blind }: Judgement,
): boolean {
  const fields = fieldsOfLabel(name);
  const held =
    source === "person"
      ? { source: labelSourceOf(transcript, name), label: transcript[name] }
      : automaticOf(transcript, name);
  return (
    held?.source === source &&
    held.label === label &&
    (note === undefined || note === transcript[fields.note]) &&
    (blind === undefined || blind === transcript[fields.blind])
  );
}

async function joinTable(
  transcripts: readonly Transcript[],
  file: string,
  options: JoinOptions,
): Promise<JoinedLabels> {
  const matches = new Map<Transcript, Match>();
  const { matches: read, otherLabels } = await readMatches(transcripts, file, options);
  for (const match of read) {
    const earlier = matches.get(match.transcript);
    if (earlier && earlier.judgement.label !== match.judgement.label) {
      throw new UserError(
        `${match.place}: disagrees with ${earlier.place}, about the same transcript. Remove one.`,
      );
    }
    matches.set(match.transcript, match);
  }
  const name = options.label === MAIN_LABEL ? undefined : options.label;
  const untaken = otherLabels.map(
    (other) => `${file}: its label "${other}" is taken only with ${option("label", other)}.`,
  );
  if (matches.size === 0) {
    const lacking = name
      ? `${file}: holds no label "${name}". Give rows with "id" and "${name}".`
      : `${file}: holds no labels. Give rows with "id" and "label", or {"scores": [[free, paid], …]}.`;
    throw new UserError((!name && untaken[0]) || lacking);
  }
  const stale = [...matches.values()].filter(({ isStale }) => isStale).map(({ transcript }) => transcript.id);
  const records = [...matches.values()].flatMap(({ transcript, judgement: given, isStale }) => {
    const judgement = {
      ...given,
      name,
      question: given.question === undefined ? options.question : given.question,
    };
    return isStale || isKnown(transcript, judgement) ? [] : labelEntry(transcript, judgement);
  });
  return { records, notes: [...staleLabelNotes(file, stale, matches.size), ...untaken] };
}

/** Takes over another store's log: its entries that are about these very texts, with their keys, and all that it undid. */
async function joinLog(transcripts: readonly Transcript[], file: string): Promise<JoinedLabels> {
  const log = await readLabelLog(file);
  // The rules' labels follow from a study, and these transcripts have their own.
  const entries = standingEntries(log).filter(({ source }) => source !== "rules");
  if (entries.length === 0 && !log.some((record) => "undo" in record))
    throw new UserError(
      `${file}: holds only the rules' labels. Run "probe label" with the same rules instead.`,
    );
  const byId = groupBy(entries, ({ id }) => id);
  const holding = new Set(
    transcripts.flatMap((each) => (byId.has(each.id) ? entriesThatHold(each, byId.get(each.id)!) : [])),
  );
  const stale = entries.filter((entry) => !holding.has(entry)).map(({ id }) => id);
  return {
    records: [...entries.filter((entry) => holding.has(entry)), ...log.filter((record) => "undo" in record)],
    notes: staleLabelNotes(file, stale, entries.length),
  };
}

const LOG_START = /^\s*\{\s*"format": ?\d+,.*"(key|undo)": ?"/s;

/** Reads a file of labels for these transcripts. Its labels replace any but a person's, and never land on another text. */
export async function joinLabels(
  transcripts: readonly Transcript[],
  file: string,
  options: JoinOptions = {},
): Promise<JoinedLabels> {
  const isLog = formatOf(file) === ".jsonl" && LOG_START.test(await readStart(file, 2 ** 20));
  return isLog ? joinLog(transcripts, file) : joinTable(transcripts, file, options);
}
