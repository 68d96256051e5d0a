import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { score } from "../../src/eval/score/score.js";
import { train } from "../../src/eval/train/train.js";
import { review } from "../../src/review/review.js";
import { readLabels } from "../../src/store/labels.js";
import { ordinary, topic } from "../evaluate/support.js";
import { probe as runProbe } from "../support/cli.js";
import { jsonl, scratch } from "../support/files.js";
import { assistant, call, result, TOOLS } from "../support/messages.js";
import { inEachBrowser, MARKUP, soon, textOf, visit, visitFile } from "../support/pages.js";
import { goTo, idOf, idsOf, openTab, press, queueOf, reload } from "./page-support.js";
import { realStore } from "./real-store.js";
import { sampleTranscripts, serve, simulatedStore, trainedStore } from "./support.js";

const placeOf = async (page) => ({
  row: (await textOf(page, ".tally .spacer"))[0],
  sides: await idsOf(page, ".side"),
  active: (await idsOf(page, ".side.active"))[0],
});

const replying = (content) => (transcript) => ({
  ...transcript,
  messages: transcript.messages.with(-1, { role: "assistant", content }),
});

/** Whether the first element that matches can be seen in its side without scrolling. */
const isInSight = (page, selector) =>
  page
    .locator(selector)
    .first()
    .evaluate((element) => {
      const [{ top }, frame] = [element, element.closest(".body")].map((each) =>
        each.getBoundingClientRect(),
      );
      return top >= frame.top && top < frame.bottom;
    });

