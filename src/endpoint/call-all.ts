import { UserError } from "../base/user-error.js";
import { CallError, type ChatRequest, connect, type Reply } from "./connect.js";
import { baseUrl, type EndpointOptions } from "./endpoint.js";

const DEFAULT_CONCURRENCY = 8;

/** Faults of the endpoint itself in a row, each after its retries, that end a run. */
const MOST_OUTAGES = 3;

/** Failures that end a run in which nothing has succeeded. */
const MOST_FRUITLESS = 50;

interface Call {
  /** The transcript's id, for messages. */
  readonly id: string;
  readonly request: ChatRequest;
}

/**
 * The failures of a run of calls. `endpointWorks` is true when every call was tried, and only some prompts were at
 * fault.
 */
export class CallsFailed extends UserError {
  constructor(
    message: string,
    readonly endpointWorks: boolean,
  ) {
    super(message);
  }
}

/**
 * Yields replies as they arrive. One prompt's failure does not hold up the others, and an endpoint that is down
 * ends the run early. Either way every reply is yielded first, and then one `CallsFailed` is thrown.
 */
export async function* callAll<C extends Call>(
  calls: Iterable<C>,
  options: EndpointOptions,
): AsyncGenerator<{ call: C; reply: Reply }> {
  const chat = connect(options);
  const abort = new AbortController();
  const waiting = calls[Symbol.iterator]();
  const running = new Map<C, Promise<{ call: C; outcome: Reply | CallError }>>();
  const failures: { id: string; error: CallError }[] = [];
  let succeeded = 0;
  let outages = 0;
  let stopped = false;

  async function attempt(call: C) {
    try {
      return { call, outcome: await chat(call.request, abort.signal) };
    } catch (error) {
      if (error instanceof CallError) return { call, outcome: error };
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
      const { call, outcome } = await Promise.race(running.values());
      running.delete(call);
      if (outcome instanceof CallError) {
        failures.push({ id: call.id, error: outcome });
        if (!outcome.aboutPrompt) outages++;
        stopped ||= outages >= MOST_OUTAGES || (succeeded === 0 && failures.length >= MOST_FRUITLESS);
      } else {
        succeeded++;
        outages = 0;
        yield { call, reply: outcome };
      }
    }
  } finally {
    abort.abort();
  }

  if (failures.length === 0) return;
  const outage = failures.findLast(({ error }) => !error.aboutPrompt);
  const { id, error } = outage ?? failures[0]!;
  const untried = !waiting.next().done;
  const counts = `${failures.length} of ${failures.length + succeeded} calls failed`;
  throw new CallsFailed(
    `${baseUrl(options.endpoint)}: ${counts}${untried ? ", and the rest were not tried" : ""}. For "${id}": ${error.message}`,
    !outage && !untried,
  );
}
