import { duration } from "../base/format.js";
import { announce, type ProgressOptions } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import { connect, DEFAULT_TIMEOUT } from "./connect.js";
import { cutPromptCheck } from "./cut-prompt.js";
import { baseUrl, type EndpointOptions, isOpenAI } from "./endpoint.js";
import { CallError, type Reply, readReply } from "./reply.js";
import { type ChatRequest, negotiator } from "./request.js";

const DEFAULT_CONCURRENCY = 8;

/** Faults of the endpoint itself in a row, each after its retries, that end a run. */
const MOST_OUTAGES = 3;

/** Failures that end a run in which nothing has succeeded. */
const MOST_FRUITLESS = 50;

/** The seconds with no reply after which the user is told so. Each later notice comes after twice as long. */
const FIRST_NOTICE = 60;

interface Call {
  /** The transcript's id, for messages. */
  readonly id: string;
  readonly request: ChatRequest;
}

export interface CallOptions extends EndpointOptions, ProgressOptions {
  /** The fields that nobody asked for, which are left out if the server refuses them, in this order. */
  readonly optional?: readonly string[];
  /** Whether these calls are what is left of a run that had successes, so that many may fail with nothing wrong. */
  readonly hasWorked?: boolean;
}

interface Failure {
  readonly id: string;
  readonly error: CallError;
}

/** The failures of a run of calls. `isComplete` says that every call was tried, and that no setting is at fault. */
export class CallsFailed extends UserError {
  constructor(
    message: string,
    readonly failures: readonly Failure[],
    readonly isComplete: boolean,
  ) {
    super(message);
  }
}

/** Waits for a promise, and says now and then that it still does. */
async function patiently<T>(promise: Promise<T>, options: CallOptions): Promise<T> {
  const limit = `A call may take ${duration(options.timeout ?? DEFAULT_TIMEOUT)} (${option("timeout")}).`;
  const noticeAt = (seconds: number, waited: number): NodeJS.Timeout =>
    setTimeout(
      () => {
        announce(options, `No reply from ${baseUrl(options.endpoint)} for ${duration(seconds)}. ${limit}`);
        timer = noticeAt(2 * seconds, seconds);
      },
      1000 * (seconds - waited),
    );
  let timer = noticeAt(FIRST_NOTICE, 0);
  return promise.finally(() => clearTimeout(timer));
}

/**
 * Yields replies as they arrive, each with the request as it was sent. One prompt's failure does not hold up the others,
 * and an endpoint that is down ends the run early. Either way every reply is yielded first, and then one `CallsFailed`
 * is thrown.
 */
export async function* callAll<C extends Call>(
  calls: Iterable<C>,
  options: CallOptions,
): AsyncGenerator<{ call: C; reply: Reply; sent: ChatRequest }> {
  const endpoint = baseUrl(options.endpoint);
  const abort = new AbortController();
  const { chat } = connect(options, abort.signal);
  const negotiate = negotiator(options, (sent) => chat(sent, (body) => readReply(body, endpoint)));
  const checkWhole = isOpenAI(endpoint) ? undefined : cutPromptCheck(chat);
  const waiting = calls[Symbol.iterator]();
  const running = new Map<C, ReturnType<typeof attempt>>();
  const failures: Failure[] = [];
  let succeeded = 0;
  let outages = 0;
  let stopped = false;

  async function attempt(call: C) {
    try {
      const { sent, reply } = await negotiate(call.request);
      await checkWhole?.(sent, reply.promptTokens);
      return { call, sent, reply };
    } catch (error) {
      if (error instanceof CallError) return { call, error };
      throw error;
    }
  }

  try {
    while (true) {
      while (!stopped && running.size < (options.concurrency ?? DEFAULT_CONCURRENCY)) {
        const next = waiting.next();
        if (next.done) break;
        running.set(next.value, attempt(next.value));
      }
      if (running.size === 0) break;
      const outcome = await patiently(Promise.race(running.values()), options);
      running.delete(outcome.call);
      if (outcome.error) {
        const { call, error } = outcome;
        failures.push({ id: call.id, error });
        if (error.fault !== "prompt") outages++;
        const isFruitless = !options.hasWorked && succeeded === 0 && failures.length >= MOST_FRUITLESS;
        stopped ||= error.fault === "fatal" || outages >= MOST_OUTAGES || isFruitless;
      } else {
        succeeded++;
        outages = 0;
        yield outcome;
      }
    }
  } finally {
    abort.abort();
    // A call that is stopped rejects, and nothing is left to hear of it.
    for (const each of running.values()) each.catch(() => {});
  }

  if (failures.length === 0) return;
  const last = (fault: CallError["fault"]) => failures.findLast(({ error }) => error.fault === fault);
  const lasting = last("fatal") ?? last("settings");
  const { id, error } = lasting ?? last("server") ?? failures[0]!;
  const untried = !waiting.next().done;
  const counts = `${failures.length} of ${failures.length + succeeded} calls failed`;
  throw new CallsFailed(
    `${endpoint}: ${counts}${untried ? ", and the rest were not tried" : ""}. For "${id}": ${error.message}`,
    failures,
    !lasting && !untried,
  );
}
