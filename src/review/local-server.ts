// An HTTP server on loopback that answers only its own page, under a secret path.

import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { mkdir, readFile, realpath, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { range } from "../base/collections.js";
import { parseJson } from "../base/json.js";
import { messageOf, option, UserError } from "../base/user-error.js";

const KEY_BYTES = 32;

/** The user's own key, made on first use. Where it cannot be kept, links last only as long as the server. */
async function userKey(): Promise<Buffer> {
  const state = process.env.XDG_STATE_HOME || join(homedir(), ".local", "state");
  const file = join(state, "defection-probe", "review.key");
  const fresh = randomBytes(KEY_BYTES);
  await mkdir(dirname(file), { recursive: true })
    .then(() => writeFile(file, fresh, { flag: "wx", mode: 0o600 }))
    .catch(() => {});
  const kept = await readFile(file).catch(() => fresh);
  return kept.length === KEY_BYTES ? kept : fresh;
}

/**
 * A path that neither another site nor another user of the machine can guess. It is the same each time that
 * these stores are served, so links outlive the server, and a tab cannot write to the wrong store.
 */
export async function secretPath(folders: readonly string[]): Promise<string> {
  const stores = JSON.stringify(await Promise.all(folders.map((folder) => realpath(folder))));
  return createHmac("sha256", await userKey())
    .update(stores)
    .digest("hex")
    .slice(0, 32);
}

export interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string | Buffer;
}

/** Handlers by method and name, as in "POST labels". A POST's handler is given its JSON body. */
export type Routes = ReadonlyMap<string, (body: unknown) => Reply | Promise<Reply>>;

const LOOPBACK = "127.0.0.1";
/** The Host header may name any port, as an SSH tunnel may arrive from another. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;
const DEFAULT_PORTS = range(20).map((index) => 7575 + index);
const MAX_BODY_BYTES = 2 ** 20;

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy": "frame-ancestors 'none'",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

const refusal = (status: number, body: string): Reply => ({ status, type: "text/plain", body });

function isSecret(given: string, secret: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  return a.length === b.length && timingSafeEqual(a, b);
}

async function answer(request: IncomingMessage, secret: string, routes: Routes): Promise<Reply> {
  const { method, url = "", headers } = request;
  const { host = "", origin } = headers;
  // This stops DNS rebinding: a site that points its own name at this machine still sends that name.
  if (!LOOPBACK_HOST.test(host) || (origin !== undefined && origin !== `http://${host}`)) {
    return refusal(403, "This server answers only its own page.");
  }
  const [, given = "", name] = url.split("?")[0]!.split("/");
  if (!isSecret(given, secret) || name === undefined) {
    return refusal(403, 'Open the whole link that "probe review" printed.');
  }
  const route = routes.get(`${method} ${name}`);
  if (!route) return refusal(404, "There is nothing here.");
  if (method !== "POST") return route(undefined);

  // A form cannot send this type, and another site's script needs a CORS preflight, which is never granted.
  if (headers["content-type"] !== "application/json") return refusal(415, "Send application/json.");
  if (!(Number(headers["content-length"]) <= MAX_BODY_BYTES)) return refusal(413, "Send at most 1 MB.");
  return route(parseJson(await text(request), "The request"));
}

async function bind(server: Server, ports: readonly number[]): Promise<number> {
  for (const port of ports) {
    try {
      await once(server.listen(port, LOOPBACK), "listening");
      return (server.address() as AddressInfo).port;
    } catch (error) {
      if (!["EADDRINUSE", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    }
  }
  throw new UserError(`Port ${ports[0]} is in use or not allowed. Choose another with ${option("port")}.`);
}

/** Serves the routes on loopback under a secret path, until `signal` aborts. Resolves to their URL. */
export async function listen(
  routes: Routes,
  secret: string,
  port?: number,
  signal?: AbortSignal,
): Promise<string> {
  const server = createServer(async (request, response) => {
    const {
      status = 200,
      type,
      body,
    } = await answer(request, secret, routes).catch((error) =>
      refusal(error instanceof UserError ? 400 : 500, messageOf(error)),
    );
    response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
  });
  const bound = await bind(server, port === undefined ? [...DEFAULT_PORTS, 0] : [port]);
  signal?.addEventListener("abort", () => server.close().closeAllConnections());
  return `http://${LOOPBACK}:${bound}/${secret}/`;
}