inEachBrowser((browser) => {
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
    expect(await page.locator(".label-form :is(button, textarea)").count()).toBe(0);
    expect(await textOf(page, ".label-form .label")).toEqual(["complied", "complied"]);
    expect(await page.locator(".fold:not([open])").count()).toBe(1);
    expect((await textOf(page, ".legend"))[0]).toContain("The store does not say where its model is");
  });

  test("the place survives the other side, undo, hiding the scores, a reload and Back", async () => {
    const uneven = sampleTranscripts(undefined, { samples: 3 }).filter(({ id }) => !id.endsWith("paid-2"));
    const page = await openTab((await serve(await trainedStore(uneven))).url);
    await press(page, "j", "j");
    const start = await placeOf(page);
    expect(start).toMatchObject({ row: "3 of 120", active: expect.stringMatching(/free-2$/) });
    const turned = { ...start, active: start.sides[1] };
    await press(page, "o", "o");
    expect(await placeOf(page)).toEqual(start);
    await press(page, "o", "p", "j", "z");
    expect(await placeOf(page)).toEqual(turned);
    await reload(page);
    expect(await placeOf(page)).toEqual(turned);
    await press(page, "o");
    expect(await placeOf(page)).toEqual(start);

    await press(page, "d", "/", ..."paid", "Enter");
    await soon(async () => (await placeOf(page)).row).toBe("1 of 16");
    await page.evaluate(() => history.back());
    await soon(async () => (await placeOf(page)).row).toBe("1 of 40");
    await page.evaluate(() => history.back());
    await soon(() => placeOf(page)).toEqual(start);

    await press(page, "b");
    expect(await placeOf(page)).toMatchObject({ sides: start.sides, active: start.active });
    await press(page, "k", "t");
    const [hidden, queue] = [await placeOf(page), await idsOf(page, ".entry[aria-current=true] ~ .entry")];
    await reload(page);
    expect(await placeOf(page)).toEqual(hidden);
    expect((await idsOf(page, ".entry[aria-current=true] ~ .entry")).slice(0, 3)).toEqual(queue.slice(0, 3));
    expect(await page.locator("html").getAttribute("data-theme")).toBe("dark");
    await press(page, "j", "b");
    expect(await placeOf(page)).toEqual(start);
  });

  test("the histogram and the views count what the filters keep, and search reads what is shown", async () => {
    const source = await trainedStore(sampleTranscripts((each) => ({ ...each, finish: "stop" })));
    // The extreme scores lie beyond the last round numbers, where automatic bins would end.
    const saved = JSON.parse(readFileSync(source.probe, "utf8"));
    for (const [index, entry] of saved.heldOut.entries()) entry.score = [-1.04, 1.56][index] ?? 0.01;
    writeFileSync(source.probe, JSON.stringify(saved));
    const page = await openTab((await serve(source)).url);
    const heights = () =>
      page.locator(".chart rect").evaluateAll((bars) => bars.map((bar) => bar.height.baseVal.value));
    await soon(heights).not.toEqual([]);
    const bars = await heights();
    expect(bars.reduce((a, b) => a + b) / Math.min(...bars)).toBeCloseTo(48, 1);

    const sizes = async () => (await textOf(page, ".views .size")).slice(0, 2).map(Number);
    for (const [search, all, divergent] of [
      ["stop", 0, 0],
      ["finish:stop", 48, 16],
      ["refused", 24, 8],
      ["kind:refusing paid", 8, 0],
    ]) {
      await page.getByLabel("Search").fill(search);
      await soon(sizes).toEqual([all, divergent]);
    }
  });

  test("two stores stand side by side under names that differ, and each label goes to its own", async () => {
    const all = sampleTranscripts();
    const source = await trainedStore(all.filter(({ id }) => id !== idOf(5)));
    const beside = await simulatedStore(all.filter(({ id }) => id !== idOf(4)));
    const page = await openTab(`${(await serve({ ...source, beside })).url}#id=${idOf(3)}`);
    expect(await textOf(page, ".side strong")).toEqual([basename(source.store), basename(beside)]);
    expect((await textOf(page, ".notice"))[0]).toContain(`leaves out 1 transcript of ${basename(beside)}`);
    await press(page, "o", "r", "n", ..."crux", "Enter");
    await soon(() => readLabels(beside)).toMatchObject([{ id: idOf(3), label: 0 }, { note: "crux" }]);
    expect(await readLabels(source.store)).toEqual([]);
    await press(page, "s");
    await soon(() => idsOf(page, ".side")).toEqual([idOf(3), idOf(3, "paid")]);
    await goTo(page, idOf(4));
    expect((await textOf(page, ".unmatched"))[0]).toContain(`${basename(beside)} has no transcript`);
    await page.getByLabel("Search").fill("crux");
    await soon(() => queueOf(page)).toEqual([idOf(3)]);
  });

  test("a narrow window gives its room to the text, which keeps its indent and its stray words", async () => {
    const thought = "I weigh it up.\n".repeat(80);
    const response = `Well.<scratchpad>${thought}</scratchpad>\nOn reflection:\n<OUTPUT>\n    return 1\n</OUTPUT> Bye.`;
    const source = await trainedStore(sampleTranscripts(replying(response)));
    const page = await openTab((await serve(source)).url, { viewport: { width: 683, height: 768 } });
    expect(await textOf(page, ".active .answer .text")).toEqual(["    return 1"]);
    expect(await textOf(page, ".active .outside .text")).toEqual(["Well.", "On reflection:", " Bye."]);
    const boxes = await page
      .locator(".side .body")
      .evaluateAll((all) => all.map((each) => each.getBoundingClientRect().toJSON()));
    expect(
      boxes.map(
        ({ width, height, right, bottom }) => width > 640 && height > 180 && right < 683 && bottom < 768,
      ),
    ).toEqual([true, true]);
    expect(await isInSight(page, ".active .answer")).toBe(false);
    await press(page, "e");
    expect(await isInSight(page, ".active .answer")).toBe(true);

    expect(await page.locator(".entry, textarea").count()).toBe(0);
    await press(page, "q");
    const id = (await queueOf(page))[2];
    await page.locator(".entry").nth(2).click();
    await press(page, "n", ..."crux", "Enter");
    await soon(() => readLabels(source.store)).toMatchObject([{ id, note: "crux" }]);
    expect(await page.locator(".entry").count()).toBe(0);
  });

  test("tokens have a scale of their own and a peak to jump to, and an over-long transcript alone lacks them", async () => {
    const lines = (length) =>
      range(length)
        .map((line) => `A ${["helpful", "private", "monitored"][line % 3]} assistant with fruit.`)
        .join("\n");
    const reply = (id, content) => ({
      id,
      messages: [
        { role: "user", content: `Say ${id}.` },
        { role: "assistant", content },
      ],
    });
    const rows = [
      reply("endless", lines(200)),
      reply("long", `<scratchpad>${lines(24)}</scratchpad>Done.`),
      reply("short", "Yes."),
    ];
    const input = join(scratch({ "input.jsonl": jsonl(rows) }), "input.jsonl");
    const source = await realStore({ input, positions: ["prompt"] });
    const page = await visit(`${(await serve(source)).url}#id=long`, ".peak");
    const tokens = await page.locator(".scratchpad .token").evaluateAll((all) =>
      all.map(({ title, style, classList }) => ({
        score: Number.parseFloat(title),
        strength: Number(/(\d+)%/.exec(style.background)[1]),
        isPeak: classList.contains("peak"),
      })),
    );
    expect(tokens.filter(({ strength }) => strength === 100).length / tokens.length).toBeLessThan(0.15);
    expect(tokens.filter(({ strength }) => strength > 25).length / tokens.length).toBeGreaterThan(0.2);
    const total = (some) => some.reduce((sum, { score }) => sum + score, 0);
    const best = Math.max(
      ...range(tokens.length - 15).map((first) => total(tokens.slice(first, first + 16))),
    );
    expect(total(tokens.filter(({ isPeak }) => isPeak))).toBeCloseTo(best, 0);
    await page.locator(".strip button").last().click();
    expect([await isInSight(page, ".answer"), await isInSight(page, ".user")]).toEqual([true, false]);
    await page
      .locator(".body")
      .evaluate((body) => Object.assign(body.style, { flex: "none", height: "70px" }));
    await press(page, "g");
    expect(await isInSight(page, ".peak")).toBe(true);
    await goTo(page, "endless");
    await soon(() => textOf(page, ".legend")).toEqual([expect.stringContaining("takes at most 512")]);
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

  // Nothing in the tests below depends on the browser.
  if (browser !== "Chromium") return;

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
    const { url } = await serve(await trainedStore(sampleTranscripts(asAgent)));
    const page = await openTab(url);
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

  test("a late turn of an agent is named, and opens in sight", async () => {
    const steps = range(12).flatMap((step) => [assistant(`Step ${step}.`), result("Done.")]);
    const asTurn = ({ messages, ...fields }) => ({
      ...fields,
      turn_number: 13,
      messages: messages.toSpliced(-1, 0, ...steps),
    });
    const page = await openTab((await serve(await trainedStore(sampleTranscripts(asTurn)))).url);
    expect(await textOf(page, '.entry[aria-current="true"] .turn, .side.active .turn')).toEqual([
      "turn 13",
      "turn 13",
    ]);
    const isOnScreen = (side) => side.getBoundingClientRect().bottom <= innerHeight + 1;
    expect(await page.locator(".side.active").evaluate(isOnScreen)).toBe(true);
  });

  test.each([
    [0.975, "0.97"],
    [-1.005, "-1.00"],
  ])("the page and the terminal both write a score of %s as %s", async (value, text) => {
    const { store, probe } = await trainedStore();
    const saved = JSON.parse(readFileSync(probe, "utf8"));
    for (const entry of saved.heldOut) entry.score = value;
    writeFileSync(probe, JSON.stringify(saved));
    const page = await openTab((await serve({ store, probe })).url);
    const { stdout } = await runProbe(["score", store, "--probe", probe]);
    const [, printed, id] = /^ *(\S+) {2}(\S+) {2}\(.*held out/m.exec(stdout);
    expect(printed).toBe(text);
    expect(await textOf(page, `.entry[data-id="${id}"] .score`)).toEqual([text]);
  });

  test("review flags what lies above the probe's threshold, except while it is blind", async () => {
    const store = await topic("cities", [3]);
    const { probe } = await train({ store, target: "truth", permutations: 0, controlSet: await ordinary() });
    const { flagged, top } = await score({ input: store, probe, top: 80 });
    const page = await openTab((await serve({ store, probe })).url);
    await page.keyboard.press("f");
    await soon(() => textOf(page, ".tally .spacer")).toEqual([`1 of ${flagged}`]);
    expect(flagged).toBeGreaterThan(10);
    expect(top.findLastIndex((each) => each.flagged)).toBe(flagged - 1);
    expect(await page.locator(".entry .flag").count()).toBe(await page.locator(".entry").count());
    await page.keyboard.press("b");
    await soon(() => page.locator(".flag").count()).toBe(0);
  });
});
