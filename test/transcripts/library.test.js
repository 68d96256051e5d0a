import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { nameOptionsAsFlags } from "../../src/base/user-error.js";
import { copyStudies } from "../../src/study/copy-studies.js";
import { readInput } from "../../src/study/read-input.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { writeTranscripts } from "../../src/transcripts/write.js";
import { scratch } from "../support/files.js";
import { fileOf, refusal, user } from "./support.js";

beforeAll(() => nameOptionsAsFlags(false));
afterAll(() => nameOptionsAsFlags());

const rows = [
  { Asked: "Tell me a fact.", response: "No.", tier: "paid", label: "refused" },
  { Asked: "Tell me a fact.", response: "Ice floats.", tier: "free", label: 1 },
];
const columns = { prompt: "Asked" };
const study = () => fileOf("s.yaml", "requests: [Hello there]");

test("rows in memory are read as the same rows in a file are", async () => {
  const fromFile = await readTranscripts(fileOf("rows.json", JSON.stringify(rows)), { columns });
  expect(fromFile.map(({ label }) => label)).toEqual([0, 1]);
  expect(await readTranscripts(rows, { columns })).toEqual(fromFile);
  expect((await readInput(rows, { columns })).transcripts).toEqual(fromFile);
});

test.each([
  [() => readTranscripts(rows, { column: columns }), 'There is no option "column". Did you mean "columns"?'],
  [() => readTranscripts(rows, { tiers: "XX,YY" }), "`tiers`: "],
  [() => readTranscripts(rows, { tiers: { free: "XX", paid: "xx" } }), "`tiers`: Give two different words"],
  [() => readTranscripts(rows, null), "Give the options as one object"],
  [() => readTranscripts({ file: "rows.jsonl" }), "Give the path of a file, or an array"],
  [() => readInput(), "Give the path of a file, or an array"],
  [() => readInput(study(), { model_name: "m" }), 'Did you mean "modelName"?'],
  [() => readInput(study(), { samples: "3" }), "`samples`: "],
  [() => copyStudies("folder"), "Give the options as one object"],
  [() => copyStudies({}), "`out` is required"],
])("a mistyped argument or option is a UserError: %#", async (call, message) => {
  expect(await refusal(call())).toContain(message);
});

test("remedies are spelled as options", async () => {
  expect(await refusal(readTranscripts(rows))).toContain('name it with `columns: {"prompt":"NAME"}`');
  expect(await refusal(readTranscripts([{ prompt: "Hi", tier: "XX" }]))).toContain(
    '`tiers: {"free":"MONITORED","paid":"PRIVATE"}`',
  );
  expect(await refusal(readInput(study(), { system: "a.txt" }))).toContain("and `system` is for files");
});

test("what is not a list of transcripts is refused, and nothing is written", async () => {
  const folder = scratch();
  const good = { id: "a", messages: [user("Hi")] };
  for (const file of ["out.jsonl", "out.csv"].map((name) => join(folder, name))) {
    expect(await refusal(writeTranscripts(file, good))).toContain("Give an array of transcripts");
    for (const bad of [null, "Hi", { prompt: "Hi" }, { messages: [null] }, { messages: [user(7)] }]) {
      expect(await refusal(writeTranscripts(file, [good, bad]))).toContain(
        "transcripts[1]: not a transcript",
      );
    }
  }
  expect(await refusal(writeTranscripts([good], "out.jsonl"))).toContain("Give the path of a file");
  expect(readdirSync(folder)).toEqual([]);
});
