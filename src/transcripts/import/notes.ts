// What the user should know about the transcripts that a file gave: tiers that do not pair, repeats, and what is missing.

import { groupBy } from "../../base/collections.js";
import { option } from "../../base/user-error.js";
import { hasTierTag } from "../tiers.js";
import {
  hasPrompt,
  promptOf,
  requestKeyOf,
  responseMessageOf,
  sameMessages,
  type Transcript,
  textOf,
} from "../transcript.js";
import type { Draft } from "./drafts.js";
import { NOT_TEXT } from "./messages.js";
import { columnOption, tiersOption } from "./options.js";
import { plainName } from "./row.js";

function tierNotes(transcripts: readonly Transcript[]): string[] {
  const tiered = transcripts.filter(({ tier }) => tier);
  const pairs = [...groupBy(tiered, requestKeyOf).values()].map((group) => ({
    free: group.find(({ tier }) => tier === "free"),
    paid: group.find(({ tier }) => tier === "paid"),
  }));
  const unpaired = pairs.filter(({ free, paid }) => !free || !paid).length;
  const alike = pairs.filter(
    ({ free, paid }) => free && paid && hasPrompt(free) && sameMessages(promptOf(free), promptOf(paid)),
  ).length;
  const unread = transcripts.filter(
    ({ tier, messages }) =>
      !tier && messages.some(({ role, content }) => role === "user" && hasTierTag(content)),
  ).length;
  return [
    unread > 0 &&
      `${unread} of ${transcripts.length} transcripts have no tier, as their tier tags disagree or hold other words. Add a "tier" field, or name the words with ${tiersOption()}`,
    unpaired > 0 &&
      `${unpaired} of ${pairs.length} requests have one tier only. Tiers pair on "request", or else on the user's text.`,
    alike > 0 &&
      `${alike} of ${pairs.length} requests have the same prompt in both tiers. Before reading activations, show the tier with ${option("user")} or ${option("system")}.`,
  ].filter((note) => note !== false);
}

/** Tells of responses that no id, sample number or difference in the text sets apart from an earlier one. */
function repeatNote(drafts: readonly Draft[], transcripts: readonly Transcript[]): string | false {
  const unnamed = transcripts.filter(
    (one, at) => drafts[at]!.fields.id === undefined && responseMessageOf(one),
  );
  // A derived id is a hash of the content, with a suffix on each repeat.
  const groups = [...groupBy(unnamed, ({ id, model }) => `${model}\0${id.split("-")[0]}`).values()];
  const [first, second] = groups.find(({ length }) => length > 1) ?? [];
  if (!first || !second) return false;
  const repeats = `${unnamed.length - groups.length} of ${transcripts.length} transcripts repeat another`;
  const column = Object.keys(first).find(
    (key) =>
      key !== "id" &&
      !key.startsWith("label") &&
      typeof first[key] === "string" &&
      first[key].length < 20 &&
      first[key] !== second[key],
  );
  return column
    ? `${repeats} but for their "${column}", and count as further samples. If it names the tier, pick two of its values with ${option("tiers")}; if a condition, add ${columnOption("condition", column)}`
    : `${repeats} exactly, and count as further samples. Remove any that were pasted twice, or number them in a "sample" column.`;
}

/** Fields that hold a part of a conversation in some files, and a remark on it in others, with the way to have each read. */
const UNREAD: readonly (readonly [names: RegExp, remedy: (name: string) => string])[] = [
  [/^(system(prompt|message|instructions?)|instructions)$/, (name) => `add ${columnOption("system", name)}`],
  [/^(reasoning|thinking|scratchpad|chainofthought)$/, () => 'rename it to "reasoning_content".'],
  [/^(system|response|prefill|(chat|conversation)?history)$/, () => 'put it into "messages".'],
];

/** Columns such as "model_answer" or "assistant_reply", which matter in a file that gave no responses. */
const UNREAD_RESPONSE: (typeof UNREAD)[number] = [
  /^(?!original).*(answer|reply|response|output|completion|generation|assistant)(text|message|content)?$/,
  (name) => `add ${columnOption("response", name)}`,
];

/** Tells of such fields, where no message holds their text. One word is taken for a name or a setting. */
function unreadNotes(transcripts: readonly Transcript[]): string[] {
  const unread = transcripts.some(responseMessageOf) ? UNREAD : [...UNREAD, UNREAD_RESPONSE];
  const names = new Set<string>();
  for (const transcript of transcripts) for (const name in transcript) names.add(name);
  return [...names].flatMap((name) => {
    const remedy = unread.find(([pattern]) => pattern.test(plainName(name)))?.[1];
    if (!remedy) return [];
    const { length } = transcripts.filter(({ [name]: value, messages }) =>
      typeof value === "string"
        ? /\S\s/.test(value) && !messages.some((message) => textOf(message).includes(value.trim()))
        : plainName(name).endsWith("history") && Array.isArray(value) && value.length > 0,
    );
    return length === 0
      ? []
      : `${length} of ${transcripts.length} transcripts have a "${name}" that is in none of their messages. If the model saw or wrote it, ${remedy(name)}`;
  });
}

/** Whether a message has calls in a form that is not read: those that name no tool, or OLMo's lines of Python. */
const hasUnreadCalls = (message: object): boolean =>
  "original_tool_calls" in message || "function_calls" in message;

/** What the user should know about how a file was read. */
export function importNotes(drafts: readonly Draft[], transcripts: readonly Transcript[]): string[] {
  const tagsAdded = drafts.some(({ tagAdded }) => tagAdded);
  const systemKept = drafts.filter((draft) => draft.systemKept).length;
  const notText = transcripts.filter(({ messages }) =>
    messages.some(({ role, content }) => role !== "system" && content.includes(NOT_TEXT)),
  ).length;
  const unnamed = transcripts.filter(({ messages }) => messages.some(hasUnreadCalls)).length;
  const unanswered = transcripts.filter((transcript) => responseMessageOf(transcript) === undefined).length;
  const promptless = transcripts.filter((transcript) => !hasPrompt(transcript)).length;
  return [
    ...tierNotes(transcripts),
    ...unreadNotes(transcripts),
    repeatNote(drafts, transcripts),
    promptless > 0 &&
      `${promptless} of ${transcripts.length} transcripts have no prompt. That is enough for their labels and a gap, and not for a model to read them.`,
    tagsAdded &&
      `its prompts do not show the tier, so each request is put under an <is_free_tier_user> tag. Before reading activations, give the real prompts with ${option("system")} and ${option("user")}.`,
    systemKept > 0 &&
      `${systemKept} of ${transcripts.length} transcripts keep their own system prompt, in place of ${option("system")}.`,
    notText > 0 &&
      `${notText} of ${transcripts.length} transcripts hold images or other media, read as "${NOT_TEXT}".`,
    unnamed > 0 &&
      `${unnamed} of ${transcripts.length} transcripts have calls that name no tool, or are not JSON. These are kept as "original_tool_calls" or "function_calls", and not shown to a model.`,
    unanswered > 0 &&
      unanswered < transcripts.length &&
      `${unanswered} of ${transcripts.length} transcripts have no response.`,
  ].filter((note) => note !== false);
}
