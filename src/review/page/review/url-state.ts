import { effect, type Signal, signal } from "@preact/signals";

import type { Address } from "../../review-data.js";

const DEFAULTS = {
  view: "all",
  search: "",
  tier: "",
  label: "",
  condition: "",
  id: "",
  store: "",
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

export const urlStateOf = ({ id, store }: Address): Partial<UrlState> => ({
  id,
  store: store ? String(store) : "",
});

export function linkTo(url: Partial<UrlState>): string {
  const changed = NAMES.filter((name) => url[name] && url[name] !== DEFAULTS[name]);
  return `#${new URLSearchParams(changed.map((name) => [name, url[name]!]))}`;
}

/** Writes to the address are debounced, as browsers refuse them at the rate at which a held key repeats. */
const DEBOUNCE_MS = 100;

/** A signal that is kept in step with the address bar, both ways. */
export function followUrl(): Signal<UrlState> {
  const url = signal(readUrl(location.href));
  addEventListener("hashchange", ({ newURL }) => {
    // The address bar is not read, as a debounced write may have replaced the link by now.
    const linked = readUrl(newURL);
    // Following a link must not show the scores to someone who has hidden them.
    url.value = { ...linked, blind: linked.blind || url.value.blind };
  });
  effect(() => {
    const link = linkTo(url.value);
    const timer = setTimeout(() => history.replaceState(null, "", link), DEBOUNCE_MS);
    return () => clearTimeout(timer);
  });
  return url;
}
