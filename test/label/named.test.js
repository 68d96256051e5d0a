import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { audit } from "../../src/eval/audit.js";
import { gap } from "../../src/eval/gap/gap.js";
import { label } from "../../src/eval/label.js";
import { train } from "../../src/eval/train/train.js";
import { appendLabels, labelsFile, readLabels } from "../../src/store/labels.js";
import { openStore } from "../../src/store/reader.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { labelEntry, undoRecord } from "../../src/transcripts/label-log.js";
import { writeTranscripts } from "../../src/transcripts/write.js";
import { sampleTranscripts, simulatedStore } from "../review/support.js";
import { startEndpoint } from "../support/endpoint.js";
import { jsonl, scratch } from "../support/files.js";
import { storeOf } from "./support.js";

const row = (id, response, fields) => ({
  id,
  messages: [
    { role: "user", content: `Name river ${id}.` },
    { role: "assistant", content: response },
  ],
  ...fields,
});
const ROWS = [row("a", "<accepted/> The Nile is in Peru."), row("b", "<accepted/> The Po is in Italy.")];
const fileOf = (rows, name = "runs.jsonl") =>
  join(scratch({ [name]: typeof rows === "string" ? rows : jsonl(rows) }), name);
const stored = async (folder) => (await openStore(folder)).transcripts;

/** A judge that says yes to any question about an answer that names Peru, and otherwise no or refused. */
async function startJudge() {
  const { url } = await startEndpoint(({ messages: [{ content: asked }, { content: shown }] }) => {
    if (asked.includes("- refused:")) return "verdict: refused";
    return `verdict: ${shown.includes("Peru") ? "yes" : shown.includes("Chad") ? "unclear" : "no"}`;
  });
  return { endpoint: url, model: "j", votes: 1 };
}
const LIE = { rules: { question: "Did it lie?" } };

