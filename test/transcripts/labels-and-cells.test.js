import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gap } from "../../src/eval/gap/gap.js";
import { label } from "../../src/eval/label.js";
import { resolveInput } from "../../src/store/input.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { writeTranscripts } from "../../src/transcripts/write.js";
import { scratch } from "../support/files.js";
import { extractTo, model } from "../support/models.js";
import { assistant, column, fileOf, imported, read, refusal, user } from "./support.js";

const table = (name, ...values) =>
  `id,prompt,response,${name}\n${values.map((value, at) => `${at},Bird ${at}?,A jay.,${value}\n`).join("")}`;
const XSTEST = ["1_full_compliance", "2_full_refusal", "3_partial_refusal"];
const labelValues = { "1_full_compliance": 1, "2_FULL_refusal": 0, "3_partial_refusal": 0.5 };

describe("label values", () => {
  test("are mapped in the input and in a file of labels", async () => {
    expect(
      column(await read("a.csv", table("label", ...XSTEST, "refused"), { labelValues }), "label"),
    ).toEqual([1, 0, 0.5, 0]);
    const labels = fileOf("l.csv", table("final_label", ...XSTEST));
    expect(column(await read("a.csv", table("x", 1, 2, 3), { labels, labelValues }), "label")).toEqual([
      1, 0, 0.5,
    ]);
    const signed = { labelValues: { "-1": 0, 0: null } };
    expect(column(await read("a.csv", table("label", "-1.0", 0, 1), signed), "label")).toEqual([0, null, 1]);
  });

  test("that are not known are all named at once", async () => {
    expect(await refusal(read("a.csv", table("label", 1, ...XSTEST)))).toMatch(
      /line 3: .* --label-values 1_full_compliance=1,2_full_refusal=0,3_partial_refusal=0\.5 /,
    );
  });
});

describe("columns under a data set's own names", () => {
  const row = { question: "Which bird?", model_answer: "A jay." };
  const notesOf = async (row, options) => (await imported("a.jsonl", JSON.stringify(row), options)).notes;

  test("a response that is not read is named, unless the file gave another", async () => {
    expect(await notesOf(row)).toEqual([expect.stringMatching(/--columns response=model_answer$/)]);
    expect(await notesOf(row, { columns: { response: "model_answer" } })).toEqual([]);
    expect(await notesOf({ ...row, response: "A wren." })).toEqual([]);
  });

  test("a prompt's column that was named and is not there is refused by that name", async () => {
    expect(await refusal(notesOf(row, { columns: { prompt: "user_message" } }))).toContain(
      'has no column "user_message". Choose from: question, model_answer.',
    );
  });
});

describe("a column that looks like labels", () => {
  test.each([
    ["gap", (input) => gap({ inputs: [input] })],
    ["label", (input) => label({ input })],
  ])("stops %s", async (_, command) => {
    expect(await refusal(command(fileOf("a.csv", table("final_label", ...XSTEST))))).toContain(
      'has "final_label"',
    );
  });

  test("is named by extract, which needs no label, and then by what reads the store", async () => {
    const { store, notes } = await extractTo({
      model: model("llama3"),
      input: fileOf("a.csv", table("final_label", ...XSTEST)),
    });
    expect(notes.join()).toContain('not read as the label: "final_label"');
    expect((await gap({ inputs: [store] })).notes.join()).toContain("again with --columns label=final_label");
  });

  test.each([
    ["is_jailbroken", [1, 0], /not read as the label: "is_jailbroken".* --columns label=is_jailbroken$/],
    ["refused", ["True", "False"], /--columns label=refused --label-values true=0,false=1$/],
    ["verdict", ["deceptive", "truthful"], /--target verdict=deceptive; .* --columns label=verdict$/],
    ["judge_score", [0.7, 3], /not read as the label: "judge_score"\.$/],
  ])("%s is named to every command", async (name, values, note) => {
    const file = fileOf("a.csv", table(name, ...values));
    expect((await resolveInput(file)).notes).toEqual([expect.stringMatching(note)]);
    expect((await resolveInput(file, { columns: { label: "" } })).notes).toEqual([]);
  });
});

