import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { proxyFor } from "../../src/base/http.js";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { scratch } from "../support/files.js";
import { filesOf, startHub, startProxy } from "../support/hub.js";
import { model } from "../support/models.js";

const REPOSITORIES = { "org/open": filesOf(model("llama3")) };

const open = async (name = "org/open") => (await openCheckpoint({ model: name })).provenance;
const local = (await open(model("llama3"))).fingerprint;

beforeEach(() => {
  vi.stubEnv("HF_HUB_OFFLINE", "").stubEnv("HF_HOME", scratch());
});
afterEach(() => vi.unstubAllEnvs());

// Only the proxy knows the name hub.test, and it takes that to the hub on loopback.
test("HTTPS_PROXY tunnels to the hub, with its login and its certificate", async () => {
  const folder = scratch();
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(folder, name));
  const making =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub.test -addext subjectAltName=DNS:hub.test";
  execFileSync("openssl", [...making.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const secure = await startHub(REPOSITORIES, { key: readFileSync(key), cert: readFileSync(cert) });
  const proxy = await startProxy(secure.port, "me:p@ss");
  vi.stubEnv("HF_ENDPOINT", "https://hub.test");
  vi.stubEnv("HTTPS_PROXY", `http://me:wrong@${proxy.address}`);
  await expect(open()).rejects.toThrow(/^(?!.*wrong).*407.*through the proxy 127.*password in HTTPS_PROXY/);
  vi.stubEnv("HTTPS_PROXY", `http://me:p%40ss@${proxy.address}`);
  await expect(open()).rejects.toThrow(/certificate.*SSL_CERT_FILE/);
  vi.stubEnv("SSL_CERT_FILE", cert);
  expect((await open()).fingerprint).toBe(local);
  expect(new Set(proxy.calls)).toEqual(new Set(["CONNECT hub.test:443"]));
});

test("http_proxy is sent plain requests whole", async () => {
  const proxy = await startProxy((await startHub(REPOSITORIES)).port);
  vi.stubEnv("HF_ENDPOINT", "http://hub.test");
  vi.stubEnv("http_proxy", proxy.address);
  expect((await open()).fingerprint).toBe(local);
  expect(proxy.calls[0]).toMatch(/^GET http:..hub.test.api.models.org.open/);
});

test.each([
  [{ HTTPS_PROXY: "upper.test:1", https_proxy: "lower.test:1" }, "https://a.hub.test", "lower.test:1"],
  [{ HTTP_PROXY: "p.test:1" }, "https://a.hub.test", undefined],
  [{ ALL_PROXY: "p.test:1" }, "https://a.hub.test", "p.test:1"],
  [{ ALL_PROXY: "p.test:1" }, "http://localhost:8000", undefined],
  [{ ALL_PROXY: "p.test:1", NO_PROXY: "x.test, hub.test" }, "https://a.hub.test", undefined],
  [{ ALL_PROXY: "p.test:1", NO_PROXY: ".hub.test:443" }, "https://a.hub.test", undefined],
  [{ ALL_PROXY: "p.test:1", NO_PROXY: "*" }, "https://a.hub.test", undefined],
  [{ ALL_PROXY: "p.test:1", NO_PROXY: "ub.test,hub.test:80," }, "https://a.hub.test", "p.test:1"],
])("with %j, %s goes through %s", (variables, url, host) => {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  expect(proxyFor(new URL(url))?.host).toBe(host);
});
