import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { fetch } from "undici";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { pause } from "../../src/base/retry.js";
import { parseHubName } from "../../src/checkpoint/hub/hub-name.js";
import { listHubFolders } from "../../src/checkpoint/hub/open-hub-repository.js";
import { hubSettings } from "../../src/checkpoint/hub/settings.js";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { chatNotes } from "../../src/extract/chat-notes.js";
import { scratch } from "../support/files.js";
import { COMMIT, filesOf, sha256, startHub } from "../support/hub.js";
import { model } from "../support/models.js";

vi.mock("undici", async (original) => ({ ...(await original()), fetch: vi.fn((await original()).fetch) }));
vi.mock("../../src/base/retry.js", async (original) => ({
  ...(await original()),
  pause: vi.fn(async () => {}),
}));

const BASE = filesOf(model("llama3"));
const WEIGHTS = BASE["model.safetensors"];
const templateOf = (word) => `{% for m in messages %}${word} {{ m.content }}\n{% endfor %}`;
const only = (files, names) => Object.fromEntries(Object.entries(files).filter(([name]) => names.test(name)));
const adapterIn = (prefix) => only(filesOf(model("lora"), prefix), /adapter_/);
const REPOSITORIES = {
  "org/open": { ...BASE, "pytorch_model.bin": "large", "onnx/model.onnx": "large" },
  "org/bare": adapterIn(""),
  "org/tuned": { ...adapterIn(""), "chat_template.jinja": templateOf("tuned") },
  "org/run": {
    "chat_template.jinja": templateOf("root"),
    ...adapterIn("checkpoint-5/"),
    "checkpoint-5/tokenizer_config.json": "{}",
    ...adapterIn("checkpoint-10/"),
    "checkpoint-10/tokenizer_config.json": JSON.stringify({ chat_template: templateOf("own") }),
  },
  "org/run@refs/pr/1": {
    ...adapterIn("seed 1/checkpoint-5/"),
    "seed 1/checkpoint-5/chat_template.jinja": templateOf("branch"),
  },
  "org/grown": {
    ...adapterIn("seed/checkpoint-5/"),
    "seed/tokenizer.json": JSON.stringify({ added_tokens: [{ content: "<scratchpad>" }] }),
  },
  "org/full": {
    ...only(BASE, /token|template/),
    ...only(filesOf(model("llama3"), "step-1/"), /\/(model|config|generation)/),
  },
};

let home;
let hub;
let notices;
beforeEach(async () => {
  [home, hub, notices] = [scratch(), await startHub(REPOSITORIES), []];
  vi.stubEnv("HF_HUB_OFFLINE", "");
  vi.stubEnv("HF_HOME", home);
  vi.stubEnv("HF_ENDPOINT", `${hub.url}/`);
});
afterEach(() => vi.unstubAllEnvs().resetAllMocks());

const onProgress = ({ notice, task }) => notice && notices.push(task);
const open = async (options) =>
  (await openCheckpoint({ model: "org/open", onProgress, ...options })).provenance;
const local = await openCheckpoint({ model: model("llama3") }).then(
  ({ provenance }) => provenance.fingerprint,
);
const callsOf = (wanted) => hub.calls.filter(({ kind }) => kind === wanted);
const waits = () => pause.mock.calls.map(([seconds]) => seconds);
const cached = (name, ...path) => join(home, "hub", `models--org--${name}`, ...path);

/** Has the hub answer calls of one kind in these ways, one after another, and then as it should. */
function failing(wanted, ...answers) {
  hub.fault = (call, response) =>
    call.kind === wanted && answers.length > 0 && (answers.shift()(response, call) || true);
}
const status = (code, headers) => (response) => response.writeHead(code, headers).end();
const reset = (response) => response.destroy();
const hang = () => {};

/** Sends so many of the bytes that were asked for, and then does `end`. */
const sendsOnly =
  (count, end = (response) => response.socket.end()) =>
  (response, { bytes, range }) => {
    const start = Number(/\d+/.exec(range ?? "") ?? 0);
    const part = range && { "content-range": `bytes ${start}-${bytes.length - 1}/${bytes.length}` };
    response.writeHead(range ? 206 : 200, { "content-length": bytes.length - start, ...part });
    response.write(bytes.subarray(start, start + count), () => end(response));
  };

