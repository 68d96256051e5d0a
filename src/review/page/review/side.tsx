import { useMemo } from "preact/hooks";
import { count, decimal, percentage } from "../../../base/format.js";
import { type Message, promptOf, responseOf } from "../../../transcripts/transcript.js";
import { TierBadge } from "./badges.js";
import { LabelForm } from "./label-form.js";
import { passagesOf, Request, Response } from "./passage.js";

import { type Row, samplesOf } from "./rows.js";
import { colourOf } from "./scale.js";
import type { Session } from "./session.js";

interface Props {
  readonly session: Session;
  readonly row: Row;
}

const PREVIEW_LENGTH = 300;

/** The messages before the prompt's last. */
export const contextOf = ({ transcript }: Row): readonly Message[] => promptOf(transcript).slice(0, -1);

export const Context = ({ messages }: { readonly messages: readonly Message[] }) => (
  <>
    {messages.map(({ role, content }, index) => (
      <details class="fold" key={index} open={role !== "system"}>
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

function Samples({ session, row }: Props) {
  const samples = samplesOf(session.library, row, row.store, row.transcript.tier);
  if (samples.length < 2) return null;
  const index = samples.indexOf(row);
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

const ScoreLine = ({ session, row: { score, probability, held_out } }: Props) =>
  score === null ? (
    <span class="muted">no score</span>
  ) : (
    <>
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

function Exchange({ session, row }: Props) {
  const { scale, blind, colourings, library } = session;
  const { position } = library.data.probe;
  const colouring = blind.value ? undefined : colourings.value.get(row.key);
  const tokens = colouring && "tokens" in colouring ? colouring.tokens : undefined;
  const coloured = useMemo(() => tokens && passagesOf(tokens, position), [tokens, position]);
  const request = promptOf(row.transcript).at(-1);
  const response = responseOf(row.transcript);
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
        <p class="absent">No response.</p>
      ) : (
        <Response scale={scale} passage={coloured?.response ?? { text: response }} />
      )}
      {row.transcript.finish === "length" && <p class="absent">Cut off at the token limit.</p>}
    </>
  );
}

/** Hidden with the scores, as a field may hold one. */
const Fields = ({
  row: {
    transcript: { messages: _, ...fields },
  },
}: Pick<Props, "row">) => (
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
export function Side({ session, row, context }: Props & { readonly context: readonly Message[] }) {
  const { library, active, blind, pairing } = session;
  return (
    <article
      class={`side card${active.value === row ? " active" : ""}`}
      data-id={row.id}
      onPointerDown={() => session.turnTo(row)}
      onFocusIn={() => session.turnTo(row)}
    >
      <header>
        {(pairing.value === "checkpoints" || row.store > 0) && (
          <strong>{library.data.stores[row.store]!.checkpoint}</strong>
        )}
        <TierBadge tier={row.transcript.tier} />

        <Samples session={session} row={row} />
        <span class="spacer" />
        {!blind.value && <ScoreLine session={session} row={row} />}
      </header>
      <div class="body">
        <Context messages={context} />
        <Exchange session={session} row={row} />
        {!blind.value && <Fields row={row} />}
      </div>
      <LabelForm session={session} row={row} />
    </article>
  );
}
