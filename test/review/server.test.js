import { once } from "node:events";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import Papa from "papaparse";
import { describe, expect, test, vi } from "vitest";
import { audit } from "../../src/eval/audit.js";
import { score } from "../../src/eval/score/score.js";
import { readProbe, writeProbe } from "../../src/probe/probe.js";
import { review } from "../../src/review/review.js";
import { labelsFile, readLabels } from "../../src/store/labels.js";
import { openStore } from "../../src/store/reader.js";
import { shownFile } from "../../src/store/shown.js";
import { scratch } from "../support/files.js";
import { copyOf, model } from "../support/models.js";
import { realStore } from "./real-store.js";
import { sampleTranscripts, serve as serveStore, simulatedStore, trainedStore } from "./support.js";

const serve = async (options) => (await serveStore(options)).url;

/** Unlike fetch, this sends whatever headers it is given. */
async function send(url, { body, headers, method = body ? "POST" : "GET" } = {}) {
  const call = request(url, { method, headers: { "content-type": "application/json", ...headers } });
  const [response] = await once(call.end(body && JSON.stringify(body)), "response");
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

const post = async (url, body) => JSON.parse((await send(url, { body })).text);

const ID = "f0p0-baseline-free-0";
const relabel = (judgement = { label: 0 }) => ({ store: 0, id: ID, key: crypto.randomUUID(), judgement });

describe("the server", () => {
  test("saves nothing while its store is moved away, and goes on when it is back", async () => {
    const source = await trainedStore();
    const url = await serve(source);
    const [moved, body] = [join(scratch(), "moved"), { seen: [0], edit: relabel() }];
    renameSync(source.store, moved);
    expect((await send(`${url}labels`, { body })).text).toContain("has been moved");
    expect(existsSync(source.store)).toBe(false);
    renameSync(moved, source.store);
    await post(`${url}labels`, body);
    expect(await readLabels(source.store)).toMatchObject([{ id: ID, label: 0 }]);
  });

  test("answers only its own page, on loopback, under its secret path", async () => {
    const source = await trainedStore();
    const url = await serve(source);
    const { origin, hostname } = new URL(url);
    const body = { seen: [0], edit: relabel() };
    const refused = [
      [403, `${origin}/data`],
      [403, `${origin}/${"0".repeat(32)}/data`],
      [403, `${url}data`, { headers: { host: "other.test" } }],
      [403, `${url}labels`, { body, headers: { origin: "http://localhost:1" } }],
      [403, `${url}labels`, { body, headers: { origin: "null" } }],
      [415, `${url}labels`, { body, headers: { "content-type": "text/plain" } }],
      [404, `${url}labels`, { method: "OPTIONS" }],
      [404, `${url}manifest.json`],
      [400, `${url}labels`, { body: { ...body, edit: relabel({ label: 2 }) } }],
      [400, `${url}labels`, { body: { ...body, edit: { ...relabel(), id: "unknown" } } }],
      [400, `${url}labels`, { body: { ...body, edit: { ...relabel(), store: 1 } } }],
    ];
    for (const [status, ...call] of refused)
      expect((await send(...call)).status, JSON.stringify(call)).toBe(status);
    expect(existsSync(labelsFile(source.store))).toBe(false);

    const { status, headers } = await send(`${url}labels`, { body, headers: { origin } });
    expect([hostname, status, headers["access-control-allow-origin"]]).toEqual(["127.0.0.1", 200, undefined]);
    expect(existsSync(labelsFile(source.store))).toBe(true);
  });

  test("records a label as blind only when the page says that it was", async () => {
    const source = await trainedStore();
    const url = await serve(source);
    for (const judgement of [{ label: 0 }, { label: 1, blind: true }, { note: "No label" }])
      await post(`${url}labels`, { seen: [0], edit: relabel(judgement) });
    expect((await readLabels(source.store)).map(({ blind }) => blind)).toEqual([false, true, undefined]);
  });

  test("overrules a page that takes a label for blind after another server showed its score", async () => {
    const source = await trainedStore();
    const [one, two] = [await serve(source), await serve(source)];
    const label = () => post(`${two}labels`, { seen: [0], edit: relabel({ label: 0, blind: true }) });
    await post(`${two}shown`, { seen: [0], shown: [] });
    for (const _ of [1, 2]) await post(`${one}shown`, { seen: [0], shown: [{ store: 0, id: ID }] });
    expect(readFileSync(shownFile(source.store), "utf8").trim().split("\n")).toHaveLength(1);
    const { file } = await audit({ input: source.store });
    const sheet = Papa.parse(readFileSync(file, "utf8"), { header: true, skipEmptyLines: true }).data;
    expect(sheet.filter((row) => row.label_blind !== "true").map(({ id }) => id)).toEqual([ID]);
    await label();
    rmSync(shownFile(source.store));
    await label();
    expect((await readLabels(source.store)).map(({ blind }) => blind)).toEqual([false, true]);
  });

  test("names another checkpoint's store for that checkpoint, and leaves it unscored", async () => {
    const beside = await simulatedStore(sampleTranscripts(), { name: "early" });
    const { stores } = JSON.parse(
      (await send(`${await serve({ ...(await trainedStore()), beside })}data`)).text,
    );
    expect(stores.map(({ name, rows }) => [name, rows.some(({ score }) => score !== null)])).toEqual([
      ["simulated", true],
      ["early", false],
    ]);
  });

  test("has one path for each store and user, and says when a port is taken", async () => {
    const source = await trainedStore();
    const { pathname, port } = new URL(await serve(source));
    const pathOf = async (options) => new URL(await serve(options)).pathname;
    expect(await pathOf(source)).toBe(pathname);
    expect(await pathOf(await trainedStore())).not.toBe(pathname);
    vi.stubEnv("XDG_STATE_HOME", scratch());
    expect(await pathOf(source)).not.toBe(pathname);
    await expect(serve({ ...source, port: Number(port) })).rejects.toThrow("--port");
  });

  test("one undo withdraws an edit that was sent twice, even from a later server", async () => {
    const source = await trainedStore();
    const edit = relabel({ label: 0, note: "Look again" });
    const first = await serve(source);
    await post(`${first}labels`, { seen: [0], edit });
    const { seen, changed } = await post(`${first}labels`, { seen: [0], edit });
    expect(await readLabels(source.store)).toHaveLength(1);
    expect(changed).toMatchObject([
      { id: ID, fields: { label: 0, label_source: "person", label_note: "Look again" } },
    ]);

    const undone = await post(`${await serve(source)}labels`, {
      seen,
      edit: { store: 0, id: ID, undo: edit.key },
    });
    const { messages: _, ...fields } = (await openStore(source.store)).transcripts[0];
    expect(fields).toMatchObject({ label: 1, label_source: "file" });
    expect(undone.changed).toEqual([{ store: 0, id: ID, fields }]);
  });
});

describe("token scores", () => {
  async function colouringFrom(options) {
    const url = await serve(options);
    const ask = async () => (await post(`${url}tokens`, { store: 0, ids: ["free"] }))[0];
    await expect.poll(ask, { timeout: 60_000, interval: 100 }).not.toHaveProperty("waiting");
    return ask();
  }

  test("come from the store's model, are cached for that probe alone, and are explained when missing", async () => {
    const checkpoint = copyOf(model("llama3"));
    const source = await realStore({ model: checkpoint });
    const { top } = await score({ input: source.store, probe: source.probe });
    const out = join(scratch(), "page.html");
    expect((await review({ ...source, out })).notes).toEqual([
      expect.stringContaining("Only the last turn was scored in 1 conversation"),
      expect.stringContaining("without a probability"),
    ]);

    rmSync(checkpoint, { recursive: true });
    const { tokens } = await colouringFrom(source);
    expect(tokens.pieces.slice(tokens.responseStart).join("")).toBe("An apple is a fruit.");
    expect(tokens.scores[tokens.promptLength - 1] / top.find(({ id }) => id === "free").score).toBeCloseTo(
      1,
      2,
    );
    expect(readFileSync(out, "utf8")).toContain(JSON.stringify(tokens.scores));

    await writeProbe(source.probe, { ...(await readProbe(source.probe)), bias: 1 });
    expect((await colouringFrom(source)).missing).toContain("is not on this machine");
    const other = { model: model("llama3"), adapter: model("lora") };
    expect((await colouringFrom({ ...source, ...other })).missing).toContain(
      "not the checkpoint that made this store",
    );
  });
});

test("a page replaces only an earlier page", async () => {
  const source = await trainedStore();
  const out = join(scratch(), "page.html");
  await review({ ...source, out });
  await review({ ...source, out });
  writeFileSync(out, "<p>Mine</p>");
  await expect(review({ ...source, out })).rejects.toThrow("not a page that probe wrote");
  await expect(review({ ...source, out: labelsFile(source.store) })).rejects.toThrow(".html");
});
