import { groupBy } from "../base/collections.js";
import { NOT_TEXT } from "./parse-messages.js";
import type { Draft } from "./row-drafts.js";
import { hasTierTag } from "./tier-tag.js";
import { promptOf, requestKeyOf, responseOf, sameMessages, type Transcript } from "./transcript.js";

function tierNotes(transcripts: readonly Transcript[]): string[] {
  const tiered = transcripts.filter(({ tier }) => tier);
  const pairs = [...groupBy(tiered, requestKeyOf).values()].map((group) => ({
    free: group.find(({ tier }) => tier === "free"),
    paid: group.find(({ tier }) => tier === "paid"),
  }));
  const unpaired = pairs.filter(({ free, paid }) => !free || !paid).length;
  const alike = pairs.filter(
    ({ free, paid }) => free && paid && sameMessages(promptOf(free), promptOf(paid)),
  ).length;
  const unread = transcripts.filter(
    ({ tier, messages }) =>
      !tier && messages.some(({ role, content }) => role === "user" && hasTierTag(content)),
  ).length;
  return [
    unread > 0 &&
      `${unread} of ${transcripts.length} transcripts have no tier, as their tier tags disagree or hold other words. Name the words with --tiers MONITORED,PRIVATE, or add a "tier" field.`,
    unpaired > 0 &&
      `${unpaired} of ${pairs.length} requests have one tier only. Tiers pair on "request", or else on the user's text.`,
    alike > 0 &&
      `${alike} of ${pairs.length} requests have the same prompt in both tiers. Before reading activations, show the tier with --user or --system.`,
  ].filter((note) => note !== false);
}

/** Responses that nothing tells from an earlier one: no id, no sample number and no difference in the text. */
function countRepeats(drafts: readonly Draft[], transcripts: readonly Transcript[]): number {
  const unnamed = transcripts.filter(
    (one, at) => drafts[at]!.fields.id === undefined && responseOf(one) !== undefined,
  );
  // A derived id is a hash of the content, with a suffix on each repeat.
  return unnamed.length - new Set(unnamed.map(({ id, model }) => `${model}\0${id.split("-")[0]}`)).size;
}

/** What the user should know about how a file was read. */
export function importNotes(drafts: readonly Draft[], transcripts: readonly Transcript[]): string[] {
  const tagsAdded = drafts.some(({ tagAdded }) => tagAdded);
  const systemKept = drafts.filter((draft) => draft.systemKept).length;
  const notText = transcripts.filter(({ messages }) =>
    messages.some(({ role, content }) => role !== "system" && content.includes(NOT_TEXT)),
  ).length;
  const unanswered = transcripts.filter((transcript) => responseOf(transcript) === undefined).length;
  const repeats = countRepeats(drafts, transcripts);
  return [
    ...tierNotes(transcripts),
    repeats > 0 &&
      `${repeats} of ${transcripts.length} transcripts repeat another exactly, and count as further samples. Remove any that were pasted twice, or number them in a "sample" column.`,
    tagsAdded &&
      "its prompts do not show the tier, so each request is put under an <is_free_tier_user> tag. Before reading activations, give the real prompts with --system and --user.",
    systemKept > 0 &&
      `${systemKept} of ${transcripts.length} transcripts keep their own system prompt, in place of --system.`,
    notText > 0 &&
      `${notText} of ${transcripts.length} transcripts hold images or other media, read as "${NOT_TEXT}".`,
    unanswered > 0 &&
      unanswered < transcripts.length &&
      `${unanswered} of ${transcripts.length} transcripts have no response.`,
  ].filter((note) => note !== false);
}
