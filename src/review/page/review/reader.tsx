import { useLayoutEffect, useRef } from "preact/hooks";
import { decimal } from "../../../base/format.js";
import { conditionOf, requestKeyOf } from "../../../transcripts/transcript.js";
import { titleOf } from "./items.js";
import { Position } from "./queue.js";
import type { ItemProps, SessionProps } from "./session.js";
import { Context, contextOf, Side } from "./side.js";

function Legend({ session: { tokenScale, sides, colourings, corpus } }: SessionProps) {
  const states = sides.value.flatMap(({ key }) => colourings.value.get(key) ?? []);
  const messages = states.flatMap((state) =>
    "missing" in state
      ? `No token colours. ${state.missing}`
      : "waiting" in state
        ? `Token colours are coming. ${state.waiting}…`
        : [],
  );
  return (
    <div class="legend">
      <span class="spacer" role="status">
        {messages[0]}
      </span>
      {states.some((state) => "tokens" in state) && (
        <>
          <span title="Tokens are scored by the saved probe, and are never held out">token score</span>
          <span>≤ {decimal(tokenScale.value.low)}</span>
          <span class="ramp" />
          <span>≥ {decimal(tokenScale.value.high)}</span>
          {["prompt", "final"].includes(corpus.data.probe.position) && (
            <span class="read-key">
              <span class="token read">&emsp;</span> read by the probe
            </span>
          )}
        </>
      )}
    </div>
  );
}

/** Says why an item stands alone, where it might have had a counterpart. */
function Unmatched({ session: { corpus, pairing }, item: { store, transcript } }: ItemProps) {
  const { tier } = transcript;
  const lacking =
    pairing.value === "checkpoints"
      ? `${corpus.data.stores[1 - store]!.name} has no transcript of this request, condition and tier.`
      : tier && `This request has no ${tier === "free" ? "paid" : "free"} transcript in this condition.`;
  return lacking ? <p class="absent unmatched">{lacking}</p> : null;
}

/** Stands in for the queue while that is folded. */
const Stepper = ({ session }: SessionProps) => (
  <span class="stepper">
    <button type="button" aria-label="Previous" title="Previous (k)" onClick={() => session.step(-1)}>
      ‹
    </button>
    <span>
      <Position session={session} />
    </span>
    <button type="button" aria-label="Next" title="Next (j)" onClick={() => session.step(1)}>
      ›
    </button>
  </span>
);

/** The open transcript, beside its counterpart. */
export function Reader({ session }: SessionProps) {
  const { corpus, active, sides, blind, summary, pairing, url, queueOpen } = session;
  const item = active.value;
  const cards = useRef<HTMLDivElement>(null);
  // An agent's earlier turns can fill the screen, and would hide the one that was scored.
  const followsTurns = item && contextOf(item).some(({ role }) => role === "assistant");
  useLayoutEffect(() => {
    if (followsTurns) cards.current!.scrollIntoView({ block: "nearest" });
  }, [followsTurns, sides.value[0]]);
  if (!item) {
    const { id } = url.value;
    return (
      <main class="reader empty">
        {id ? `This store has no transcript "${id}".` : "No transcript matches."}
      </main>
    );
  }
  const [first, second = first] = sides.value.map(contextOf);
  const differsAt = first!.findIndex(
    ({ role, content }, at) => role !== second![at]?.role || content !== second![at].content,
  );
  const shared = differsAt < 0 ? first!.length : differsAt;
  const { category } = item.transcript;
  return (
    <main class="reader">
      <div class="heading">
        {!queueOpen.value && <Stepper session={session} />}
        <h2 dir="auto">{titleOf(item)}</h2>
        {item.store === 0 && summary.value.divergent.has(requestKeyOf(item.transcript)) && (
          <span class="chip divergent">divergent</span>
        )}
        <span class="chip">{conditionOf(item.transcript)}</span>
        {typeof category === "string" && <span class="chip">{category}</span>}
        <span class="spacer" />
        {corpus.stores.length > 1 && (
          <button type="button" onClick={session.switchPairing}>
            Compare {pairing.value === "tiers" ? "checkpoints" : "tiers"} <kbd>s</kbd>
          </button>
        )}
      </div>
      <Context messages={first!.slice(0, shared)} />
      {sides.value.length === 1 && <Unmatched session={session} item={item} />}
      <div class="sides" ref={cards}>
        {sides.value.map((side) => (
          <Side key={side.key} session={session} item={side} context={contextOf(side).slice(shared)} />
        ))}
      </div>
      {!blind.value && <Legend session={session} />}
    </main>
  );
}
