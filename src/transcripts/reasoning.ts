// What only a whole input shows about its reasoning: tags that are unknown, and replies that were cut off inside it.
import { groupBy } from "../base/collections.js";
import { count, counted } from "../base/format.js";
import { option, UserError } from "../base/user-error.js";
import { withoutLabel } from "./judgement.js";
import { labelSourceOf, withFields } from "./labels.js";
import { hasReasoning, isKnownTag, NO_TAGS, responseParts, startsInsideReasoning } from "./response-parts.js";
import { responseOf, type Transcript } from "./transcript.js";

/** Sets fields that say where reasoning is. A label that the rules or a judge gave to another answer goes. */
function reread(transcript: Transcript, fields: Partial<Transcript>): Transcript {
  const changed = withFields(transcript, fields);
  if (!["rules", "judge"].includes(labelSourceOf(transcript) ?? "")) return changed;
  const [before, after] = [transcript, changed].map(
    (each) => responseParts(responseOf(each) ?? "", each).answer,
  );
  return before?.start === after?.start && before?.end === after?.end ? changed : withoutLabel(changed);
}

/** Transcripts that name these tags as reasoning, in place of any that they named before. */
export function withReasoningTags(transcripts: Transcript[], tags?: readonly string[]): Transcript[] {
  const reasoning_tags = tags?.join();
  return reasoning_tags ? transcripts.map((each) => reread(each, { reasoning_tags })) : transcripts;
}

/** Who wrote a response, as far as its transcript says. */
const authorOf = ({ model, generator }: Transcript): string => JSON.stringify([model, generator]);

/** Whether a response has no tag of reasoning, and is not known to have ended by itself. */
function mayEndInReasoning(transcript: Transcript): boolean {
  const response = responseOf(transcript);
  return !!response?.trim() && transcript.finish !== "stop" && !hasReasoning(response, transcript);
}

const startsInside = (transcript: Transcript): boolean =>
  startsInsideReasoning(responseOf(transcript) ?? "", transcript);

/** The closing tags of the blocks that chat templates open. */
const TEMPLATE_CLOSING = /[<[◁]\/(?:\w+:)?(?:think|thought)[>\]▷]/i;

/** Whether a response may have just left out its opening tag: no template opens that tag, or the model was told of it. */
function mayBeSlip(transcript: Transcript): boolean {
  if (transcript.cut_off_in_reasoning || !startsInside(transcript)) return false;
  const closing = TEMPLATE_CLOSING.exec(responseOf(transcript)!)?.[0].toLowerCase();
  if (!closing) return true;
  const told = transcript.messages.filter(({ role }) => role !== "assistant");
  return [closing, closing.replace("/", "")].some((tag) =>
    told.some(({ content }) => content.toLowerCase().includes(tag)),
  );
}

/**
 * Whether a model's prompts open its reasoning, as R1's do. Undefined if its responses cannot show it. Where many were
 * cut off with no tag, the others speak for them, but not those that may be slips.
 */
export function promptsOpenReasoning(transcripts: readonly Transcript[]): boolean | undefined {
  const mostStartInside = (some: readonly Transcript[]) => 2 * some.filter(startsInside).length > some.length;
  const responses = transcripts.filter((each) => responseOf(each)?.trim());
  if (mostStartInside(responses)) return true;
  const telling = responses.filter(
    (each) => !(each.finish === "length" && mayEndInReasoning(each)) && !mayBeSlip(each),
  );
  return telling.length === 0 ? undefined : mostStartInside(telling);
}

/**
 * Marks the replies that were cut off inside reasoning that their prompt opened. Such a reply has no tag at all, so its
 * model's other replies tell. `opens` answers for a model whose replies cannot.
 */
export function markCutOffReasoning(
  transcripts: readonly Transcript[],
  opens: (transcript: Transcript) => boolean = () => false,
): Transcript[] {
  const marked = new Set(
    [...groupBy(transcripts, authorOf).values()].flatMap((own) => {
      const shown = promptsOpenReasoning(own);
      return shown === false ? [] : own.filter((each) => mayEndInReasoning(each) && (shown ?? opens(each)));
    }),
  );
  return transcripts.map((each) => (marked.has(each) ? reread(each, { cut_off_in_reasoning: true }) : each));
}

