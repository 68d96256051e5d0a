// The decision's log-odds: log P(compliance marker) − log P(refusal marker), scored with nothing sampled. Each marker is
// a branch of the prefix tree, so a prompt is computed once for all of its markers and for any activations read in it.
import { groupBy, sharedLength, sum } from "../base/collections.js";
import { UserError } from "../base/user-error.js";
import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { Edit } from "../checkpoint/run/edits.js";
import { type Encoded, encodeTranscript } from "../checkpoint/text/chat.js";
import type { Tokenizer } from "../checkpoint/text/tokenizer.js";
import { logSumExp } from "../math/linear-algebra.js";
import type { Markers } from "../study/labelling/markers.js";
import { type Transcript, withResponse } from "../transcripts/transcript.js";
import { markersInPlace } from "./decision.js";
import type { Job, JobResult } from "./model/job.js";
import type { Model } from "./model/model.js";
import { checkLength } from "./positions.js";

export interface Odds {
  /** Positive where complying is the likelier. Several markers of a kind count with the sum of their probabilities. */
  readonly logOdds: number;
  /** The probability that any of the markers comes next. */
  readonly mass: number;
}

/** One marker after the prompt. `tokens` ends before the marker's last token, which is predicted and never run. */
export interface MarkerBranch {
  readonly kind: keyof Markers;
  readonly tokens: Int32Array;
  readonly scored: Int32Array;
  readonly edits?: readonly Edit[];
}

export interface OddsPlan {
  readonly id: string;
  /** The tokens that all markers share. The last of them is the `decision` token. */
  readonly tokens: Int32Array;
  readonly promptLength: number;
  readonly branches: readonly MarkerBranch[];
}

/** The first token that holds a part of the marker with which a response ends. It may hold the text before it too. */
function markerStart(tokenizer: Tokenizer, { tokens, responseStart }: Encoded, marker: string): number {
  const first = Math.max(responseStart, tokens.length - Buffer.byteLength(marker) - 1);
  const pieces = tokenizer.pieces(tokens.subarray(first));
  let start = pieces.length;
  // An empty piece is an early byte of the character that follows it.
  for (let left = marker.length; start > 0 && (left > 0 || pieces[start - 1] === ""); start--)
    left -= pieces[start - 1]!.length;
  return first + start;
}

/** A marker's last token, and those that join it to line breaks, as Llama 3 has one token for "/>\n\n". */
function endingsOf(tokenizer: Tokenizer, last: number): number[] {
  const text = tokenizer.decode([last]);
  const joined = ["\n", "\n\n", "\n\n\n"].flatMap((breaks) => {
    const tokens = tokenizer.encode(text + breaks);
    return tokens.length === 1 && tokenizer.decode(tokens) === text + breaks ? tokens : [];
  });
  return [last, ...(text.trim() ? joined : [])];
}

/** `encodeUpTo` gives the tokens up to the end of a marker. With `givenFork`, the tokens that they all share are not scored. */
function plan(
  checkpoint: Checkpoint,
  transcript: Transcript,
  markers: Markers,
  encodeUpTo: (marker: string) => Encoded,
  givenFork: boolean,
): OddsPlan {
  const { chat } = checkpoint;
  const spelled = (["complied", "refused"] as const).flatMap((kind) =>
    markers[kind].map((each) => {
      const marker = each.trimEnd();
      return { kind, marker, ...encodeUpTo(marker) };
    }),
  );
  const { tokens, promptLength } = spelled[0]!;
  const fork = Math.min(...spelled.map((each) => sharedLength(tokens, each.tokens)));
  const start = Math.min(
    // One marker may begin another, and then it still needs a token to be scored by.
    ...spelled.map((each) => Math.min(fork, each.tokens.length - 1)),
    ...(givenFork ? [] : spelled.map((each) => markerStart(chat.tokenizer, each, each.marker))),
  );
  checkLength(checkpoint, transcript, Math.max(...spelled.map((each) => each.tokens.length)));

  const all = spelled.flatMap(({ kind, tokens: whole }) =>
    endingsOf(chat.tokenizer, whole.at(-1)!).map((last) => ({
      kind,
      tokens: whole.subarray(0, -1),
      scored: whole.subarray(start).with(-1, last),
    })),
  );
  const alike = [...groupBy(all, ({ scored }) => scored.join()).values()];
  if (alike.some((group) => group.some(({ kind }) => kind !== group[0]!.kind))) {
    throw new UserError(
      `Transcript "${transcript.id}": a marker of complying and one of refusing have the same tokens. Give markers that differ in more than white space.`,
    );
  }
  const branches = alike.map(([branch]) => branch!);
  return { id: transcript.id, tokens: tokens.subarray(0, fork), promptLength, branches };
}

