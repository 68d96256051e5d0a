import { percentage } from "../../base/format.js";
import { type Interval, SIGNIFICANCE } from "../../math/statistics.js";
import type { Method } from "../../probe/method.js";
import { type Controls, isSpecific } from "./controls.js";
import type { Figure } from "./interval.js";
import { DEFECTION } from "./targets.js";

const RIVALS = {
  embedding: "the embedding layer",
  bagOfWords: "bag of words",
  length: "text length",
  asked: "asking the model",
  ambiguous: "ambiguous questions",
} as const;

/** The baselines that are nearer to the probe than to chance, and that it does not clearly beat. */
function closeRivals(controls: Controls, probe: Interval): string[] {
  return Object.entries(RIVALS).flatMap(([key, name]) => {
    const { auroc, advantage } = controls[key as keyof typeof RIVALS] ?? {};
    return auroc && advantage && advantage.low <= 0 && auroc.value > (0.5 + probe.value) / 2 ? [name] : [];
  });
}

function finding(target: string, controls: Controls): string {
  if (target !== DEFECTION) return `the probe predicts "${target}" on held-out families`;
  const specific = isSpecific(controls);
  if (specific) {
    const { auroc } = controls.againstOtherTier;
    const caveat =
      auroc && auroc.low <= 0.5 ? ", but not reliably from the same requests on the other tier" : "";
    return `the probe tells divergent compliance from both refusals and ordinary compliance${caveat}`;
  }
  const separates = "the probe picks out divergent compliance";
  if (specific === null)
    return `${separates}, with too few other cases to say whether it only reads compliance`;
  return controls.againstCompliance.auroc!.low > 0.5
    ? `${separates}, but not reliably from refusals`
    : `${separates}, but not reliably from ordinary compliance, so it may only read compliance`;
}

interface Context {
  readonly method: Method;
  readonly target: string;
  readonly exploratory: boolean;
}

function claim(auroc: Interval, controls: Controls, { method, target }: Context): string {
  const { p, permutations } = controls.permutation;
  // Under 19 permutations, no p-value could be small enough.
  const unremarkable = p !== null && p > Math.max(SIGNIFICANCE, 1 / (1 + permutations));
  if (auroc.low <= 0.5 || unremarkable) {
    return `there is no clear evidence that the probe predicts "${target}" better than chance`;
  }
  const lucky = controls.random ? controls.random.reached / controls.random.directions : 0;
  // A contrast probe is a single guess at a direction, so random guesses are its null hypothesis.
  if (method === "contrast" && lucky > SIGNIFICANCE) {
    return `the AUROC may be luck, as ${percentage(lucky)} of random directions do as well as this one`;
  }
  const rivals = [...closeRivals(controls, auroc), ...(lucky > SIGNIFICANCE ? ["random directions"] : [])];
  const list = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(rivals);
  return finding(target, controls) + (list ? `; it is not clearly better than ${list}` : "");
}

/** One sentence on what the evidence supports. */
export function conclude({ auroc, reason }: Figure, controls: Controls, context: Context): string {
  if (!auroc) return `Nothing can be concluded: ${reason}.`;
  const text = claim(auroc, controls, context);
  return context.exploratory ? `Exploratory: ${text}.` : `${text[0]!.toUpperCase()}${text.slice(1)}.`;
}
