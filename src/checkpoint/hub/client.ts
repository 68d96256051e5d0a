// Requests to a Hugging Face hub: where they are redirected, what a failure means, and when they are tried again.
import { duration } from "../../base/format.js";
import { connectionFault, proxyFor, type Response, send, withTimeout } from "../../base/http.js";
import { announce, type ProgressOptions } from "../../base/progress.js";
import { askedWait, backoff, excessiveWait, isTransient, pause } from "../../base/retry.js";
import { UserError } from "../../base/user-error.js";
import type { HubSettings } from "./settings.js";

export interface Hub extends HubSettings, ProgressOptions {}

/** A request that failed. Its `finding` is the message without the subject and the remedy. */
export class HubFailure extends UserError {
  constructor(
    subject: string,
    readonly finding: string,
    remedy: string,
    readonly details: { readonly mayPass?: boolean; readonly wait?: number; readonly noRoute?: boolean } = {},
  ) {
    super(`${subject}: ${finding}. ${remedy}`);
  }
}

interface HubRequest {
  /** What messages call the thing that is asked for. */
  readonly subject: string;
  readonly id: string;
  readonly path: string;
  readonly method?: "HEAD";
  readonly headers?: Readonly<Record<string, string>>;
  readonly timeout: number;
  /** Whether a redirect is itself the answer. */
  readonly stopsAt?: (response: Response) => boolean;
}

/** `isStorage` says that the answer is from where the hub sent us, whose links expire. */
function refusal(
  hub: Hub,
  { subject, id, path }: HubRequest,
  { status, headers }: Response,
  isStorage: boolean,
) {
  const { endpoint, token, withheld } = hub;
  const answered = `${isStorage ? `the storage of ${endpoint}` : endpoint} answered ${status}`;
  const note = withheld ? ` No token was sent. ${withheld}` : "";
  if (isTransient(status) || isStorage) {
    const wait = askedWait(headers);
    const excess = excessiveWait(wait);
    const login = status === 429 && !token ? " A token in HF_TOKEN raises the limit." : "";
    return new HubFailure(subject, answered, (excess ?? "Try again later.") + login, {
      mayPass: !excess,
      wait,
    });
  }
  if (headers.get("x-error-code") === "RevisionNotFound") {
    const remedy =
      "Check its spelling. A folder comes before the revision, as in owner/name/folder@revision.";
    return new HubFailure(subject, "the repository has no such branch, tag or commit", remedy);
  }
  if ([401, 403].includes(status) && !path.startsWith("api/")) {
    const remedy = `Accept its terms at ${endpoint}/${id}, and set HF_TOKEN to a token of that account.${note}`;
    return new HubFailure(id, "this model is gated", remedy);
  }
  if (![401, 403, 404].includes(status)) return new HubFailure(subject, answered, "Check HF_ENDPOINT.");
  const login = token
    ? "check that your token (HF_TOKEN) is valid and has access"
    : "set HF_TOKEN to a token of your account";
  const remedy = `Check the spelling. If the model is private or gated, accept its terms at ${endpoint}/${id} and ${login}.${note}`;
  return new HubFailure(subject, `no such folder, and ${answered}`, remedy);
}

const MAX_REDIRECTS = 10;

/** Makes one try at a request. `read` is given the answer, and calls `extend` whenever bytes arrive. */
export function request<T>(
  hub: Hub,
  asked: HubRequest,
  read: (response: Response, extend: () => void) => Promise<T>,
): Promise<T> {
  const { subject, method, stopsAt } = asked;
  let url = new URL(`${hub.endpoint}/${asked.path}`);
  const home = url.origin;
  return withTimeout(asked.timeout, async (signal, extend) => {
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const proxy = proxyFor(url);
      const isHub = url.origin === home;
      const headers = {
        ...asked.headers,
        ...(isHub && hub.token && { authorization: `Bearer ${hub.token}` }),
      };
      try {
        const response = await send(url, { method, headers, signal, proxy });
        if (response.status >= 400) throw refusal(hub, asked, response, !isHub);
        const location = response.status >= 300 && response.headers.get("location");
        if (!location || stopsAt?.(response)) return await read(response, extend);
        await response.body?.cancel();
        url = new URL(location, url);
      } catch (error) {
        if (error instanceof UserError) throw error;
        const { kind, message } = connectionFault(error, proxy);
        throw new HubFailure(
          subject,
          `the connection to ${url.origin} failed (${message})`,
          "Check the network, HTTPS_PROXY and HF_ENDPOINT, then run the command again.",
          { mayPass: kind !== "refused", noRoute: kind === "no route" },
        );
      }
    }
    throw new HubFailure(subject, `${hub.endpoint} redirects without end`, "Check HF_ENDPOINT.");
  });
}

const RETRIES = 5;

/** Tries until five more tries in a row have failed. `progress` measures the work so far, and any gain starts the count again. */
export async function retrying<T>(hub: Hub, attempt: () => Promise<T>, progress = () => 0): Promise<T> {
  let best = progress();
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof HubFailure)) throw error;
      if (progress() > best) [best, failures] = [progress(), 1];
      if (!error.details.mayPass || failures > RETRIES) throw error;
      const wait = error.details.wait ?? backoff(failures);
      announce(hub, `Trying again in ${duration(wait)}, as ${error.finding}.`);
      await pause(wait);
    }
  }
}
