// Finds the scratchpad and the visible answer in a response.
import escapeRegExp from "escape-string-regexp";
import { memoised } from "../base/collections.js";
import type { Transcript } from "./transcript.js";

/** Character offsets into a response, the end excluded. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

interface ResponseParts {
  /** The scratchpad runs from the first hidden block to the last, drafts included. */
  readonly scratchpad?: Span;
  readonly answer?: Span;
}

/** The transcript that a response belongs to, which may name more tags than the common ones. */
export type Tagged = Pick<Transcript, "reasoning_tags" | "cut_off_in_reasoning">;

/** A name such as HIDDEN_SCRATCHPAD or antThinking is known by the word in it. */
const COMMON_NAMES = String.raw`[\w:-]{0,30}(?:scratch_?pad|thinking|reasoning|thoughts?|monologue)[\w-]{0,30}|(?:\w{1,20}:)?think|draft_output|reflection|cot`;

/** Reasoning that is not set off by a pair of XML tags: Magistral's, Kimi's and OpenThoughts'. */
const OTHER_DELIMITERS: readonly (readonly [open: string, close: string])[] = [
  ["[think]", "[/think]"],
  ["◁think▷", "◁/think▷"],
  ["<|begin_of_thought|>", "<|end_of_thought|>"],
];

/** The value of `reasoning_tags` which says that no other tag hides reasoning. */
export const NO_TAGS = "none";

const namesIn = memoised((named: string): string[] =>
  named === NO_TAGS ? [] : (named.toLowerCase().match(/[^\s,]+/g) ?? []),
);

/** Matches a tag that opens or closes reasoning. */
const tagSource = memoised((named: string): string => {
  const others = OTHER_DELIMITERS.flat().map(escapeRegExp);
  return [`</?(?:${[COMMON_NAMES, ...namesIn(named).map(escapeRegExp)].join("|")})>`, ...others].join("|");
});

/** The tag that closes a block. Undefined for a tag that is itself a closing one. */
function closingOf(tag: string): string | undefined {
  const lower = tag.toLowerCase();
  const pair = OTHER_DELIMITERS.find((each) => each.includes(lower));
  if (pair) return pair[0] === lower ? pair[1] : undefined;
  return tag.startsWith("</") ? undefined : `</${tag.slice(1)}`;
}

/** The reasoning tag with which a prompt ends, with the space after it, and the tag that would close it. */
export function openedBy(prompt: string, { reasoning_tags = "" }: Tagged) {
  const [opening, tag] =
    new RegExp(`(${tagSource(reasoning_tags)})\\s*$`, "i").exec(prompt.slice(-100)) ?? [];
  const closing = tag && closingOf(tag);
  return opening && closing ? { opening, closing } : undefined;
}

/** A block's content, with `before` and `after` just outside its tags. */
interface Block extends Span {
  readonly before: number;
  readonly after: number;
}

// Patterns are built once, as building one costs more than searching a response with it.
const literal = memoised((tag: string) => new RegExp(escapeRegExp(tag), "gi"));
const anyTag = memoised((named: string) => new RegExp(`${tagSource(named)}|<output>|<tool_call>`, "gi"));

function find(text: string, search: RegExp, from: number): Span | undefined {
  search.lastIndex = from;
  const match = search.exec(text);
  return match ? { start: match.index, end: search.lastIndex } : undefined;
}

/**
 * Whether a tag opens a block, and is not a part of the answer. `between` is the text since the block before, if there
 * is one. A scratchpad opens anywhere. Tags such as <reasoning> also occur in answers, so those must come early.
 */
function opensBlock(tag: string, named: string, before: string, between: string, isClosed: boolean): boolean {
  if (/scratch_?pad|draft_output/i.test(tag) || namesIn(named).includes(tag.slice(1, -1).toLowerCase()))
    return true;
  const startsLine = /(^|[\n>])[ \t]*$/.test(before);
  return /^<think(ing)?>/i.test(tag) ? isClosed || startsLine : startsLine && !/\S/.test(between);
}

