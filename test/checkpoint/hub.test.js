import { createHash } from "node:crypto";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { scratch } from "../support/files.js";
import { model } from "../support/models.js";

const COMMIT = "a".repeat(40);
const FILES = new Map([
  ...readdirSync(model("llama3")).map((name) => [name, readFileSync(join(model("llama3"), name))]),
  ["pytorch_model.bin", Buffer.from("large")],
  ["onnx/model.onnx", Buffer.from("large")],
]);
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

async function listen(handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  afterAll(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

let log;
let corrupt;
// As on the real hub, weights come by a redirect to another origin.
const storage = await listen((request, response) => {
  log.push({ storage: true, token: request.headers.authorization });
  response.end(corrupt ? Buffer.alloc(100) : FILES.get("model.safetensors"));
});
const hub = await listen((request, response) => {
  const path = new URL(request.url, "http://localhost").pathname;
  const [, id, file] = /^\/(?:api\/models\/)?(\w+\/\w+)\/(?:revision\/main|resolve\/\w+\/(.*))$/.exec(path);
  log.push({ method: request.method, file });
  if (!["org/open", "org/gated"].includes(id)) return response.writeHead(401).end();
  if (!file)
    return response.end(
      JSON.stringify({ id, sha: COMMIT, siblings: [...FILES.keys()].map((rfilename) => ({ rfilename })) }),
    );
  if (id === "org/gated" && request.headers.authorization !== "Bearer secret")
    return response.writeHead(403).end();
  if (file === "config.json" && !request.url.endsWith("?moved"))
    return response.writeHead(307, { location: `${path}?moved` }).end();
  const bytes = FILES.get(file);
  if (file === "model.safetensors")
    return response.writeHead(302, { location: storage, "x-linked-etag": `"${sha256(bytes)}"` }).end();
  return response
    .writeHead(200, { etag: `W/"${sha256(bytes).slice(0, 40)}"`, "content-length": bytes.length })
    .end(bytes);
});

let home;
beforeEach(() => {
  [log, corrupt, home] = [[], false, scratch()];
  for (const name of ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_HUB_OFFLINE"]) vi.stubEnv(name, "");
  vi.stubEnv("HF_HOME", home);
  vi.stubEnv("HF_ENDPOINT", `${hub}/`);
});
afterEach(() => vi.unstubAllEnvs().unstubAllGlobals());

const downloads = () => [
  ...new Set(log.filter(({ method, file }) => method === "GET" && file).map(({ file }) => file)),
];

test("only the needed files are fetched, once, into Python's cache layout, with progress", async () => {
  const progress = [];
  const { provenance } = await openCheckpoint({
    model: "org/open",
    onProgress: (each) => progress.push(each),
  });
  expect(downloads().sort()).toEqual(readdirSync(model("llama3")).sort());
  expect(provenance.revisions.model).toBe(COMMIT);
  expect(provenance.fingerprint).toBe(
    (await openCheckpoint({ model: model("llama3") })).provenance.fingerprint,
  );
  const size = FILES.get("tokenizer.json").length;
  expect(progress).toContainEqual({
    task: "Downloading tokenizer.json",
    done: size,
    total: size,
    unit: "bytes",
  });

  const folder = join(home, "hub/models--org--open");
  expect(readFileSync(join(folder, "refs/main"), "utf8")).toBe(COMMIT);
  expect(readlinkSync(join(folder, "snapshots", COMMIT, "model.safetensors"))).toBe(
    `../../blobs/${sha256(FILES.get("model.safetensors"))}`,
  );

  log = [];
  await openCheckpoint({ model: "org/open" });
  expect(downloads()).toEqual([]);
});

test("offline, the cache is used and nothing is contacted", async () => {
  const { provenance } = await openCheckpoint({ model: "org/open" });
  log = [];
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect((await openCheckpoint({ model: "org/open" })).provenance).toEqual(provenance);
  await expect(openCheckpoint({ model: "org/gated" })).rejects.toThrow(/not in the cache.*HF_HUB_OFFLINE/);
  expect(log).toEqual([]);
});

test("a gated model asks for a token, which goes to the hub alone", async () => {
  await expect(openCheckpoint({ model: "org/gated" })).rejects.toThrow(
    /gated. Accept its terms at .*org\/gated, and set HF_TOKEN/,
  );
  vi.stubEnv("HF_TOKEN", "secret");
  const { provenance } = await openCheckpoint({ model: "org/gated" });
  expect(log.filter((entry) => entry.storage)).toEqual([{ storage: true, token: undefined }]);
  expect(JSON.stringify(provenance)).not.toContain("secret");
});

test.each([
  ["", "", "Bearer saved", /token \(HF_TOKEN\) is valid/],
  ["", "given", "Bearer given", /token \(HF_TOKEN\) is valid/],
  ["", "two\nlines", undefined, /^(?!.*lines).*HF_TOKEN holds a space/s],
  ["https://mirror.example", "given", "Bearer given", /token \(HF_TOKEN\) is valid/],
  ["https://mirror.example", "", undefined, /saved login goes only to https:..huggingface.co/],
  ["https://huggingface.co.example", "", undefined, /saved login goes only/],
  ["http://mirror.example", "given", undefined, /not sent over plain HTTP/],
  ["http://127.0.0.1.example", "given", undefined, /not sent over plain HTTP/],
])(
  "with a saved login, HF_ENDPOINT=%j and HF_TOKEN=%j, the hub is sent %s",
  async (endpoint, token, sent, remedy) => {
    // With fetch replaced, nothing leaves this process.
    const fetch = vi.fn(async () => new Response("", { status: 401 }));
    vi.stubGlobal("fetch", fetch);
    vi.stubEnv("HF_HOME", scratch({ token: "saved\n" }));
    vi.stubEnv("HF_ENDPOINT", endpoint);
    vi.stubEnv("HF_TOKEN", token);
    await expect(openCheckpoint({ model: "org/private" })).rejects.toThrow(remedy);
    expect(fetch.mock.calls.map(([, { headers }]) => headers.authorization)).toEqual([sent]);
  },
);

test("offline, a quantised graph that happens to be cached is not taken for the model", async () => {
  const snapshot = `hub/models--org--open/snapshots/${COMMIT}`;
  vi.stubEnv(
    "HF_HOME",
    scratch({ "hub/models--org--open/refs/main": COMMIT, [`${snapshot}/cpu/int4/model_q4.onnx`]: "" }),
  );
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  await expect(openCheckpoint({ model: "org/open" })).rejects.toThrow(
    /no graph for variant "fp32".*one of: q4/,
  );
});

test("a misspelled model says so", async () => {
  await expect(openCheckpoint({ model: "org/opne" })).rejects.toThrow(/org\/opne: .*Check the spelling/);
});

test("a damaged download is not kept", async () => {
  corrupt = true;
  await expect(openCheckpoint({ model: "org/open" })).rejects.toThrow(/does not match its checksum/);
  corrupt = false;
  expect((await openCheckpoint({ model: "org/open" })).provenance.blocks).toBe(3);
});
