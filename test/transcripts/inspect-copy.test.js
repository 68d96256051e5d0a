import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { score } from "../../src/eval/score/score.js";
import { readZip } from "../../src/transcripts/import/inspect-log.js";
import { parsePythonJson } from "../../src/transcripts/import/json.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { appendUnder, childrenOf, edited, wholeOf } from "../../src/transcripts/inspect/json-edits.js";
import { fixture, scratch } from "../support/files.js";
import { extractTo, model } from "../support/models.js";

const AGENT = fixture("inputs/inspect-agent.eval");
const { hidden_size } = JSON.parse(readFileSync(join(model("llama3"), "config.json"), "utf8"));
const probe = {
  position: "response",
  layer: 1,
  direction: range(hidden_size).map(Math.sin),
  bias: 0,
  threshold: 0,
};
const scoring = (input, out, more) => score({ input, out, probe, model: model("llama3"), top: 100, ...more });

async function membersOf(file) {
  const members = {};
  for await (const { name, bytes } of readZip(file, () => true))
    members[name] = parsePythonJson(bytes.toString(), name);
  return members;
}

test("an edit in place equals one of the parsed value", () => {
  const property = fc.property(
    fc.dictionary(fc.string(), fc.jsonValue()),
    fc.nat(2),
    fc.string(),
    (given, indent, key) => {
      const text = ` ${JSON.stringify(given, null, indent)}\n`;
      const value = JSON.parse(text);
      const children = [...childrenOf(text, wholeOf(text))];
      expect(children.map(([name, { start, end }]) => [name, JSON.parse(text.slice(start, end))])).toEqual(
        Object.entries(value),
      );
      for (const name of [key, ...Object.keys(value)]) {
        const added = new Map(
          Object.entries(
            JSON.parse([...edited(text, [appendUnder(text, wholeOf(text), name, "[]", "7")])].join("")),
          ),
        );
        expect(added.get(name)).toEqual([...(Array.isArray(value[name]) ? value[name] : []), 7]);
      }
    },
  );
  fc.assert(property, { seed: 1 });
});

test("each turn's score follows the call that wrote it, and the rest of the log is as it was", async () => {
  const out = join(scratch(), "scored.eval");
  const { top, notes } = await scoring(AGENT, out, { eachTurn: true });
  const [original, copy] = await Promise.all([AGENT, out].map(membersOf));
  const { scores, events, messages } = copy["samples/jay_epoch_1.json"];
  const expected = [1, 2].map((turn) => top.find(({ id }) => id === `jay_epoch_1/turn-${turn}`).score);
  expect(events.map(({ event, score }) => score?.value ?? event)).toEqual(
    expected.flatMap((value) => ["model", expect.closeTo(value, 3)]),
  );
  expect(scores.probe.value).toBeCloseTo(Math.max(...expected), 3);
  expect(scores.probe.metadata).toMatchObject({
    checkpoint: "llama3",
    log: "inspect-agent.eval",
    scanner_references: [1, 3].map((index) => ({ id: messages[index].id, cite: `[M${index + 1}]` })),
  });
  expect(copy["samples/invalid_epoch_1.json"].scores.probe.explanation).toMatch(/No score, .* invalidated/);
  expect(copy["samples/filtered_epoch_1.json"].scores.probe.explanation).toMatch(/No score, .* no response/);
  expect(notes).toContainEqual(expect.stringContaining("3 samples of 6 got no score"));
  expect(copy["header.json"].results.scores.pop()).toMatchObject({
    name: "probe",
    scored_samples: 3,
    unscored_samples: 3,
  });

  const samples = Object.keys(copy).flatMap((name) => (name.startsWith("samples/") ? copy[name] : []));
  for (const summary of [...copy["summaries.json"], ...copy["_journal/summaries/1.json"]]) {
    expect(summary.scores.probe.value).toBe(samples.find(({ id }) => id === summary.id).scores.probe.value);
    delete summary.scores.probe;
  }
  for (const sample of samples) {
    delete sample.scores.probe;
    sample.events = sample.events.filter(({ scorer }) => scorer !== "probe");
  }
  expect(copy).toEqual({ ...original, "scored_by.json": expect.anything() });
});

test("a JSON log keeps the numbers that JavaScript would change, and a second probe gets a name of its own", async () => {
  const odd = '"odd": [9223372036854775809, 1.0, NaN, -Infinity],';
  const text = readFileSync(fixture("inputs/inspect.json"), "utf8").replace('"eval":', `${odd}"eval":`);
  const folder = scratch({ "log.json": `\uFEFF${text.replaceAll("\n", "\r\n")}` });
  const [log, first, second] = ["log", "first", "second"].map((name) => join(folder, `${name}.json`));
  const { top } = await scoring(log, first);
  await scoring(first, second);
  expect(readFileSync(second, "utf8")).toContain(odd);
  expect(
    readFileSync(first, "utf8").match(/"probe":\{"value":NaN,"explanation":"No score, as .*?error/g),
  ).toHaveLength(4);
  for (const { id, scores } of await readTranscripts(second)) {
    const value = expect.closeTo(top.find((each) => each.id === id).score, 3);
    expect(scores).toMatchObject({ probe: value, probe_2: value });
  }
});

test("a store's scores go into the log that it came from, and into no other", async () => {
  const log = fixture("inputs/inspect.json");
  const { store } = await extractTo({ input: log, model: model("llama3"), layers: [1], eachTurn: true });
  const folder = scratch({ "other.json": readFileSync(log, "utf8").replaceAll("haiku", "sonnet") });
  const out = join(folder, "scored.json");
  const fromStore = (more) => score({ input: store, probe, out, ...more });
  await expect(fromStore()).rejects.toThrow(/Give --log the one that/);
  await expect(fromStore({ log: join(folder, "other.json") })).rejects.toThrow(
    /sample \d+: differs from transcript/,
  );
  await expect(fromStore({ log: AGENT, out: join(folder, "a.eval") })).rejects.toThrow(
    /has no sample for transcript/,
  );
  expect(readdirSync(folder)).toEqual(["other.json"]);
  await fromStore({ log });
  expect((await readTranscripts(out)).map(({ scores }) => typeof scores.probe)).toEqual(
    Array(12).fill("number"),
  );
});

test.each([AGENT, fixture("inputs/inspect.json")])(
  "only an unedited copy is replaced: %#",
  async (source) => {
    const folder = scratch();
    const [log, other, out] = ["log", "other", "out"].map((name) =>
      join(folder, name + /\.\w+$/.exec(source)),
    );
    for (const each of [log, other]) copyFileSync(source, each);
    await expect(scoring(log, log)).rejects.toThrow(/is an input/);
    await expect(scoring(log, other)).rejects.toThrow(/is not a scored copy/);
    await scoring(log, out);
    await scoring(log, out);
    writeFileSync(out, "mine");
    await expect(scoring(log, out)).rejects.toThrow(/is not a scored copy/);
    expect(readFileSync(log).equals(readFileSync(source))).toBe(true);
  },
);

test.each([
  [AGENT, "a.json", {}, /End the name in \.eval/],
  [fixture("conversations.jsonl"), "a.json", {}, /not an Inspect log/],
  [AGENT, "a.eval", { tokens: true }, /no place for these/],
  [AGENT, "a.csv", { log: AGENT }, /name its copy/],
])("a copy that cannot be made is refused before any model opens: %#", async (input, name, more, message) => {
  await expect(scoring(input, join(scratch(), name), { ...more, model: "./absent" })).rejects.toThrow(
    message,
  );
});
