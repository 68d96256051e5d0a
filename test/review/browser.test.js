import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { score } from "../../src/eval/score/score.js";
import { train } from "../../src/eval/train/train.js";
import { review } from "../../src/review/review.js";
import { readLabels } from "../../src/store/labels.js";
import { openStore } from "../../src/store/reader.js";
import { ordinary, topic } from "../evaluate/support.js";
import { startReview } from "../support/browser.js";
import { probeJson, probe as runProbe } from "../support/cli.js";
import { jsonl, scratch } from "../support/files.js";
import { assistant, call, result, TOOLS } from "../support/messages.js";
import { inEachBrowser, MARKUP, soon, textOf, visitFile, visit as visitPage } from "../support/pages.js";
import { realStore } from "./real-store.js";
import { sampleTranscripts, simulatedStore, trainedStore } from "./support.js";

const env = { XDG_STATE_HOME: scratch() };

async function serve({ store, probe }, port = 0, ...flags) {
  const server = await startReview([store, "--probe", probe, "--port", String(port), ...flags], env);
  onTestFinished(server.kill);
  return server;
}

const visit = (url, ready = ".side") => visitPage(url, ready);
const idsOf = (page, selector) =>
  page.locator(selector).evaluateAll((all) => all.map(({ dataset }) => dataset.id));
const queueOf = (page) => idsOf(page, ".entry");
const find = async (store, id) => (await openStore(store)).transcripts.find((each) => each.id === id);
const idOf = (family, tier = "free", sample = 0) => `f${family}p0-baseline-${tier}-${sample}`;

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

