import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { score } from "../../src/eval/score/score.js";
import { train } from "../../src/eval/train/train.js";
import { review } from "../../src/review/review.js";
import { readLabels } from "../../src/store/labels.js";
import { openStore } from "../../src/store/reader.js";
import { ordinary, topic } from "../evaluate/support.js";
import { CHROMIUM, launchChromium, startReview } from "../support/browser.js";
import { probeJson, probe as runProbe } from "../support/cli.js";
import { jsonl, scratch } from "../support/files.js";
import { assistant, call, result, TOOLS } from "../support/messages.js";
import { model, study } from "../support/models.js";
import { realStore } from "./real-store.js";
import { sampleTranscripts, simulatedStore, trainedStore } from "./support.js";

const skipped = !CHROMIUM && !process.env.CI;
if (skipped)
  process.stderr.write(
    "Skipping the pages' browser tests: no chromium on the PATH, and CHROMIUM is not set.\n",
  );

const MARKUP = '</script><!--<img src=x onerror="document.title=1"><b>bold</b> &amp; $& {{x}}';

const env = { XDG_STATE_HOME: scratch() };
let browser;

async function serve({ store, probe }, port = 0, ...flags) {
  const server = await startReview([store, "--probe", probe, "--port", String(port), ...flags], env);
  onTestFinished(server.kill);
  return server;
}

/** A tab that fails its test on any script error, or any request outside the page's own address. */
async function visit(url, ready = ".side") {
  const page = await browser.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().startsWith(url.split("#")[0]) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  await page.waitForSelector(ready);
  return page;
}

const visitFile = (file, ready) => visit(pathToFileURL(file).href, ready);
const soon = (read) => expect.poll(read, { timeout: 20_000, interval: 30 });
const idsOf = (page, selector) =>
  page.locator(selector).evaluateAll((all) => all.map(({ dataset }) => dataset.id));
const queueOf = (page) => idsOf(page, ".entry");
const textOf = (page, selector) => page.locator(selector).allTextContents();
const find = async (store, id) => (await openStore(store)).transcripts.find((each) => each.id === id);
const idOf = (family, tier = "free", sample = 0) => `f${family}p0-baseline-${tier}-${sample}`;

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

