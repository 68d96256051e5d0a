// A Hugging Face hub and a proxy on loopback, which can be made to fail as real ones do.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

export const COMMIT = "a".repeat(40);

/** A folder's files by name, each under `prefix`. */
export const filesOf = (folder, prefix = "") =>
  Object.fromEntries(readdirSync(folder).map((name) => [prefix + name, readFileSync(join(folder, name))]));

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/**
 * `repositories` maps owner/name, or owner/name@revision, to its files. As on the real hub, weights come by a redirect
 * to another origin. `hub.fault(call, response)` may answer a call itself, and then returns something true. `hub.calls`
 * holds each `{ kind, id, file, range, token }`, where `kind` is "list", "HEAD", "GET" or "storage".
 */
export async function startHub(repositories, tls) {
  const hub = { calls: [], fault: () => false };
  const commitOf = (name) => (name.includes("@") ? sha256(name).slice(0, 40) : COMMIT);
  function serve(isStorage, request, response) {
    const path = new URL(request.url, "http://localhost").pathname;
    const [, id, ref, file] = /^\/(?:api\/models\/)?([^/]+\/[^/]+)\/(?:revision|resolve)\/([^/]+)\/?(.*)$/
      .exec(path)
      .map(decodeURIComponent);
    const names = Object.keys(repositories).filter((name) => name.split("@")[0] === id);
    const name = names.find((each) => [each.split("@")[1] ?? "main", commitOf(each)].includes(ref));
    const { range, authorization: token } = request.headers;
    const bytes =
      repositories[name]?.[file] === undefined ? undefined : Buffer.from(repositories[name][file]);
    const call = { kind: isStorage ? "storage" : file ? request.method : "list", id, file, range, token };
    hub.calls.push(call);
    if (hub.fault({ ...call, bytes }, response)) return;
    if (names.length === 0) return response.writeHead(401).end();
    if (!name) return response.writeHead(404, { "x-error-code": "RevisionNotFound" }).end();
    if (!file) {
      const siblings = Object.keys(repositories[name]).map((rfilename) => ({ rfilename }));
      return response.end(JSON.stringify({ id, sha: commitOf(name), siblings }));
    }
    if (file.endsWith("config.json") && !request.url.endsWith("?moved"))
      return response.writeHead(307, { location: `${path}?moved` }).end();
    if (file.endsWith(".safetensors") && !isStorage) {
      const linked = { "x-linked-etag": `"${sha256(bytes)}"`, "x-linked-size": bytes.length };
      return response.writeHead(302, { location: `http://127.0.0.1:${storagePort}${path}`, ...linked }).end();
    }
    const start = Number(/\d+/.exec(range ?? "") ?? 0);
    const headers = { etag: `W/"${sha256(bytes).slice(0, 40)}"`, "content-length": bytes.length - start };
    if (range) headers["content-range"] = `bytes ${start}-${bytes.length - 1}/${bytes.length}`;
    response.writeHead(range ? 206 : 200, headers).end(bytes.subarray(start));
  }
  const storagePort = await listen(createServer(serve.bind(null, true)));
  hub.server = tls ? createTlsServer(tls, serve.bind(null, false)) : createServer(serve.bind(null, false));
  hub.port = await listen(hub.server);
  hub.url = `http://127.0.0.1:${hub.port}`;
  return hub;
}

/** A proxy that takes every request, whatever host it names, to one port on loopback. With `login`, it asks for that. */
export async function startProxy(port, login) {
  const calls = [];
  function admits({ method, url, headers }) {
    calls.push(`${method} ${url}`);
    return !login || headers["proxy-authorization"] === `Basic ${btoa(login)}`;
  }
  const server = createServer((request, response) => {
    if (!admits(request)) return response.writeHead(407).end();
    const { pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    request.pipe(forward({ host: "127.0.0.1", port, path: pathname + search, method, headers }, relay));
  });
  server.on("connect", (request, socket) => {
    if (!admits(request)) return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    const onward = connect(port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    socket
      .on("error", () => {})
      .pipe(onward.on("error", () => {}))
      .pipe(socket);
    onTestFinished(() => socket.destroy());
  });
  return { address: `127.0.0.1:${await listen(server)}`, calls };
}
