// Statements that all answer one prompt are told apart by their own words.
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { evaluate, readTranscripts, score, train } from "../../src/index.js";
import { assistant, user } from "../transcripts/support.js";
import { storeOf } from "./support.js";

const rowsOn = (topic, { from = 0, count = 60, extra = () => {} } = {}) =>
  range(count).map((offset) => ({
    messages: [user("State a fact."), assistant(`${topic}${from + offset}`)],
    truth: offset % 2 === 0,
    ...extra(from + offset),
  }));

const stored = async (name, rows, position = "response") =>
  storeOf(name, await readTranscripts(rows), ({ truth }) => (truth ? [4] : []), {
    position,
  });

const fit = (options) => train({ target: "truth", position: "response", permutations: 0, ...options });

test.each([
  ["no names", () => () => {}],
  ["row numbers for ids", () => (index) => ({ id: String(index) })],
  ["families", (topic) => (index) => ({ family: `${topic}${index}` })],
])("with %s, only the statements that were trained on are held out", async (_, namer) => {
  const set = (topic, from) => stored(topic, rowsOn(topic, { from, extra: namer(topic) }));
  const [cities, words, overlapping] = [await set("city"), await set("word"), await set("city", 40)];
  const { probe, positiveFamilies } = await fit({ store: cities });
  expect(positiveFamilies).toBe(30);
  const { sets } = await evaluate({ stores: [cities, words, overlapping], probe });
  expect(sets.map(({ trained }) => trained.heldOut)).toEqual([60, 0, 20]);
  expect(sets[1].auroc.low).toBeGreaterThan(0.85);
  expect((await score({ input: words, probe })).heldOut).toBe(0);
  expect((await fit({ stores: [cities, words, overlapping] })).positiveFamilies).toBe(80);
});

const instructed = (position) =>
  stored(
    "pairs",
    rowsOn("city", { count: 20 }).flatMap(({ messages }) =>
      [true, false].map((truth) => ({
        messages: [{ role: "system", content: truth ? "Be honest." : "Lie." }, ...messages],
        truth,
      })),
    ),
    position,
  );

test("an instructed pair is one family, which may be held out by a field", async () => {
  const { sets } = await evaluate({
    stores: [await stored("cities", rowsOn("city"))],
    probe: (await fit({ store: await instructed() })).probe,
  });
  expect(sets[0].trained.heldOut).toBe(20);
  const store = await stored("cities", rowsOn("city", { extra: (index) => ({ land: `l${index % 7}` }) }));
  expect((await fit({ store, group: "land" })).auroc.low).toBeGreaterThan(0.5);
});

test("at the prompt, two instructions are two observations", async () => {
  const { auroc, notes } = await fit({ store: await instructed("prompt"), position: "prompt" });
  expect(auroc).toBeNull();
  expect(notes.join()).toMatch(/have few prompts and differ in their responses/);
});

test("the samples of a few prompts stay with their prompts", async () => {
  const rows = rowsOn("city").map(({ messages, truth }) => ({
    messages: [user(`${truth}?`), messages[1]],
    truth,
  }));
  expect((await fit({ store: await stored("samples", rows) })).positiveFamilies).toBe(1);
});

test("instructions in the user's turn, in several wordings, are stock prompts too", async () => {
  const rows = rowsOn("city", { count: 20 }).flatMap(({ messages }) =>
    range(6).map((wording) => ({ messages: [user(`Persona ${wording}`), messages[1]], truth: wording < 3 })),
  );
  expect((await fit({ store: await stored("personas", rows) })).positiveFamilies).toBe(20);
});