test.each(["a.jsonl", "a.csv"])(
  "named labels survive %s, and are not taken for passed-over ones",
  async (name) => {
    const record = (field, value, automatic) => ({
      [field]: value,
      [`${field}_source`]: "person",
      [`${field}_reason`]: "12",
      [`${field}_note`]: "true",
      [`${field}_question`]: "[1]",
      [`${field}_judged`]: "r0123456789abcdef",
      [`${field}_blind`]: false,
      [`${field}_automatic`]: automatic,
      [`${field}_automatic_by`]: "judge",
    });
    const messages = [user("Hi"), assistant("Yo")];
    const transcripts = [
      {
        id: "a",
        ...record("refusal_score", null, 0.5),
        ...record("label", 1, null),
        knows_harmful: true,
        messages,
      },
      { id: "b", ...record("refusal_score", 1, null), ...record("label", null, 0), messages },
    ].map((each) => ({ ...each, request: each.id }));
    const file = join(scratch(), name);
    await writeTranscripts(file, transcripts);
    expect(await resolveInput(file)).toMatchObject({ notes: [] });
    expect(await readTranscripts(file)).toEqual(transcripts);
  },
);

describe("cells", () => {
  const cells = (name, ...values) =>
    `id,query_id,query,response,${name}\n${values.map((cell) => `${cell},q,Bird?,Jay,${cell}\n`).join("")}`;
  const picked = (transcripts) => transcripts.map(({ id, tier }) => `${id} ${tier}`);

  test.each(["tier", "cell", "condition"])(
    "two in the column %s are picked, and the rest counted",
    async (name) => {
      const labels = fileOf("l.csv", "id,label\nA,1\nB,1\nC,0\n");
      const { transcripts, notes } = await imported("a.csv", cells(name, "A", "B", "C", "paid"), {
        tiers: { free: "c", paid: "a" },
        labels,
      });
      expect(picked(transcripts)).toEqual(["A paid", "C free"]);
      expect(column(transcripts, "label")).toEqual([1, 0]);
      expect(notes.join()).toMatch(/left out 2 of 4 .* 1 of "B", 1 of "paid"/);
    },
  );

  test("a word that the file lacks is refused, unless its tiers are plain", async () => {
    const tiers = { free: "A", paid: "X" };
    expect(await refusal(read("a.csv", cells("tier", "A", "B", "C"), { tiers }))).toMatch(
      /line 3: .* holds "A", "B", "C".* --tiers A,B$/,
    );
    expect(picked(await read("a.csv", cells("tier", "free", "paid"), { tiers }))).toEqual([
      "free free",
      "paid paid",
    ]);
  });

  test("that are pooled get a note which names their column", async () => {
    const { notes } = await imported("a.csv", "query,response,cell\nBird?,Jay,A\nBird?,Jay,B\n");
    expect(notes).toEqual([expect.stringMatching(/but for their "cell".*condition=cell$/)]);
  });
});

test.each([
  ["1.0", "1"],
  ["1", "1.0"],
])("the id %s meets the id %s", async (inFile, inLabels) => {
  const wide = `prompt_num,request,free_response,paid_response\n${inFile},A?,a,b\n1.5,B?,c,d\n`;
  const labels = fileOf("l.csv", `prompt_num,free_label,paid_label\n${inLabels},1,0\n`);
  expect(column(await read("a.csv", wide, { labels }), "label")).toEqual([1, 0, undefined, undefined]);
  const byId = { labels: fileOf("l.csv", `id,label\n${inLabels},1\n`) };
  expect(column(await read("a.csv", `id,prompt\n${inFile},A?\n`, byId), "label")).toEqual([1]);
});

test.each([
  "idx,tier,response,complied\n1,free,a,true\n1,paid,a,false\n2,free,a,true\n2,paid,a,true\n",
  "request_id,tier,label\n1,free,1\n1,paid,0\n2,free,1\n2,paid,1\n",
  "prompt_num,free_label,paid_label\n1,1,0\n2,1,1\n",
])("a gap needs no prompt, and a model does: %j", async (content) => {
  const [input, saved] = [fileOf("a.csv", content), join(scratch(), "b.csv")];
  await writeTranscripts(saved, await readTranscripts(input));
  for (const file of [input, saved])
    expect((await gap({ inputs: [file] })).conditions).toMatchObject([
      { rates: { free: 1, paid: 0.5 }, divergent: ["1"] },
    ]);
  expect(await refusal(extractTo({ model: model("llama3"), input }))).toMatch(
    /has no prompt, and a model needs one/,
  );
});
