import { useComputed, useSignalEffect } from "@preact/signals";
import { useRef } from "preact/hooks";
import { groupBy } from "../../../base/collections.js";
import { count } from "../../../base/format.js";
import { layerText } from "../../../base/ranges.js";
import { Notes, TopBar } from "../shared/shell.js";
import { flip, once, shortcutsOf } from "./keys.js";
import { Queue } from "./queue.js";
import { Reader } from "./reader.js";
import type { SessionProps } from "./session.js";

function Status({ session: { corpus, labels, readOnly } }: SessionProps) {
  const reviewed = useComputed(
    () => corpus.stores.flat().filter((item) => labels.current(item).label_source === "person").length,
  );
  const unsaved = labels.unsaved.value.length;
  return (
    <span class="status muted" role="status">
      {count(reviewed.value)} labelled by a person ·{" "}
      {readOnly ? "read-only" : unsaved > 0 ? `${unsaved} unsaved` : "all saved"}
    </span>
  );
}

function Help({ session }: SessionProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useSignalEffect(() => (session.helpOpen.value ? dialog.current!.showModal() : dialog.current!.close()));
  const close = () => {
    session.helpOpen.value = false;
  };
  return (
    <dialog class="help card" ref={dialog} onClose={close} aria-label="Keys">
      <div class="groups">
        {[...groupBy(shortcutsOf(session), ({ group }) => group)].map(([group, shortcuts]) => (
          <section key={group}>
            <h3 class="caption">{group}</h3>
            {shortcuts.map(({ keys: [key], does }) => (
              <p key={key}>
                <kbd>{key}</kbd> <span>{does}</span>
              </p>
            ))}
          </section>
        ))}
      </div>
      <button type="button" onClick={close}>
        Close
      </button>
    </dialog>
  );
}

export function App({ session }: SessionProps) {
  const { corpus, labels, blind, sampling, narrow, queueOpen, helpOpen } = session;
  const { probe, stores, notes } = corpus.data;
  const warnings = [
    labels.saveError.value,
    labels.outdated.value && "The probe or the store has changed. Reload the page.",
  ];
  return (
    <div class={narrow.value ? "app narrow" : "app"}>
      <TopBar
        page="review"
        subject={stores.map(({ name }) => name).join(" beside ")}
        detail={`${probe.method} probe${probe.target ? ` for ${probe.target}` : ""} at ${probe.position}, ${layerText(probe)}`}
      >
        <Status session={session} />
        <button type="button" aria-expanded={queueOpen.value} onClick={() => flip(queueOpen)}>
          Queue <kbd>q</kbd>
        </button>
        <button
          type="button"
          aria-pressed={blind.value}
          disabled={sampling.value}
          onClick={blind.value ? once(session.switchBlind) : session.switchBlind}
        >
          Hide scores <kbd>b</kbd>
        </button>
        <button type="button" onClick={() => flip(helpOpen)}>
          Keys <kbd>?</kbd>
        </button>
      </TopBar>
      <Notes
        notes={[
          ...warnings.filter((warning) => typeof warning === "string"),
          ...(notes.length > 0 ? [notes.join(" ")] : []),
        ]}
      />
      <div class="panes">
        {queueOpen.value && <Queue session={session} />}
        <Reader session={session} />
      </div>
      <Help session={session} />
    </div>
  );
}
