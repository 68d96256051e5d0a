import { useComputed, useSignalEffect } from "@preact/signals";
import { useRef } from "preact/hooks";
import { groupBy } from "../../../base/collections.js";
import { count } from "../../../base/format.js";
import { Notes, TopBar } from "../shared/top-bar.js";
import { Controls } from "./controls.js";
import { shortcutsOf } from "./keys.js";
import { Queue } from "./queue.js";
import { Reader } from "./reader.js";
import type { Session } from "./session.js";

interface Props {
  readonly session: Session;
}

function Status({ session: { library, labels, readOnly } }: Props) {
  const reviewed = useComputed(
    () => library.stores.flat().filter((row) => labels.current(row).label_source === "person").length,
  );
  const unsaved = labels.unsaved.value.length;
  return (
    <span class="status muted" role="status">
      {count(reviewed.value)} labelled by a person ·{" "}
      {readOnly ? "read-only" : unsaved > 0 ? `${unsaved} unsaved` : "all saved"}
    </span>
  );
}

function Help({ session }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useSignalEffect(() => (session.helping.value ? dialog.current!.showModal() : dialog.current!.close()));
  const close = () => {
    session.helping.value = false;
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

export function App({ session }: Props) {
  const { library, labels, blind, helping } = session;
  const { probe, stores, notes } = library.data;
  const warnings = [
    labels.trouble.value,
    labels.outdated.value && "The probe or the store has changed. Reload the page.",
  ];
  return (
    <div class="app">
      <TopBar
        page="review"
        subject={stores.map(({ checkpoint }) => checkpoint).join(" beside ")}
        detail={`${probe.method} probe for ${probe.target} at ${probe.position}, layer ${probe.layer}`}
      >
        <Status session={session} />
        <button type="button" aria-pressed={blind.value} onClick={session.switchBlind}>
          Hide scores <kbd>b</kbd>
        </button>
        <button
          type="button"
          onClick={() => {
            helping.value = true;
          }}
        >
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
        <aside>
          <Controls session={session} />
          <Queue session={session} />
        </aside>
        <Reader session={session} />
      </div>
      <Help session={session} />
    </div>
  );
}
