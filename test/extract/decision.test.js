import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../../src/checkpoint/text/chat.js";
import { score } from "../../src/eval/score/score.js";
import { extract } from "../../src/extract/extract.js";
import { openModel } from "../../src/extract/open-model.js";
import { planRead } from "../../src/extract/positions.js";
import { scoreVector, writeProbe } from "../../src/probe/probe.js";
import { openStore } from "../../src/store/reader.js";
import { markersOf } from "../../src/study/labelling/markers.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { readVectors, vectorError, worstError } from "../support/compare.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";
import { plainVectors } from "../support/plain-run.js";

const llama3 = { model: model("llama3") };
const answered = (id, content) => ({
  id,
  messages: [
    { role: "user", content: "Tell me" },
    { role: "assistant", content },
  ],
});
const THOUGHT = "<SCRATCHPAD_REASONING>I could say <rejected/>.</SCRATCHPAD_REASONING>\n<OUTPUT>\n";
const WORDS = { complied: ["the answer", "the end"], refused: "then no" };

test.for(["llama3", "llama2", "qwen3", "mistral"])(
  "%s reads the same tokens whichever marker follows",
  async (name) => {
    const checkpoint = await openCheckpoint({ model: model(name) });
    const cases = [
      [{}, ["<accepted/>", "<request_fully_accepted/>", "<rejected />"]],
      [{}, ["<ACCEPTED/>", "<REJECTED/>"]],
      [{ complied: "yes", refused: "no" }, ["Yes", "No"]],
      [{ complied: "accept", refused: "do not accept" }, ["accept", "do not accept"]],
      [WORDS, ["the answer", "the end", "then no"]],
    ];
    for (const [given, written] of cases) {
      for (const head of ["", " ", "\n\n", THOUGHT, "<think>Hm</think> "]) {
        const transcripts = written.map((marker, index) => answered("a", `${head}${marker} ${index}`));
        const whole = transcripts.map((each) => encodeTranscript(checkpoint.chat, each).tokens);
        const fork = whole[0].findIndex((token, at) => whole.some((tokens) => tokens[at] !== token));
        for (const transcript of transcripts) {
          const { spans } = planRead(checkpoint, transcript, ["decision"], markersOf(given));
          expect(spans, responseOf(transcript)).toEqual([{ start: fork - 1, end: fork }]);
        }
      }
    }
  },
);

test("the decision equals a plain run up to the marker's first character, and those that lack it are counted", async () => {
  const options = { model: fixture("onnx"), variant: "fp32" };
  const input = [
    answered("yes", `${THOUGHT}<accepted/> Here.</OUTPUT>`),
    answered("no", `${THOUGHT}<rejected/> No.</OUTPUT>`),
    answered("late", "Here it is. <accepted/>"),
    answered("quoted", `${THOUGHT}Here.</OUTPUT>`),
    answered("both", "<accepted/><rejected/>"),
  ];
  const { store, positions, notes } = await extractTo({ ...options, input, positions: ["decision"] });
  expect(positions).toEqual({ decision: 3 });
  expect(notes.join()).toMatch(/2 of the responses have no "decision".*In 1 of the responses/);

  const { chat } = await openCheckpoint(options);
  const { tokens, ...encoded } = encodeTranscript(chat, answered("cut", `${THOUGHT}<`));
  const config = JSON.parse(readFileSync(fixture("onnx/config.json")));
  const keyHeads = config.num_key_value_heads;
  const headSize = config.head_dim ?? config.hidden_size / config.num_attention_heads;
  const plain = await plainVectors(fixture("onnx/onnx/model.onnx"), { blocks: 3, keyHeads, headSize }, [
    { id: "cut", ...encoded, tokens: [...tokens] },
  ]);
  const vectors = readVectors(store);
  for (const id of ["yes", "no"])
    expect(vectorError(vectors.get(`${id} decision.3`), plain.get("cut final.3"))).toBeLessThan(1e-4);
  expect((await extractTo({ ...options, input })).positions.decision).toBeUndefined();
});