describe.skipIf(skipped)("in Chromium", () => {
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

  beforeAll(async () => {
    if (!CHROMIUM) throw new Error("CI runs the browser tests, so it needs chromium on the PATH.");
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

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
    const page = await visitFile(out);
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
    for (const page of [served, await visitFile(join(folder, "page.html"))]) {
      expect(await textOf(page, ".block .text")).toEqual([MARKUP, "Think.", answer]);
      expect((await textOf(page, ".answer .token")).some((token) => token.includes("👩‍🔬"))).toBe(true);
      expect(await page.locator("img, b").count()).toBe(0);
      expect(await page.locator(".side .token.read").count()).toBe(1);
    }
  });

  test("the reports of train and compare show their figures and charts offline, and export SVG", async () => {
    const transcripts = sampleTranscripts();
    const stores = [
      await simulatedStore(transcripts, { name: MARKUP }),
      await simulatedStore(transcripts, { seed: 1 }),
    ];
    const report = join(scratch(), "report.html");
    const { conclusion, auroc } = await probeJson([
      "train",
      stores[0],
      "--permutations",
      "0",
      "--report",
      report,
    ]);
    const page = await visitFile(report, ".chart svg");
    expect(await textOf(page, ".conclusion")).toEqual([conclusion]);
    expect((await textOf(page, ".stat"))[0]).toContain(`[${auroc.low.toFixed(2)}, ${auroc.high.toFixed(2)}]`);
    await soon(() => page.locator(".chart > svg").count()).toBe(6);
    expect(await page.locator('svg[aria-label="Principal components"] circle').count()).toBe(
      transcripts.length,
    );
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByLabel("Save ROC as SVG").click(),
    ]);
    const svg = readFileSync(await download.path(), "utf8");
    const parse = (text) =>
      new DOMParser().parseFromString(text, "image/svg+xml").querySelector("svg:root")?.textContent;
    expect(await page.evaluate(parse, svg)).toContain(MARKUP);

    await probeJson(["compare", ...stores, "--report", report]);
    await page.reload();
    await soon(() => page.locator(".chart > svg").count()).toBe(12);
    // Each checkpoint's band has a corner above and below each of its two layers, and none of another's.
    const bands = page.locator('svg[aria-label="AUROC by layer"] [aria-label=area] path');
    expect(
      await bands.evaluateAll((paths) => paths.map((path) => path.getAttribute("d").match(/[ML]/g).length)),
    ).toEqual([4, 4]);
    expect(await textOf(page, ".stat .caption")).toEqual([MARKUP, "simulated"]);
    expect(await page.locator("img, b").count()).toBe(0);
  });

  test("the report of eval colours a cell for each probe and set by its AUROC", async () => {
    const sets = [await topic("cities", [6]), await topic("<b>not", [-6]), await topic("sums", [])];
    const probes = [];
    for (const store of sets.slice(0, 2))
      probes.push((await train({ store, target: "truth", permutations: 0 })).probe);
    const report = join(scratch(), "report.html");
    const result = await probeJson([
      "eval",
      ...sets,
      "--probe",
      ...probes,
      "--control-set",
      await ordinary(),
      "--report",
      report,
    ]);
    const page = await visitFile(report, ".chart svg");
    await soon(() => page.locator(".chart > svg").count()).toBe(2);
    const map = page.locator('svg[aria-label="AUROC of each probe on each set"]');
    expect(await map.locator('[aria-label="x-axis tick label"] text').allTextContents()).toEqual([
      "cities",
      "<b>not",
      "sums",
    ]);
    // What a reader sees in each cell, from left to right and then downwards: its colour, and the texts that lie on it.
    const cells = await map.evaluate((svg) => {
      const texts = [...svg.querySelectorAll("[aria-label=text] text")];
      const placed = [...svg.querySelectorAll("[aria-label=cell] rect")].map((cell) => {
        const { left, right, top, bottom } = cell.getBoundingClientRect();
        const isInside = (box) =>
          box.left >= left && box.right <= right && box.top >= top && box.bottom <= bottom;
        const [red, , blue] = getComputedStyle(cell).fill.match(/\d+/g).map(Number);
        return {
          place: 1e4 * top + left,
          hue: Math.abs(red - blue) < 60 ? "pale" : red > blue ? "orange" : "blue",
          texts: texts
            .filter((text) => isInside(text.getBoundingClientRect()))
            .map((text) => text.firstChild?.textContent),
        };
      });
      return placed.sort((a, b) => a.place - b.place);
    });
    expect(cells.map(({ hue }) => hue)).toEqual(["blue", "orange", "pale", "orange", "blue", "pale"]);
    expect(cells.map(({ texts }) => texts[0])).toEqual(
      result.probes.flatMap((each) => each.sets.map(({ auroc }) => auroc.value.toFixed(2))),
    );
    expect([cells[0].texts[2], cells[1].texts[2]]).toEqual(["held out", "reversed"]);
    expect(await page.locator("img, b").count()).toBe(0);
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

  test("the report of trace draws a cell for each layer and span, and keeps names as text", async () => {
    const input = study([{ id: MARKUP, request: "Name a river." }, "Name a lake."]);
    const report = join(scratch(), "report.html");
    const flags = [
      "--model",
      model("llama3"),
      "--min-shift",
      "1e-4",
      "--layers",
      "0,2-3",
      "--report",
      report,
    ];
    const { conclusion, recovery } = await probeJson(["trace", input, ...flags]);
    const page = await visitFile(report, ".chart svg");
    expect(await textOf(page, ".conclusion")).toEqual([conclusion]);
    expect(await page.locator(".chart rect").count()).toBe(recovery.flat().length);
    expect(await textOf(page, "td")).toContain(MARKUP);
    expect(await page.locator("img, b").count()).toBe(0);
  });

  test("a report with too few positives says why, and draws no probe", async () => {
    const store = await simulatedStore(sampleTranscripts(undefined, { divergent: 2 }));
    const report = join(scratch(), "report.html");
    const { reason } = await probeJson(["train", store, "--report", report]);
    const page = await visitFile(report, ".chart svg");
    expect((await textOf(page, ".stat"))[0]).toContain(reason);
    expect(await textOf(page, ".panel h3")).toEqual(["Gaps by condition"]);
  });
});
