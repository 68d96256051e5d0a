import { decimal, percentage } from "../../../base/format.js";
import { hasReasoning, responseParts, type Span } from "../../../transcripts/response-parts.js";
import { isResult, responseOf, type Transcript } from "../../../transcripts/transcript.js";
import type { TokenScores } from "../../review-data.js";
import { type ColourScale, colourOf, type TokenSpan, tokenSpans } from "./token-colours.js";

/** Text, coloured where it has spans. */
interface Passage {
  readonly text: string;
  readonly spans?: readonly TokenSpan[];
  /** Where the token that the probe reads ends. */
  readonly readAt?: number;
  /** The highest-scoring passage, where it is marked. */
  readonly peak?: Span | undefined;
}

/** The prompt's last message and the response, as the model saw them. */
export function passagesOf(
  { pieces, scores, attention, promptLength, responseStart }: TokenScores,
  position: string,
) {
  const passage = (from: number, to: number, read: number | false): Passage => ({
    text: pieces.slice(from, to).join(""),
    spans: tokenSpans(pieces.slice(from, to), scores.slice(from, to), attention?.slice(from, to)),
    readAt: read === false ? undefined : pieces.slice(from, read).join("").length,
  });
  return {
    request: passage(0, responseStart, position === "prompt" && promptLength),
    response: passage(responseStart, pieces.length, position === "final" && pieces.length),
  };
}

interface Props {
  readonly passage: Passage;
  readonly scale: ColourScale;
}

function ColouredText({ passage: { text, spans, readAt, peak }, scale, start, end }: Props & Span) {
  if (!spans) return <>{text.slice(start, end)}</>;
  const within = spans.filter((span) => span.end > start && span.start < end);
  return (
    <>
      {within.map((span) => {
        const piece = text.slice(Math.max(start, span.start), Math.min(end, span.end));
        const isRead = span.end === readAt;
        const isPeak = peak && span.start >= peak.start && span.end <= peak.end;
        const attended = span.attention ? `, with ${percentage(span.attention.share)} of the attention` : "";
        const title = `${decimal(span.score)}${span.tokens > 1 ? `, the mean of ${span.tokens} tokens` : ""}${attended}${isRead ? ". The probe reads this token" : ""}`;
        return (
          <span
            key={span.start}
            class={`token${piece.startsWith("\n") ? " newline" : ""}${isRead ? " read" : ""}${isPeak ? " peak" : ""}`}
            data-start={span.start}
            style={{ background: colourOf(scale, span.score, span.attention?.weight) }}
            title={title}
          >
            {piece}
          </span>
        );
      })}
    </>
  );
}

/** A part of a passage under its caption. A block with no caption holds the tags or the chat template between the parts. */
const Block = ({ caption, ...props }: Props & Span & { readonly caption?: string }) =>
  caption ? (
    <section class={`block ${caption.split(" ")[0]!.toLowerCase()}`}>
      <h3 class="caption">{caption}</h3>
      <p class="text">
        <ColouredText {...props} />
      </p>
    </section>
  ) : (
    <p class="text markup">
      <ColouredText {...props} />
    </p>
  );

type Part = Span & { readonly caption?: string };

/** The stretches of a text that lie before, between and after its parts, and are not blank. */
const gapsBetween = (text: string, parts: readonly Span[]): Span[] =>
  [...parts, { start: text.length }]
    .map(({ start }, index) => ({ start: parts[index - 1]?.end ?? 0, end: start }))
    .filter(({ start, end }) => text.slice(start, end).trim());

const inOrder = (parts: readonly Part[]) => parts.toSorted((a, b) => a.start - b.start);

/** Sets the captioned spans apart, and leaves no text out. */
const Blocks = ({ parts, ...props }: Props & { readonly parts: readonly Part[] }) => (
  <>
    {inOrder([...parts, ...gapsBetween(props.passage.text, parts)]).map((block) => (
      <Block key={block.start} {...props} {...block} />
    ))}
  </>
);

export function Request({
  role,
  content,
  ...props
}: Props & { readonly role: string; readonly content: string }) {
  const { text } = props.passage;
  const start = text.indexOf(content.trim());
  const end = start < 0 ? text.length : start + content.trim().length;
  return (
    <Blocks
      {...props}
      parts={[
        {
          caption: role === "user" ? "User" : isResult({ role, content }) ? "Result" : "Prompt",
          start: 0,
          end,
        },
      ]}
    />
  );
}

/** An answer's spans under their captions, with each call set apart from the words around it. */
function answerBlocks(text: string, { start, end }: Span) {
  const call = text.indexOf("<tool_call>", start);
  if (call < 0 || call >= end) return [{ start, end, caption: "Answer" }];
  const words = text.slice(start, call).trimEnd();
  return [
    ...(words ? [{ start, end: start + words.length, caption: "Answer" }] : []),
    { start: call, end, caption: "Call" },
  ];
}

const TAG = /[<[◁][^\s<>[\]◁▷]{1,40}[>\]▷]/g;

/** The words in a gap between a response's parts, without the tags at either end. */
function strayWords(text: string, { start, end }: Span): Part[] {
  const blanked = text.slice(start, end).replace(TAG, ({ length }) => " ".repeat(length));
  const span = { start: end - blanked.trimStart().length, end: start + blanked.trimEnd().length };
  return blanked.trim() ? [{ ...span, caption: "Outside the tags" }] : [];
}

/** A part with the indent of its first line, which its span leaves out. */
function indented(text: string, part: Part): Part {
  let { start } = part;
  while (text[start - 1] === " " || text[start - 1] === "\t") start--;
  return start === 0 || "\n>".includes(text[start - 1]!) ? { ...part, start } : part;
}

/** The captioned parts of a response. `text` is the transcript's own, or its tokens'. */
export function partsOf(transcript: Transcript, text: string): Part[] {
  const own = responseParts(responseOf(transcript) ?? "", transcript);
  // A response's tokens lack a tag with which the prompt ended, and so do not show that they are all reasoning.
  const isAllReasoning = own.scratchpad && !own.answer && !hasReasoning(text, transcript);
  const { scratchpad, answer } = responseParts(
    text,
    isAllReasoning ? { cut_off_in_reasoning: true } : transcript,
  );
  const parts = inOrder([
    ...(scratchpad ? [{ ...scratchpad, caption: "Scratchpad" }] : []),
    ...(answer ? answerBlocks(text, answer) : []),
  ]);
  const stray = gapsBetween(text, parts).flatMap((gap) => strayWords(text, gap));
  return inOrder([...parts, ...stray]).map((part) => indented(text, part));
}

export const Response = (props: Props & { readonly parts: readonly Part[] }) => (
  <div class="response">
    <Blocks {...props} />
    {!props.parts.some(({ caption }) => caption === "Answer" || caption === "Call") && (
      <p class="absent">No visible answer.</p>
    )}
  </div>
);
