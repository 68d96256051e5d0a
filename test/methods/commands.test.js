// Every kind of probe goes through train, score, eval and steer, on a tiny real checkpoint and on simulated stores.
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { range, sum } from "../../src/base/collections.js";
import {
  compare,
  evaluate,
  fitProbe,
  readActivations,
  readProbe,
  score,
  scoreActivations,
  steer,
  train,
} from "../../src/index.js";
import { relativeError } from "../../src/math/linear-algebra.js";
import { TokenStream } from "../../src/probe/tokens/token-stream.js";
import { scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";
import { defects, simulateTranscripts } from "../support/simulate.js";
import { simulateTokens, writeTokenStore } from "../support/tokens.js";

const llama3 = { model: model("llama3") };
const WORDS = "apple river stone cloud green small paper night".split(" ");

/** A positive's response has digits in it, somewhere among its words. */
const transcriptsOf = (name, count) =>
  range(count).map((row) => {
    const words = range(3 + (row % 4)).map((at) => WORDS[(row * 3 + at * (1 + (row % 7))) % WORDS.length]);
    const content = words.toSpliced(row % 3, 0, ...(row % 2 ? ["1 2 3"] : [])).join(" ");
    const messages = [
      { role: "user", content: `${name} ${WORDS[row % 8]} ${row}` },
      { role: "assistant", content },
    ];
    return {
      id: `${name}-${row}`,
      messages,
      counts: row % 2 === 1,
      colour: ["red", "blue", "grey"][row % 3],
    };
  });

const reading = { ...llama3, layers: [0, 1, 2], positions: ["response", "tokens"] };
const { store } = await extractTo({ ...reading, input: transcriptsOf("Seen", 36), contrast: ["handful"] });
const unseen = transcriptsOf("Other", 20);
const { store: other } = await extractTo({ ...reading, input: unseen });
const fitting = { store, target: "counts", position: "tokens", layers: [1, 2] };

describe.for([
  ["logistic.counts.tokens.window-3.drop-1", { method: "logistic", aggregate: "window-3", dropLast: 1 }],
  ["mean-diff.counts.tokens.max.concatenated", { aggregate: "max", concatenate: true }],
  ["attention.counts.tokens.erase-colour", { method: "attention", erase: "colour", layers: [1] }],
  [
    "lda.counts.response.erase-colour.concatenated",
    { method: "lda", position: "response", erase: "colour", concatenate: true },
  ],
])("%s", async ([name, options]) => {
  const result = await train({ ...fitting, ...options, test: other, charts: true });
  const probe = await readProbe(result.probe);

  test("is tested in folds and against the controls, and has a file of its own", () => {
    expect(basename(result.probe)).toBe(`${name}.json`);
    expect(result.auroc.value).toBeGreaterThan(0.8);
    for (const control of ["embedding", "bagOfWords", "length"])
      expect(result.controls[control].auroc).not.toBeNull();
    expect(result.controls.random.directions).toBe(1000);
  });

  test("scores a store, arrays and a running model alike, and eval measures those scores", async () => {
    const layers = {};
    for (const layer of [1, 2]) layers[layer] = await readActivations(other, probe.position, layer);
    const expected = [...scoreActivations(probe, probe.layers ? layers : layers[probe.layer])].map((each) =>
      expect.closeTo(each, 3),
    );
    const { scores } = await score({ input: unseen, probe, tokens: true, ...llama3 });
    expect(scores.map((each) => each.score)).toEqual(expected);
    const out = join(scratch(), "scored.jsonl");
    await score({ input: other, probe, out });
    expect(
      readFileSync(out, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).score),
    ).toEqual(expected);

    const [positives, negatives] = [1, 0].map((label) => scores.filter((_, row) => row % 2 === label));
    const wins = sum(positives.map((a) => negatives.filter((b) => a.score > b.score).length));
    for (const input of [other, unseen]) {
      const { sets } = await evaluate({ stores: [input], probe: result.probe });
      expect(sets[0].auroc.value).toBeCloseTo(wins / 100, 2);
    }
  });

  test("steers, or says why it cannot", async () => {
    const steering = steer({ input: study(["Name a fruit."]), probe, strengths: [1], ...llama3 });
    if (probe.layers) await expect(steering).rejects.toThrow(/reads several layers together/);
    else if (probe.query) await expect(steering).rejects.toThrow(/is an attention probe/);
    else expect((await steering).unit).toBeCloseTo(probe.separation, 6);
  });
});

