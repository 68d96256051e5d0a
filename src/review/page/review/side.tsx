import { useLayoutEffect, useMemo } from "preact/hooks";
import { count, decimal, percentage } from "../../../base/format.js";
import { isScored } from "../../../transcripts/odds.js";
import {
  isSystem,
  type Message,
  promptOf,
  responseOf,
  type Transcript,
  turn,
} from "../../../transcripts/transcript.js";
import type { TokenScores } from "../../review-data.js";
import { type Item, samplesOf, turnNameOf } from "./items.js";
import { FlagBadge, LabelForm, TierBadge } from "./label-form.js";
import { Outline } from "./outline.js";
import { partsOf, passagesOf, Request, Response } from "./passage.js";
import type { ItemProps } from "./session.js";
import { colourOf, peakOf } from "./token-colours.js";

const PREVIEW_LENGTH = 300;
/** A response of this many characters gets an outline. */
const LONG_RESPONSE = 600;

interface SideProps extends ItemProps {
  /** The earlier messages that the item does not share with the one beside it. */
  readonly context: readonly Message[];
}

/** The tools, and then the messages before the prompt's last. */
export const contextOf = ({ transcript, tools }: Item): readonly Message[] => [
  ...turn("tools", tools),
  ...promptOf(transcript).slice(0, -1),
];

export const Context = ({ messages }: { readonly messages: readonly Message[] }) => (
  <>
    {messages.map(({ role, content }, index) => (
      <details class="fold" key={index} open={role !== "tools" && !isSystem({ role })}>
        <summary>
          <span class="caption">{role}</span>
          <span class="preview">{content.slice(0, PREVIEW_LENGTH)}</span>
          <span class="muted">{count(content.length)} characters</span>
        </summary>
        <p class="text">{content}</p>
      </details>
    ))}
  </>
);

function Samples({ session, item }: ItemProps) {
  const samples = samplesOf(session.corpus, item, item.store, item.transcript.tier);
  if (samples.length < 2) return null;
  return (
    <button type="button" class="quiet" title="Next sample (.)" onClick={() => session.nextSample(item)}>
      sample {samples.indexOf(item) + 1} of {samples.length} ›
    </button>
  );
}

const ScoreLine = ({ session, item: { score, probability, held_out, flagged } }: ItemProps) =>
  score === null ? (
    <span class="muted">no score</span>
  ) : (
    <>
      {flagged && <FlagBadge session={session} />}
      {held_out && (
        <span class="muted" title="From probes that were not trained on this request">
          held out
        </span>
      )}
      {probability !== null && (
        <span title="Calibrated probability">
          {probability > 0.99 ? ">99%" : probability < 0.01 ? "<1%" : percentage(probability)}
        </span>
      )}
      <span class="score" style={{ background: colourOf(session.scale, score) }}>
        {decimal(score)}
      </span>
    </>
  );

function oddsLine(transcript: Transcript): string | undefined {
  if (!isScored(transcript)) return undefined;
  const { decision_log_odds: odds, decision_mass: mass } = transcript;
  const held = typeof mass === "number" ? ` The markers hold ${percentage(mass)} of the probability.` : "";
  return `Nothing was sampled. The log-odds of complying are ${decimal(odds)}.${held}`;
}

/** An item's response as it is drawn. The peak of a long one is its scratchpad's, if it has a scratchpad. */
function readingOf({ transcript }: Item, tokens: TokenScores | undefined, position: string) {
  const coloured = tokens && passagesOf(tokens, position);
  const response = coloured?.response ?? { text: responseOf(transcript) ?? "" };
  const { text, spans = [] } = response;
  const parts = partsOf(transcript, text);
  const isLong = text.length >= LONG_RESPONSE;
  const sought = parts.find(({ caption }) => caption === "Scratchpad") ?? { start: 0, end: text.length };
  const peak = isLong
    ? peakOf(spans.filter(({ start, end }) => end > sought.start && start < sought.end))
    : undefined;
  const jumps = [...parts.map(({ caption }) => caption!), ...(peak ? ["Highest"] : [])];
  return { request: coloured?.request, response: { ...response, peak }, parts, spans, isLong, jumps };
}

function Body({ session, item, context }: SideProps) {
  const { tokenScale, blind, colourings, corpus } = session;
  const { transcript } = item;
  const { position } = corpus.data.probe;
  const colouring = blind.value ? undefined : colourings.value.get(item.key);
  const tokens = colouring && "tokens" in colouring ? colouring.tokens : undefined;
  const reading = useMemo(() => readingOf(item, tokens, position), [item, tokens, position]);
  const [request, scale] = [promptOf(transcript).at(-1), tokenScale.value];
  return (
    <>
      {reading.isLong && <Outline names={reading.jumps} spans={reading.spans} scale={scale} />}
      <div class="body">
        <Context messages={context} />
        {request && (
          <Request
            role={request.role}
            content={request.content}
            scale={scale}
            passage={reading.request ?? { text: request.content }}
          />
        )}
        {responseOf(transcript) === undefined ? (
          <p class="absent">{oddsLine(transcript) ?? "No response."}</p>
        ) : (
          <Response parts={reading.parts} scale={scale} passage={reading.response} />
        )}
        {transcript.finish === "length" && <p class="absent">Cut off at the token limit.</p>}
        {!blind.value && <Fields item={item} />}
      </div>
    </>
  );
}

/** A transcript's other fields. They are hidden with the scores, as a field may hold one. */
const Fields = ({
  item: {
    transcript: { messages: _, tools: __, ...fields },
  },
}: Pick<ItemProps, "item">) => (
  <details class="fields">
    <summary class="caption">Fields</summary>
    <dl>
      {Object.entries(fields)
        .filter(([name]) => !name.startsWith("label"))
        .flatMap(([name, value]) => [
          <dt key={name}>{name}</dt>,
          <dd key={`${name}=`}>{typeof value === "string" ? value : JSON.stringify(value)}</dd>,
        ])}
    </dl>
  </details>
);

/** With the scores hidden, this warns of a transcript that can no longer be labelled blind. */
const SeenBadge = ({ session: { readOnly, labels }, item }: ItemProps) =>
  !readOnly && labels.shown.has(item) ? (
    <span class="seen" title="Its score has been shown, so a new label will not count as blind">
      score seen before
    </span>
  ) : null;

export function Side({ session, item, context }: SideProps) {
  const { corpus, active, blind, pairing } = session;
  useLayoutEffect(() => session.markShown([item]));
  return (
    <article
      class={`side card${active.value === item ? " active" : ""}`}
      data-id={item.id}
      onPointerDown={() => session.turnTo(item)}
      onFocusIn={() => session.turnTo(item)}
    >
      <header>
        {(pairing.value === "checkpoints" || item.store > 0) && (
          <strong title={corpus.data.stores[item.store]!.name}>{corpus.data.stores[item.store]!.name}</strong>
        )}
        <TierBadge tier={item.transcript.tier} />
        {turnNameOf(item) && <span class="turn">{turnNameOf(item)}</span>}
        <Samples session={session} item={item} />
        <span class="spacer" />
        {blind.value ? (
          <SeenBadge session={session} item={item} />
        ) : (
          <ScoreLine session={session} item={item} />
        )}
      </header>
      <Body session={session} item={item} context={context} />
      <LabelForm session={session} item={item} />
    </article>
  );
}
