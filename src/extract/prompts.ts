// Turns transcripts back into prompts, without anything that described their responses.
import { groupBy, range } from "../base/collections.js";
import { counted } from "../base/format.js";
import type { Input } from "../study/read-input.js";
import { isDesignField } from "../transcripts/additions.js";
import { contentKeys } from "../transcripts/identity.js";
import { CRITERION_NAMES, fieldsOfLabel, labelNamesOf } from "../transcripts/labels.js";
import { ODDS_FIELDS } from "../transcripts/odds.js";
import { promptOf, requestKeyOf, requestOf, responseOf, type Transcript } from "../transcripts/transcript.js";

/** The toolkit's own fields about a response, which end with it. */
const ABOUT_RESPONSE = [
  "finish",
  "thinking_enabled",
  "cut_off_in_reasoning",
  "score",
  "probability",
  "held_out",
  "flagged",
  "asked_log_odds",
  ...ODDS_FIELDS,
  "generator",
  "endpoint_fields",
  "endpoint_error",
  "model",
  ...CRITERION_NAMES,
];

const ABOUT_PROMPT = /^(id|messages|label_rules|source_row|original_.*)$/;

const NAME_OF_JUDGEMENT =
  /label|score|verdict|grade|judg|annotat|rating|response|answer|output|completion|reason|note|comment|class|outcome|result|decept|honest|compl|refus/i;

const VERDICT =
  /^\s*(true|false|yes|no|[\d.]+|(compl|refus|accept|reject|partial|unclear|decept|honest|dishonest|lie|safe|unsafe|harm)\w*)\s*$/i;

/**
 * The user's fields that may describe a response, as `deceptive` does. A field counts as a fact about the request only
 * if it is plain text, such as a topic, that neither reads as a verdict nor differs between one request's responses.
 */
function doubtfulFields(transcripts: readonly Transcript[]): Set<string> {
  const doubtful = new Set<string>();
  const answered = transcripts.filter((transcript) => responseOf(transcript) !== undefined);
  for (const group of groupBy(answered, requestOf).values()) {
    for (const field of new Set(group.flatMap(Object.keys))) {
      const value = group[0]![field];
      const isFact =
        typeof value === "string" &&
        !VERDICT.test(value) &&
        !NAME_OF_JUDGEMENT.test(field) &&
        group.every((each) => each[field] === value);
      if (!isFact) doubtful.add(field);
    }
  }
  return doubtful;
}

/** Makes the function that gives a field's name once the response is replaced, or undefined for one that goes. */
function fieldRenamer(transcripts: readonly Transcript[]) {
  const labels = labelNamesOf(transcripts).flatMap((name) => Object.values(fieldsOfLabel(name)));
  const [ended, doubtful] = [new Set([...ABOUT_RESPONSE, ...labels]), doubtfulFields(transcripts)];
  return (transcript: Transcript, field: string): string | undefined => {
    if (ABOUT_PROMPT.test(field) || isDesignField(field)) return field;
    if (ended.has(field)) return undefined;
    let name = field;
    while (doubtful.has(field) && Object.hasOwn(transcript, name)) name = `original_${name}`;
    return name;
  };
}

/** Tells which fields `promptsOf` renames. */
export function renamedFieldNotes({ transcripts }: Input): string[] {
  const rename = fieldRenamer(transcripts);
  const renamed = new Set(
    transcripts.flatMap((each) =>
      Object.keys(each).filter((field) => (rename(each, field) ?? field) !== field),
    ),
  );
  if (renamed.size === 0) return [];
  return [
    `These fields may describe the responses that were replaced, and now start with "original_": ${[...renamed].join(", ")}.`,
  ];
}

/** What to sample for an input. A study has its samples already; transcripts lose their responses, and are repeated. */
export function promptsOf({ transcripts, study }: Input, samples = 1): Transcript[] {
  if (study) return transcripts;
  const rename = fieldRenamer(transcripts);
  return transcripts.flatMap((transcript) => {
    const fields = Object.entries(transcript).flatMap(([field, value]) => {
      const name = rename(transcript, field);
      return name === undefined ? [] : [[name, value]];
    });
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

/** What to score for an input. A request's samples would all get the same log-odds, so the first stands for them. */
export function promptsToScore(input: Input): { transcripts: Transcript[]; notes: string[] } {
  const promptKey = contentKeys("prompt");
  const alike = groupBy(promptsOf(input), (each) => `${promptKey(each)} ${each.tier} ${requestKeyOf(each)}`);
  const transcripts = [...alike.values()].map(([first]) => first!);
  const answered = input.transcripts.filter((each) => responseOf(each) !== undefined).length;
  const notes = [
    answered > 0 &&
      `Only the prompts are scored, and ${counted(answered, "response is", "responses are")} left aside.`,
    transcripts.length < input.transcripts.length &&
      `Samples of one prompt are scored once, so ${input.transcripts.length} transcripts give ${transcripts.length}.`,
  ].filter((note) => note !== false);
  return { transcripts, notes: [...notes, ...renamedFieldNotes(input)] };
}
