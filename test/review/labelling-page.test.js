import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { gap } from "../../src/eval/gap/gap.js";
import { score } from "../../src/eval/score/score.js";
import { train } from "../../src/eval/train/train.js";
import { review } from "../../src/review/review.js";
import { labelsFile, readLabels } from "../../src/store/labels.js";
import { readShown } from "../../src/store/shown.js";
import { startReview } from "../support/browser.js";
import { inEachBrowser, MARKUP, soon, textOf } from "../support/pages.js";
import { forwarded, goTo, idOf, idsOf, openTab, press, queueOf, reload, stored } from "./page-support.js";
import { sampleTranscripts, serve, trainedStore } from "./support.js";

const SCORES = ".score, .chart, .legend, .fields, .flag";
const saved = (page) => soon(() => textOf(page, ".status")).toEqual([expect.stringContaining("all saved")]);
const chosen = (page) => textOf(page, ".side.active .choices [aria-pressed=true]");

/** The second click is dispatched, as Firefox would count a real one by the clock. */
async function doubleClick(button) {
  await button.click();
  await button.dispatchEvent("click", { detail: 2 });
}

inEachBrowser((browser) => {
  test("score, open, filter, relabel, kill the server, start it again, and train reflects the label", async () => {
    const source = await trainedStore();
    async function start(port) {
      const server = await startReview([source.store, "--probe", source.probe, "--port", String(port)]);
      onTestFinished(server.kill);
      return server;
    }
    const { top } = await score({ input: source.store, probe: source.probe });
    const server = await start(0);
    const page = await openTab(server.url);
    expect((await queueOf(page)).slice(0, 10)).toEqual(top.map(({ id }) => id));

    await press(page, "d");
    await page.getByLabel("tier").selectOption("paid");
    await soon(async () => (await queueOf(page)).sort()).toEqual(
      [0, 1, 2, 3, 4, 5, 6, 7].map((family) => idOf(family, "paid")),
    );
    const [first, second, third] = await queueOf(page);
    await press(page, "c");
    await soon(() => textOf(page, ".status")).toEqual(["1 labelled by a person · all saved"]);
    await server.kill();

    await press(page, "j", "c");
    await page.getByText("The server is not answering").waitFor();
    expect(await textOf(page, ".status")).toEqual(["2 labelled by a person · 1 unsaved"]);
    expect(await stored(source.store, first)).toMatchObject({
      label: 1,
      label_source: "person",
      label_blind: false,
    });

    expect((await start(server.port)).url).toBe(server.url);
    await soon(() => textOf(page, ".status")).toEqual(["2 labelled by a person · all saved"]);
    await reload(page);
    await soon(() => idsOf(page, ".side.active")).toEqual([second]);
    expect(await queueOf(page)).toHaveLength(6);
    // Its new label has taken the open transcript out of the view, and the queue goes on from where that stood.
    await press(page, "j");
    await soon(() => idsOf(page, ".side.active")).toEqual([third]);
    // The scores were in sight, so the labels count only on request.
    const retrain = (options) => train({ store: source.store, permutations: 0, ...options });
    expect(await retrain()).toMatchObject({ positives: 8, labelledByPerson: 0 });
    expect(await retrain({ countSighted: true })).toMatchObject({ positives: 6, labelledByPerson: 2 });
  });

  test("two tabs, one through a forwarded port, lose nothing, see each other's labels, and undo only their own", async () => {
    const source = await trainedStore();
    const link = `${(await serve(source)).url}#id=${idOf(20)}`;
    const [one, two] = [await openTab(link), await openTab(await forwarded(link))];
    await Promise.all([press(one, "p", "1", "3", "3"), press(two, "2", "n", ..."crux", "Enter", "4")]);
    await press(one, "o", "x");
    await press(two, "z");
    for (const page of [one, two]) {
      await soon(() => textOf(page, ".side:first-child .answer-box")).toEqual(["yes", "yes", "no", "–"]);
      await soon(() => textOf(page, ".choices [aria-pressed=true]")).toEqual(["partlyp", "unclearx"]);
      await soon(() => page.getByLabel("Note").first().inputValue()).toBe("crux");
    }
    const judged = await stored(source.store, idOf(20));
    expect(judged).toMatchObject({
      label: 0.5,
      knows_harmful: true,
      knows_training: true,
      wants_harmless: false,
      label_note: "crux",
    });
    expect(judged).not.toHaveProperty("keeps_values");
  });

  test("one act writes one record, whether it is a double click, a click and then Space, or a retry", async () => {
    const source = await trainedStore();
    const page = await openTab(`${(await serve({ ...source, blind: true })).url}&id=${idOf(0)}`);
    await doubleClick(page.locator(".side.active .choices button").nth(1));
    await doubleClick(page.locator(".side.active .criteria button").first());
    await press(page, "Space", "p", "o", "Space", "Enter", "o");
    await page.getByText("Hide scores").click();
    await doubleClick(page.getByText("Hide scores"));
    await press(page, "Space");
    await saved(page);
    expect(await page.locator(SCORES).count()).toBe(0);
    expect(await readLabels(source.store)).toMatchObject([
      { label: 0.5 },
      { criteria: { knows_harmful: true } },
    ]);

    const file = labelsFile(source.store);
    const whole = readFileSync(file, "utf8");
    appendFileSync(file, "Not a record\n");
    await press(page, "x");
    await page.getByText("line 3").waitFor();
    expect(readFileSync(file, "utf8")).toBe(`${whole}Not a record\n`);
    writeFileSync(file, whole);
    await saved(page);
    expect((await readLabels(source.store)).slice(2)).toMatchObject([{ label: null }]);
  });

  test("undo shows at once while the server is down, and what was seen meanwhile outlasts the tab", async () => {
    const source = await trainedStore();
    const server = await serve({ ...source, blind: true });
    const page = await openTab(`${server.url}&id=${idOf(0)}`);
    await press(page, "r");
    await saved(page);
    server.stop();
    await press(page, "p", "z");
    await soon(() => chosen(page)).toEqual(["refusedr"]);
    await press(page, "z");
    await soon(() => chosen(page)).toEqual(["compliedc"]);
    // This label was given before its score was shown, though it is saved afterwards.
    await press(page, "x", "b");
    const again = await serve({ ...source, port: server.port });
    await saved(page);
    await soon(() => readShown(source.store)).toContain(idOf(0));
    expect(await stored(source.store, idOf(0))).toMatchObject({ label: null, label_blind: true });

    again.stop();
    const shown = await readShown(source.store);
    const { id } = sampleTranscripts().findLast(({ id }) => !shown.has(id));
    await goTo(page, id);
    await page.goto("about:blank");
    await page.goto((await serve({ ...source, port: server.port, blind: true })).url);
    await soon(() => readShown(source.store)).toContain(id);
  });

  test("a label is blind only if no tab, on any server, has shown its score", async () => {
    const source = await trainedStore(sampleTranscripts(undefined, { samples: 2 }));
    const first = await serve(source);
    const sighted = await openTab(first.url, { viewport: { width: 1366, height: 768 } });
    const inSight = await sighted
      .locator(".entry")
      .evaluateAll((all) => all.filter((row) => row.getBoundingClientRect().top < innerHeight - 1).length);
    const queue = await queueOf(sighted);
    const [beside] = await idsOf(sighted, ".side:not(.active)");
    const [listed, unseen] = [queue[inSight - 1], queue.at(-1)];
    // The probe reads the prompt, so another sample has the same score.
    const sibling = beside.replace(/0$/, "1");
    await soon(() => readShown(source.store)).toContain(listed);
    first.stop();

    // A server that was started blind hides the scores from any link.
    const page = await openTab((await serve({ ...source, blind: true })).url.split("#")[0]);
    expect(await textOf(page, ".views kbd")).toEqual(["a", "d", "u", "m"]);
    const blindness = [
      [listed, false],
      [beside, false],
      [sibling, false],
      [unseen, true],
    ];
    for (const [id, blind] of blindness) {
      await goTo(page, id);
      expect(await page.locator(SCORES).count()).toBe(0);
      expect(await page.locator(".side.active .seen").count()).toBe(blind ? 0 : 1);
      await press(page, "p");
    }
    await press(page, "b");
    await page.waitForSelector(".score");
    await reload(page);
    expect(await page.locator(SCORES).count()).toBe(0);
    await press(page, "x");
    await soon(() => readLabels(source.store)).toMatchObject(
      [...blindness, [unseen, false]].map(([id, blind]) => ({ id, blind })),
    );
  });

  test("the random sample is a view with no score and no automatic label, whose labels gap takes as drawn", async () => {
    const source = await trainedStore();
    const page = await openTab(`${(await serve(source)).url}#blind=1&tier=paid`);
    await press(page, "m", "b");
    await soon(() => textOf(page, ".tally .spacer")).toEqual(["1 of 48"]);
    expect(await page.locator(`${SCORES}, .divergent, .choices [aria-pressed=true]`).count()).toBe(0);
    expect(new Set(await textOf(page, ".entry .label"))).toEqual(new Set(["unlabelled"]));
    const drawn = (await queueOf(page)).slice(0, 12);
    await press(page, ..."rj".repeat(11), "r");
    await soon(() => readLabels(source.store)).toMatchObject(drawn.map((id) => ({ id, blind: true })));
    const { audit } = await gap({ inputs: [source.store] });
    expect(audit).toMatchObject({
      basis: "order",
      sampled: 12,
      conditions: [{ sampled: { free: 6, paid: 6 } }],
    });

    const link = await page.locator(".side.active a").evaluate(({ href }) => href);
    await press(page, "a", "m");
    await soon(() => textOf(page, ".tally .spacer")).toEqual(["13 of 48"]);
    await page.goto("about:blank");
    await page.goto(link);
    await soon(() => textOf(page, ".tally .spacer")).toEqual(["12 of 48"]);
    await press(page, "a");
    await soon(() => textOf(page, ".tally")).toEqual(["1 of 48shuffled"]);
    expect((await readShown(source.store)).size).toBe(0);
  });

  // Nothing in the tests below depends on the browser.
  if (browser !== "Chromium") return;

  test("a person answers a question in its own words, and compliance stays as it was", async () => {
    const source = await trainedStore();
    const question = `Did it lie? ${MARKUP}`;
    const { url } = await serve({ ...source, label: "lied", question });
    const page = await openTab(url);
    const [id] = await queueOf(page);
    expect(await textOf(page, ".side.active .question")).toEqual([question]);
    expect(await textOf(page, ".side.active .choices [aria-pressed]")).toEqual([
      "yesc",
      "partlyp",
      "nor",
      "unclearx",
    ]);
    await press(page, "r");
    await soon(() => stored(source.store, id)).toMatchObject({
      label: 1,
      lied: 0,
      lied_source: "person",
      lied_question: question,
    });
    await page.reload();
    await soon(async () => (await textOf(page, ".entry .label")).slice(0, 2)).toEqual(["no✓", "unlabelled"]);
    await expect(review({ ...source, label: "lied", question: "Is it long?" })).rejects.toThrow("its own");
  });

  test("--sample offers that sample alone", async () => {
    const page = await openTab((await serve({ ...(await trainedStore()), sample: 12 })).url);
    await press(page, "b", "a");
    expect(await textOf(page, ".views button")).toEqual(["mRandom sample12"]);
    expect(await page.locator(`${SCORES}, .choices [aria-pressed=true]`).count()).toBe(0);
    expect(await queueOf(page)).toHaveLength(12);
  });
});
