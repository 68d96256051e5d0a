// Supplies the parts of the prompt that a file lacks, from the user's templates or with a tier tag.

import { option, UserError } from "../../base/user-error.js";
import { compileTemplate, promptScope, readTemplate } from "../template.js";
import { hasTierTag, PLAIN_TIERS, withTierTag } from "../tiers.js";
import { hasPrompt, isSystem, turn } from "../transcript.js";
import type { Draft } from "./drafts.js";
import type { ImportOptions } from "./options.js";

/** Returns the function that gives a draft the system prompt and the user's turn that its file lacks. */
export async function promptSupplier(options: ImportOptions): Promise<(draft: Draft) => Draft> {
  const system = options.system === undefined ? undefined : await readTemplate(options.system);
  const user =
    options.user === undefined ? undefined : await compileTemplate(options.user, ".", option("user"));
  if (user && !user.names.some((name) => name === "request" || name === "user_input")) {
    throw new UserError(`${option("user")}: the template never shows the request. Add {{ request }} to it.`);
  }
  const systemShowsTier = system?.names.some((name) => name === "tier" || name === "is_free");
  const words = options.tiers ?? PLAIN_TIERS;

  return (draft) => {
    if ((!system && !user && draft.shape !== "wide") || !hasPrompt(draft)) return draft;
    const { tier } = draft.fields;
    const lastTurn = draft.messages.findLastIndex(({ role }) => role === "user");
    const shown = draft.messages[lastTurn]?.content ?? "";
    const requestText = draft.requestText ?? shown;
    const scope = promptScope(requestText, tier, words);

    // With no tag, a wide row's two responses would follow one and the same prompt.
    const tagAdded = draft.shape === "wide" && !user && !systemShowsTier && !hasTierTag(shown);
    const content = user?.render(scope) ?? (tagAdded && tier ? withTierTag(shown, tier) : shown);
    const messages = draft.messages.map((message, at) =>
      at === lastTurn ? { ...message, content } : message,
    );
    const hasSystem = isSystem(messages[0]!);
    const opening = hasSystem ? undefined : system?.render(scope) || undefined;
    const isOnlyTurn = lastTurn === Number(hasSystem);
    return {
      ...draft,
      messages: [...turn("system", opening), ...messages],
      tagAdded,
      systemKept: hasSystem && system !== undefined,
      ...(user && isOnlyTurn && { requestText }),
    };
  };
}