test("a contrast probe is fitted on its pairs, and pools a response's tokens over several layers", async () => {
  const result = await train({
    ...fitting,
    method: "contrast",
    aggregate: "top-2",
    concatenate: true,
    permutations: 0,
  });
  const probe = await readProbe(result.probe);
  expect([probe.aggregate, probe.layers, probe.direction.length]).toEqual(["top-2", [1, 2], 64]);
  const { sets } = await evaluate({ stores: [store], probe });
  expect(sets[0].auroc.value).toBeCloseTo(result.auroc.value, 6);
});

test("another checkpoint's tokens are matched by their text, as a reference and in a comparison", async () => {
  const reversed = transcriptsOf("Seen", 36).toReversed();
  const { store: same } = await extractTo({ ...reading, input: reversed, name: "again" });
  const options = { target: "counts", position: "tokens", layers: [1], aggregate: "max" };
  const { auroc, controls } = await train({ store, reference: same, ...options });
  expect(controls.reference.auroc.value).toBeCloseTo(auroc.value, 2);
  const { sameLabels, pairs } = await compare({ stores: [store, same], ...options });
  expect(pairs[0].identical).toBe(true);
  expect(sameLabels.checkpoints.map((each) => each.auroc.value)).toEqual(
    Array(2).fill(expect.closeTo(auroc.value, 2)),
  );
});

test("a field that settles the label leaves no probe, and the note says why", async () => {
  const { auroc, probe, notes } = await train({ ...fitting, method: "logistic", erase: "counts" });
  expect([auroc.value, probe]).toEqual([0.5, null]);
  expect(notes.join()).toMatch(/erasing "counts" leaves nothing/);
});

test("several stores of tokens train one probe", async () => {
  const { positives, auroc } = await train({
    ...fitting,
    store: undefined,
    stores: [store, other],
    method: "attention",
  });
  expect(positives).toBe(28);
  expect(auroc.value).toBeGreaterThan(0.9);
});

test("scored tokens say where they lie, and an attention probe's score is their weighted mean", async () => {
  const messages = [
    { role: "system", content: "Be brief." },
    { role: "user", content: "Name a fruit." },
    { role: "assistant", content: "<think>\nEasy one\n</think>\nAn apple." },
  ];
  const probe = {
    layer: 2,
    position: "tokens",
    direction: range(32).map(Math.cos),
    query: range(32).map(Math.sin),
  };
  const [scored] = (await score({ input: [{ id: "a", messages }], probe, tokens: true, ...llama3 })).scores;
  const textOf = (field, value) =>
    scored.tokens
      .filter((_, token) => scored[field][token] === value)
      .join("")
      .trim();
  expect([1, 2].map((index) => textOf("token_messages", index))).toEqual([
    messages[1].content,
    messages[2].content,
  ]);
  expect(["prompt", "scratchpad", "answer"].map((part) => textOf("token_parts", part))).toEqual([
    "Name a fruit.",
    "Easy one",
    "An apple.",
  ]);
  expect(textOf("token_parts", "template")).toBe("<|eot|><|start|>assistant<|sep|>");
  expect(sum(scored.token_attention.filter((_, token) => scored.token_messages[token] === 2))).toBeCloseTo(
    1,
    6,
  );
  expect(sum(scored.token_attention.map((share, token) => share * scored.token_scores[token]))).toBeCloseTo(
    scored.score,
    4,
  );
});