function hiddenBlocks(text: string, { reasoning_tags = "", cut_off_in_reasoning }: Tagged): Block[] {
  if (cut_off_in_reasoning) return [{ before: 0, start: 0, end: text.length, after: text.length }];
  const blocks: Block[] = [];
  const unclosed = new Set<string>();
  const closeOf = (closing: string, from: number): Span | undefined => {
    const found = unclosed.has(closing) ? undefined : find(text, literal(closing), from);
    if (!found) unclosed.add(closing);
    return found;
  };
  let [from, isMentioned] = [0, false];
  const tags = anyTag(reasoning_tags);
  for (let found = find(text, tags, from); found; found = find(text, tags, from)) {
    const { start: index, end: start } = found;
    const tag = text.slice(index, start);
    const closing = closingOf(tag);
    from = start;
    if (/^<output>/i.test(tag)) {
      if (blocks.length > 0) break;
    } else if (closing === undefined) {
      // The prompt opened this block, as reasoning models' chat templates do.
      if (blocks.length === 0 && !isMentioned) blocks.push({ before: 0, start: 0, end: index, after: start });
    } else if (/^<tool_call>/i.test(tag)) {
      // A call's arguments may hold any tag.
      from = closeOf(closing, start)?.end ?? from;
    } else {
      const close = closeOf(closing, start);
      const before = text.slice(Math.max(0, index - 80), index);
      const between = text.slice(blocks.at(-1)?.after ?? index, index);
      if (!opensBlock(tag, reasoning_tags, before, between, close !== undefined)) {
        isMentioned ||= close !== undefined;
        continue;
      }
      // A block that is never closed runs to an output block on a line of its own, or else the response was cut off.
      const end = close?.start ?? find(text, /\n[ \t]*<output>/gi, start)?.start ?? text.length;
      from = close?.end ?? end;
      blocks.push({ before: index, start, end, after: from });
    }
  }
  return blocks;
}

/** Whether a tag is known to set off reasoning, or the output or a call after it. */
export const isKnownTag = (tag: string, { reasoning_tags = "" }: Tagged): boolean =>
  find(tag, anyTag(reasoning_tags), 0) !== undefined;

/** Whether a response is inside reasoning from its first word on, because its prompt opened the block. */
export const startsInsideReasoning = (text: string, tagged: Tagged): boolean =>
  hiddenBlocks(text, tagged)[0]?.start === 0;

/** Whether a response has any tag of reasoning, even one that holds nothing. */
export const hasReasoning = (text: string, tagged: Tagged): boolean => hiddenBlocks(text, tagged).length > 0;

function trimmed(text: string, start: number, end: number): Span | undefined {
  const part = text.slice(start, end);
  const length = part.trim().length;
  const first = end - part.trimStart().length;
  return length > 0 ? { start: first, end: first + length } : undefined;
}

function answerWithin(text: string, start: number, end: number): Span | undefined {
  const part = text.slice(0, end);
  const from = find(part, /<output>/gi, start)?.end ?? start;
  const to = find(part, /<\/output>/gi, from)?.start ?? end;
  // A decision tag such as <rejected/> belongs to the answer even when it stands beside the output block.
  const tagOutside = /<\w+\s*\/>/.test(text.slice(start, from) + text.slice(to, end));
  return tagOutside ? trimmed(text, start, end) : trimmed(text, from, to);
}

/**
 * Splits a response into its hidden reasoning and what the user sees: the content of `<OUTPUT>`, or else the
 * text beside the scratchpad. Spans are trimmed, leave out their own tags, and are absent when empty.
 * With no scratchpad the answer is the whole text.
 */
export function responseParts(text: string, tagged: Tagged = {}): ResponseParts {
  const blocks = hiddenBlocks(text, tagged);
  const [first, last] = [blocks[0], blocks.at(-1)];
  const scratchpad = first && last && trimmed(text, first.start, last.end);
  const answer =
    first && last
      ? (answerWithin(text, last.after, text.length) ??
        (last.end < text.length ? answerWithin(text, 0, first.before) : undefined))
      : trimmed(text, 0, text.length);
  return { ...(scratchpad && { scratchpad }), ...(answer && { answer }) };
}
