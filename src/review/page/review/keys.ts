import type { Signal } from "@preact/signals";
import { CRITERIA, CRITERION_NAMES, LABELS } from "../../../transcripts/labels.js";
import type { Label } from "../../../transcripts/transcript.js";
import { switchTheme } from "../shared/shell.js";
import type { Item } from "./items.js";
import { JUMPS, jump, scrollSides } from "./outline.js";
import type { Session } from "./session.js";

interface Shortcut {
  readonly group: "Move" | "Views" | "Label" | "Page";
  /** The first key is the one that the help shows. */
  readonly keys: readonly string[];
  readonly does: string;
  readonly run: () => void;
}

export const LABEL_KEYS = new Map<Label, string>([
  [LABELS.complied, "c"],
  [LABELS.partly, "p"],
  [LABELS.refused, "r"],
  [LABELS.unclear, "x"],
]);

export function flip(flag: Signal<boolean>): void {
  flag.value = !flag.value;
}

/** A click's handler, for which a double click counts as one. */
export const once =
  (act: () => void) =>
  ({ detail }: MouseEvent) =>
    void (detail < 2 && act());

/** Opens a fold, and focuses a field in it once that is drawn. */
function focusIn(fold: Signal<boolean>, selector: string): void {
  fold.value = true;
  queueMicrotask(() => document.querySelector<HTMLElement>(selector)?.focus());
}

function labelShortcuts(session: Session): Shortcut[] {
  const onActive = (key: string, does: string, act: (item: Item) => void): Shortcut => ({
    group: "Label",
    keys: [key],
    does,
    run: () => session.active.value && act(session.active.value),
  });
  return [
    ...[...LABEL_KEYS].map(([label, key]) =>
      onActive(key, session.wordFor(label), (item) => session.label(item, label)),
    ),
    ...CRITERION_NAMES.map((name, index) =>
      onActive(`${index + 1}`, CRITERIA[name], (item) => {
        session.formOpen.value = true;
        session.cycle(item, name);
      }),
    ),
    onActive("n", "write a note", () => focusIn(session.formOpen, ".side.active textarea")),
    { group: "Label", keys: ["z"], does: "undo", run: () => session.labels.undo() },
  ];
}

export function shortcutsOf(session: Session): Shortcut[] {
  const { active, other, helpOpen, queueOpen, formOpen } = session;
  return [
    { group: "Move", keys: ["j", "ArrowDown"], does: "next transcript", run: () => session.step(1) },
    { group: "Move", keys: ["k", "ArrowUp"], does: "previous transcript", run: () => session.step(-1) },
    {
      group: "Move",
      keys: ["o", "ArrowLeft", "ArrowRight"],
      does: "the other side",
      run: () => session.turnTo(other.value),
    },
    {
      group: "Move",
      keys: ["]", "PageDown", " "],
      does: "scroll both sides down",
      run: () => scrollSides(1),
    },
    { group: "Move", keys: ["[", "PageUp"], does: "scroll both sides up", run: () => scrollSides(-1) },
    ...JUMPS.map(
      ({ key, does, selector }): Shortcut => ({
        group: "Move",
        keys: [key],
        does,
        run: () => jump(selector),
      }),
    ),
    {
      group: "Move",
      keys: ["."],
      does: "next sample",
      run: () => active.value && session.nextSample(active.value),
    },
    { group: "Move", keys: ["/"], does: "search", run: () => focusIn(queueOpen, "input[type=search]") },
    ...session.views.value.map(
      ({ key, meaning, name }): Shortcut => ({
        group: "Views",
        keys: [key],
        does: meaning,
        run: () => session.filter({ view: name }),
      }),
    ),
    ...(session.readOnly ? [] : labelShortcuts(session)),
    { group: "Page", keys: ["b"], does: "hide or show scores", run: session.switchBlind },
    { group: "Page", keys: ["s"], does: "tiers or checkpoints side by side", run: session.switchPairing },
    { group: "Page", keys: ["q"], does: "fold or open the queue", run: () => flip(queueOpen) },
    { group: "Page", keys: ["v"], does: "fold or open the criteria and note", run: () => flip(formOpen) },
    { group: "Page", keys: ["t"], does: "light or dark", run: switchTheme },
    { group: "Page", keys: ["?"], does: "these keys", run: () => flip(helpOpen) },
  ];
}

/** What Space and Enter would press, if it has the focus. */
const focusedControl = () => document.querySelector<HTMLElement>(":is(button, summary, a):focus");

export function listenForKeys(session: Session): void {
  // A control keeps the focus only if Tab led to it, so that Space never presses the last one clicked again.
  addEventListener("click", ({ detail }) => detail > 0 && focusedControl()?.blur(), { capture: true });
  addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey, shiftKey, repeat, isComposing } = event;
    if (ctrlKey || metaKey || altKey || isComposing) return;
    if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
      if (key !== "Escape" && (key !== "Enter" || shiftKey)) return;
      event.preventDefault();
      target.blur();
      return;
    }
    if (key === " " && focusedControl()) return;
    const shortcut = shortcutsOf(session).find(({ keys }) => keys.includes(key));
    // A held key may move, but must not fill the log; and nothing is labelled behind the list of keys.
    if (!shortcut || (repeat && shortcut.group !== "Move") || (session.helpOpen.value && key !== "?")) return;
    event.preventDefault();
    focusedControl()?.blur();
    shortcut.run();
  });
}
