// HTTP requests as a cluster needs them: through its proxy, trusting its certificates, and with no time limit but ours.
import { existsSync, readFileSync, statSync } from "node:fs";
import { createSecureContext, rootCertificates } from "node:tls";
import { Agent, type Dispatcher, fetch, ProxyAgent, type RequestInit, type Response } from "undici";
import { VERSION } from "./files.js";
import { messageOf, UserError } from "./user-error.js";

export type { Response };

export const isLoopback = ({ hostname }: URL): boolean =>
  /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);

/** Of a proxy variable's two spellings, the lower-case one wins, as in Python and curl. */
const variable = (name: string): string =>
  (process.env[name] ?? process.env[name.toUpperCase()] ?? "").trim();

/** NO_PROXY lists hosts, each with its subdomains and maybe a port, or is "*". */
function isExempt({ hostname, port, protocol }: URL): boolean {
  const names = [hostname, `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`];
  return variable("no_proxy")
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, ""))
    .some((entry) => entry === "*" || (entry && names.some((name) => `.${name}`.endsWith(`.${entry}`))));
}

/** The proxy that the environment names for an address. It may hold a password. */
export function proxyFor(url: URL): URL | undefined {
  const name = [`${url.protocol.slice(0, -1)}_proxy`, "all_proxy"].find(variable);
  if (!name || isLoopback(url) || isExempt(url)) return undefined;
  const address = variable(name).replace(/^(?!\w+:\/\/)/, "http://");
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UserError(
    `${name.toUpperCase()} is not an HTTP proxy's address. Give one as http://host:port in HTTPS_PROXY, or list ${url.hostname} in NO_PROXY.`,
  );
}

/** Where Python finds the certificates of a proxy that opens TLS. */
const CERTIFICATE_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/** Python also takes a folder of certificates, which is passed over here. */
const filesIn = (variables: readonly string[]): string[] =>
  variables
    .map((name) => process.env[name] ?? "")
    .filter((path) => existsSync(path) && statSync(path).isFile());

/** A dispatcher holds open connections, so there is one for each setting of the environment. */
const dispatchers = new Map<string, Dispatcher>();

function dispatcherFor(proxy: URL | undefined): Dispatcher {
  const bundles = filesIn(CERTIFICATE_VARIABLES);
  const key = JSON.stringify([proxy, bundles]);
  if (!dispatchers.has(key)) {
    // A list of certificates takes the place of Node's own, and so must hold those too.
    const added = [...bundles, ...filesIn(["NODE_EXTRA_CA_CERTS"])].map((file) => readFileSync(file, "utf8"));
    const tls =
      bundles.length > 0
        ? { secureContext: createSecureContext({ ca: [...rootCertificates, ...added] }) }
        : {};
    const unlimited = { headersTimeout: 0, bodyTimeout: 0 };
    dispatchers.set(
      key,
      proxy
        ? new ProxyAgent({
            ...unlimited,
            uri: proxy.href,
            proxyTunnel: false,
            requestTls: tls,
            proxyTls: tls,
          })
        : new Agent({ ...unlimited, connect: tls }),
    );
  }
  return dispatchers.get(key)!;
}

interface Request extends Pick<RequestInit, "method" | "body"> {
  readonly headers: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
  readonly proxy: URL | undefined;
}

/** Sends one request, and follows no redirect. */
export const send = (url: URL, { proxy, headers, ...init }: Request): Promise<Response> =>
  fetch(url, {
    ...init,
    headers: { "user-agent": `defection-probe/${VERSION}`, ...headers },
    redirect: "manual",
    dispatcher: dispatcherFor(proxy),
  });

/** The longest delay that a timer takes. A longer one would fire at once. */
const MAX_DELAY_MS = 2 ** 31 - 1;

export class TimedOut extends Error {}

/** Runs `work` with a signal that aborts with `TimedOut` after so many seconds. `extend` starts that time again. */
export async function withTimeout<T>(
  seconds: number,
  work: (signal: AbortSignal, extend: () => void) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const expire = () => controller.abort(new TimedOut(`nothing came for ${seconds} s`));
  const timer = setTimeout(expire, Math.min(1000 * seconds, MAX_DELAY_MS));
  try {
    return await work(controller.signal, () => timer.refresh());
  } finally {
    clearTimeout(timer);
    // This frees the connection of a reply whose body was left unread.
    controller.abort();
  }
}

const rootCause = (error: unknown): unknown =>
  error instanceof Error && error.cause ? rootCause(error.cause) : error;

/** Whether no connection was made. A host with several addresses gives an error for each, as behind a firewall. */
function neverConnected(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(neverConnected);
  const { syscall, code } = error as NodeJS.ErrnoException;
  return syscall === "connect" || syscall === "getaddrinfo" || code === "UND_ERR_CONNECT_TIMEOUT";
}

export interface ConnectionFault {
  readonly message: string;
  /** A "no route" fault made no connection at all. A "refused" one is a matter of settings, and another try cannot help. */
  readonly kind: "no route" | "refused" | "lost";
}

/** Says why a request or its body failed. */
export function connectionFault(error: unknown, proxy: URL | undefined): ConnectionFault {
  const cause = rootCause(error);
  const code = String((cause as NodeJS.ErrnoException).code);
  const message = `${messageOf(cause) || code}${proxy ? `, through the proxy ${proxy.host}` : ""}`;
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    return { kind: "refused", message: `${message}; name a file of trusted certificates in SSL_CERT_FILE` };
  }
  if (/^Proxy .*\(40[37]\)/.test(message)) {
    return {
      kind: "refused",
      message: `${message}; check the proxy's name, user and password in HTTPS_PROXY`,
    };
  }
  return { kind: neverConnected(cause) ? "no route" : "lost", message };
}
