import { decimal } from "../../../base/format.js";
import { conditionOf, requestKeyOf } from "../../../transcripts/transcript.js";
import { titleOf } from "./items.js";
import type { SessionProps } from "./session.js";
import { Context, contextOf, Side } from "./side.js";

function Legend({ session: { scale, sides, colourings, corpus } }: SessionProps) {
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
      <span title="Tokens are scored by the saved probe, and are never held out">score</span>
      <span>≤ {decimal(scale.low)}</span>
      <span class="ramp" />
      <span>≥ {decimal(scale.high)}</span>
      {["prompt", "final"].includes(corpus.data.probe.position) &&
        states.some((state) => "tokens" in state) && (
          <span class="read-key">
            <span class="token read">&emsp;</span> read by the probe
          </span>
        )}
    </div>
  );
}

/** The open transcript, beside its counterpart. */
export function Reader({ session }: SessionProps) {
  const { corpus, active, sides, blind, summary, pairing, url } = session;
  const item = active.value;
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
      <div class="sides">
        {sides.value.map((side) => (
          <Side key={side.key} session={session} item={side} context={contextOf(side).slice(shared)} />
        ))}
      </div>
      {!blind.value && <Legend session={session} />}
    </main>
  );
}