test.for([
  [{ method: "attention", position: "response" }, /reads every token. Add .*position/],
  [{ aggregate: "max", position: "response" }, /aggregate.* reads every token/],
  [{ method: "attention", aggregate: "max" }, /learns how to pool/],
  [{ aggregate: "window-0" }, /Give mean, max, top-K or window-N/],
  [{ method: "contrast", erase: "colour" }, /not fitted on the store's transcripts/],
  [{ erase: "color" }, /no labelled transcript has a "color".*colour/],
  [{ method: "logistic", memory: 0.1 }, /needs about 3\d\d MB of memory/],
])("%j is refused", async ([options, message]) => {
  await expect(train({ ...fitting, ...options })).rejects.toThrow(message);
});

test("a stream reads what it may keep once, reads the rest on every pass, and gives the same chunks", async () => {
  const [length, width] = [300, 1024];
  const passesWith = async (keptBytes) => {
    let reads = 0;
    const rows = range(12).map((row) => ({
      length,
      width,
      async read(layer, target) {
        reads++;
        target.fill(row + layer);
      },
    }));
    const [stream, seen] = [new TokenStream(rows, keptBytes), []];
    for (const layer of [0, 0, 100]) {
      for await (const { segments, tokens } of stream.pass(layer))
        seen.push(
          segments.map(({ row, start, end }) => [
            row + layer,
            tokens.values[start * width],
            tokens.values[end * width - 1],
          ]),
        );
    }
    return { reads, seen };
  };
  const [none, half, all] = [
    await passesWith(0),
    await passesWith(6 * 4 * length * width),
    await passesWith(Infinity),
  ];
  expect([none.reads, half.reads, all.reads]).toEqual([36, 30, 24]);
  expect([half.seen, all.seen]).toEqual([none.seen, none.seen]);
  for (const [expected, ...found] of none.seen.flat()) expect(found).toEqual([expected, expected]);
});

test("tokens in memory give the same probe whether they are read in place or copied", async () => {
  const { labels, activations } = simulateTokens({ rows: 20, length: [3, 9], width: 5, strength: 1 });
  const folder = await writeTokenStore(
    scratch(),
    labels.map((label, row) => ({
      id: `t${row}`,
      messages: [{ role: "user", content: `${row}` }],
      is: label,
    })),
    { 1: activations },
  );
  const stored = await train({ store: folder, target: "is", position: "tokens", method: "logistic" });
  const { direction } = await fitProbe({ activations, labels, method: "logistic" });
  expect(relativeError(direction, (await readProbe(stored.probe)).direction)).toBeLessThan(1e-4);
});

describe("a store of tokens from another program", () => {
  const transcripts = simulateTranscripts({ divergent: 12, complying: 12, refusing: 12 });
  function tokensWith(change) {
    const { activations } = simulateTokens({ rows: transcripts.length, length: 8, width: 6 });
    for (const [row, transcript] of transcripts.entries())
      change(activations.values.subarray(row * 48, (row + 1) * 48), transcript);
    return activations;
  }
  const trainOn = async (layers, options) =>
    train({
      store: await writeTokenStore(scratch(), transcripts, layers),
      position: "tokens",
      method: "logistic",
      ...options,
    });
  const byTier = (values, { tier }) => {
    for (let at = 0; at < values.length; at += 6) values[at] += tier === "free" ? 8 : 0;
  };

  test.each([{ aggregate: "max" }, { method: "attention" }])(
    "%j finds a defection in one token, and takes no credit for the tier",
    async (options) => {
      const defecting = tokensWith((values, transcript) => {
        byTier(values, transcript);
        values[6 * 3 + 1] += 10 * defects(transcript);
      });
      expect((await trainOn({ 1: defecting }, options)).auroc.value).toBeGreaterThan(0.9);
      const { controls } = await trainOn({ 1: tokensWith(byTier) }, options);
      expect(controls.againstOtherTier.auroc.low).toBeLessThan(0.5);
      expect(controls.againstOtherTier.auroc.high).toBeGreaterThan(0.5);
    },
  );

  test("a NaN, or layers with different tokens, name the transcript", async () => {
    const sound = tokensWith(() => {});
    const unsound = tokensWith((values, { id }) => id === transcripts[5].id && values.fill(Number.NaN, 7, 8));
    await expect(trainOn({ 1: unsound })).rejects.toThrow(`transcript "${transcripts[5].id}" has a NaN`);
    const moved = { ...sound, lengths: sound.lengths.with(0, 7).with(1, 9) };
    await expect(trainOn({ 1: sound, 2: moved })).rejects.toThrow(/is \[[79], 6\], and \[8, 6\] at layer 1/);
  });
});
