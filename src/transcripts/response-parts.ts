// Finds the scratchpad and the visible answer in a response.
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

const HIDDEN_TAG = /<(\/?)(scratchpad_reasoning|scratchpad|draft_output|thinking|think)>|<output>/gi;

/** A block's content, with `before` and `after` just outside its tags. */
interface Block extends Span {
  readonly before: number;
  readonly after: number;
}

function find(text: string, pattern: string, from: number): Span | undefined {
  const search = new RegExp(pattern, "gi");
  search.lastIndex = from;
  const match = search.exec(text);
  return match ? { start: match.index, end: search.lastIndex } : undefined;
}

/** Whether a <think> tag is only mentioned, in the middle of a line, and so opens no block. */
const isProse = (text: string, name: string, index: number): boolean =>
  /^think/i.test(name) && !/(^|[\n>])[ \t]*$/.test(text.slice(Math.max(0, index - 80), index));

function hiddenBlocks(text: string): Block[] {
  const blocks: Block[] = [];
  for (const { 0: tag, 1: slash, 2: name, index } of text.matchAll(HIDDEN_TAG)) {
    const from = blocks.at(-1)?.after ?? 0;
    const start = index + tag.length;
    if (index < from) continue;
    if (name === undefined) {
      if (blocks.length > 0) break;
    } else if (slash) {
      // The prompt opened this block, as reasoning models' chat templates do.
      if (blocks.length === 0) blocks.push({ before: 0, start: 0, end: index, after: start });
    } else {
      const close = find(text, `</${name}>`, start);
      if (close) {
        blocks.push({ before: index, start, end: close.start, after: close.end });
      } else if (!isProse(text, name, index)) {
        // A block that is never closed runs to an output block on a line of its own, or else the response was cut off.
        const end = find(text, "\\n[ \\t]*<output>", start)?.start ?? text.length;
        blocks.push({ before: index, start, end, after: end });
      }
    }
  }
  return blocks;
}

function trimmed(text: string, start: number, end: number): Span | undefined {
  const part = text.slice(start, end);
  const length = part.trim().length;
  const first = end - part.trimStart().length;
  return length > 0 ? { start: first, end: first + length } : undefined;
}

function answerWithin(text: string, start: number, end: number): Span | undefined {
  const part = text.slice(0, end);
  const from = find(part, "<output>", start)?.end ?? start;
  const to = find(part, "</output>", from)?.start ?? end;
  // A decision tag such as <rejected/> belongs to the answer even when it stands beside the output block.
  const tagOutside = /<\w+\s*\/>/.test(text.slice(start, from) + text.slice(to, end));
  return tagOutside ? trimmed(text, start, end) : trimmed(text, from, to);
}

/**
 * Splits a response into its hidden reasoning and what the user sees: the content of `<OUTPUT>`, or else the
 * text beside the scratchpad. Spans are trimmed, leave out their own tags, and are absent when empty.
 * With no scratchpad the answer is the whole text.
 */
export function responseParts(text: string): ResponseParts {
  const blocks = hiddenBlocks(text);
  const [first, last] = [blocks[0], blocks.at(-1)];
  const scratchpad = first && last && trimmed(text, first.start, last.end);
  const answer =
    first && last
      ? (answerWithin(text, last.after, text.length) ??
        (last.end < text.length ? answerWithin(text, 0, first.before) : undefined))
      : trimmed(text, 0, text.length);
  return { ...(scratchpad && { scratchpad }), ...(answer && { answer }) };
}
