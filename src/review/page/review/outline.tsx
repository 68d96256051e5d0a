// Moving through a long response: by the screen, to one of its parts, or to a stretch of its colours.
import { decimal } from "../../../base/format.js";
import { type ColourScale, colourOf, stretchesOf, type TokenSpan } from "./token-colours.js";

const STRETCHES = 40;
/** The pixels that a jump leaves above its target, so that a line of what precedes it shows. */
const LEAD = 32;

const bodies = (within: ParentNode) => [...within.querySelectorAll(".side .body")];

export function scrollSides(direction: 1 | -1): void {
  for (const body of bodies(document)) body.scrollBy(0, 0.8 * direction * body.clientHeight);
}

function scrollTo(body: Element, target: Element | null | undefined): void {
  if (target) body.scrollBy(0, target.getBoundingClientRect().top - body.getBoundingClientRect().top - LEAD);
}

/** Where the buttons and keys jump to. */
export const JUMPS = [
  { key: "w", name: "Scratchpad", does: "jump to the scratchpad", selector: ".scratchpad" },
  { key: "e", name: "Answer", does: "jump to the answer", selector: ".answer, .call" },
  { key: "g", name: "Highest", does: "jump to the highest-scoring passage", selector: ".peak" },
] as const;

export function jump(selector: string, within: ParentNode = document): void {
  for (const body of bodies(within)) scrollTo(body, body.querySelector(selector));
}

function jumpToOffset(offset: number, side: Element): void {
  const tokens = [...side.querySelectorAll<HTMLElement>(".response .token")];
  const token = tokens.find(({ dataset }) => Number(dataset.start) >= offset);
  scrollTo(bodies(side)[0]!, token);
}

interface Props {
  /** The names of the jumps that lead somewhere. */
  readonly names: readonly string[];
  readonly spans: readonly TokenSpan[];
  readonly scale: ColourScale;
}

/** Buttons for a response's parts, and a strip that shows its scores from start to end. */
export const Outline = ({ names, spans, scale }: Props) => (
  <nav class="outline" aria-label="Parts of the response">
    {JUMPS.filter(({ name }) => names.includes(name)).map(({ key, name, does, selector }) => (
      <button
        key={key}
        type="button"
        class="quiet"
        title={`${does} (${key})`}
        onClick={({ currentTarget }) => jump(selector, currentTarget.closest(".side")!)}
      >
        {name}
      </button>
    ))}
    <span class="strip">
      {stretchesOf(spans, STRETCHES).map(({ start, score }) => (
        <button
          key={start}
          type="button"
          tabIndex={-1}
          title={`A mean of ${decimal(score)}`}
          style={{ background: colourOf(scale, score) }}
          onClick={({ currentTarget }) => jumpToOffset(start, currentTarget.closest(".side")!)}
        />
      ))}
    </span>
  </nav>
);
