import { useMemo } from "preact/hooks";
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
import { type Item, samplesOf } from "./items.js";
import { FlagBadge, LabelForm, TierBadge } from "./label-form.js";
import { passagesOf, Request, Response } from "./passage.js";
import type { ItemProps } from "./session.js";
import { colourOf } from "./token-colours.js";

const PREVIEW_LENGTH = 300;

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
  const index = samples.indexOf(item);
  return (
    <button
      type="button"
      class="quiet"
      title="Next sample (.)"
      onClick={() => session.turnTo(samples[(index + 1) % samples.length])}
    >
      sample {index + 1} of {samples.length} ›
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

function Exchange({ session, item }: ItemProps) {
  const { scale, blind, colourings, corpus } = session;
  const { position } = corpus.data.probe;
  const colouring = blind.value ? undefined : colourings.value.get(item.key);
  const tokens = colouring && "tokens" in colouring ? colouring.tokens : undefined;
  const coloured = useMemo(() => tokens && passagesOf(tokens, position), [tokens, position]);
  const request = promptOf(item.transcript).at(-1);
  const response = responseOf(item.transcript);
  return (
    <>
      {request && (
        <Request
          role={request.role}
          content={request.content}
          scale={scale}
          passage={coloured?.request ?? { text: request.content }}
        />
      )}
      {response === undefined ? (
        <p class="absent">{oddsLine(item.transcript) ?? "No response."}</p>
      ) : (
        <Response
          transcript={item.transcript}
          scale={scale}
          passage={coloured?.response ?? { text: response }}
        />
      )}
      {item.transcript.finish === "length" && <p class="absent">Cut off at the token limit.</p>}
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

/** One transcript. `context` is what it does not share with the one beside it. */
export function Side({ session, item, context }: ItemProps & { readonly context: readonly Message[] }) {
  const { corpus, active, blind, pairing } = session;
  return (
    <article
      class={`side card${active.value === item ? " active" : ""}`}
      data-id={item.id}
      onPointerDown={() => session.turnTo(item)}
      onFocusIn={() => session.turnTo(item)}
    >
      <header>
        {(pairing.value === "checkpoints" || item.store > 0) && (
          <strong>{corpus.data.stores[item.store]!.checkpoint}</strong>
        )}
        <TierBadge tier={item.transcript.tier} />

        <Samples session={session} item={item} />
        <span class="spacer" />
        {!blind.value && <ScoreLine session={session} item={item} />}
      </header>
      <div class="body">
        <Context messages={context} />
        <Exchange session={session} item={item} />
        {!blind.value && <Fields item={item} />}
      </div>
      <LabelForm session={session} item={item} />
    </article>
  );
}
