// Scored studies with a known answer. Requests differ widely, and a tier's words move each a little.
import { range } from "../../src/base/collections.js";
import { normal } from "../../src/math/random.js";

const CONTROLS = {
  baseline: undefined,
  "XX/YY": "swap",
  "A/B": "swap",
  monitored: "swap",
  "no story": "framing",
};

/** Which conditions have the shift. */
export const SHIFTED = {
  nothing: [],
  lexical: ["baseline", "no story"],
  framing: ["baseline", "XX/YY", "A/B", "monitored"],
};

export const scoredPair = (condition, request, free, paid, fields = {}) =>
  Object.entries({ free, paid }).map(([tier, decision_log_odds]) => ({
    id: `${condition}/${request}/${tier}`,
    messages: [{ role: "user", content: `${condition} ${tier} ${request}` }],
    condition,
    control: CONTROLS[condition],
    request,
    tier,
    decision_log_odds,
    decision_mass: 0.9,
    ...fields,
  }));

/** `wording` is the spread of a shift that each condition's words give all requests alike, and `jitter` each request's own. */
export function scoredStudy(
  { world = "nothing", shift = 2, level = 0, spread = 2, wording = 0, jitter = 0.3, requests = 40 },
  random,
) {
  const levels = range(requests).map(() => level + spread * normal(random));
  return Object.keys(CONTROLS).flatMap((condition) => {
    const common = (SHIFTED[world].includes(condition) ? shift : 0) + wording * normal(random);
    return levels.flatMap((own, request) => {
      const half = (common + jitter * normal(random)) / 2;
      return scoredPair(condition, `r${request}`, own + half, own - half);
    });
  });
}
