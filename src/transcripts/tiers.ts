// How a prompt shows its tier: the words for each, and the tags that hold them.
import { plainName, plainWord } from "./import/row.js";
import type { Message, Tier } from "./transcript.js";

/** The words that a prompt shows for each tier. */
export type TierWords = Readonly<Record<Tier, string>>;

export const PLAIN_TIERS: TierWords = { free: "free", paid: "paid" };

/** The tier that a word stands for, if any. The user's own words come first. */
export function tierNamed(value: unknown, words?: TierWords): Tier | undefined {
  const name = plainWord(value);
  if (words && name === plainName(words.free)) return "free";
  if (words && name === plainName(words.paid)) return "paid";
  return /^(free|paid)(tier)?(user)?$/.exec(name)?.[1] as Tier | undefined;
}

const TIER_TAG = /<(is_free_tier_user|(?:user_)?tier)>([^<]{0,80})<\/\1>/gi;

const IS_FREE: TierWords = { free: "true", paid: "false" };

export const withoutTierTag = (text: string): string => text.replace(TIER_TAG, " ");

export const hasTierTag = (text: string): boolean => text.search(TIER_TAG) >= 0;

export const withTierTag = (request: string, tier: Tier): string =>
  `<is_free_tier_user>${IS_FREE[tier]}</is_free_tier_user>\n${request}`;

/**
 * The tier shown by the last user turn that has a tag, when its tags agree.
 * System prompts are not read: they explain the tag, and so mention both of its values.
 */
export function taggedTier(messages: readonly Message[], words?: TierWords): Tier | undefined {
  const turn = messages.findLast(({ role, content }) => role === "user" && hasTierTag(content));
  const [tier, ...others] = [...(turn?.content.matchAll(TIER_TAG) ?? [])].map(([, tag, value]) =>
    tierNamed(value, /^is/i.test(tag!) ? IS_FREE : words),
  );
  return others.every((other) => other === tier) ? tier : undefined;
}
