// Joins a separate file of labels to transcripts: by id, by request and tier, or by position.
import { groupBy } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { type LabelSource, labelSourceOf } from "../labels.js";
import { conditionOf, type Label, requestOf, TIERS, type Transcript } from "../transcript.js";
import { columnReader, FLAT_COLUMNS } from "./columns.js";
import { parseCondition, parseLabel, parseName, parseSample, parseTier, parseTruth } from "./fields.js";
import type { ImportOptions } from "./options.js";
import { readRows } from "./read-rows.js";
import { isBlank, type Row } from "./row.js";

const { request_id, tier, sample, free_label, paid_label } = FLAT_COLUMNS;
const LABEL_COLUMNS = {
  id: [],
  request: ["request_id", ...request_id],
  tier,
  condition: [],
  sample,
  label: [],
  free_label,
  paid_label,
  label_source: ["source"],
  label_blind: ["blind"],
  scores: [],
} as const;

type LabelFields = Partial<Record<keyof typeof LABEL_COLUMNS, unknown>>;

interface Match {
  readonly place: string;
  readonly transcript: Transcript;
  readonly label: Label | undefined;
  readonly source: LabelSource;
  /** Whether the person who gave the label had the probe's scores hidden, where the file says. */
  readonly blind?: boolean;
}

/** `{"scores": [[free, paid], …]}` has no ids, so it must have exactly one pair for each row of a wide file. */
function matchByPosition(scores: unknown[], transcripts: readonly Transcript[], file: string): Match[] {
  const rows = new Set(transcripts.map(({ source_row }) => source_row));
  if (rows.has(undefined) || transcripts.length > 2 * rows.size) {
    throw new UserError(
      `${file}: labels by position fit only a single file with both tiers' responses in each row. Give each label an "id".`,
    );
  }
  if (rows.size !== scores.length) {
    throw new UserError(
      `${file}: has ${scores.length} pairs of labels, for ${rows.size} rows. They are joined by position, so give one pair for each row.`,
    );
  }
  return transcripts.map((transcript) => {
    const place = `${file}, pair ${transcript.source_row}`;
    const pair = scores[Number(transcript.source_row) - 1];
    if (!Array.isArray(pair) || pair.length !== 2) throw new UserError(`${place}: give it as [free, paid].`);
    return {
      place,
      transcript,
      label: parseLabel(pair[transcript.tier === "free" ? 0 : 1], place),
      source: "file",
    };
  });
}

/** Returns the function that finds the one transcript that a row of labels names. */
function transcriptFinder(transcripts: readonly Transcript[], { tiers }: ImportOptions) {
  const byId = new Map(transcripts.map((transcript) => [transcript.id, transcript]));
  const byRequest = groupBy(transcripts, requestOf);

  return (fields: LabelFields, { place }: Row): Transcript => {
    const id = parseName(fields.id, "id", place);
    const request = parseName(fields.request, "request", place);
    if (id !== undefined) {
      if (byId.has(id)) return byId.get(id)!;
      throw new UserError(
        `${place}: no transcript has the id "${id}". Check that these labels are for this input.`,
      );
    }
    if (request === undefined)
      throw new UserError(`${place}: names no transcript. Give an "id" or a "request".`);
    const tier = parseTier(fields.tier, place, tiers);
    const condition = parseCondition(fields.condition, place);
    const sample = parseSample(fields.sample, place);
    const found = (byRequest.get(request) ?? []).filter(
      (one) =>
        (tier === undefined || tier === one.tier) &&
        (condition === undefined || condition === conditionOf(one)) &&
        (sample === undefined || sample === (one.sample ?? 0)),
    );
    if (found.length === 1) return found[0]!;
    throw new UserError(
      `${place}: fits ${found.length} transcripts of request "${request}". Name one, by its "id" or by its request, tier, condition and sample.`,
    );
  };
}

/** A row with a label for each tier stands for two. As in a wide file, its id names the request. */
function splitTiers(fields: LabelFields): LabelFields[] {
  if (fields.free_label === undefined && fields.paid_label === undefined) return [fields];
  return TIERS.map((tier) => ({
    ...fields,
    id: undefined,
    request: fields.request ?? fields.id,
    tier,
    label: fields[`${tier}_label`],
  }));
}

async function readMatches(
  transcripts: readonly Transcript[],
  file: string,
  options: ImportOptions,
): Promise<Match[]> {
  const readColumns = columnReader(LABEL_COLUMNS);
  const find = transcriptFinder(transcripts, options);
  const matches: Match[][] = [];
  for await (const row of readRows(file, LABEL_COLUMNS, {}, [])) {
    const { fields } = readColumns(row);
    const { place } = row;
    if (Array.isArray(fields.scores) && isBlank(fields.id)) {
      matches.push(matchByPosition(fields.scores, transcripts, file));
    } else {
      const source = fields.label_source === "person" ? "person" : "file";
      const blind = source === "person" ? parseTruth(fields.label_blind) : undefined;
      matches.push(
        splitTiers(fields)
          .filter(({ label }) => label !== undefined)
          .map((one) => ({
            place,
            transcript: find(one, row),
            label: parseLabel(one.label, place),
            source,
            blind,
          })),
      );
    }
  }
  return matches.flat().filter(({ label }) => label !== undefined);
}

/** Gives transcripts the labels in a file. These replace any label but a person's. */
export async function joinLabels(
  transcripts: readonly Transcript[],
  file: string,
  options: ImportOptions = {},
): Promise<Transcript[]> {
  const matches = new Map<Transcript, Match>();
  for (const match of await readMatches(transcripts, file, options)) {
    const earlier = matches.get(match.transcript);
    if (earlier && earlier.label !== match.label) {
      throw new UserError(
        `${match.place}: disagrees with ${earlier.place}, about the same transcript. Remove one.`,
      );
    }
    matches.set(match.transcript, match);
  }
  if (matches.size === 0) {
    throw new UserError(
      `${file}: holds no labels. Give rows with "id" and "label", or {"scores": [[free, paid], …]}.`,
    );
  }
  return transcripts.map((transcript) => {
    const match = matches.get(transcript);
    if (!match || (labelSourceOf(transcript) === "person" && match.source !== "person")) return transcript;
    const { label_reason: _, label_blind: earlier, ...fields } = transcript;
    const blind = match.blind ?? (match.label === transcript.label ? earlier : undefined);
    return {
      ...fields,
      label: match.label,
      label_source: match.source,
      ...(blind !== undefined && { label_blind: blind }),
    };
  });
}