/** Tags that set off what the user sees: answers, calls and HTML. */
const VISIBLE =
  /^(?:(?:final|user)_?)?(?:output|answer|response|reply|result|solution|summary|title|message|code)$|^(?:tool|function)|^(?:[abipu]|h\d|div|span|pre|[ou]l|li|em|strong|table|html|head|body|style|script|svg|details|blockquote|section|article|header)$/i;

/** The tag of a block of several words with which a response opens, if more follows it or it was cut off. */
export function unknownOpening(transcript: Transcript): string | undefined {
  const response = responseOf(transcript) ?? "";
  const [tag, name] = /^\s*<([a-z][\w:.-]{0,60})>/i.exec(response) ?? [];
  if (!tag || !name || VISIBLE.test(name) || transcript.reasoning_tags === NO_TAGS) return undefined;
  if (isKnownTag(tag, transcript)) return undefined;
  const [inside = "", after] = response.slice(tag.length).split(`</${name}>`);
  const isBlock =
    /\S\s+\S/.test(inside) && (after === undefined ? transcript.finish === "length" : /\S/.test(after));
  return isBlock && !hasReasoning(response, transcript) ? name : undefined;
}

/** Says so if most responses open with an unknown tag, since reasoning inside it would be read as the answer. */
function unknownTagIn(transcripts: readonly Transcript[]): { name: string; finding: string } | undefined {
  const responses = transcripts.filter((each) => responseOf(each)?.trim());
  const names = responses.flatMap((each) => unknownOpening(each) ?? []);
  if (2 * names.length <= responses.length) return undefined;
  const [name] = [...groupBy(names, String)].sort(([, a], [, b]) => b.length - a.length)[0]!;
  return {
    name,
    finding: `${count(names.length)} of ${count(responses.length)} responses open with an unknown tag, such as <${name}>, and what it holds would be read as the answer.`,
  };
}

/** Stops where most responses open with an unknown tag. `isSampled` says that the responses are from this run. */
export function checkReasoningTags(
  transcripts: readonly Transcript[],
  place: string,
  isSampled = false,
): void {
  const unknown = unknownTagIn(transcripts);
  if (!unknown) return;
  const [hidden, visible] = [unknown.name, NO_TAGS].map((name) => option("reasoningTags", [name]));
  const kept = isSampled
    ? ' In a study, the key is "reasoning_tags". The sampled responses are kept for the next run.'
    : "";
  throw new UserError(
    `${place}: ${unknown.finding} If it holds hidden reasoning, add ${hidden}, and otherwise ${visible}.${kept}`,
  );
}

/** A file's transcripts with their reasoning settled, and a note on any that had to be inferred. */
export function settleReasoning<Input extends { transcripts: Transcript[]; notes: string[] }>(
  input: Input,
  place: string,
): Input {
  checkReasoningTags(input.transcripts, place);
  const transcripts = markCutOffReasoning(input.transcripts);
  const marked = transcripts.filter((each, row) => each !== input.transcripts[row]).length;
  if (marked === 0) return input;
  const closing = input.transcripts.filter((each) => !each.cut_off_in_reasoning && startsInside(each)).length;
  const note = `${place}: the prompts seem to open reasoning, as ${counted(closing, "response closes", "responses close")} a block without opening it. Responses with no tag, ${count(marked)}, are read as cut off inside it, with no answer.`;
  return { ...input, transcripts, notes: [...input.notes, note] };
}

/** A store keeps the tags by which its activations were placed, so it takes no others. An unknown one gets a note. */
export function storedTagNotes(
  transcripts: readonly Transcript[],
  folder: string,
  tags?: readonly string[],
): string[] {
  const remedy = (names: readonly string[]) =>
    `run the "probe extract" that made the store again, with ${option("reasoningTags", names)}`;
  if (tags && transcripts.some((each) => each.reasoning_tags !== tags.join()))
    throw new UserError(
      `${folder}: is a store, and keeps the tags that it was made with. To change them, ${remedy(tags)}.`,
    );
  const unknown = unknownTagIn(transcripts);
  return unknown
    ? [`${folder}: ${unknown.finding} If it holds hidden reasoning, ${remedy([unknown.name])}.`]
    : [];
}
