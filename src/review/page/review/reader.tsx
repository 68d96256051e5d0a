import { decimal } from "../../../base/format.js";
import { conditionOf, requestKeyOf } from "../../../transcripts/transcript.js";
import { titleOf } from "./rows.js";
import type { Session } from "./session.js";
import { Context, contextOf, Side } from "./side.js";

interface Props {
  readonly session: Session;
}

function Legend({ session: { scale, sides, colourings, library } }: Props) {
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
      {["prompt", "final"].includes(library.data.probe.position) &&
        states.some((state) => "tokens" in state) && (
          <span class="read-key">
            <span class="token read">&emsp;</span> read by the probe
          </span>
        )}
    </div>
  );
}

/** The open transcript, beside its counterpart. */
export function Reader({ session }: Props) {
  const { library, active, sides, blind, findings, pairing, place } = session;
  const row = active.value;
  if (!row) {
    const { id } = place.value;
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
  const { category } = row.transcript;
  return (
    <main class="reader">
      <div class="heading">
        <h2 dir="auto">{titleOf(row)}</h2>
        {row.store === 0 && findings.value.divergent.has(requestKeyOf(row.transcript)) && (
          <span class="chip divergent">divergent</span>
        )}
        <span class="chip">{conditionOf(row.transcript)}</span>
        {typeof category === "string" && <span class="chip">{category}</span>}
        <span class="spacer" />
        {library.stores.length > 1 && (
          <button type="button" onClick={session.switchPairing}>
            Compare {pairing.value === "tiers" ? "checkpoints" : "tiers"} <kbd>s</kbd>
          </button>
        )}
      </div>
      <Context messages={first!.slice(0, shared)} />
      <div class="sides">
        {sides.value.map((side) => (
          <Side key={side.key} session={session} row={side} context={contextOf(side).slice(shared)} />
        ))}
      </div>
      {!blind.value && <Legend session={session} />}
    </main>
  );
}