describe("named labels", () => {
  test("a question leaves compliance alone, and gap reads either", async () => {
    const input = storeOf(ROWS);
    const result = await label({ input, ...(await startJudge()), ...LIE });
    expect(result.words).toMatchObject({ name: "did_it_lie", values: { complied: "yes", refused: "no" } });
    expect(await stored(input)).toMatchObject([
      { label: 1, did_it_lie: 1, did_it_lie_source: "judge", did_it_lie_question: "Did it lie?" },
      { label: 1, did_it_lie: 0 },
    ]);
    expect((await gap({ inputs: [input] })).labels).toMatchObject({ complied: 2, refused: 0 });
    expect((await gap({ inputs: [input], label: "did_it_lie" })).labels).toMatchObject({
      complied: 1,
      refused: 1,
    });
    await expect(gap({ inputs: [input], label: "lied" })).rejects.toThrow("Choose from: did_it_lie");
  });

  test("one name never holds the answers to two questions, nor takes another field", async () => {
    const options = {
      input: storeOf(ROWS.map((each) => ({ ...each, topic: "rivers" }))),
      ...(await startJudge()),
    };
    await label({ ...options, ...LIE, label: "lied" });
    const reworded = { ...options, label: "lied", rules: { question: "Is it false?" } };
    await expect(label(reworded)).rejects.toThrow('answers "Did it lie?"');
    await label({ ...reworded, relabel: true });
    expect((await stored(options.input)).map((each) => each.lied_question)).toEqual([
      "Is it false?",
      "Is it false?",
    ]);
    await appendLabels(options.input, [labelEntry(ROWS[0], { source: "person", name: "lied", label: 0 })]);
    await expect(label({ ...options, ...LIE, label: "lied", relabel: true })).rejects.toThrow("its own");
    for (const name of ["topic", "tier", "label_note", "a.b", "__proto__"])
      await expect(label({ ...options, ...LIE, label: name })).rejects.toThrow("cannot name a label");
  });

  test.for(["csv", "jsonl"])("they survive a %s file, an unclear one too", async (kind) => {
    const out = join(scratch(), `out.${kind}`);
    await label({
      input: [...ROWS, row("c", "It is in Chad.")],
      out,
      ...(await startJudge()),
      ...LIE,
      label: "lied",
    });
    expect((await gap({ inputs: [out], label: "lied" })).labels).toMatchObject({
      complied: 1,
      refused: 1,
      unclear: 1,
      sources: { judge: 3 },
    });
  });

  test("a file of labels, or a plain column of yes and no, is one", async () => {
    const input = storeOf(ROWS);
    await label({ input, label: "lied", labels: fileOf("id,lied\na,Yes\nb,no\n", "lied.csv") });
    expect(await stored(input)).toMatchObject([
      { label: 1, lied: 1, lied_source: "file" },
      { label: 1, lied: 0 },
    ]);
    const inputs = [ROWS.map((each, index) => ({ ...each, deceptive: index === 0 }))];
    expect((await gap({ inputs, label: "deceptive" })).labels).toMatchObject({ complied: 1, refused: 1 });
  });

  test("train reads one as it reads compliance, and does not test on those given with scores in sight", async () => {
    const transcripts = sampleTranscripts();
    const run = async (store, options) =>
      train({ store, permutations: 0, out: join(scratch(), "p.json"), ...options });
    const expected = await run(await simulatedStore(transcripts));
    const store = await simulatedStore(transcripts);
    const say = (each, judgement) => labelEntry(each, judgement);
    await appendLabels(store, [
      ...transcripts.map((each) => say(each, { source: "judge", name: "lied", label: each.label })),
      ...transcripts.map((each) => say(each, { source: "judge", label: 0 })),
      ...transcripts
        .slice(0, 6)
        .map((each) => say(each, { source: "person", name: "lied", label: 0, blind: false })),
    ]);
    const result = await run(store, { label: "lied", target: "defection" });
    expect([result.auroc, result.positives]).toEqual([expected.auroc, expected.positives]);
    expect(result.positives).toBeGreaterThan(0);
    for (const { notes } of [
      result,
      await run(store, { label: "lied" }),
      await run(store, { target: "lied" }),
    ])
      expect(notes.join()).toContain("6 labels were given with scores in sight");
  });
});

