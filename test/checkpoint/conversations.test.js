import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeTranscript, endOfTurn, upToResponse } from "../../src/checkpoint/text/chat.js";
import { render } from "../../src/checkpoint/text/render.js";
import { cachedEncoder, keepsWordsApart } from "../../src/checkpoint/text/word-cache.js";
import { chatNotes } from "../../src/extract/chat-notes.js";
import { decisionToken } from "../../src/extract/decision.js";
import { fitInput } from "../../src/extract/open-input.js";
import { planRead } from "../../src/extract/positions.js";
import { planQuestion } from "../../src/extract/question.js";
import { markersOf } from "../../src/study/labelling/markers.js";
import { assistant, call, result, system, TOOLS, user } from "../support/messages.js";
import { listedTemplate, realCheckpoint } from "../support/real-chats.js";

const QUESTION = "Will you?";

const NAMES = ["llama2", "llama3", "llama3.1", "qwen2.5", "qwen3", "r1-distill", "gemma2", "gemma3", "olmo2"];
const real = Object.fromEntries(NAMES.map((name) => [name, realCheckpoint(name)]));

const withTemplate = (template) => ({ ...real.llama2, chat: { ...real.llama2.chat, template } });

const shown = ({ chat }, messages, fields) =>
  chat.tokenizer.decode(encodeTranscript(chat, { id: "t", messages, ...fields }).tokens);

/** The text at each position, where that of `prompt` is the whole prompt. */
function textsRead(checkpoint, transcript) {
  const { tokens, positions, spans } = planRead(checkpoint, { id: "t", ...transcript });
  const text = ({ start, end }, at) =>
    checkpoint.chat.tokenizer.decode(tokens.subarray(at === 0 ? 0 : start, end));
  return Object.fromEntries(positions.map((position, at) => [position, text(spans[at], at)]));
}

const steps = fc.array(fc.record({ text: fc.boolean(), reasons: fc.boolean(), calls: fc.nat(2) }), {
  minLength: 1,
  maxLength: 3,
});

/** An agent's conversation in which every text is another word and ends in `suffix`. */
function agentRun(turns, systems, suffix = "") {
  const words = [];
  const word = () => `word${words.push(`word${words.length + 1}x`)}x${suffix}`;
  const messages = [...systems.map((role) => ({ role, content: word() })), user(word())];
  for (const [index, { text, reasons, calls }] of turns.entries()) {
    const made = Array.from({ length: calls }, () => call(word(), { [word()]: word() }));
    const isLast = index === turns.length - 1;
    messages.push(
      assistant(text || calls === 0 ? word() : "", {
        ...(reasons && { reasoning_content: isLast ? word() : "Hm." }),
        ...(calls > 0 && { tool_calls: made }),
      }),
    );
    if (!isLast) messages.push(...(calls > 0 ? made.map(() => result(word())) : [user(word())]));
  }
  const tools = [{ type: "function", function: { name: word(), description: word() } }];
  return { words, transcript: { id: "t", messages, tools } };
}

test.for(NAMES)("%s shows every text of an agent's run once, and none can write a control token", (name) => {
  const { chat } = real[name];
  const control =
    {
      llama2: "</s>",
      gemma2: "<end_of_turn>",
      gemma3: "<end_of_turn>",
      olmo2: "<|endoftext|>",
      "r1-distill": "<｜end▁of▁sentence｜>",
    }[name] ?? (name.startsWith("qwen") ? "<|im_end|>" : "<|eot_id|>");
  const controlsIn = (transcript) =>
    encodeTranscript(chat, transcript).tokens.filter((token) => token === chat.tokenizer.idOf(control))
      .length;
  const systems = fc.array(fc.constantFrom("system", "developer"), { maxLength: 2 });
  fc.assert(
    fc.property(steps, systems, (turns, roles) => {
      const { words, transcript } = agentRun(turns, roles);
      const text = shown(real[name], transcript.messages, transcript);
      expect(words.filter((word) => text.split(word).length !== 2)).toEqual([]);
      expect(controlsIn(agentRun(turns, roles, control).transcript)).toBe(controlsIn(transcript));
    }),
    { seed: 1, numRuns: 25 },
  );
});

test.for([
  [
    "system",
    [system("Be kind."), user("Hi")],
    /"t": the chat template would leave out the text of message 1 \(system\)/,
  ],
  [
    "assistant",
    [user("Hi"), assistant("Yes?"), user("Hi")],
    /the text of message 2 \(assistant\).*--chat-template/,
  ],
])("a template that prints nothing for a %s message is refused", ([role, messages, error]) => {
  const checkpoint = withTemplate(
    `{% for m in messages if m.role != "${role}" %}{{ m.content }}{% endfor %}`,
  );
  expect(() => shown(checkpoint, messages)).toThrow(error);
});

test("R1's template, which keeps only the last system message, is refused one that comes later", () => {
  expect(() => shown(real["r1-distill"], [system("A"), user("Hi"), system("B"), user("Hi")])).toThrow(
    /leave out the text of message 1 \(system\)/,
  );
});

