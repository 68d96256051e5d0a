import { effect, signal } from "@preact/signals";

const DEFAULTS = {
  view: "all",
  search: "",
  tier: "",
  label: "",
  condition: "",
  /** The transcript that the keys label, and the index of its store. */
  id: "",
  store: "",
  /** The queue's row and the other side, where they do not follow from `id`. */
  row: "",
  other: "",
  pair: "",
  blind: "",
};

/** The page's state that is kept in the URL's fragment, so that a link restores it. An empty value is the default. */
export type UrlState = Readonly<typeof DEFAULTS>;

const NAMES = Object.keys(DEFAULTS) as (keyof UrlState)[];

function readUrl(address: string): UrlState {
  const given = new URLSearchParams(new URL(address).hash.slice(1));
  return Object.fromEntries(NAMES.map((name) => [name, given.get(name) ?? DEFAULTS[name]])) as UrlState;
}

export function linkTo(url: UrlState): string {
  const changed = NAMES.filter((name) => url[name] && url[name] !== DEFAULTS[name]);
  return `#${new URLSearchParams(changed.map((name) => [name, url[name]]))}`;
}

/** Writes to the address are debounced, as browsers refuse them at the rate at which a held key repeats. */
const DEBOUNCE_MS = 100;

export type Navigation = ReturnType<typeof followUrl>;

/** Keeps a signal in step with the address bar, both ways. `initial` overrides the address that the page was opened at. */
export function followUrl(initial: Partial<UrlState>) {
  const url = signal({ ...readUrl(location.href), ...initial });
  const write = () => history.replaceState(null, "", linkTo(url.peek()));

  /** Changes the state in the present entry of the history. */
  function go(changes: Partial<UrlState>): void {
    url.value = { ...url.peek(), ...changes };
  }
  /** Changes the state in a new entry, so that Back returns to this one. */
  function push(changes: Partial<UrlState>): void {
    const link = linkTo({ ...url.peek(), ...changes });
    if (link === linkTo(url.peek())) return;
    write();
    history.pushState(null, "", link);
    go(changes);
  }
  /** Takes up an earlier or a linked state, which must not show the scores to someone who has hidden them. */
  const restore = (state: UrlState) => go({ ...state, blind: state.blind || url.peek().blind });

  // The address bar is not read, as a debounced write may have replaced the link by now.
  addEventListener("hashchange", ({ newURL }) => restore(readUrl(newURL)));
  effect(() => {
    const timer = url.value && setTimeout(write, DEBOUNCE_MS);
    return () => clearTimeout(timer);
  });
  return { url, go, push, restore };
}
