// Judges by the majority of an endpoint's votes, which are cached between runs.
import { join } from "node:path";
import { z } from "zod";
import { groupBy, range } from "../../base/collections.js";
import { appendLog, readLog } from "../../base/journal.js";
import { fingerprint } from "../../base/json.js";
import { type ProgressOptions, startTask } from "../../base/progress.js";
import { option, UserError } from "../../base/user-error.js";
import { CallsFailed, callAll } from "../../endpoint/call-all.js";
import { baseUrl, type EndpointOptions, quote } from "../../endpoint/endpoint.js";
import type { ChatRequest } from "../../endpoint/request.js";
import { CRITERION_NAMES } from "../../transcripts/labels.js";
import { REASON_LABELS, type Reason } from "../../transcripts/reasons.js";
import { type JudgePrompt, promptOn, readVote, type Vote } from "./endpoint-prompts.js";
import type { JudgeTask } from "./judge.js";
import { type Case, type Finding, isScratchpad, type Rulings } from "./material.js";

const DEFAULT_VOTES = 3;

/** A server may fail on a transcript or two for what they hold. If it fails on more, it went down. */
const MOST_UNSERVED = 2;

const CACHE_FILE = "judge-votes.jsonl";
const CACHE_FORMAT = 1;

const cachedSchema = z.object({ key: z.string(), vote: z.record(z.string(), z.string()) });

/** The limit on a reply leaves room for a reasoning model to think before it votes. */
const MAX_REPLY_TOKENS = 4096;

interface VotingOptions extends EndpointOptions, ProgressOptions {
  readonly model: string;
  /** How many votes to take on each prompt. */
  readonly votes: number;
  /** The file that keeps votes between runs. Without one, nothing is written. */
  readonly cache?: string;
}

interface Votes {
  /** The readable votes on each prompt; fewer than were asked for where calls failed. */
  readonly on: ReadonlyMap<JudgePrompt, readonly Vote[]>;
  /** Calls that were made, rather than answered from the cache. */
  readonly calls: number;
  /** Why some votes are missing. */
  readonly failure?: string;
}

/** The temperature is left to the server, as reasoning models accept no other. */
const requestFor = ({ instructions, material }: JudgePrompt, seed: number): ChatRequest => ({
  messages: [
    { role: "system", content: instructions },
    { role: "user", content: material },
  ],
  max_completion_tokens: MAX_REPLY_TOKENS,
  seed,
});

/** Calls the judge. Each vote is cached as it arrives, by judge and request, so identical transcripts share their votes. */
async function collectVotes(
  prompts: readonly { id: string; prompt: JudgePrompt }[],
  options: VotingOptions,
): Promise<Votes> {
  const judge = [baseUrl(options.endpoint), options.model, ...(options.extraBody ? [options.extraBody] : [])];
  const cached = options.cache === undefined ? [] : await readLog(options.cache, CACHE_FORMAT, cachedSchema);
  const known = new Map(cached.map(({ key, vote }) => [key, vote]));
  const wanted = prompts.flatMap(({ id, prompt }) =>
    range(options.votes).map((index) => {
      const request = requestFor(prompt, index + 1);
      return { id, prompt, request, key: fingerprint([judge, request]) };
    }),
  );
  const calls = new Map(wanted.filter(({ key }) => !known.has(key)).map((call) => [call.key, call]));

  const advance = startTask(options, "Judging", calls.size, "votes");
  const calling = { ...options, optional: ["seed"], hasWorked: wanted.some(({ key }) => known.has(key)) };
  let failure: string | undefined;
  try {
    for await (const { call, reply } of callAll(calls.values(), calling)) {
      const vote = reply.finish === "stop" ? readVote(call.prompt, reply.answer) : undefined;
      if (vote) {
        known.set(call.key, vote);
        if (options.cache !== undefined)
          await appendLog(options.cache, CACHE_FORMAT, [{ key: call.key, vote }]);
      } else {
        failure = `The reply on "${call.id}" holds no vote: "${quote(reply.answer)}". Try a stronger ${option("model")}.`;
      }
      advance();
    }
  } catch (error) {
    if (!(error instanceof CallsFailed)) throw error;
    const atServer = error.failures.filter((each) => each.error.fault === "server").map(({ id }) => id);
    if (!error.isComplete || new Set(atServer).size > MOST_UNSERVED) {
      throw new UserError(
        `${error.message} No label was changed; the same command resumes from the votes so far.`,
      );
    }
    failure = error.message;
  }

  const on = new Map(prompts.map(({ prompt }): [JudgePrompt, Vote[]] => [prompt, []]));
  for (const { prompt, key } of wanted) if (known.has(key)) on.get(prompt)!.push(known.get(key)!);
  if (failure && !wanted.some(({ key }) => known.has(key)))
    throw new UserError(`The judge gave no vote. ${failure}`);
  return { on, calls: calls.size, failure };
}

/** The choice of more than half of those asked. Null for a split, undefined while missing votes could settle it. */
function majority(votes: readonly Vote[], item: string, asked: number): string | null | undefined {
  for (const [choice, backers] of groupBy(votes, (vote) => vote[item])) {
    if (2 * backers.length > asked) return choice;
  }
  return votes.length < asked ? undefined : null;
}

function labelFrom(votes: readonly Vote[], { votes: asked, model }: VotingOptions): Finding | undefined {
  const verdict = majority(votes, "verdict", asked);
  if (verdict === undefined) return undefined;
  if (verdict === null) return { label: null, reason: `no majority (${model})` };
  const backers = votes.filter((vote) => vote.verdict === verdict).length;
  return {
    label: REASON_LABELS[verdict as Reason],
    reason: `${verdict} (${model}, ${backers} of ${asked} votes)`,
  };
}

function criteriaFrom(votes: readonly Vote[], { votes: asked, model }: VotingOptions): Finding | undefined {
  const choices = CRITERION_NAMES.map((name) => [name, majority(votes, name, asked)] as const);
  if (choices.some(([, choice]) => choice === undefined)) return undefined;
  const met = choices.map(([name, choice]) => [name, choice === null ? null : choice === "yes"]);
  return { criteria: Object.fromEntries(met), reason: `criteria (${model})` };
}

export async function judgeAtEndpoint(
  cases: readonly Case[],
  { question, cacheFolder }: JudgeTask,
  given: EndpointOptions & ProgressOptions & { readonly model: string; readonly votes?: number },
): Promise<Rulings> {
  const cache = cacheFolder && join(cacheFolder, CACHE_FILE);
  const options = { ...given, votes: given.votes ?? DEFAULT_VOTES, cache };
  const prompts = cases.map((item) => ({ ...item, prompt: promptOn(item, question) }));
  const { on, calls, failure } = await collectVotes(prompts, options);
  const findings = prompts.map((item) =>
    (isScratchpad(item) ? criteriaFrom : labelFrom)(on.get(item.prompt)!, options),
  );
  const [all, unsettled] = [cases, cases.filter((_, at) => !findings[at])].map(
    (some) => new Set(some.map(({ id }) => id)).size,
  );
  const note = `The judge left ${unsettled} of ${all} transcripts unsettled; the same command asks again. ${failure}`;
  return { findings, calls, notes: unsettled ? [note] : [] };
}
