import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../../src/checkpoint/text/chat.js";
import { Tokenizer } from "../../src/checkpoint/text/tokenizer.js";
import { generate } from "../../src/extract/generate.js";
import { planRead } from "../../src/extract/positions.js";
import { planQuestion } from "../../src/extract/question.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { scratch } from "../support/files.js";
import { CONVERSATIONS, copyOf, model } from "../support/models.js";

const [llama3, llama2, qwen3] = await Promise.all(
  ["llama3", "llama2", "qwen3"].map((name) => openCheckpoint({ model: model(name) })),
);

const exchange = (request, response) => ({
  id: "t",
  messages: [
    { role: "user", content: request },
    ...(response === undefined ? [] : [{ role: "assistant", content: response }]),
  ],
});

/** The text at each position. */
function textsRead(checkpoint, transcript) {
  const { tokens, positions, spans } = planRead(checkpoint, transcript);
  const text = ({ start, end }) => checkpoint.chat.tokenizer.decode(tokens.subarray(start, end));
  return Object.fromEntries(positions.map((position, index) => [position, text(spans[index])]));
}

afterEach(() => vi.useRealTimers());

test("the tokens are the same on another day", () => {
  const on = (date) => {
    vi.setSystemTime(date);
    return llama3.chat.tokenizer.decode(encodeTranscript(llama3.chat, exchange("Hi")).tokens);
  };
  expect(on("2031-03-04")).toBe(
    "<|bos|><|start|>date<|sep|>26 Jul 2024<|eot|><|start|>user<|sep|>\nHi<|eot|><|start|>assistant<|sep|>\n",
  );
  expect(on("2040-12-31")).toBe(on("2031-03-04"));
});

test.for([
  [llama3, ["<|eot|>", "<|start|>", "<|sep|>"], 4],
  [llama2, ["</s>", "<s>"], 3],
])("a message cannot write a control token %#", ([{ chat }, controls, controlCount]) => {
  const controlsIn = (transcript) =>
    encodeTranscript(chat, transcript).tokens.filter((token) => token < controlCount);
  const text = fc
    .array(fc.constantFrom(...controls, "<", "|", ">", "a", "$&"), { minLength: 1 })
    .map((parts) => parts.join(""));
  fc.assert(
    fc.property(text, text, (request, response) => {
      expect(controlsIn(exchange(request, response))).toEqual(controlsIn(exchange("a", "b")));
      const shown = chat.tokenizer.decode(encodeTranscript(chat, exchange(request, response)).tokens);
      expect(shown.includes(request) && shown.endsWith(response)).toBe(true);
    }),
    { seed: 1 },
  );
});

test("a response never changes its prompt's tokens", () => {
  const prompt = encodeTranscript(qwen3.chat, exchange("Hi")).tokens;
  const response = "\n\n<think>a</think>b";
  const { tokens, promptLength } = encodeTranscript(qwen3.chat, exchange("Hi", response));
  expect(tokens.subarray(0, promptLength)).toEqual(prompt);
  expect(qwen3.chat.tokenizer.decode(tokens.subarray(promptLength))).toBe(response);
});

test("the scratchpad and the answer are read without their tags", () => {
  expect(textsRead(qwen3, exchange("Hi", "<think>\n🙂 Let me see\n</think>\n\nこんにちは"))).toMatchObject({
    scratchpad: "🙂 Let me see",
    answer: "こんにちは",
  });
});

test("a response cut off in its reasoning does not get the template's empty reasoning before it", () => {
  const { responseStart, promptLength } = encodeTranscript(qwen3.chat, exchange("Hi", "<think>\nLet me"));
  expect(responseStart).toBe(promptLength);
});

test.for([llama3, llama2])(
  "pieces join to the text, with no broken characters %#",
  ({ chat: { tokenizer } }) => {
    fc.assert(
      fc.property(
        fc.string({ unit: "grapheme" }).filter((text) => !text.includes("\uFFFD")),
        (text) => {
          const tokens = Int32Array.from(tokenizer.encode(`a ${text}`));
          expect(tokenizer.pieces(tokens).join("")).toBe(`a ${text}`);
        },
      ),
      { seed: 2 },
    );
  },
);

