// Gives drafts their ids, and pairs the tiers of a request where the file does not say which belong together.

import escapeRegExp from "escape-string-regexp";
import { groupBy, memoised, TextMap } from "../../base/collections.js";
import { fingerprint } from "../../base/json.js";
import { UserError } from "../../base/user-error.js";
import { requestId } from "../identity.js";
import { type TierWords, withoutTierTag } from "../tiers.js";
import { hasPrompt, isSystem, systemPromptOf, type Transcript } from "../transcript.js";
import type { Draft } from "./drafts.js";
import { columnOption } from "./options.js";

interface Pairing {
  readonly request: string;
  readonly family?: string;
}

/** What was asked, without a tier tag or the system prompt. An agent's steps differ from run to run, and are no part of it. */
function askedText({ requestText, messages }: Draft): string {
  if (requestText !== undefined) return withoutTierTag(requestText).trim();
  const prompt = messages.at(-1)?.role === "assistant" ? messages.slice(0, -1) : messages;
  const isAgent = messages.some(({ tool_calls }) => tool_calls);
  const turns = prompt.filter((message) => (isAgent ? message.role === "user" : !isSystem(message)));
  const contents = (turns.length > 0 ? turns : prompt).map(({ content }) => content);
  return withoutTierTag(contents.join("\n")).trim();
}

const systemText = ({ messages }: Draft): string => systemPromptOf(messages);

const hasBothTiers = (drafts: readonly Draft[]): boolean =>
  drafts.some(({ fields }) => fields.tier === "free") && drafts.some(({ fields }) => fields.tier === "paid");

const lacksATier = (drafts: readonly Draft[]): boolean =>
  drafts.some(({ fields }) => fields.tier) && !hasBothTiers(drafts);

/** Refuses one id for two requests, which would pool their responses, as when each category's numbers start again from 1. */
function checkRequestIds(drafts: readonly Draft[]): void {
  const firsts = new TextMap<string, Draft>();
  for (const draft of drafts) {
    const { request, condition, tier } = draft.fields;
    if (draft.shape === "conversation" || request === undefined) continue;
    const key = JSON.stringify([request, condition, tier]);
    const first = firsts.get(key) ?? draft;
    firsts.set(key, first);
    if (
      first.requestText !== draft.requestText &&
      requestId(askedText(first)) !== requestId(askedText(draft))
    ) {
      throw new UserError(
        `${draft.place}: request "${request}" has another text at ${first.place}. Give each request an id of its own; paraphrases can share a "family".`,
      );
    }
  }
}

/** Matches what may show a tier: its word, or a short opening such as "[XX]" or "<plan>XX</plan>". */
function tierMarks({ free, paid }: TierWords): RegExp {
  const words = ["free", "paid", free, paid].map(escapeRegExp);
  return new RegExp(
    `^\\[[^\\]]{1,40}\\]|^<(\\w+)>[^<]{1,40}</\\1>|(?<![a-z0-9])(?:${words.join("|")})(?![a-z0-9])`,
    "gi",
  );
}

/** Groups drafts by the id of their text. Two texts that each have one tier meet if only their tier marks differ. */
function groupByText(drafts: readonly Draft[], words: TierWords): Map<string, Draft[]> {
  const texts = [...groupBy(drafts, askedText)];
  const idOf = new TextMap(texts.map(([text]) => [text, requestId(text)]));
  const marks = tierMarks(words);
  const unpaired = texts.filter(([, group]) => lacksATier(group));
  for (const [id, alike] of groupBy(unpaired, ([text]) => requestId(text.replace(marks, " ")))) {
    const conditions = groupBy(alike, ([, [first]]) => first?.fields.condition).values();
    const arePairs = [...conditions].every(
      (pair) => pair.length === 2 && hasBothTiers(pair.flatMap(([, group]) => group)),
    );
    if (arePairs) for (const [text] of alike) idOf.set(text, id);
  }
  const merged = [...groupBy(texts, ([text]) => idOf.get(text)!)];
  return new Map(merged.map(([id, alike]) => [id, alike.flatMap(([, group]) => group)]));
}

/** One text under several system prompts, in one condition and tier, is several requests if each keeps its tiers. */
function splitBySystem(group: readonly Draft[]): Map<string, Draft[]> | undefined {
  const bySystem = groupBy(group, systemText);
  if (bySystem.size === 1 || [...bySystem.values()].some(lacksATier)) return undefined;
  const conditions = [...groupBy(group, ({ fields }) => fields.condition).values()];
  return conditions.some((drafts) => groupBy(drafts, systemText).size > 1) ? bySystem : undefined;
}

/**
 * Request ids for the drafts that have none, made from their text so that tiers and repeated samples meet.
 * A draft with an id of its own and a text that no other shares needs none.
 */
function pairRequests(drafts: readonly Draft[], words: TierWords): Map<Draft, Pairing> {
  const groups = groupByText(
    drafts.filter((draft) => draft.fields.request === undefined && hasPrompt(draft)),
    words,
  );
  const pairings = new Map<Draft, Pairing>();
  for (const [id, group] of groups) {
    if (group.length === 1 && group[0]?.fields.id !== undefined) continue;
    const bySystem = splitBySystem(group);
    if (!bySystem) for (const draft of group) pairings.set(draft, { request: id });
    for (const [system, part] of bySystem ?? []) {
      // Where every draft has the same text, the system prompt is the whole request, and no family is shared.
      const pairing = {
        request: `${id}-${fingerprint(system).slice(0, 8)}`,
        ...(groups.size > 1 && { family: id }),
      };
      for (const draft of part) pairings.set(draft, pairing);
    }
  }
  return pairings;
}

/** The ids that the file gives, each with its place. */
function givenIds(drafts: readonly Draft[]): Map<string, string> {
  const places = new Map<string, string>();
  for (const { fields, place } of drafts) {
    if (fields.id === undefined) continue;
    if (places.has(fields.id)) {
      throw new UserError(
        `${place}: the id "${fields.id}" is also at ${places.get(fields.id)}. Make ids unique or, if they name requests, add ${columnOption("request_id", "id")}`,
      );
    }
    places.set(fields.id, place);
  }
  return places;
}

/** Returns the function that derives an id from a draft's content. Exact repeats get "-2", "-3" and so on. */
function idMaker(taken: ReadonlyMap<string, string>): (draft: Draft) => string {
  const systemHash = memoised(fingerprint);
  const repeats = new Map<string, number>();

  // Stored labels and activations are found by these ids, so what goes into them must never change.
  return ({ messages, fields: { request, condition, tier, sample, tools } }) => {
    const turns = messages.map(({ role, content, reasoning_content, tool_calls }) => [
      role,
      role === "system" ? systemHash(content) : content,
      ...(reasoning_content || tool_calls ? [reasoning_content, tool_calls] : []),
    ]);
    const hash = fingerprint([turns, request, condition, tier, sample, ...(tools ? [tools] : [])]);
    for (let count = (repeats.get(hash) ?? 0) + 1; ; count++) {
      repeats.set(hash, count);
      const id = count === 1 ? hash : `${hash}-${count}`;
      if (!taken.has(id)) return id;
    }
  };
}

/** Finishes drafts: every transcript gets a unique id, and a request's id where it needs one. */
export function assignIds(drafts: readonly Draft[], words: TierWords): Transcript[] {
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