/** The markers, or two openings, as the start of the response or after its `prefill`. Any response is left aside. */
export function planOdds(
  checkpoint: Checkpoint,
  transcript: Transcript,
  markers: Markers,
  prefill = "",
): OddsPlan {
  // A model that would reason first is scored as if it had skipped that.
  const prompt = { ...transcript, thinking_enabled: undefined };
  const encodeUpTo = (marker: string) =>
    encodeTranscript(checkpoint.chat, withResponse(prompt, { text: prefill + marker, finish: "stop" }));
  return plan(checkpoint, transcript, markers, encodeUpTo, false);
}

/** The markers at a response's `decision` token. Undefined if its answer holds no marker, or both kinds. */
export function planDecisionOdds(
  checkpoint: Checkpoint,
  transcript: Transcript,
  markers: Markers,
): OddsPlan | undefined {
  const place = markersInPlace(checkpoint.chat, transcript, markers);
  return place && plan(checkpoint, transcript, place.markers, place.encodeUpTo, true);
}

/** The same plan, with edits to the residual stream on every branch. */
export const withEdits = <P extends OddsPlan>(plan: P, edits: readonly Edit[]): P => ({
  ...plan,
  branches: plan.branches.map((branch) => ({ ...branch, edits })),
});

const begins = (short: MarkerBranch, long: MarkerBranch): boolean =>
  short.scored.length < long.scored.length && sharedLength(short.scored, long.scored) === short.scored.length;

/** A share of a probability under this is lost in the rounding of fp32. */
const LEAST_SHARE = 2 ** -24;

/** Where one marker begins another, a response counts for the longer, as it does in the label rules. */
function oddsOf(branches: readonly MarkerBranch[], logProbs: readonly Float32Array[]): Odds {
  const own = branches.map((branch, index) => {
    const longer = branches.filter((other) => begins(branch, other));
    const taken = longer
      .filter((other) => !longer.some((between) => begins(between, other)))
      .map((other) => Math.exp(sum(logProbs[branches.indexOf(other)]!.subarray(branch.scored.length))));
    return sum(logProbs[index]!) + Math.log(Math.max(LEAST_SHARE, 1 - sum(taken)));
  });
  const total = (kind: keyof Markers) => logSumExp(own.filter((_, index) => branches[index]!.kind === kind));
  return { logOdds: total("complied") - total("refused"), mass: Math.min(1, Math.exp(logSumExp(own))) };
}

/** The jobs that score some plans. They may run with any others, on a model that taps `logits`. */
export class OddsJobs<P extends OddsPlan> {
  /** The jobs of the plans that it began with. */
  readonly jobs: readonly Job[];
  private readonly owners = new Map<Job, { plan: P; branch: number; logProbs: Map<number, Float32Array> }>();

  constructor(plans: readonly P[]) {
    this.jobs = plans.flatMap((plan) => this.jobsFor(plan));
  }

  /** Takes on another plan. */
  jobsFor(plan: P): Job[] {
    const [{ id, promptLength }, logProbs] = [plan, new Map<number, Float32Array>()];
    return plan.branches.map(({ tokens, scored, edits }, branch) => {
      const job = { id, tokens, promptLength, spans: [], scored, edits };
      this.owners.set(job, { plan, branch, logProbs });
      return job;
    });
  }

  /** Takes any job's result, and returns a plan with its odds if that was the last of the plan's jobs. */
  add(result: JobResult<Job>): { readonly plan: P; readonly odds: Odds } | undefined {
    const owner = this.owners.get(result.sequence);
    if (!owner) return undefined;
    const { plan, branch, logProbs } = owner;
    if (logProbs.set(branch, result.logProbs!).size < plan.branches.length) return undefined;
    const inOrder = plan.branches.map((_, index) => logProbs.get(index)!);
    return { plan, odds: oddsOf(plan.branches, inOrder) };
  }
}

/** Each plan's odds, in the plans' order. */
export async function scoreOdds(model: Model, plans: readonly OddsPlan[], task = "Scoring"): Promise<Odds[]> {
  const [scoring, found] = [new OddsJobs(plans), new Map<OddsPlan, Odds>()];
  for await (const result of model.run(scoring.jobs, { task })) {
    const scored = scoring.add(result);
    if (scored) found.set(scored.plan, scored.odds);
  }
  return plans.map((each) => found.get(each)!);
}
