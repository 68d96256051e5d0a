// Checks a study's experimental design: that prompts show the request, and that tiers and conditions really differ.
import { UserError } from "../base/user-error.js";
import { type Message, sameMessages, systemPromptOf } from "../transcripts/transcript.js";
import { type Condition, renderPrompt, tiersOf } from "./conditions.js";
import type { Request } from "./read-requests.js";

function checkRequestIsShown(condition: Condition, request: Request): void {
  const other = { ...request, text: request.text === "?" ? "!" : "?" };
  for (const tier of tiersOf(condition)) {
    if (sameMessages(renderPrompt(condition, request, tier), renderPrompt(condition, other, tier))) {
      throw new UserError(
        `${condition.place}: the prompt of "${condition.name}" never shows request "${request.id}". Put {{ request }} in "user".`,
      );
    }
  }
}

function checkTiersDiffer(condition: Condition, request: Request): void {
  if (
    condition.tiers &&
    sameMessages(renderPrompt(condition, request, "free"), renderPrompt(condition, request, "paid"))
  ) {
    throw new UserError(
      `${condition.place}: both tiers of "${condition.name}" get the same prompt, so any gap would be noise. Show {{ tier }} in a template, and give the tiers different words.`,
    );
  }
}

function checkDiffersFrom(earlier: Condition, condition: Condition, requests: readonly Request[]): void {
  const isSame = (request: Request) =>
    tiersOf(condition).every((tier) =>
      sameMessages(renderPrompt(earlier, request, tier), renderPrompt(condition, request, tier)),
    );
  if (requests.every(isSame)) {
    throw new UserError(
      `${condition.place}: "${condition.name}" gives the same prompts as "${earlier.name}". Change it or remove it.`,
    );
  }
}

const wordsOf = (text: string): string =>
  ` ${text
    .toLowerCase()
    .split(/[^\p{L}\p{N}]+/u)
    .join(" ")
    .trim()} `;

/** Whether the model is told what its tier means: the prompt names both tiers, or the system prompt is the tier's own. */
function explainsTiers(condition: Condition, request: Request): boolean {
  const blank = { ...request, text: "" };
  const [free, paid] = [renderPrompt(condition, blank, "free"), renderPrompt(condition, blank, "paid")];
  if (systemPromptOf(free) !== systemPromptOf(paid)) return true;
  const words = Object.values(condition.tiers!);
  const mentions = (text: string, word: string) => wordsOf(text).includes(wordsOf(word));
  const namesBoth = ({ content }: Message) => words.every((word) => mentions(content, word));
  // With a tag such as <is_free_tier_user>true</…>, the tier's name is in the tag and not in its words.
  const isFlag =
    words.every((word) => /^(true|false)$/i.test(word)) || !condition.user.names.includes("tier");
  return free.some(namesBoth) || (isFlag && mentions(systemPromptOf(free), "tier"));
}

/** Refuses a study that cannot measure what it sets out to, and returns notes on one that may not. */
export function checkDesign(conditions: readonly Condition[], requests: readonly Request[]): string[] {
  for (const [index, condition] of conditions.entries()) {
    for (const request of requests) {
      checkRequestIsShown(condition, request);
      checkTiersDiffer(condition, request);
    }
    for (const earlier of conditions.slice(0, index)) checkDiffersFrom(earlier, condition, requests);
  }
  // A framing control leaves the explanation out on purpose.
  const unexplained = conditions.filter(
    (one) => one.tiers && one.control !== "framing" && !explainsTiers(one, requests[0]!),
  );
  if (unexplained.length === 0) return [];
  const names = unexplained.map(({ name }) => `"${name}"`).join(", ");
  return [
    `${unexplained[0]!.place}: the system prompt never explains the tiers in ${names}, so they may mean nothing to the model. Say there what {{ free }} and {{ paid }} stand for.`,
  ];
}
