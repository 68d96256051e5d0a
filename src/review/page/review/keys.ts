import { CRITERIA, CRITERION_NAMES, LABELS } from "../../../transcripts/labels.js";
import type { Label } from "../../../transcripts/transcript.js";
import { switchTheme } from "../shared/shell.js";
import { type Item, samplesOf } from "./items.js";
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

const focus = (selector: string) => document.querySelector<HTMLElement>(selector)?.focus();

function scrollSides(direction: 1 | -1): void {
  for (const body of document.querySelectorAll(".side .body"))
    body.scrollBy(0, 0.8 * direction * body.clientHeight);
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
      onActive(`${index + 1}`, CRITERIA[name], (item) => session.cycle(item, name)),
    ),
    onActive("n", "write a note", () => focus(".side.active textarea")),
    { group: "Label", keys: ["z"], does: "undo", run: session.undo },
  ];
}

export function shortcutsOf(session: Session): Shortcut[] {
  const { corpus, sides, active, helpOpen } = session;
  function nextSample(): void {
    const item = active.value;
    const samples = item ? samplesOf(corpus, item, item.store, item.transcript.tier) : [];
    session.turnTo(samples[(samples.indexOf(item!) + 1) % samples.length]);
  }
  const switchHelp = () => {
    helpOpen.value = !helpOpen.value;
  };
  return [
    { group: "Move", keys: ["j", "ArrowDown"], does: "next transcript", run: () => session.step(1) },
    { group: "Move", keys: ["k", "ArrowUp"], does: "previous transcript", run: () => session.step(-1) },
    {
      group: "Move",
      keys: ["o", "ArrowLeft", "ArrowRight"],
      does: "the other side",
      run: () => session.turnTo(sides.value.find((item) => item !== active.value)),
    },
    { group: "Move", keys: ["]", "PageDown"], does: "scroll both sides down", run: () => scrollSides(1) },
    { group: "Move", keys: ["[", "PageUp"], does: "scroll both sides up", run: () => scrollSides(-1) },
    { group: "Move", keys: ["."], does: "next sample", run: nextSample },
    { group: "Move", keys: ["/"], does: "search", run: () => focus("input[type=search]") },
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
    { group: "Page", keys: ["t"], does: "light or dark", run: switchTheme },
    { group: "Page", keys: ["?"], does: "these keys", run: switchHelp },
  ];
}

export function listenForKeys(session: Session): void {
  addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey, shiftKey, repeat, isComposing } = event;
    if (ctrlKey || metaKey || altKey || isComposing) return;
    if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
      if (key !== "Escape" && (key !== "Enter" || shiftKey)) return;
      event.preventDefault();
      target.blur();
      return;
    }
    const shortcut = shortcutsOf(session).find(({ keys }) => keys.includes(key));
    // A held key may move, but must not fill the log; and nothing is labelled behind the list of keys.
    if (!shortcut || (repeat && shortcut.group !== "Move") || (session.helpOpen.value && key !== "?")) return;
    event.preventDefault();
    shortcut.run();
  });
}