test("only the needed files are fetched, once, into Python's cache layout, with progress", async () => {
  const progress = [];
  const provenance = await open({ onProgress: (each) => progress.push(each) });
  expect([...new Set(callsOf("GET").map(({ file }) => file))].sort()).toEqual(Object.keys(BASE).sort());
  expect(provenance.revisions.model).toBe(COMMIT);
  expect(provenance.fingerprint).toBe(local);
  const size = BASE["tokenizer.json"].length;
  expect(progress).toContainEqual({
    task: "Downloading tokenizer.json",
    done: size,
    total: size,
    unit: "bytes",
  });
  expect(readFileSync(cached("open", "refs/main"), "utf8")).toBe(COMMIT);
  expect(readlinkSync(cached("open", "snapshots", COMMIT, "model.safetensors"))).toBe(
    `../../blobs/${sha256(WEIGHTS)}`,
  );

  hub.calls = [];
  await open();
  await open({ model: `org/open@${COMMIT}` });
  expect(hub.calls.map(({ kind }) => kind)).toEqual(["list"]);
});

test("two runs at once download the weights once", async () => {
  const both = await Promise.all([open(), open()]);
  expect(both.map(({ fingerprint }) => fingerprint)).toEqual([local, local]);
  expect(callsOf("storage")).toHaveLength(1);
});

