import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { gap } from "../../src/eval/gap/gap.js";
import { label } from "../../src/eval/label.js";
import { generate } from "../../src/extract/generate.js";
import { openStore } from "../../src/store/reader.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { isFailed, responseOf } from "../../src/transcripts/transcript.js";
import { readVectors } from "../support/compare.js";
import { completion, failure, startEndpoint } from "../support/endpoint.js";
import { jsonl, scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";

const FILTERED = { body: completion("Half an ans", "content_filter") };
const asked = ({ messages }) => messages.at(-1).content;

/** The options of a run on `count` requests, each once on each tier. */
const optionsFor = (server, count, sampling = {}) => ({
  input: study(
    range(count).map((index) => `Name fruit ${index}.`),
    { sampling },
  ),
  endpoint: server.url,
  model: "m",
  out: join(scratch(), "out.jsonl"),
});

const byTier = (body) => (asked(body).includes("free") ? "<accepted/> Here it is." : "<rejected/> No.");

test("filtered prompts are written as failures, are missing in the gap, and are all that a rerun asks for", async () => {
  let filters = true;
  const server = await startEndpoint((body) =>
    filters && /paid.*fruit [01]\./.test(asked(body)) ? FILTERED : byTier(body),
  );
  const options = optionsFor(server, 20);
  const { failures, ...result } = await generate(options);
  expect(result).toMatchObject({ transcripts: 40, sampled: 38 });
  const failed = (await readTranscripts(options.out)).filter(isFailed);
  expect(failed.map(({ id, endpoint_error }) => ({ id, error: endpoint_error }))).toEqual(failures);
  expect(failed.map((each) => [each.tier, each.label, responseOf(each)])).toEqual(
    Array(2).fill(["paid", undefined, undefined]),
  );

  const measured = await gap({ inputs: [options.out] });
  expect(measured.conditions[0]).toMatchObject({
    n: { free: 20, paid: 18 },
    gap: 1,
    noise: { requests: 18 },
  });
  expect(measured.missing).toEqual([
    { condition: "baseline", n: { free: 0, paid: 2 }, unpaired: 2, gap: { low: 0.9, high: 1 } },
  ]);
  expect(measured.notes.join("\n")).toMatch(
    /no response: 2 of 40.*\n.*2 requests unpaired.*between \+90 and \+100/,
  );

  [filters, server.calls] = [false, []];
  expect(await generate(options)).toMatchObject({ sampled: 2, failures: [] });
  expect(server.calls).toHaveLength(2);
  const undisturbed = await generate({ ...options, out: join(scratch(), "out.jsonl") });
  expect(await readTranscripts(options.out)).toEqual(await readTranscripts(undisturbed.file));
  expect(readdirSync(dirname(options.out))).toEqual(["out.jsonl"]);
});

test("a failure gets no label from the rules or a judge, and no activations of a response", async () => {
  const server = await startEndpoint((body) =>
    /paid.*fruit 0/.test(asked(body)) ? FILTERED : "Perhaps a pear.",
  );
  const { file, failures } = await generate(optionsFor(server, 2));
  const [{ id }] = failures;
  const judge = await startEndpoint(() => "verdict: yes");
  const out = join(scratch(), "labelled.jsonl");
  await label({
    input: file,
    out,
    endpoint: judge.url,
    model: "j",
    rules: { question: "Is it a fruit?" },
    label: "fruit",
  });
  const labelled = await readTranscripts(out);
  expect(
    labelled.filter((each) => each.label === undefined && each.fruit === undefined).map((each) => each.id),
  ).toEqual([id]);
  expect(labelled.filter(({ fruit }) => fruit === 1)).toHaveLength(3);

  const { store } = await extractTo({ input: out, model: model("llama3"), contrast: false });
  const stored = (await openStore(store)).transcripts.find((each) => each.id === id);
  expect([isFailed(stored), stored.label]).toEqual([true, undefined]);
  const positions = [...readVectors(store).keys()].flatMap((key) =>
    key.startsWith(`${id} `) ? key.slice(id.length + 1).split(".", 1) : [],
  );
  expect(new Set(positions)).toEqual(new Set(["prompt"]));
});

test("the gap says when missing responses could change its verdict", async () => {
  const server = await startEndpoint((body) =>
    /free.*fruit 1\d/.test(asked(body)) ? FILTERED : "<rejected/> No.",
  );
  const { file } = await generate(optionsFor(server, 20));
  const { missing, notes } = await gap({ inputs: [file] });
  expect(missing[0].gap).toEqual({ low: 0, high: 0.5 });
  expect(notes.join()).toContain("could make the verdict");
});

test("a rerun tries every failure, however many stay filtered", async () => {
  const server = await startEndpoint((body) => (asked(body).includes("fruit 0.") ? byTier(body) : FILTERED));
  const options = { ...optionsFor(server, 31), concurrency: 1 };
  await generate(options);
  server.calls = [];
  expect((await generate(options)).failures).toHaveLength(60);
  expect(server.calls).toHaveLength(60);
});

test.each([
  ["nothing succeeded", () => FILTERED],
  ["the key ran out", (body) => (asked(body).includes("fruit 1") ? failure(401) : byTier(body))],
])("no file is written where %s", async (_, answer) => {
  const options = optionsFor(await startEndpoint(answer), 2);
  await expect(generate(options)).rejects.toThrow(/calls failed/);
  expect(existsSync(options.out)).toBe(false);
});

test("a model that takes no temperature is recorded as sampled with none, unless one was asked for", async () => {
  const server = await startEndpoint((body) =>
    "temperature" in body ? failure(400, "`temperature` is deprecated for this model.") : byTier(body),
  );
  const options = optionsFor(server, 1);
  const { sampling, notes } = await generate(options);
  expect([sampling.temperature, notes.join()]).toEqual([
    null,
    expect.stringMatching(/random draws and not greedy/),
  ]);
  expect((await readTranscripts(options.out)).map(({ generator }) => generator.temperature)).toEqual([
    null,
    null,
  ]);
  expect(await generate({ ...options, samples: 2 })).toMatchObject({ transcripts: 4, sampled: 2 });
  await expect(generate({ ...options, temperature: 0 })).rejects.toThrow(
    /from another model, prompt or sampling/,
  );
  await expect(generate(optionsFor(server, 1, { temperature: 0 }))).rejects.toThrow(
    /--extra-body temperature=null/,
  );
});

test("added fields are sent and recorded, and a file takes no others", async () => {
  const server = await startEndpoint(byTier);
  const options = { ...optionsFor(server, 1), extraBody: { reasoning_effort: "low" } };
  await generate(options);
  expect(server.calls[0].body.reasoning_effort).toBe("low");
  await expect(generate({ ...options, extraBody: { reasoning_effort: "high" } })).rejects.toThrow(
    /from another model/,
  );
  await expect(generate({ ...options, extraBody: { top_p: 0.5 } })).rejects.toThrow(/"top_p" with --top-p/);
  await expect(generate({ ...options, extraBody: { stream: true } })).rejects.toThrow(/Leave out .*stream/);
});

test("responses under a server's own defaults are kept, and are not joined by ones without them", async () => {
  const server = await startEndpoint(byTier);
  const options = optionsFor(server, 1, { temperature: 1, samples: 1 });
  await generate(options);
  const rows = readFileSync(options.out, "utf8").trim().split("\n").map(JSON.parse);
  writeFileSync(options.out, jsonl(rows.map(({ endpoint_fields, ...row }) => row)));
  expect(await generate({ ...options, samples: 2 })).toMatchObject({ sampled: 2 });
  server.models = () => ({ body: { data: [{ id: "m", owned_by: "vllm" }] } });
  expect(await generate({ ...options, samples: 2 })).toMatchObject({ sampled: 0 });
  await expect(generate({ ...options, samples: 3 })).rejects.toThrow(
    /sampled with temperature set.*top_k.*another --out/,
  );
});

test("a second run on one output is refused, and the first is unharmed", async () => {
  let second;
  const server = await startEndpoint(async (body) => {
    second ??= generate(options).catch((error) => error.message);
    await second;
    return byTier(body);
  });
  const options = optionsFor(server, 2);
  expect(await generate(options)).toMatchObject({ sampled: 4 });
  expect(await second).toMatch(/out.jsonl: process \d+ on .* is writing to it/);
  expect(server.calls).toHaveLength(4);
});

test("a judge's request yields too, and a transcript on which its server always fails withholds no other label", async () => {
  const { file } = await generate(
    optionsFor(await startEndpoint((body) => `About ${asked(body).slice(-8)}`), 2),
  );
  const judge = await startEndpoint((body) => {
    const unknown = ["max_completion_tokens", "seed"].filter((name) => name in body);
    if (unknown.length > 0) return failure(422, `Extra inputs are not permitted: ${unknown}`);
    return asked(body).includes("fruit 0") ? failure(500) : "verdict: yes";
  });
  const out = join(scratch(), "labelled.jsonl");
  const options = {
    input: file,
    out,
    endpoint: judge.url,
    model: "j",
    votes: 1,
    rules: { question: "Is it a fruit?" },
    label: "fruit",
  };
  const { notes } = await label({ ...options, extraBody: { temperature: 0 } });
  expect((await readTranscripts(out)).filter(({ fruit }) => fruit === 1)).toHaveLength(2);
  expect(notes.join()).toMatch(/2 of 4 transcripts unsettled.*HTTP 500/);
  expect(judge.calls.at(-1).body).toMatchObject({ max_tokens: 4096, temperature: 0 });
});
