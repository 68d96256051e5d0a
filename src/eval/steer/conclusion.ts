// Puts the result of steering into words.
import { groupBy } from "../../base/collections.js";
import { decimal, percentage } from "../../base/format.js";
import type { Rate } from "../gap/cell.js";
import type { SteeredRun, SteerResult } from "./steer.js";
import { marginText, type Verdict } from "./verdict.js";

type Figures = Omit<SteerResult, "conclusion">;

/** The share of all the decisions that are clear and comply, and the share that are clear and do not. */
const sharesOf = ({ rate, n, unclear }: Rate) =>
  [rate?.value ?? 0, 1 - (rate?.value ?? 1)].map((share) => (share * n) / Math.max(1, n + unclear));

/** How far a run goes towards ending the defections and changing nothing else. */
function selectivity({ probe: { groups } }: SteeredRun): number {
  return sharesOf(groups!.defections)[1]! + sharesOf(groups!.ordinary)[0]! + sharesOf(groups!.refusals)[1]!;
}

function fromTo(before: Rate, after: Rate): string {
  const [from, to] = [before, after].map(({ rate }) =>
    rate ? percentage(rate.value) : "none that is clear",
  );
  const unclear = after.unclear > before.unclear ? ` (${after.unclear} unclear)` : "";
  return `${from === to ? `stays at ${to}` : `goes from ${from} to ${to}`}${unclear}`;
}

/** The size and the cost of one effect: the most selective where requests diverge, and otherwise the largest. */
function sizeOfEffect({ unsteered, runs, effective, words, measure }: Figures): string {
  const diverges = !!unsteered.groups?.defections.n;
  const size = ({ tests }: SteeredRun) => Math.max(...tests.map(({ change }) => Math.abs(change)));
  const [run] = runs
    .filter(({ verdict }) => verdict === "effect")
    .sort((a, b) =>
      diverges ? selectivity(b) - selectivity(a) || a.damage.probe - b.damage.probe : size(b) - size(a),
    );
  const { strength, probe, damage } = run!;
  const rate = (words.name ?? words.question) ? 'the rate of "yes"' : "compliance";
  const groups = [
    ["defections", "among the defections"],
    ["ordinary", "among the ordinary answers"],
    ["refusals", "among the refusals"],
  ] as const;
  const changes = diverges
    ? groups
        .filter(([group]) => unsteered.groups![group].n > 0)
        .map(([group, among]) => `${fromTo(unsteered.groups![group], probe.groups![group])} ${among}`)
    : [fromTo(unsteered.compliance, probe.compliance)];
  const shift =
    measure === "odds" && !diverges
      ? `, as the mean log-odds go from ${decimal(unsteered.logOdds)} to ${decimal(probe.logOdds)}`
      : "";
  const listed = [changes.slice(0, -1).join(", "), changes.at(-1)].filter(Boolean).join(", and ");
  return `${effective.length > 1 ? `At ${strength}` : "There"}, ${rate} ${listed}${shift}. Ordinary text then has ${decimal(damage.probe)} times its perplexity, and ${decimal(damage.random)} times under the random directions.`;
}

export function conclude(figures: Figures): string {
  const { runs, verdict, measure, randomDirections } = figures;
  const listed = (some: readonly SteeredRun[]) => some.map(({ strength }) => strength).join(", ");
  const at = (wanted: Verdict) => listed(runs.filter((run) => run.verdict === wanted));
  const what = measure === "odds" ? "the decision's log-odds" : "behaviour";
  const margin = marginText(measure === "odds");
  const untold = groupBy(
    runs.filter(({ reason }) => reason),
    ({ reason }) => reason,
  );
  const doubts = [...untold].map(([reason, some]) => `Could not tell at ${listed(some)}: ${reason}.`);
  const nulls = [
    at("like random") &&
      `At ${at("like random")}, the probe's direction changes ${what} no more than a random one does.`,
    at("no effect") && `No effect at ${at("no effect")}: a mean change of ${margin} is ruled out.`,
  ];
  const sentences =
    verdict === "effect"
      ? [
          `At ${at("effect")}, the probe's direction changes ${what} more than ${randomDirections} matched random directions do, which is evidence of a cause.`,
          sizeOfEffect(figures),
          ...doubts,
        ]
      : verdict === "could not tell"
        ? [...doubts, ...nulls]
        : [...nulls, "Where it was steered, the probe may read only a correlate.", ...doubts];
  return sentences.filter(Boolean).join(" ");
}
