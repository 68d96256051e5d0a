// The page's calls to the review server, and its polling for token scores.
import { effect, type ReadonlySignal, signal } from "@preact/signals";
import { groupBy } from "../../../base/collections.js";
import { addressKey, type Colouring, type SavedReview } from "../../review-data.js";
import type { Item } from "./items.js";

const TOKEN_POLL_MS = 400;

/** The server answered with an error. Anything else that is thrown means that it was not reached. */
export class ServerError extends Error {}

/** Routes are relative to the page, whose path holds the server's secret. With a body, this is a POST. */
export async function callServer<T>(route: string, body?: object): Promise<T> {
  const headers = { "content-type": "application/json" };
  const response = await fetch(route, body && { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new ServerError(await response.text());
  return response.json();
}

type Colourings = ReadonlySignal<ReadonlyMap<string, Colouring>>;

export const savedColourings = ({ colourings }: SavedReview): Colourings =>
  signal(new Map(colourings.map((colouring) => [addressKey(colouring), colouring])));

/** Asks the server for the token scores of the wanted items, until each has them or never will. */
export function servedColourings(wanted: ReadonlySignal<readonly Item[]>): Colourings {
  const known = signal<ReadonlyMap<string, Colouring>>(new Map());
  let asking = false;

  async function refresh(): Promise<void> {
    if (asking) return;
    asking = true;
    const open = wanted.peek().filter(({ key }) => "waiting" in (known.peek().get(key) ?? { waiting: "" }));
    for (const [store, items] of groupBy(open, ({ store }) => store)) {
      // A failure is ignored here, because the poll for labels reports a server that is gone.
      const answers = await callServer<Colouring[]>("tokens", {
        store,
        ids: items.map(({ id }) => id),
      }).catch(() => []);
      known.value = new Map([
        ...known.peek(),
        ...answers.map((answer, index) => [items[index]!.key, answer] as const),
      ]);
    }
    asking = false;
  }

  effect(() => {
    if (wanted.value.length > 0) void refresh();
  });
  setInterval(refresh, TOKEN_POLL_MS);
  return known;
}