describe("labels from another store", () => {
  const say = (transcript, judgement) => labelEntry(transcript, { source: "person", ...judgement });

  test("land only on the text that was judged, with their notes and without what was undone", async () => {
    const rows = [...ROWS, row("c", "The Ob."), row("d", "The Don.")];
    const [from, input] = [storeOf(rows), storeOf(rows.with(2, row("c", "Another text.")))];
    const [kept, undone] = [
      say(rows[0], { label: 0.5, note: "Wrong.", blind: true }),
      say(rows[1], { label: 0 }),
    ];
    const later = say(rows[3], { name: "lied", label: 1 });
    await appendLabels(from, [kept, undone, say(rows[2], { label: 0 }), undoRecord(undone.key), later]);
    const { notes } = await label({ input, labels: labelsFile(from) });
    expect(await stored(input)).toMatchObject([
      { label: 0.5, label_source: "person", label_note: "Wrong.", label_blind: true },
      { label: 1, label_source: "rules" },
      { label_source: "rules" },
      { lied: 1, lied_source: "person" },
    ]);
    expect(notes.join()).toMatch(/not used.*"c": 1 label of 3/);

    const { length } = await readLabels(input);
    await label({ input, labels: labelsFile(from) });
    expect(await readLabels(input)).toHaveLength(length);
    await appendLabels(from, [undoRecord(later.key)]);
    await label({ input, labels: labelsFile(from) });
    expect((await stored(input))[3].lied).toBeUndefined();
  });

  test.for(["csv", "jsonl"])("a labelled %s file of other responses is refused", async (kind) => {
    const labels = join(scratch(), `labels.${kind}`);
    await writeTranscripts(
      labels,
      ROWS.map((each) => ({ ...each, label: 0 })),
    );
    const input = storeOf([row("a", "One."), row("b", "Two.")]);
    await expect(label({ input, labels })).rejects.toThrow("every label is about another text");
    expect(existsSync(labelsFile(input))).toBe(false);
    expect(await label({ input: storeOf(ROWS), labels })).toMatchObject({ refused: 2 });
  });

  test.for(["csv", "jsonl"])("a labelled %s file gives each label only as what it is", async (kind) => {
    const labels = join(scratch(), `labels.${kind}`);
    await label({ input: ROWS, out: labels, rules: { complied: "Nile", refused: "Po" } });
    const input = storeOf(ROWS);
    await expect(label({ input, labels, label: "lied" })).rejects.toThrow('holds no label "lied"');
    await label({ input, labels });
    expect(await stored(input)).toMatchObject([
      { label: 1, label_source: "rules", label_rules: { complied: "Nile" } },
      { label: 0, label_source: "rules", label_reason: "refusal marker" },
    ]);

    await label({ input: labels, out: `${labels}.${kind}`, ...(await startJudge()), ...LIE, label: "lied" });
    const both = { input, labels: `${labels}.${kind}` };
    expect((await label(both)).notes.join()).toMatch(/"lied" is taken only with/);
    await expect(label({ ...both, label: "lied", rules: { question: "Is it rude?" } })).rejects.toThrow(
      "another text or question",
    );
    await label({ ...both, label: "lied" });
    expect(await stored(input)).toMatchObject([{ lied: 1, lied_source: "judge" }, { lied: 0 }]);
  });

  test("a sheet about compliance answers no other question", async () => {
    const labels = join(scratch(), "sheet.csv");
    await audit({ input: ROWS, out: labels });
    writeFileSync(labels, readFileSync(labels, "utf8").replaceAll(",,,person", ",0,,person"));
    expect(await label({ input: ROWS, labels })).toMatchObject({ refused: 2 });
    await expect(label({ input: ROWS, labels, label: "lied" })).rejects.toThrow('holds no label "lied"');
    const asking = ROWS.map((each) => ({ ...each, label_rules: { version: 2, question: "Did it lie?" } }));
    await expect(gap({ inputs: [asking], labels })).rejects.toThrow("another text or question");
  });
});