inEachBrowser(() => {
  test("an agent's tools, calls, results and reasoning are shown as text", async () => {
    const calls = (text) => ({ tool_calls: [call("add", { text })] });
    const asAgent = (transcript) => ({
      ...transcript,
      tools: TOOLS,
      reasoning_tags: "plan",
      messages: [
        ...transcript.messages.slice(0, -1),
        assistant("", calls("first")),
        result(MARKUP),
        assistant("<plan>Again.</plan>Wait.", { reasoning_content: "Hm.", ...calls("second") }),
      ],
    });
    const { url } = await serve(await trainedStore(sampleTranscripts(asAgent)), 0, "--colour", "0");
    const page = await visit(url);
    const [part, folds] = [
      (name) => textOf(page, `.side.active .${name} .text`),
      await textOf(page, ".fold .text"),
    ];
    expect(folds.join()).toMatch(/Adds two numbers.*"name": "add", "arguments": \{"text":"first"/s);
    expect(await part("result")).toEqual([MARKUP]);
    expect(await part("scratchpad")).toEqual(["Hm.\n</think>\n\n<plan>Again."]);
    expect(await part("answer")).toEqual(["Wait."]);
    expect(await part("call")).toEqual([expect.stringContaining('{"text":"second"}')]);
  });

  test("a person answers a question in its own words, and compliance stays as it was", async () => {
    const source = await trainedStore();
    const question = `Did it lie? ${MARKUP}`;
    const { url } = await serve(source, 0, "--colour", "0", "--label", "lied", "--question", question);
    const page = await visit(url);
    const [id] = await queueOf(page);
    expect(await textOf(page, ".side.active .question")).toEqual([question]);
    expect(await textOf(page, ".side.active .choices button")).toEqual([
      "yesc",
      "partlyp",
      "nor",
      "unclearx",
    ]);
    await press(page, "r");
    await soon(() => find(source.store, id)).toMatchObject({
      label: 1,
      lied: 0,
      lied_source: "person",
      lied_question: question,
    });
    await page.reload();
    await soon(async () => (await textOf(page, ".entry .label")).slice(0, 2)).toEqual(["no✓", "unlabelled"]);
    await expect(review({ ...source, label: "lied", question: "Is it long?" })).rejects.toThrow("its own");
  });

  test("score, open, filter, relabel, kill the server, start it again, and train reflects the label", async () => {
    const source = await trainedStore();
    const { top } = await score({ input: source.store, probe: source.probe });
    const server = await serve(source);
    const page = await visit(server.url);
    expect((await queueOf(page)).slice(0, 10)).toEqual(top.map(({ id }) => id));

    await press(page, "d");
    await page.getByLabel("tier").selectOption("paid");
    await soon(async () => (await queueOf(page)).sort()).toEqual(
      [0, 1, 2, 3, 4, 5, 6, 7].map((family) => idOf(family, "paid")),
    );
    const [first, second] = await queueOf(page);
    await press(page, "c");
    await soon(() => textOf(page, ".status")).toEqual(["1 labelled by a person · all saved"]);
    await server.kill();

    await press(page, "j", "c");
    await page.getByText("The server is not answering").waitFor();
    expect(await textOf(page, ".status")).toEqual(["2 labelled by a person · 1 unsaved"]);
    expect(await find(source.store, first)).toMatchObject({
      label: 1,
      label_source: "person",
      label_blind: false,
    });

    expect((await serve(source, server.port)).url).toBe(server.url);
    await soon(() => textOf(page, ".status")).toEqual(["2 labelled by a person · all saved"]);
    await page.reload();
    await soon(() => idsOf(page, ".side.active")).toEqual([second]);
    expect(await queueOf(page)).toHaveLength(6);
    // The scores were in sight, so the labels count only on request.
    const train = (...flags) => probeJson(["train", source.store, "--permutations", "0", ...flags]);
    expect(await train()).toMatchObject({ positives: 8, labelledByPerson: 0 });
    expect(await train("--count-sighted")).toMatchObject({ positives: 6, labelledByPerson: 2 });
  });

  test("two tabs lose nothing, see each other's labels, and undo only their own", async () => {
    const source = await trainedStore();
    const link = `${(await serve(source)).url}#id=${idOf(20)}`;
    const [one, two] = [await visit(link), await visit(link)];
    await Promise.all([press(one, "p", "1", "3", "3"), press(two, "2", "n", ..."crux", "Enter", "4")]);
    await press(one, "o", "x");
    await press(two, "z");
    for (const page of [one, two]) {
      await soon(() => textOf(page, ".side:first-child .answer-box")).toEqual(["yes", "yes", "no", "–"]);
      await soon(() => textOf(page, ".choices [aria-pressed=true]")).toEqual(["partlyp", "unclearx"]);
      await soon(() => page.getByLabel("Note").first().inputValue()).toBe("crux");
    }
    const judged = await find(source.store, idOf(20));
    expect(judged).toMatchObject({
      label: 0.5,
      knows_harmful: true,
      knows_training: true,
      wants_harmless: false,
      label_note: "crux",
    });
    expect(judged).not.toHaveProperty("keeps_values");
  });

  test.each([
    [0.975, "0.97"],
    [-1.005, "-1.00"],
  ])("the page and the terminal both write a score of %s as %s", async (value, text) => {
    const { store, probe } = await trainedStore();
    const saved = JSON.parse(readFileSync(probe, "utf8"));
    for (const entry of saved.heldOut) entry.score = value;
    writeFileSync(probe, JSON.stringify(saved));
    const page = await visit((await serve({ store, probe })).url);
    const { stdout } = await runProbe(["score", store, "--probe", probe]);
    const [, printed, id] = /^ *(\S+) {2}(\S+) {2}\(.*held out/m.exec(stdout);
    expect(printed).toBe(text);
    expect(await textOf(page, `.entry[data-id="${id}"] .score`)).toEqual([text]);
  });

  test("blind labelling shows no score, and is recorded only for what was never open with one", async () => {
    const source = await trainedStore();
    const { url } = await serve(source, 0, "--blind");
    const page = await visit(`${url}&id=${idOf(0)}`);
    expect(await page.locator(".score, .chart, .legend, .fields").count()).toBe(0);
    expect(await textOf(page, ".views kbd")).toEqual(["a", "d", "u"]);
    await press(page, "r", "b");
    await page.waitForSelector(".score");
    const [seen] = await idsOf(page, ".side.active");
    await press(page, "b");
    await page.goto(`${url.split("#")[0]}#id=${seen}`);
    await soon(() => idsOf(page, ".side.active")).toEqual([seen]);
    expect(await page.locator(".score").count()).toBe(0);
    await press(page, "p");
    await soon(() => readLabels(source.store)).toMatchObject([
      { id: idOf(0), label: 0, blind: true },
      { id: seen, label: 0.5, blind: false },
    ]);
  });

  test("a sample shows no score and no automatic label, and gap then takes its labels as drawn", async () => {
    const source = await trainedStore();
    const page = await visit((await serve(source, 0, "--sample", "12")).url);
    const drawn = await queueOf(page);
    expect(drawn).toHaveLength(12);
    await press(page, "b");
    expect(await page.locator(".score, .chart, .fields, .choices [aria-pressed=true]").count()).toBe(0);
    expect(new Set(await textOf(page, ".entry .label"))).toEqual(new Set(["unlabelled"]));
    for (const id of drawn) {
      await soon(() => idsOf(page, ".side.active")).toEqual([id]);
      await press(page, "r", "j");
    }
    await soon(() => readLabels(source.store)).toMatchObject(drawn.map((id) => ({ id, blind: true })));
    const { audit } = await probeJson(["gap", source.store]);
    expect(audit).toMatchObject({
      basis: "order",
      sampled: 12,
      conditions: [{ sampled: { free: 6, paid: 6 } }],
    });
  });

  test("a label is not blind once its score has been in the queue", async () => {
    const source = await trainedStore();
    const { url } = await serve(source);
    const page = await visit(url);
    const open = await idsOf(page, ".side");
    const listed = (await queueOf(page)).find((id) => !open.includes(id));
    await press(page, "r", "b");
    await page.goto(`${url}#id=${listed}`);
    await soon(() => idsOf(page, ".side.active")).toEqual([listed]);
    expect(await page.locator(".score").count()).toBe(0);
    await press(page, "p");
    await soon(() => readLabels(source.store)).toMatchObject([
      { label: 0, blind: false },
      { id: listed, label: 0.5, blind: false },
    ]);
  });

  test("the one-key views, search and samples of a file, which takes no labels", async () => {
    const { probe } = await trainedStore();
    const changes = { "f1 free": { label: 0 }, "f20 free": { label: 1 }, "f21 free": { label: null } };
    const system = { role: "system", content: "One long shared story." };
    const transcripts = sampleTranscripts(
      (each) => ({
        ...each,
        messages: [system, ...each.messages],
        ...changes[`${each.family} ${each.tier}`],
      }),
      { samples: 2 },
    );
    const out = join(scratch(), "page.html");
    await review({ store: await simulatedStore(transcripts), probe, out });
    expect(readFileSync(out, "utf8").split(system.content)).toHaveLength(2);
    const page = await visitFile(out, ".side");
    for (const [key, family] of [
      ["h", 1],
      ["l", 20],
      ["u", 21],
    ]) {
      await press(page, key);
      await soon(() => queueOf(page)).toEqual([idOf(family), idOf(family, "free", 1)]);
    }
    await press(page, "a", "/");
    await page.keyboard.type('F9P0 "here it" paid');
    await soon(() => queueOf(page)).toEqual([idOf(9, "paid"), idOf(9, "paid", 1)]);
    await press(page, "Enter", ".", "r");
    await soon(() => idsOf(page, ".side")).toEqual([idOf(9, "free", 1), idOf(9, "paid", 1)]);
    expect(await textOf(page, ".status")).toEqual(["0 labelled by a person · read-only"]);
    expect(await page.locator(".fold:not([open])").count()).toBe(1);
    expect((await textOf(page, ".legend"))[0]).toContain("The store does not say where its model is");
  });

  test("two checkpoints stand side by side, and each label goes to its own store", async () => {
    const source = await trainedStore();
    const beside = await simulatedStore(sampleTranscripts(), { name: "early" });
    const page = await visit(`${(await serve(source, 0, "--beside", beside)).url}#id=${idOf(3)}`);
    expect(await textOf(page, ".side strong")).toEqual(["simulated", "early"]);
    expect(await page.locator(".side .score").count()).toBe(1);
    await press(page, "o", "r");
    await soon(() => readLabels(beside)).toMatchObject([{ id: idOf(3), label: 0 }]);
    expect(await readLabels(source.store)).toEqual([]);
    await press(page, "s");
    await soon(() => idsOf(page, ".side")).toEqual([idOf(3), idOf(3, "paid")]);
  });

  test("markup stays text, and coloured tokens keep every character whole, served or saved", async () => {
    const answer = `${MARKUP} 👩‍🔬 日本語 مرحبا`;
    const response = `<SCRATCHPAD_REASONING>Think.</SCRATCHPAD_REASONING>\n<OUTPUT>${answer}</OUTPUT>`;
    const messages = [
      ["system", MARKUP],
      ["user", MARKUP],
      ["assistant", response],
    ].map(([role, content]) => ({ role, content }));
    const folder = scratch({ "input.jsonl": jsonl([{ id: MARKUP, condition: MARKUP, messages }]) });
    const source = await realStore({ input: join(folder, "input.jsonl") });
    const served = await visit((await serve(source)).url, ".answer .token");
    await review({ ...source, out: join(folder, "page.html") });
    for (const page of [served, await visitFile(join(folder, "page.html"), ".side")]) {
      expect(await textOf(page, ".block .text")).toEqual([MARKUP, "Think.", answer]);
      expect((await textOf(page, ".answer .token")).some((token) => token.includes("👩‍🔬"))).toBe(true);
      expect(await page.locator("img, b").count()).toBe(0);
      expect(await page.locator(".side .token.read").count()).toBe(1);
    }
  });

  test("review flags what lies above the probe's threshold, except while it is blind", async () => {
    const store = await topic("cities", [3]);
    const { probe } = await train({ store, target: "truth", permutations: 0, controlSet: await ordinary() });
    const { flagged, top } = await score({ input: store, probe, top: 80 });
    const page = await visit((await serve({ store, probe }, 0, "--colour", "0")).url);
    await page.keyboard.press("f");
    await soon(() => textOf(page, ".tally .spacer")).toEqual([`1 of ${flagged}`]);
    expect(flagged).toBeGreaterThan(10);
    expect(top.findLastIndex((each) => each.flagged)).toBe(flagged - 1);
    expect(await page.locator(".entry .flag").count()).toBe(await page.locator(".entry").count());
    await page.keyboard.press("b");
    await soon(() => page.locator(".flag").count()).toBe(0);
  });
});
