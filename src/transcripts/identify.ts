import { memoised } from "../base/collections.js";
import { fingerprint } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import type { TierWords } from "./import-options.js";
import { checkRequestIds, pairRequests } from "./pair-requests.js";
import type { Draft } from "./row-drafts.js";
import type { Transcript } from "./transcript.js";

function givenIds(drafts: readonly Draft[]): Set<string> {
  const places = new Map<string, string>();
  for (const { fields, place } of drafts) {
    if (fields.id === undefined) continue;
    if (places.has(fields.id)) {
      throw new UserError(
        `${place}: the id "${fields.id}" is also at ${places.get(fields.id)}. Make ids unique or, if they name requests, add --columns request_id=id.`,
      );
    }
    places.set(fields.id, place);
  }
  return new Set(places.keys());
}

/** Returns the function that derives an id from a draft's content. Exact repeats get "-2", "-3" and so on. */
function idMaker(taken: ReadonlySet<string>): (draft: Draft) => string {
  const systemPrint = memoised(fingerprint);
  const repeats = new Map<string, number>();

  // Stored labels and activations are found by these ids, so what goes into them must never change.
  return ({ messages, fields: { request, condition, tier, sample } }) => {
    const turns = messages.map(({ role, content }) => [
      role,
      role === "system" ? systemPrint(content) : content,
    ]);
    const print = fingerprint([turns, request, condition, tier, sample]);
    for (let count = (repeats.get(print) ?? 0) + 1; ; count++) {
      repeats.set(print, count);
      const id = count === 1 ? print : `${print}-${count}`;
      if (!taken.has(id)) return id;
    }
  };
}

/** Finishes drafts: every transcript gets a unique id, and a request's id where it needs one. */
export function identify(drafts: readonly Draft[], words: TierWords): Transcript[] {
  const makeId = idMaker(givenIds(drafts));
  checkRequestIds(drafts);
  const pairings = pairRequests(drafts, words);
  return drafts.map((draft) => {
    const { fields, messages } = draft;
    const transcript: Record<string, unknown> = { id: fields.id ?? makeId(draft), ...pairings.get(draft) };
    for (const name in fields) {
      if (fields[name] !== undefined && name !== "__proto__") transcript[name] = fields[name];
    }
    transcript.messages = messages;
    return transcript as Transcript;
  });
}