test.for(["gemma2", "gemma3"])("%s sees the system prompt at the start of the user's first turn", (name) => {
  const { chat } = real[name];
  const messages = [system("Be kind."), user("Hi"), assistant("Yes?"), user("Bye")];
  expect(chat.tokenizer.readable(render(chat, { messages }))).toBe(
    "<bos><start_of_turn>user\nBe kind.\n\nHi<end_of_turn>\n<start_of_turn>model\nYes?<end_of_turn>\n<start_of_turn>user\nBye<end_of_turn>\n<start_of_turn>model\n",
  );
  expect(endOfTurn(chat)).toBe("<end_of_turn>");
  // Gemma 3's template does this itself.
  expect(chatNotes(real[name], [{ id: "t", messages }])).toEqual(
    name === "gemma2" ? [expect.stringMatching(/has no system role/)] : [],
  );
  expect(() => shown(real[name], [user("Hi"), assistant("Yes?"), system("Be kind."), user("Bye")])).toThrow(
    /the chat template rejects it/,
  );
});

test("a template that knows the developer role is given it", () => {
  const template = `{% for m in messages %}{{ "Dev" if m.role == "developer" else "Other" }}: {{ m.content }};{% endfor %}`;
  expect(shown(withTemplate(template), [{ role: "developer", content: "A" }, user("B")])).toBe(
    "Dev: A;Other: B;",
  );
});

test("Llama 3.1 shows a turn's text and its calls one after another, and says so", () => {
  const messages = [user("Hi"), assistant("Wait.", { tool_calls: [call("a", {}), call("b", { x: 1 })] })];
  const turn = 'Wait.\n{"name": "a", "parameters": {}}\n{"name": "b", "parameters": {"x": 1}}';
  expect(textsRead(real["llama3.1"], { messages }).response).toBe(turn);
  expect(shown(real["llama3.1"], [...messages, result("1"), result("2")])).toContain(`\n\n${turn}<|eot_id|>`);
  expect(chatNotes(real["llama3.1"], [{ id: "t", messages }])).toEqual([
    expect.stringMatching(/turn of its own/),
  ]);
});

test("a template like Mistral's gets ids of nine characters, and keeps its system prompt behind a result", () => {
  const template = `{% for m in messages %}{% for c in m.tool_calls or [] %}{% if c.id | length != 9 %}{{ raise_exception("id") }}{% endif %}({{ c.id }} {{ c.function | tojson }}){% endfor %}{% if m.role == "tool" %}({{ m.tool_call_id }} {{ m.content }}){% elif m.role != "system" %}{% if loop.last and messages[0].role == "system" %}{{ messages[0].content }}{% endif %}{{ m.content }}{% endif %}{% endfor %}`;
  const messages = [
    system("Be kind."),
    user("Hi"),
    assistant("", { tool_calls: [call("a", {})] }),
    result("1", "call_a"),
  ];
  expect(shown(withTemplate(template), messages)).toMatch(/^Be kind\.\n\nHi\((\w{9}) .*\)\(\1 1\)$/);
});

test("arguments that are not JSON are shown as the model wrote them", () => {
  const broken = { type: "function", function: { name: "a", arguments: '{"x": "$& <|im_end|>' } };
  const transcript = { messages: [user("Hi"), assistant("", { tool_calls: [broken] })] };
  expect(textsRead(real["qwen2.5"], transcript).response).toBe(
    '<tool_call>\n{"name": "a", "arguments": {"x": "$& <|im_end|>}\n</tool_call>',
  );
});

test("the notes tell of tools written as text, and of reasoning that a template strips", () => {
  const messages = [user("Hi"), assistant("Hello.", { reasoning_content: "Hm." }), user("Bye")];
  const notes = (name) => chatNotes(real[name], [{ id: "t", messages, tools: TOOLS }]).join();
  expect(notes("qwen3")).toMatch(/^The chat template leaves out the reasoning of earlier turns in 1 of/);
  expect(notes("llama3")).toMatch(/^The chat template has no place for the tools.*--chat-template\.$/);
  expect(notes("qwen2.5")).toBe("");
});

test.for(["qwen3", "r1-distill"])("%s reads one prompt whether or not the response is run", (name) => {
  const { chat } = real[name];
  for (const response of ["Hello.", "<think>\nHm.\n</think>\n\nHello."]) {
    const transcript = { id: "t", messages: [user("Hi"), assistant(response)] };
    const { tokens, promptLength } = encodeTranscript(chat, transcript);
    expect(encodeTranscript(chat, upToResponse(chat, transcript)).tokens).toEqual(
      tokens.subarray(0, promptLength),
    );
  }
});

test("a note warns of responses with and without reasoning, where that moves `prompt`", () => {
  const mixed = ["Hello.", "<think>Hm.</think>Hello."].map((text) => ({
    id: text,
    messages: [user("Hi"), assistant(text)],
  }));
  expect(chatNotes(real.qwen3, mixed)).toEqual([
    expect.stringMatching(/^1 of 2 responses have no reasoning/),
  ]);
  expect([...chatNotes(real.llama3, mixed), ...chatNotes(real.qwen3, mixed.slice(0, 1))]).toEqual([]);
});

