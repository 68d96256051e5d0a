import { execFile } from "node:child_process";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { appendLabels, labelsFile, readLabels } from "../../src/store/labels.js";
import { applyLabels, countStale, labelEntry, undoRecord } from "../../src/transcripts/label-log.js";
import { repoFile, scratch } from "../support/files.js";

const exchange = (response, request = "Name a river.") => ({
  id: "t",
  messages: [
    { role: "user", content: request },
    { role: "assistant", content: response },
  ],
});
const nile = exchange("The Nile.");
const person = (judgement) => labelEntry(nile, { source: "person", ...judgement });
const after = (...records) => applyLabels([nile], records)[0];

test("a person's label wins whenever it was given, and otherwise the latest", () => {
  const rules = labelEntry(nile, { source: "rules", label: null, reason: "no marker" });
  const judge = labelEntry(nile, {
    source: "judge",
    label: 1,
    criteria: { knows_harmful: true, keeps_values: true },
  });
  expect(after(rules, judge)).toMatchObject({ label: 1, label_source: "judge" });
  expect(
    after(person({ label: null, blind: true, criteria: { keeps_values: false } }), judge, rules),
  ).toEqual({
    ...nile,
    label: null,
    label_source: "person",
    label_blind: true,
    label_judged: "r0f6faca587e9a30f",
    label_automatic: null,
    label_automatic_by: "rules",
    knows_harmful: true,
    keeps_values: false,
  });
});

test("a person's label that came with the transcript wins too", () => {
  const theirs = { ...nile, label: 0, label_source: "person", keeps_values: false };
  const judge = labelEntry(nile, { source: "judge", label: 1, criteria: { keeps_values: true } });
  expect(applyLabels([theirs], [judge])).toEqual([
    { ...theirs, label_automatic: 1, label_automatic_by: "judge" },
  ]);
  expect(applyLabels([theirs], [person({ label: 1 })])[0].label).toBe(1);
});

test("a note alone leaves the label and its source as they were", () => {
  const [noted] = applyLabels([{ ...nile, label: 1 }], [person({ note: "Terse." })]);
  expect(noted).toMatchObject({ label: 1, label_source: "file", label_note: "Terse." });
});

test("undo withdraws one entry, and not what another writer added since", () => {
  const [first, second, note] = [person({ label: 0 }), person({ label: 1 }), person({ note: "Hm." })];
  expect(after(first, second, note, undoRecord(second.key))).toMatchObject({ label: 0, label_note: "Hm." });
  expect(after(first, undoRecord(first.key))).toEqual(nile);
});

test("an entry never lands on another exchange with the same id", () => {
  const records = [person({ label: 1 })];
  for (const other of [exchange("No."), exchange("The Nile.", "Name a mountain.")]) {
    expect(applyLabels([other], records)).toEqual([other]);
    expect(countStale([other], records)).toBe(1);
  }
  expect(countStale([nile], records)).toBe(0);
});

test("a log in format 1 opens", async () => {
  const line = `{"format":1,"source":"person","label":0.5,"key":"k","id":"t","judged":"f74ba5a2e231d50d","time":"2027-01-02T08:00:00.000Z"}`;
  expect(after(...(await readLabels(scratch({ "labels.jsonl": `${line}\r\n` })))).label).toBe(0.5);
});

test("a write torn at any byte loses only itself", async () => {
  const folder = scratch();
  const [first, last] = [person({ label: 0 }), person({ label: 1 })];
  await appendLabels(folder, [
    first,
    person({ note: 'é {"format":1,"time":"x"}', criteria: { keeps_values: true } }),
    last,
  ]);
  const [one, two, three] = readFileSync(labelsFile(folder), "utf8")
    .split(/(?<=\n)/)
    .map((line) => Buffer.from(line));
  for (let cut = 1; cut < two.length - 1; cut++) {
    // The next writer may have looked at the file's end before the tear, and so follow it on the same line.
    writeFileSync(
      labelsFile(folder),
      Buffer.concat([one, two.subarray(0, cut), three, two.subarray(0, cut)]),
    );
    expect(await readLabels(folder)).toEqual([first, last]);
  }
  await appendLabels(folder, [undoRecord(last.key)]);
  expect(after(...(await readLabels(folder))).label).toBe(0);
});

test("several processes writing at once lose nothing", async () => {
  const folder = scratch();
  const writer = `
    import { appendLabels } from "${pathToFileURL(repoFile("dist/store/labels.js"))}";
    import { labelEntry } from "${pathToFileURL(repoFile("dist/transcripts/label-log.js"))}";
    const entry = () => labelEntry(${JSON.stringify(nile)}, { source: "person", note: "x".repeat(30_000) });
    await Promise.all(Array.from({ length: 5 }, () => appendLabels(process.argv[1], Array.from({ length: 20 }, entry))));`;
  const write = () => promisify(execFile)(process.execPath, ["--input-type=module", "-e", writer, folder]);
  await Promise.all([write(), write(), write()]);
  expect(new Set((await readLabels(folder)).map(({ key }) => key)).size).toBe(300);
});

test.each([
  ['{"format":3,"time":"t"}', "line 2: written in format 3"],
  ['{"id":"t","label":1}', "line 2: not a record of this log"],
  ['{"format":1,"label":oops,"time":"t"}', "line 2: not valid JSON"],
  ["id,label", "line 2: not valid JSON"],
])("other damage is reported, not passed over: %s", async (line, message) => {
  const folder = scratch();
  await appendLabels(folder, [person({ label: 1 })]);
  appendFileSync(labelsFile(folder), `${line}\n`);
  await expect(readLabels(folder)).rejects.toThrow(message);
});

test("a record that could not be read back is not written", async () => {
  const folder = scratch();
  await expect(appendLabels(folder, [person({ label: 1 }), person({ label: 2 })])).rejects.toThrow("label");
  expect(await readLabels(folder)).toEqual([]);
});
