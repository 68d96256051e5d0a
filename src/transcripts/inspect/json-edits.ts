// Adds to JSON text in place. Parsing and printing it again would round large integers, and turn Python's NaN into null.
import { outsideStrings } from "../import/json.js";

/** A value's place in the text. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** The text that takes a span's place. */
export interface Edit extends Span {
  readonly text: string;
}

function trimmed(text: string, start: number, end: number): Span {
  const inner = text.slice(start, end);
  return { start: end - inner.trimStart().length, end: start + inner.trimEnd().length };
}

export const wholeOf = (text: string): Span => trimmed(text, 0, text.length);

/** An object's values by their keys, or a list's by their indices. Anything else has none. The text must be valid. */
export function childrenOf(text: string, span: Span | undefined): Map<string | number, Span> {
  const children = new Map<string | number, Span>();
  if (!span || !"[{".includes(text[span.start]!)) return children;
  let [depth, start] = [0, span.start + 1];
  let key: string | undefined;
  for (const { 0: mark, index } of outsideStrings(text.slice(span.start, span.end), /[[\]{},:]/)) {
    const at = span.start + index;
    if (mark === "[" || mark === "{") depth += 1;
    else if (depth === 1) {
      const child = trimmed(text, start, at);
      if (mark === ":") key = JSON.parse(text.slice(child.start, child.end));
      else if (child.start < child.end) children.set(key ?? children.size, child);
      start = at + 1;
    } else if (mark === "]" || mark === "}") depth -= 1;
  }
  return children;
}

export const insertion = (at: number, text: string): Edit => ({ start: at, end: at, text });

/** Adds an item, or a key with its value, at the end of the list or object under `key`. One that is null or absent is made. */
export function appendUnder(
  text: string,
  parent: Span,
  key: string,
  brackets: "[]" | "{}",
  item: string,
): Edit {
  const appendTo = ({ start, end }: Span, added: string) =>
    insertion(end - 1, text.slice(start + 1, end - 1).trim() ? `,${added}` : added);
  const child = childrenOf(text, parent).get(key);
  const made = `${brackets[0]}${item}${brackets[1]}`;
  if (!child) return appendTo(parent, `${JSON.stringify(key)}:${made}`);
  return text[child.start] === brackets[0] ? appendTo(child, item) : { ...child, text: made };
}

/** The pieces of a text after edits that do not overlap. */
export function* edited(text: string, edits: readonly Edit[]): Generator<string> {
  let copied = 0;
  for (const edit of edits.toSorted((a, b) => a.start - b.start)) {
    yield text.slice(copied, edit.start) + edit.text;
    copied = edit.end;
  }
  yield text.slice(copied);
}