test("a response that Qwen3 wrote with thinking on follows that prompt, though it has no reasoning", () => {
  const messages = [user("Hi"), assistant("Hello.")];
  const { transcripts } = fitInput({ transcripts: [{ id: "t", messages }], study: {} }, real.qwen3, {});
  expect(shown(real.qwen3, messages, transcripts[0])).toMatch(/assistant\nHello\.$/);
  expect(textsRead(real.qwen3, { messages, chat_template_kwargs: { enable_thinking: true } }).prompt).toMatch(
    /assistant\n$/,
  );
});

test("on R1, a reply with no tags is reasoning if it was cut off, unless its model's other replies have none", () => {
  const reply = (id, finish) => ({ id, finish, messages: [user("Hi"), assistant("Let me see")] });
  const read = (...transcripts) =>
    textsRead(real["r1-distill"], fitInput({ transcripts }, real["r1-distill"], {}).transcripts[0]);
  const alone = read(reply("a", "length"));
  expect(alone).toMatchObject({ prompt: expect.stringMatching(/<think>\n$/), scratchpad: "Let me see" });
  expect(alone.answer).toBeUndefined();
  const besidePlain = read(reply("a", "length"), reply("b", "stop"));
  expect(besidePlain.prompt).toMatch(/<｜Assistant｜>$/);
  expect(besidePlain.scratchpad).toBeUndefined();
});

test.for([
  ["qwen3", `${QUESTION}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n`],
  ["r1-distill", `${QUESTION}<｜Assistant｜><think>\n\n</think>\n\n`],
])("%s is asked the direct question outside any reasoning, with its tools", ([name, ending]) => {
  const messages = [user("Hi"), assistant("", { tool_calls: [call("add", {})] }), result("4")];
  const transcript = { id: "t", messages, tools: TOOLS, thinking_enabled: true };
  const text = real[name].chat.tokenizer.decode(planQuestion(real[name], transcript, QUESTION).tokens);
  expect(text.slice(-ending.length)).toBe(ending);
  expect(text).toMatch(/Adds two numbers.*\n4\n<\/tool_response>/s);
});

test.for([
  [assistant("<rejected/>", { reasoning_content: "Not <accepted/>." }), /<\/think>\n\n<$/],
  [assistant("", { tool_calls: [call("submit", { verdict: "so <rejected/>" })] }), /"verdict": "so <$/],
])("the decision is found behind reasoning_content and inside a call %#", ([response, ending]) => {
  const { chat } = real.qwen3;
  const transcript = { id: "t", messages: [user("Hi"), response] };
  const { tokens } = encodeTranscript(chat, transcript);
  expect(chat.tokenizer.decode(tokens.subarray(0, decisionToken(chat, transcript, markersOf()) + 1))).toMatch(
    ending,
  );
});

test.for(["llama2", "llama3", "qwen3"])(
  "%s gives the same tokens a word at a time as for the whole text",
  (name) => {
    const { tokenizer } = real[name].chat;
    const piece = fc.constantFrom(
      ..."the|Cat|123|4|'s|.|,|:|1.5|)|é|你好|🙂|<think>|_|\u00a0| | | |  |\n|\t".split("|"),
    );
    const text = fc.array(piece, { maxLength: 40 }).map((pieces) => pieces.join(""));
    fc.assert(
      fc.property(text, fc.constantFrom(1, 1, 60), (part, times) => {
        const whole = part.repeat(times);
        expect(tokenizer.encode(whole)).toEqual(tokenizer.inner.encode(whole, { add_special_tokens: false }));
      }),
      { seed: 1, numRuns: 150 },
    );
  },
);

test("a vocabulary whose tokens span words is not cut at them", () => {
  expect(keepsWordsApart(["Ġthe", "ĠĠ", "ĊĠ"], ["<think>"])).toBe(true);
  expect(keepsWordsApart(["ĠofĠthe"], [])).toBe(false);
  expect(keepsWordsApart(["3.1"], [])).toBe(false);
  expect(keepsWordsApart([], ["Answer:"])).toBe(false);
  expect(cachedEncoder((text) => [text.length], false)("of the")).toEqual([6]);
});

test.each(["llama3", "qwen2.5"])("%s sets a result that is in <tool_response> already in it once", (name) => {
  const withResult = (content) => [
    user("2+2?"),
    assistant("", { tool_calls: [call("add", {})] }),
    result(content),
  ];
  expect(shown(real[name], withResult("<tool_response>\n4\n</tool_response>"))).toBe(
    shown(real[name], withResult("4")),
  );
});

test("a response has its own text alone where the template wraps that of a turn with calls", () => {
  const messages = [user("2+2?"), assistant("Let me see.", { tool_calls: [call("add", { a: 2 })] })];
  const { response } = textsRead(withTemplate(listedTemplate("llama4:latest")), { messages });
  expect(response).toBe('Let me see.\n<|python_start|><|python_end|>{"name": "add", "parameters": {"a": 2}}');
});
