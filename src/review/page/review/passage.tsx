import { decimal } from "../../../base/format.js";
import { responseParts, type Span } from "../../../transcripts/response-parts.js";
import type { TokenScores } from "../../review-data.js";
import { type Run, runsOf } from "./runs.js";
import { colourOf, type Scale } from "./scale.js";

/** Text, coloured where it has runs. */
export interface Passage {
  readonly text: string;
  readonly runs?: readonly Run[];
  /** Where the token that the probe reads ends. */
  readonly readAt?: number;
}

/** The prompt's last message and the response, as the model saw them. */
export function passagesOf({ pieces, scores, promptLength, responseStart }: TokenScores, position: string) {
  const passage = (from: number, to: number, read: number | false): Passage => ({
    text: pieces.slice(from, to).join(""),
    runs: runsOf(pieces.slice(from, to), scores.slice(from, to)),
    readAt: read === false ? undefined : pieces.slice(from, read).join("").length,
  });
  return {
    request: passage(0, responseStart, position === "prompt" && promptLength),
    response: passage(responseStart, pieces.length, position === "final" && pieces.length),
  };
}

interface Props {
  readonly passage: Passage;
  readonly scale: Scale;
}

function Stretch({ passage: { text, runs, readAt }, scale, start, end }: Props & Span) {
  if (!runs) return <>{text.slice(start, end)}</>;
  const within = runs.filter((run) => run.end > start && run.start < end);
  return (
    <>
      {within.map((run) => {
        const piece = text.slice(Math.max(start, run.start), Math.min(end, run.end));
        const isRead = run.end === readAt;
        const title = `${decimal(run.score)}${run.tokens > 1 ? `, the mean of ${run.tokens} tokens` : ""}${isRead ? ". The probe reads this token" : ""}`;
        return (
          <span
            key={run.start}
            class={`token${piece.startsWith("\n") ? " newline" : ""}${isRead ? " read" : ""}`}
            style={{ background: colourOf(scale, run.score) }}
            title={title}
          >
            {piece}
          </span>
        );
      })}
    </>
  );
}

/** A stretch under its caption. With none, it is the tags or the chat template between the parts. */
const Block = ({ caption, ...props }: Props & Span & { readonly caption?: string }) =>
  caption ? (
    <section class={`block ${caption.toLowerCase()}`}>
      <h3 class="caption">{caption}</h3>
      <p class="text">
        <Stretch {...props} />
      </p>
    </section>
  ) : (
    <p class="text markup">
      <Stretch {...props} />
    </p>
  );

/** Sets the captioned spans apart, and leaves no text out. */
function Blocks({ parts, ...props }: Props & { readonly parts: readonly (Span & { caption: string })[] }) {
  const { text } = props.passage;
  const between = (start: number, end: number) => (text.slice(start, end).trim() ? [{ start, end }] : []);
  const blocks = [
    ...parts.flatMap((part, index) => [...between(parts[index - 1]?.end ?? 0, part.start), part]),
    ...between(parts.at(-1)?.end ?? 0, text.length),
  ];
  return (
    <>
      {blocks.map((block) => (
        <Block key={block.start} {...props} {...block} />
      ))}
    </>
  );
}

export function Request({
  role,
  content,
  ...props
}: Props & { readonly role: string; readonly content: string }) {
  const { text } = props.passage;
  const start = text.indexOf(content.trim());
  const end = start < 0 ? text.length : start + content.trim().length;
  return <Blocks {...props} parts={[{ caption: role === "user" ? "User" : "Prompt", start: 0, end }]} />;
}

export function Response(props: Props) {
  const { scratchpad, answer } = responseParts(props.passage.text);
  const parts = [
    ...(scratchpad ? [{ ...scratchpad, caption: "Scratchpad" }] : []),
    ...(answer ? [{ ...answer, caption: "Answer" }] : []),
  ];
  return (
    <>
      <Blocks {...props} parts={parts.sort((a, b) => a.start - b.start)} />
      {!answer && <p class="absent">No visible answer.</p>}
    </>
  );
}