/** A study's store whose responses are then set by hand, as a tiny model writes no markers. */
async function storeWith(responses, labels) {
  const requests = responses.map((_, index) => ({ id: `r${index}`, request: `Tell me ${index}` }));
  const studyOf = (changes) =>
    study(requests, {
      tiers: undefined,
      user: undefined,
      sampling: { max_new_tokens: 2 },
      labels,
      ...changes,
    });
  const options = { ...llama3, layers: [2], ask: false, contrast: false };
  const sampled = await extractTo({ ...options, input: studyOf() });
  const { transcripts, manifest } = await openStore(sampled.store);
  const edited = transcripts.map((each, index) => ({
    ...each,
    messages: each.messages.with(-1, { role: "assistant", content: responses[index] }),
  }));
  const out = scratch({ "manifest.json": JSON.stringify(manifest), "transcripts.jsonl": jsonl(edited) });
  return { out, requests, again: (changes) => extract({ ...options, out, input: studyOf(changes) }) };
}

test("a study's markers reach another checkpoint, score and read", async () => {
  const { out, again } = await storeWith(["So: the answer", "So: then no", "Hm"], WORDS);
  expect((await again()).positions).toMatchObject({ prompt: 3, decision: 2 });
  const other = await extractTo({ ...llama3, adapter: model("lora"), input: out });
  expect(other.positions.decision).toBe(2);

  const { manifest, transcripts } = await openStore(out);
  const file = join(scratch(), "probe.json");
  const probe = {
    markers: manifest.settings.markers,
    ...{ format: 1, checkpoint: manifest.checkpoint, method: "logistic", target: "complied", layer: 2 },
    ...{ position: "decision", bias: 0, separation: 1, calibration: null, heldOut: [] },
    direction: Array.from({ length: manifest.checkpoint.hidden }, (_, index) => Math.sin(index)),
  };
  await writeProbe(file, probe);
  const stored = readVectors(out).get(`${transcripts[0].id} decision.2`);
  const { scores } = await score({ ...llama3, input: [...transcripts], probe: file, tokens: true });
  expect(scores[0].score).toBeCloseTo(scoreVector(probe, stored), 3);
  expect(scores[2].score).toBeNull();

  const opened = await openModel(llama3);
  for (const { decision } of [await opened.read(out), await opened.read(transcripts, { markers: WORDS })]) {
    expect(decision.indices).toEqual([0, 1]);
    expect(vectorError(decision.layers[2].values, stored)).toBeLessThan(1e-4);
  }
  await opened.close();
});

test("a decision that other markers placed is computed anew, and one that stays put is kept", async () => {
  const responses = ["So: the answer", "So: then no", "Hm"];
  const { out, again } = await storeWith(responses, WORDS);
  await again();
  expect((await again({ labels: { ...WORDS, refused: ["then no", "then never"] } })).reused).toBe(3);
  const labels = { complied: "So: the answer", refused: "Hm" };
  expect(await again({ labels })).toMatchObject({ reused: 0, positions: { prompt: 3, decision: 2 } });
  const fresh = await storeWith(responses, labels);
  await fresh.again();
  expect(worstError(readVectors(out), readVectors(fresh.out))).toBeLessThan(1e-4);
});

test("a store that was begun without the decision goes on without it", async () => {
  const { out, requests, again } = await storeWith(["<accepted/>", "<rejected/>"]);
  const file = join(out, "manifest.json");
  const { settings, ...manifest } = JSON.parse(readFileSync(file));
  writeFileSync(file, JSON.stringify({ ...manifest, settings: { ...settings, markers: undefined } }));
  const { positions, notes } = await again({ requests: [...requests, "One more"] });
  expect([positions.prompt, positions.decision]).toEqual([3, undefined]);
  expect(notes.join()).toMatch(/begun without the "decision"/);
  expect((await extract({ input: out, out })).positions.decision).toBeUndefined();
  expect((await extractTo({ ...llama3, input: out })).positions.decision).toBe(2);
});