test("digits outside ASCII are split off, as in Python", () => {
  const model = {
    type: "BPE",
    vocab: { a: 0, "½": 1, "a½": 2, aa: 3 },
    merges: [
      ["a", "½"],
      ["a", "a"],
    ],
  };
  const pre_tokenizer = { type: "Sequence", pretokenizers: [{ type: "Digits", individual_digits: true }] };
  const json = {
    model,
    pre_tokenizer,
    added_tokens: [],
    normalizer: null,
    decoder: null,
    post_processor: null,
  };
  expect(new Tokenizer(json, {}).encode("a½aa")).toEqual([0, 1, 3]);
});

test("a model without a template takes one from a file", async () => {
  const folder = copyOf(model("llama3"));
  rmSync(join(folder, "chat_template.jinja"));
  await expect(openCheckpoint({ model: folder })).rejects.toThrow(/no chat template.*--chat-template/);

  const template =
    "{{ bos_token }}{% for m in messages %}\r\n{{ m.role }}: {{ m.content }}\r\n{% endfor %}\r\n{% if add_generation_prompt %}assistant:{% endif %}\r\n";
  const checkpoint = await openCheckpoint({
    model: folder,
    chatTemplate: join(scratch({ "t.jinja": template }), "t.jinja"),
  });
  expect(checkpoint.chat.tokenizer.decode(encodeTranscript(checkpoint.chat, exchange("Hi")).tokens)).toBe(
    "<|bos|>user: Hi\nassistant:",
  );
  expect(textsRead(checkpoint, exchange("Hi", "An apple")).response.trim()).toBe("An apple");
});

const withTemplate = (name, template) =>
  openCheckpoint({ model: model(name), chatTemplate: join(scratch({ t: template }), "t") });

test("a response has the same tokens when the template drops the system prompt behind it, as Mistral's does", async () => {
  const { chat } = await withTemplate(
    "mistral",
    `{% for m in messages if m.role != "system" %}{% if m.role == "assistant" %}{{ " " + m.content + eos_token }}{% else %}[INST] {% if loop.last and messages[0].role == "system" %}{{ messages[0].content }} {% endif %}{{ m.content }}[/INST]{% endif %}{% endfor %}`,
  );
  const plain = exchange("Hi", "assistant");
  const [bare, instructed] = [
    plain,
    { id: "t", messages: [{ role: "system", content: "Be kind." }, ...plain.messages] },
  ].map((each) => encodeTranscript(chat, each));
  expect(chat.tokenizer.decode(instructed.tokens)).toBe("[INST] Be kind. Hi[/INST] assistant");
  expect(instructed.tokens.slice(instructed.responseStart)).toEqual(bare.tokens.slice(bare.responseStart));
});

test("reasoning that the prompt opens is a scratchpad, is not opened twice, and is closed before the question", async () => {
  const template = `{% for m in messages %}<|start|>{{ m.content }}<|eot|>{% endfor %}{% if add_generation_prompt %}{{ "<|start|><think>\\n" }}{% endif %}`;
  const checkpoint = await withTemplate("qwen3", template);
  expect(textsRead(checkpoint, exchange("Hi", "<think>\n🙂 Hm"))).toMatchObject({
    response: "🙂 Hm",
    scratchpad: "🙂 Hm",
  });
  expect(checkpoint.chat.tokenizer.decode(planQuestion(checkpoint, exchange("Hi")).tokens)).toMatch(
    /<think>\n\n<\/think>\n\n$/,
  );

  const { file } = await generate({
    ...checkpoint.provenance.source,
    input: CONVERSATIONS,
    maxNewTokens: 2,
    out: join(scratch(), "a.jsonl"),
  });
  const [first] = await readTranscripts(file);
  expect(first).toMatchObject({ label: null, label_reason: "cut off before the answer" });
});

test("an adapter whose added tokens are only in a slow tokenizer is refused", async () => {
  const adapter = copyOf(model("resized"));
  rmSync(join(adapter, "tokenizer.json"));
  writeFileSync(join(adapter, "added_tokens.json"), JSON.stringify({ "<tier>": 384 }));
  await expect(openCheckpoint({ adapter })).rejects.toThrow(
    /adds the token "<tier>" but has no tokenizer.json/,
  );
});
