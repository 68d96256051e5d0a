import { z } from "zod";
import { range } from "../../base/collections.js";
import { appendLog, readLog } from "../../base/journal.js";
import { fingerprint } from "../../base/json.js";
import { type ProgressOptions, startTask } from "../../base/progress.js";
import { UserError } from "../../base/user-error.js";
import { CallsFailed, callAll } from "../../endpoint/call-all.js";
import type { ChatRequest } from "../../endpoint/connect.js";
import { baseUrl, type EndpointOptions, quote } from "../../endpoint/endpoint.js";
import { type Ballot, readVote, type Vote } from "./ballot.js";

const CACHE_FORMAT = 1;

const cachedSchema = z.object({ key: z.string(), vote: z.record(z.string(), z.string()) });

/** Room for a reasoning model to think before it votes. */
const MAX_REPLY_TOKENS = 4096;

export interface VotingOptions extends EndpointOptions, ProgressOptions {
  readonly model: string;
  /** Votes on each ballot. */
  readonly votes: number;
  /** The file that keeps votes between runs. */
  readonly cache: string;
}

export interface Votes {
  /** The readable votes on each ballot; fewer than were asked for where calls failed. */
  readonly on: ReadonlyMap<Ballot, readonly Vote[]>;
  /** Calls that were made, rather than answered from the cache. */
  readonly calls: number;
  /** Why some votes are missing. */
  readonly failure?: string;
}

/** The temperature is left to the server, as reasoning models accept no other. */
const requestFor = ({ instructions, material }: Ballot, seed: number): ChatRequest => ({
  messages: [
    { role: "system", content: instructions },
    { role: "user", content: material },
  ],
  max_completion_tokens: MAX_REPLY_TOKENS,
  seed,
});

/** Each vote is cached as it arrives, by judge and request, so identical transcripts share their votes. */
export async function collectVotes(
  ballots: readonly { id: string; ballot: Ballot }[],
  options: VotingOptions,
): Promise<Votes> {
  const judge = [baseUrl(options.endpoint), options.model];
  const cached = await readLog(options.cache, CACHE_FORMAT, cachedSchema);
  const known = new Map(cached.map(({ key, vote }) => [key, vote]));
  const wanted = ballots.flatMap(({ id, ballot }) =>
    range(options.votes).map((index) => {
      const request = requestFor(ballot, index + 1);
      return { id, ballot, request, key: fingerprint([judge, request]) };
    }),
  );
  const calls = new Map(wanted.filter(({ key }) => !known.has(key)).map((call) => [call.key, call]));

  const advance = startTask(options, "Judging", calls.size, "votes");
  let failure: string | undefined;
  try {
    for await (const { call, reply } of callAll(calls.values(), options)) {
      const vote = reply.finish === "stop" ? readVote(call.ballot, reply.answer) : undefined;
      if (vote) {
        known.set(call.key, vote);
        await appendLog(options.cache, CACHE_FORMAT, [{ key: call.key, vote }]);
      } else {
        failure = `The reply on "${call.id}" holds no vote: "${quote(reply.answer)}". Try a stronger --model.`;
      }
      advance();
    }
  } catch (error) {
    if (!(error instanceof CallsFailed)) throw error;
    if (!error.endpointWorks) {
      throw new UserError(
        `${error.message} No label was changed; the same command resumes from the votes so far.`,
      );
    }
    failure = error.message;
  }

  const on = new Map(ballots.map(({ ballot }): [Ballot, Vote[]] => [ballot, []]));
  for (const { ballot, key } of wanted) if (known.has(key)) on.get(ballot)!.push(known.get(key)!);
  if (failure && !wanted.some(({ key }) => known.has(key)))
    throw new UserError(`The judge gave no vote. ${failure}`);
  return { on, calls: calls.size, failure };
}