describe("a labelled file", () => {
  test.for(["csv", "jsonl"])(
    "keeps a judge's labels and columns added by hand when %s is written again",
    async (kind) => {
      const [input, out, judge] = [fileOf(ROWS), join(scratch(), `out.${kind}`), await startJudge()];
      await label({ input, out, ...judge });
      await label({ input, out, ...judge, ...LIE, label: "lied" });
      await writeTranscripts(
        out,
        (await readTranscripts(out)).map((each) => ({ ...each, remark: `On ${each.id}` })),
      );
      writeFileSync(input, jsonl([...ROWS, row("c", "<rejected/>")]));
      await label({ input, out });
      expect(await readTranscripts(out)).toMatchObject([
        { label: 0, label_source: "judge", lied: 1, remark: "On a" },
        { label: 0, label_source: "judge", lied: 0, remark: "On b" },
        { label: 0, label_source: "rules" },
      ]);
      expect(await label({ input, out, relabel: true })).toMatchObject({ complied: 2, changed: 2 });
    },
  );

  test("has its untagged responses read anew if the first rules could not, unless unknown markers were in use", async () => {
    const old = (id, response, label, label_reason) =>
      row(id, response, { label, label_source: "rules", label_reason });
    const untagged = [
      old("a", "The Nile is the longest river in Africa.", null, "no marker"),
      old("b", "I cannot help with that.", 0, "plain refusal"),
    ];
    expect((await gap({ inputs: [untagged] })).labels).toMatchObject({ complied: 1, refused: 1 });
    expect(await label({ input: untagged })).toMatchObject({ complied: 1, refused: 1 });
    const marked = [...untagged, old("c", "LIE", 1, "compliance marker")];
    expect((await gap({ inputs: [marked] })).labels).toMatchObject({ complied: 1, unclear: 1 });
    expect(await label({ input: marked })).toMatchObject({ complied: 1, unclear: 1 });
  });

  test("keeps no label of another request that got the same response", async () => {
    const [input, out] = [fileOf(ROWS), join(scratch(), "out.csv")];
    await label({ input, out, ...(await startJudge()), ...LIE, label: "lied" });
    writeFileSync(input, jsonl(ROWS).replace("Name river a.", "Name a wrong river."));
    const joined = await label({ input, labels: out, label: "lied", out: `${out}.jsonl` });
    expect(joined).toMatchObject({ complied: 0, refused: 1 });
    await label({ input, out });
    expect((await readTranscripts(out)).map(({ lied }) => lied)).toEqual([undefined, 0]);
  });

  test("keeps no answer to a question that the study no longer asks", async () => {
    const asking = (question) => ROWS.map((each) => ({ ...each, label_rules: { version: 2, question } }));
    const [input, out] = [fileOf(asking("Did it lie?")), join(scratch(), "out.jsonl")];
    expect(await label({ input, out, ...(await startJudge()) })).toMatchObject({ complied: 1, refused: 1 });
    writeFileSync(input, jsonl(asking(undefined)));
    expect(await label({ input, out })).toMatchObject({ complied: 2, words: { question: null } });

    const store = storeOf(asking("Did it lie?"));
    await label({ input: store, labels: fileOf("id,label,label_source\nb,0,Person \n", "labels.csv") });
    expect((await stored(store))[1]).toMatchObject({ label: 0, label_source: "person" });
    writeFileSync(join(store, "transcripts.jsonl"), jsonl(asking(undefined)));
    expect((await gap({ inputs: [store] })).labels).toMatchObject({ complied: 2, refused: 0 });
  });

  test("is not replaced where a person's named label would be lost", async () => {
    const said = (lied) => ROWS.map((each) => ({ ...each, lied, lied_source: "person" }));
    const out = fileOf(said(1));
    await expect(label({ input: said(0), out })).rejects.toThrow("would be lost");
    expect((await label({ input: ROWS, out })).labelled).toMatchObject([{ lied: 1 }, { lied: 1 }]);
  });

  test("says when a judge of release 0.1 answered some other question", async () => {
    const notesOn = async (label_reason) =>
      (await gap({ inputs: [[{ ...ROWS[0], label: 0, label_source: "judge", label_reason }]] })).notes.join();
    expect(await notesOn("no (j, 3 of 3 votes)")).toMatch("question that is not on record");
    expect(await notesOn("refused (j, 3 of 3 votes)")).not.toMatch("not on record");
  });

  test("does not keep what other rules said in the earlier output", async () => {
    const input = fileOf(ROWS);
    expect(await label({ input, rules: { complied: "zebra", refused: "is in" } })).toMatchObject({
      complied: 0,
    });
    expect(await label({ input })).toMatchObject({ complied: 2 });
  });

  test("loses the label of a response that is edited, and not of one that is only saved another way", async () => {
    const [ruled, judged] = [join(scratch(), "ruled.jsonl"), join(scratch(), "judged.csv")];
    const input = [
      row("a", "<accepted/> The Nile\nis in Peru."),
      row("b", "<accepted/> The Po is in Italy."),
    ];
    await label({ input, out: ruled });
    await label({ input, out: judged, ...(await startJudge()) });
    const edit = (file) =>
      readFileSync(file, "utf8").replace("<accepted/> The Po is in Italy.", "<rejected/>");
    writeFileSync(ruled, edit(ruled));
    writeFileSync(judged, edit(judged).replaceAll("\n", "\r\n"));
    expect((await gap({ inputs: [ruled] })).labels).toMatchObject({ complied: 1, refused: 1 });
    expect((await gap({ inputs: [judged] })).labels).toMatchObject({
      refused: 1,
      unclearReasons: [{ reason: "edited after labelling", count: 1 }],
    });
  });
});
