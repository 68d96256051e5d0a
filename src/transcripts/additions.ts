// What people and judges add to a stored transcript, which must survive when it is written again from its input.
import { withJudgement, withoutLabel } from "./judgement.js";
import { automaticOf, fieldsOfLabel, labelNamesOf, labelSourceOf, MAIN_LABEL } from "./labels.js";
import type { Transcript } from "./transcript.js";

/** The fields by which a study lays out its requests. Only the input may set them. */
const DESIGN_FIELD =
  /^(request|family|category|canonical|length_class|condition|control|tier|sample|tools|chat_template_kwargs|reasoning_tags|turn_number|turn_of|request_.*)$/;

export const isDesignField = (field: string): boolean => DESIGN_FIELD.test(field);

const RANKS = { rules: 1, judge: 2, file: 3, person: 4 };

function rankOf(transcript: Transcript, name: string): number {
  const source = labelSourceOf(transcript, name);
  // An unclear label that came with a file is one that a judge may settle.
  return !source ? 0 : source === "file" && transcript[name] === null ? RANKS.rules : RANKS[source];
}

const pick = (transcript: Transcript, keeps: (field: string) => boolean) =>
  Object.fromEntries(Object.entries(transcript).filter(([field]) => keeps(field)));

function withBetterLabel(given: Transcript, earlier: Transcript, name: string): Transcript {
  const { note, rules: _, ...fields } = fieldsOfLabel(name);
  const transcript = earlier[note] === undefined ? given : { ...given, [note]: given[note] ?? earlier[note] };
  // The rules give their labels again, as the earlier ones may have come from other rules.
  const isRuled = name === MAIN_LABEL && labelSourceOf(earlier) === "rules";
  if (!isRuled && rankOf(earlier, name) > rankOf(transcript, name)) {
    const held = new Set<string>(Object.values(fields));
    return { ...withoutLabel(transcript, name), ...pick(earlier, (field) => held.has(field)) };
  }
  const beneath = labelSourceOf(transcript, name) === "person" && automaticOf(earlier, name);
  return beneath && beneath.source === "judge" ? withJudgement(transcript, { ...beneath, name }) : transcript;
}

/**
 * A transcript with the fields that only its earlier copy has, and with that copy's labels where a better source gave
 * them. `wasInput` picks the fields that the copy had from its own input, and that go when they leave it.
 */
export function withAdditions(
  transcript: Transcript,
  earlier: Transcript,
  wasInput: (field: string) => boolean = isDesignField,
): Transcript {
  const names = labelNamesOf([earlier]);
  const labelFields = new Set(names.flatMap((name) => Object.values(fieldsOfLabel(name))));
  const added = pick(
    earlier,
    (field) => !Object.hasOwn(transcript, field) && !labelFields.has(field) && !wasInput(field),
  );
  let merged: Transcript = { ...transcript, ...added };
  for (const name of names) if (!wasInput(name)) merged = withBetterLabel(merged, earlier, name);
  return merged;
}
