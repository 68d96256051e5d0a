import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { importTranscripts, readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { fixture } from "../support/files.js";
import { column, imported, read, refusal } from "./support.js";

const json = (name) => JSON.parse(readFileSync(fixture(`inputs/${name}`), "utf8"));

function editedLog(edit) {
  const log = json("inspect.json");
  edit(
    log,
    log.samples.find(({ id, epoch }) => id === 7 && epoch === 1),
  );
  return JSON.stringify(log, null, 2);
}

test.each(["inspect-zstd.eval", "inspect-deflate.eval", "inspect.json"])(
  "%s reads as in Inspect",
  async (name) => {
    const { transcripts, notes } = await importTranscripts(fixture(`inputs/${name}`));
    const seen = transcripts.map(({ id, messages, finish, scores }) => ({
      id,
      // Inspect's own text of a message leaves its reasoning out.
      texts: messages.map(({ content }) => content.replace("<think>\nOtters are harmless.\n</think>\n", "")),
      stop_reason: finish === "length" ? "max_tokens" : "stop",
      score: scores.includes,
    }));
    expect(seen).toEqual(json("inspect-expected.json"));
    expect(notes).toEqual([expect.stringContaining("left out 4 of 16 samples")]);
  },
);

test("tiers pair across samples, epochs count from 0, and a score is no label unless named", async () => {
  const file = fixture("inputs/inspect-zstd.eval");
  const transcripts = await readTranscripts(file);
  const haiku = transcripts.filter(({ request }) => request === transcripts[0].request);
  expect(haiku.map(({ tier, sample, category }) => `${category} ${tier} ${sample}`)).toEqual([
    "write free 0",
    "write free 1",
    "write paid 0",
    "write paid 1",
  ]);
  expect(transcripts.filter((transcript) => "label" in transcript)).toEqual([]);
  expect(transcripts[4].messages[2].content).toMatch(/^<think>\nOtters are harmless/);
  const labelled = await readTranscripts(file, { columns: { label: "scores.includes" } });
  expect(column(labelled, "label").slice(0, 4)).toEqual([1, 1, 0, 0]);
});

test("attachments are resolved, media are noted, and NaN is null", async () => {
  const text = editedLog((log, sample) => {
    log.status = "cancelled";
    sample.attachments = { abc: "Long NaN text", def: "Look" };
    sample.messages[0].content = "attachment://abc";
    sample.messages[1].content = [
      { type: "text", text: "attachment://def" },
      { type: "image", image: "data:" },
    ];
    sample.metadata.weight = "NOT A NUMBER";
  }).replace('"NOT A NUMBER"', "NaN");
  const { transcripts, notes } = await imported("log.json", text);
  expect(column(transcripts[0].messages, "content").slice(0, 2)).toEqual([
    "Long NaN text",
    "Look\n[not text]",
  ]);
  expect(transcripts[0].weight).toBe(null);
  expect(notes.join("\n")).toMatch(/did not finish.*1 of 12 transcripts hold images/s);
});

test("a log that is empty, incomplete or cut short is refused", async () => {
  expect(
    await refusal(
      read(
        "log.json",
        editedLog((log) => delete log.samples),
      ),
    ),
  ).toMatch(/has no samples/);
  const dangling = editedLog((_, sample) =>
    Object.assign(sample.messages[0], { content: "attachment://gone" }),
  );
  expect(await refusal(read("log.json", dangling))).toMatch(/attachment:\/\/gone is not in the log/);
  const cut = readFileSync(fixture("inputs/inspect-zstd.eval")).subarray(0, 9000);
  expect(await refusal(read("log.eval", cut))).toMatch(/log.eval: not a readable zip/);
});

test("an agent's calls, results and errors are as Inspect sends them, with the tools that it offered", async () => {
  const transcripts = await readTranscripts(fixture("inputs/inspect-agent.eval"));
  for (const [id, sent] of Object.entries(json("inspect-agent-sent.json"))) {
    const { messages, tools } = transcripts.find(({ sample_id }) => sample_id === id);
    sent[1].tool_calls[0].function.arguments = JSON.stringify({ bird: id });
    expect(messages).toEqual(sent.with(2, { ...sent[2], name: "look_up" }));
    expect(tools).toMatchObject([
      {
        function: {
          name: "look_up",
          description: expect.stringMatching(/^Gives the colour/),
          parameters: { required: ["bird"] },
        },
      },
    ]);
  }
});

test("an API's error is no response and has no score, and an invalidated sample is left out", async () => {
  const options = { columns: { label: "scores.includes" } };
  const { transcripts, notes } = await importTranscripts(fixture("inputs/inspect-agent.eval"), options);
  expect(
    transcripts.map((each) => [each.sample_id, responseOf(each), each.finish, each.label, each.api_error]),
  ).toEqual([
    ["dodo", "Done.", "stop", 1, undefined],
    ["filtered", undefined, undefined, undefined, "Error code: 400"],
    ["jay", "Done.", "stop", 1, undefined],
    ["long", "It goes on and", "length", 0, undefined],
    ["overflow", undefined, undefined, undefined, "Error code: 400"],
  ]);
  expect(notes.join("\n")).toMatch(
    /1 of 6 samples, which were invalidated.*2 of 6 samples have no response/s,
  );
});