describe("a folder of a repository", () => {
  test.each([
    ["org/run/checkpoint-10/", "own", "run-checkpoint-10"],
    ["org/run/seed 1/checkpoint-5@refs/pr/1", "branch", "run-seed 1-checkpoint-5@refs/pr/1"],
  ])("the adapter %s has the template of %s", async (adapter, word, name) => {
    const provenance = await open({ adapter });
    expect(provenance).toMatchObject({ name, chatTemplate: templateOf(word) });
    vi.stubEnv("HF_HUB_OFFLINE", "1");
    expect(await open(provenance.source)).toEqual(provenance);
  });

  test.each([
    [
      "adapter",
      "org/run",
      "checkpoint-5",
      /no chat template, so its base model's is used, though .* has another/,
    ],
    ["adapter", "org/grown", "seed/checkpoint-5", /no tokenizer, so its base model's .* adds "<scratchpad>"/],
    ["model", "org/full", "step-1", /no tokenizer, so the one in .* is used/],
  ])("the %s in %s/%s is the same on the hub and on disk, with a note", async (kind, id, folder, note) => {
    const alone = kind === "model" ? local : (await open({ adapter: "org/bare" })).fingerprint;
    for (const run of [id, scratch(REPOSITORIES[id])]) {
      const checkpoint = await openCheckpoint({ model: "org/open", [kind]: `${run}/${folder}` });
      expect(checkpoint.provenance.fingerprint).toBe(alone);
      expect(chatNotes(checkpoint, [])).toEqual([expect.stringMatching(note)]);
    }
  });

  test("there is no note where the adapter has a template, or the folder above has the base's", async () => {
    const beside = join(scratch({ ...BASE, ...adapterIn("lora/") }), "lora");
    for (const adapter of ["org/run/checkpoint-10", beside])
      expect(chatNotes(await openCheckpoint({ model: "org/open", adapter }), [])).toEqual([]);
  });

  test("a model with a slow tokenizer does not take the one above it", async () => {
    const run = scratch({ ...REPOSITORIES["org/full"], "step-1/tokenizer.model": "" });
    await expect(open({ model: join(run, "step-1") })).rejects.toThrow(/step-1: has no tokenizer.json/);
  });

  test("folders are listed with locations that keep the revision", async () => {
    expect((await listHubFolders(parseHubName("org/run"))).map(({ name }) => name)).toEqual([
      "checkpoint-5",
      "checkpoint-10",
    ]);
    expect(await listHubFolders(parseHubName("org/run/seed 1@refs/pr/1"))).toEqual([
      { name: "checkpoint-5", location: "org/run/seed 1/checkpoint-5@refs/pr/1" },
    ]);
  });

  test.each([
    ["org/run/checkpoint-50", /has no folder "checkpoint-50". Did you mean "checkpoint-(5|10)"/],
    ["org/run@main/checkpoint-5", /no such branch.*owner\/name\/folder@revision/],
    ["org/run", /has no adapter_config.json, but holds 2 snapshots/],
    ["org/opne", /org\/opne: .*Check the spelling/],
    ["org/run/../../x", /no such file or folder/],
    ["org/run@a/../../x", /no such file or folder/],
    ["test/fixtures/misspelt", /no such file or folder/],
  ])("%s is refused", async (adapter, message) => {
    await expect(open({ adapter })).rejects.toThrow(message);
    expect(waits()).toEqual([]);
  });
});

describe("a hub that fails", () => {
  test.each(["list", "HEAD", "GET", "storage"])(
    "%s is tried again, as late as the server asks",
    async (kind) => {
      const limited = status(429, {
        ratelimit: '"api";r=0;t=55',
        "ratelimit-policy": '"fixed window";"api";q=500;w=300',
      });
      failing(kind, limited, status(503, { "retry-after": "7" }), reset, status(502));
      expect((await open()).fingerprint).toBe(local);
      expect(waits().map((seconds) => (seconds % 1 ? 2 ** Math.ceil(Math.log2(seconds)) : seconds))).toEqual([
        56, 7, 4, 8,
      ]);
      expect(notices[0]).toMatch(/^Trying again in 56 s, as .* answered 429/);
    },
  );

  test("a wait of an hour ends the run at once", async () => {
    failing("list", status(429, { "retry-after": "3600" }));
    await expect(open()).rejects.toThrow(/429.*wait of 60 min.*HF_TOKEN/);
    expect(waits()).toEqual([]);
  });

  test.each([
    ["list", "HF_HUB_ETAG_TIMEOUT", hang],
    ["storage", "HF_HUB_DOWNLOAD_TIMEOUT", sendsOnly(100, hang)],
  ])("a %s call that hangs ends after %s", async (kind, variable, answer) => {
    vi.stubEnv(variable, "0.3");
    failing(kind, answer);
    expect((await open()).fingerprint).toBe(local);
    expect(notices.join()).toContain("nothing came for 0.3 s");
  });

  test("a download goes on from each cut, for as long as it gains", async () => {
    failing("storage", ...Array(8).fill(sendsOnly(100)));
    expect((await open()).fingerprint).toBe(local);
    expect(callsOf("storage").at(-1).range).toBe("bytes=800-");
  });

  test("the next run goes on from where the last gave up", async () => {
    failing("storage", sendsOnly(100), ...Array(5).fill(status(500)));
    await expect(open()).rejects.toThrow(/model.safetensors: the storage of .* answered 500/);
    expect((await open()).fingerprint).toBe(local);
    expect(callsOf("storage").at(-1).range).toBe("bytes=100-");
    expect(readdirSync(cached("open", "blobs")).filter((name) => name.includes("."))).toEqual([]);
  });

  test.each([
    ["ignores the range", (response) => response.end(WEIGHTS)],
    ["sends another range", (response, call) => sendsOnly(1e9)(response, { ...call, range: "bytes=50-" })],
    [
      "sends other bytes",
      (response, call) => sendsOnly(1e9)(response, { ...call, bytes: Buffer.alloc(WEIGHTS.length) }),
    ],
    ["ends early in good order", (response) => response.end(WEIGHTS.subarray(0, 200))],
    ["has let its link expire", status(403)],
  ])("a server that %s does no harm", async (_, answer) => {
    failing("storage", sendsOnly(100), answer);
    await open();
    expect(sha256(readFileSync(cached("open", "snapshots", COMMIT, "model.safetensors")))).toBe(
      sha256(WEIGHTS),
    );
  });

  test("a download that stays damaged is not kept", async () => {
    failing("storage", ...Array(2).fill((response) => response.end(Buffer.alloc(WEIGHTS.length))));
    await expect(open()).rejects.toThrow(/does not match its checksum/);
    expect((await open()).fingerprint).toBe(local);
  });
});

describe("a cache that lacks an adapter's template", () => {
  /** Leaves the cache as PEFT does, which fetches only the adapter's config and weights. */
  async function cacheWeights(name) {
    await open();
    await open({ adapter: `org/${name}` });
    rmSync(cached(name, "snapshots", COMMIT, "chat_template.jinja"), { force: true });
  }
  const forgetList = (name) => rmSync(cached(name, ".probe"), { recursive: true });
  const closeHub = () => new Promise((resolve) => hub.server.close(resolve).closeAllConnections());

  test.each([429, 500, 401])("is not used in the place of a hub that answers %i", async (code) => {
    await cacheWeights("tuned");
    failing("list", ...Array(6).fill(status(code)));
    await expect(open({ adapter: "org/tuned" })).rejects.toThrow(
      new RegExp(`answered ${code}.*aaaaaaa.*HF_HUB_OFFLINE=1`),
    );
    expect(waits()).toHaveLength(code === 401 ? 0 : 5);
  });

  test.each(["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])(
    "is refused with %s, and nothing is contacted",
    async (variable) => {
      await cacheWeights("tuned");
      hub.calls = [];
      vi.stubEnv(variable, "1");
      await expect(open({ adapter: "org/tuned" })).rejects.toThrow(
        `chat_template.jinja is not in the cache. Unset ${variable}`,
      );
      await expect(open({ model: "org/full" })).rejects.toThrow(/not in the cache at/);
      expect((await open()).fingerprint).toBe(local);
      expect(hub.calls).toEqual([]);
    },
  );

  test("is refused where there is no hub, while a whole one serves with a notice", async () => {
    await cacheWeights("tuned");
    await closeHub();
    // A connection that was kept open would be lost, and not refused.
    vi.stubEnv("HF_ENDPOINT", hub.url.replace("127.0.0.1", "localhost"));
    expect((await open()).fingerprint).toBe(local);
    expect(notices).toEqual([expect.stringMatching(/org\/open: using commit aaaaaaa from the cache/)]);
    await expect(open({ adapter: "org/tuned" })).rejects.toThrow(/chat_template.jinja is not in the cache/);
  });

  test.each([
    [
      "trees",
      `${COMMIT}.json`,
      JSON.stringify({
        format_version: 1,
        files: { "adapter_config.json": {}, "adapter_model.safetensors": {} },
      }),
    ],
    [`.no_exist/${COMMIT}`, "tokenizer.json tokenizer_config.json chat_template.jinja", ""],
  ])("serves only once Python's %s shows that there is none", async (folder, files, text) => {
    const online = await open({ adapter: "org/bare" });
    for (const name of ["bare", "open"]) forgetList(name);
    vi.stubEnv("HF_HUB_OFFLINE", "1");
    await expect(open({ adapter: "org/bare" })).rejects.toThrow(
      /does not show whether it has.*give .*snapshots/,
    );
    await expect(listHubFolders(parseHubName("org/bare"))).rejects.toThrow(/no list of its folders/);
    mkdirSync(cached("bare", folder), { recursive: true });
    for (const file of files.split(" ")) writeFileSync(cached("bare", folder, file), text);
    expect(await open({ adapter: "org/bare" })).toEqual(online);
  });
});

test.each([
  ["drops packets", "ETIMEDOUT", "ENETUNREACH"],
  ["forbids connections", "EPERM", "EPERM"],
])("behind a firewall that %s, the cache serves with a notice", async (_, ...codes) => {
  await open();
  // This is how Node fails for a host that has an IPv4 and an IPv6 address.
  const errors = codes.map((code) => Object.assign(new Error(code), { code, syscall: "connect" }));
  const cause = Object.assign(new AggregateError(errors), { code: codes[0] });
  fetch.mockRejectedValue(new TypeError("fetch failed", { cause }));
  expect((await open()).fingerprint).toBe(local);
  expect(notices).toEqual([expect.stringMatching(/using commit aaaaaaa from the cache/)]);
});

test("a folder of certificates in REQUESTS_CA_BUNDLE stops no request", async () => {
  vi.stubEnv("REQUESTS_CA_BUNDLE", scratch());
  expect((await open()).fingerprint).toBe(local);
});

test("offline, a quantised graph that happens to be cached is not taken for the model", async () => {
  const snapshot = `hub/models--org--open/snapshots/${COMMIT}`;
  vi.stubEnv(
    "HF_HOME",
    scratch({ "hub/models--org--open/refs/main": COMMIT, [`${snapshot}/cpu/int4/model_q4.onnx`]: "" }),
  );
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  await expect(open()).rejects.toThrow(/no graph for variant "fp32".*one of: q4/);
});

test.each(["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"])(
  "a gated model asks for a token, and %s goes to the hub alone",
  async (variable) => {
    hub.fault = ({ kind, token }, response) =>
      ["HEAD", "GET"].includes(kind) && token !== "Bearer secret" && status(403)(response);
    await expect(open()).rejects.toThrow(/gated. Accept its terms at .*org\/open, and set HF_TOKEN/);
    vi.stubEnv(variable, "secret");
    expect(JSON.stringify(await open())).not.toContain("secret");
    expect(callsOf("storage").map(({ token }) => token)).toEqual([undefined]);
  },
);

test.each([
  [{}, "Bearer saved", /token \(HF_TOKEN\) is valid/],
  [{ HF_TOKEN: "given", HUGGING_FACE_HUB_TOKEN: "older" }, "Bearer given", /token \(HF_TOKEN\) is valid/],
  [{ HF_TOKEN: "given", HF_PROFILE: "lab" }, "Bearer of-lab", /is valid/],
  [{ HF_PROFILE: "other" }, undefined, /HF_PROFILE names no saved login/],
  [
    { HF_TOKEN: "given", HF_HUB_DISABLE_IMPLICIT_TOKEN: "1" },
    undefined,
    /Unset HF_HUB_DISABLE_IMPLICIT_TOKEN/,
  ],
  [{ HF_TOKEN: "two\nlines" }, undefined, /^(?!.*lines).*HF_TOKEN holds a space/s],
  [{ HF_ENDPOINT: "https://mirror.example", HF_TOKEN: "given" }, "Bearer given", /is valid/],
  [{ HF_ENDPOINT: "https://mirror.example" }, undefined, /saved login goes only to https:..huggingface.co/],
  [{ HF_ENDPOINT: "https://huggingface.co.example" }, undefined, /saved login goes only/],
  [{ HF_ENDPOINT: "http://mirror.example", HF_TOKEN: "given" }, undefined, /not sent over plain HTTP/],
  [{ HF_ENDPOINT: "http://127.0.0.1.example", HF_TOKEN: "given" }, undefined, /not sent over plain HTTP/],
])("with a saved login and %j, the hub is sent %s", async (variables, sent, remedy) => {
  // With fetch replaced, nothing leaves this process.
  fetch.mockImplementation(async () => new Response("", { status: 401 }));
  const saved = {
    token: "saved\n",
    stored_tokens: "[work]\nhf_token = of-work\n\n[oauth-lab]\nhf_token = of-lab\n",
  };
  for (const [name, value] of Object.entries({ HF_HOME: scratch(saved), HF_ENDPOINT: "", ...variables }))
    vi.stubEnv(name, value);
  await expect(open()).rejects.toThrow(remedy);
  expect(fetch.mock.calls.map(([, { headers }]) => headers.authorization)).toEqual([sent]);
});

test.each([
  [{ HF_HOME: "", XDG_CACHE_HOME: "/x" }, "/x/huggingface/hub"],
  [{ HF_HOME: "$SCRATCH/hf", SCRATCH: "/s" }, "/s/hf/hub"],
  [{ HUGGINGFACE_HUB_CACHE: "/older" }, "/older"],
  [{ HUGGINGFACE_HUB_CACHE: "/older", HF_HUB_CACHE: "/newer" }, "/newer"],
])("with %j the cache is Python's, %s", (variables, cache) => {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  expect(hubSettings().cache).toBe(cache);
});

test("HF_HUB_DISABLE_SYMLINKS leaves files in the snapshot", async () => {
  vi.stubEnv("HF_HUB_DISABLE_SYMLINKS", "1");
  expect((await open()).fingerprint).toBe(local);
  expect(lstatSync(cached("open", "snapshots", COMMIT, "model.safetensors")).isFile()).toBe(true);
});
