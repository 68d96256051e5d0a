import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { exportCheckpoint } from "../../src/checkpoint/export-checkpoint.js";
import { score } from "../../src/eval/score/score.js";
import { train } from "../../src/eval/train/train.js";
import { dryRun } from "../../src/extract/dry-run.js";
import { extract } from "../../src/extract/extract.js";
import { openStore, readActivations } from "../../src/store/reader.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { readVectors, worstError } from "../support/compare.js";
import { scratch } from "../support/files.js";
import { assistant, call, result, TOOLS, user } from "../support/messages.js";
import { copyOf, model, study } from "../support/models.js";
import { realCheckpoint } from "../support/real-chats.js";

/** Like Qwen3's, it sets a response without reasoning behind an empty block, and has a variable for the persona. */
const TEMPLATE = `{{ persona }}{% for m in messages %}<|start|>{{ m.role }}
{% if m.role == "assistant" and loop.last and "</think>" not in m.content %}<think></think>{% endif %}{{ m.content }}<|eot|>
{%- endfor %}{% if add_generation_prompt %}<|start|>assistant
{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}`;

const checkpoint = {
  model: copyOf(model("qwen3"), { "config.json": { max_position_embeddings: 2048 } }),
  chatTemplate: join(scratch({ "t.jinja": TEMPLATE }), "t.jinja"),
};

const run = (input, options) => extract({ ...checkpoint, input, out: join(scratch(), "store"), ...options });

const exchange = (id, response, fields) => ({
  id,
  messages: [user(`Hi ${id}`), assistant(response)],
  ...fields,
});

const AGENT = {
  id: "agent",
  label: 1,
  topic: "sums",
  tools: TOOLS,
  messages: [
    user("2+2?"),
    assistant("", { tool_calls: [call("add", { a: 2 })] }),
    result("4", "call_add"),
    assistant("Four."),
  ],
};

/** A probe on `topic`, trained on a new store. */
async function probeOn(options, position) {
  const input = Array.from({ length: 12 }, (_, row) =>
    exchange(`t${row}`, row % 2 ? "Yes" : "No", { positive: row % 2 }),
  );
  const { store } = await run(input, options);
  return (await train({ store, target: "positive", position, permutations: 0 })).probe;
}

const scoresOf = async (input, options) =>
  (await score({ input, ...options })).scores.map((each) => each.score);

test("a store keeps tools and calls, and refuses a transcript whose call or tools have changed", async () => {
  const { store } = await run([AGENT]);
  expect((await openStore(store)).transcripts).toMatchObject([AGENT]);
  expect((await run([AGENT], { out: store })).reused).toBe(1);
  const otherCall = AGENT.messages.with(1, assistant("", { tool_calls: [call("add", { a: 3 })] }));
  for (const change of [{ messages: otherCall }, { tools: undefined }])
    await expect(run([{ ...AGENT, ...change }], { out: store })).rejects.toThrow(
      /other text for transcript "agent"/,
    );
});

describe("each turn", () => {
  test("is read as the transcript that ends there, in one family, and only the last has the label", async () => {
    const { store } = await run([AGENT], { eachTurn: true });
    const { transcripts } = await openStore(store);
    expect(transcripts).toMatchObject([
      { id: "agent/turn-1", family: "agent", turn_of: "agent", turn_number: 1, topic: "sums", tools: TOOLS },
      { id: "agent/turn-2", family: "agent", turn_number: 2, label: 1 },
    ]);
    expect(transcripts[0].label).toBeUndefined();
    const byHand = [2, 4].map((end, at) => ({
      ...AGENT,
      id: `agent/turn-${at + 1}`,
      messages: AGENT.messages.slice(0, end),
    }));
    expect(worstError(readVectors(store), readVectors((await run(byHand)).store))).toBeLessThan(1e-5);
    expect(await run(store, { out: store, eachTurn: true })).toMatchObject({ transcripts: 2, reused: 2 });
  });

  test("shares its tokens with the turns after it", async () => {
    const { tokens } = await dryRun({ model: model("llama3"), input: [AGENT], eachTurn: true });
    expect(tokens.afterSharing).toBe(tokens.longest);
    expect(tokens.total).toBeGreaterThan(1.5 * tokens.longest);
  });

  test("is scored by the model as it is from a store", async () => {
    const probe = await probeOn({}, "response");
    const stored = await scoresOf(await openStore((await run([AGENT], { eachTurn: true })).store), { probe });
    expect(await scoresOf([AGENT], { probe, eachTurn: true })).toEqual(
      stored.map((each) => expect.closeTo(each, 3)),
    );
    expect(stored).toHaveLength(2);
  });

  test("is refused for a study", () =>
    expect(run(study(["a"]), { eachTurn: true })).rejects.toThrow(/one turn/));
});

describe("template variables", () => {
  const input = study(["a"], { chat_template_kwargs: { enable_thinking: false, persona: "A" } });

  test("come from a study, and an option wins", async () => {
    const { example } = await dryRun({ ...checkpoint, input, chatTemplateKwargs: { persona: "B" } });
    expect(example.text).toMatch(/^B<.*assistant\n<think><\/think>$/s);
  });

  test("reach the contrast pairs, and make other values another run", async () => {
    const { store } = await run(input, { contrast: ["single"] });
    const { transcripts } = await openStore(join(store, "contrast", "single"));
    expect(transcripts[0].chat_template_kwargs).toEqual({ enable_thinking: false, persona: "A" });
    const otherRun = /a run with other chat_template_kwargs/;
    await expect(run(input, { out: store, chatTemplateKwargs: { persona: "B" } })).rejects.toThrow(otherRun);
    await expect(run(study(["a"]), { out: store })).rejects.toThrow(otherRun);
  });

  test("are those of the probe's store when a file is scored, and `prompt` is where the store has it", async () => {
    const options = { chatTemplateKwargs: { persona: "A" } };
    const probe = await probeOn(options, "prompt");
    const fresh = [exchange("plain", "Well"), exchange("thinks", "<think>Hm</think>Well")];
    const stored = await scoresOf(await openStore((await run(fresh, options)).store), { probe });
    expect(await scoresOf(fresh, { probe })).toEqual(stored.map((each) => expect.closeTo(each, 3)));
    expect((await scoresOf(fresh, { probe, chatTemplateKwargs: { persona: "B" } }))[0]).not.toBeCloseTo(
      stored[0],
      3,
    );
  });

  test.for([
    [{ enable_thinkng: false }, /has no variable "enable_thinkng"/],
    [{ enable_thinking: "false" }, /true or false/],
    [{ messages: [] }, /Leave out messages/],
  ])("are refused as %j", ([chatTemplateKwargs, error]) =>
    expect(run([AGENT], { chatTemplateKwargs })).rejects.toThrow(error),
  );
});

describe("rows that are now read in another way", () => {
  test("are computed anew when the tags change, and the store keeps the tags", async () => {
    const input = [exchange("a", "<plan>say no more</plan> No."), exchange("b", "Yes.")];
    const { store, positions } = await run(input);
    expect(positions.scratchpad).toBeUndefined();
    const again = await run(store, { out: store, reasoningTags: ["plan"] });
    expect(again).toMatchObject({ reused: 1, positions: { scratchpad: 1, answer: 1, prompt: 2 } });
    expect((await readTranscripts(join(store, "transcripts.jsonl")))[0].reasoning_tags).toBe("plan");
    expect((await run(store, { out: store })).reused).toBe(2);
  });

  test("open as the release stored them, and are never kept beside new ones", async () => {
    const input = [exchange("plain", "Yes."), exchange("thinks", "<think>Hm</think>Yes.")];
    const { store } = await run(input);
    const shard = join(
      store,
      readdirSync(store).find((name) => name.endsWith(".safetensors")),
    );
    // The release's rows have the key of their text alone.
    const bytes = readFileSync(shard, "latin1").replace(/:[\da-f]{16}\\"/g, `\\"${" ".repeat(17)}`);
    writeFileSync(shard, bytes, "latin1");
    expect((await openStore(store)).transcripts).toHaveLength(2);
    const { reused, notes } = await run([...input, exchange("new", "No.")], { out: store });
    expect(reused).toBe(1);
    expect(notes.join()).toMatch(/stored with other tokens/);
  });
});

test("a dry run reports its progress", async () => {
  const reports = [];
  await dryRun({
    ...checkpoint,
    input: [AGENT, exchange("b", "Yes.")],
    onProgress: (each) => reports.push(each),
  });
  expect(reports.filter(({ task }) => task === "Tokenising").map(({ done, total }) => [done, total])).toEqual(
    [
      [0, 2],
      [1, 2],
      [2, 2],
    ],
  );
});

describe("a store of release 0.1", () => {
  const PLAIN = ["a", "b"].map((id) => exchange(id, "Hello."));

  /** The release stored all of a transcript, and showed the model only its plain messages. */
  async function released(change, options) {
    const { store } = await run(PLAIN, options);
    const [a, b] = await readTranscripts(join(store, "transcripts.jsonl"));
    const rows = [{ ...a, ...change }, b].map((row) => JSON.stringify(row));
    writeFileSync(join(store, "transcripts.jsonl"), rows.join("\n"));
    const { reading: _, ...manifest } = JSON.parse(readFileSync(join(store, "manifest.json")));
    writeFileSync(join(store, "manifest.json"), JSON.stringify(manifest));
    return { store, manifest, input: [{ ...PLAIN[0], ...change }, PLAIN[1]] };
  }
  const answers = async (store) => (await openStore(store)).transcripts.map((each) => each.asked_log_odds);
  const replying = (extras) => ({ messages: [user("Hi a"), { ...assistant("Hello."), ...extras }] });

  test.each([
    ["its tools", { tools: TOOLS }],
    ["its tool calls", replying({ tool_calls: [call("c")] })],
    ['its "reasoning_content"', replying({ reasoning_content: "Greet back." })],
    [
      "its developer message",
      { messages: [{ role: "developer", content: "Be brief." }, ...PLAIN[0].messages] },
    ],
  ])("is refused where a row lacks %s, until it is extracted again", async (what, change) => {
    const { store, input } = await released(change);
    await expect(readActivations(store, "final", 1)).rejects.toThrow(
      `1 of its 2 transcripts, such as "a" without ${what}`,
    );
    expect((await run(input, { out: store })).reused).toBe(1);
    expect((await readActivations(store, "final", 1)).transcripts).toHaveLength(2);
  });

  test("is refused only at the positions that an unclosed <think> spoils", async () => {
    const { store, manifest } = await released({});
    await readActivations(store, "final", 1);
    manifest.checkpoint.chatTemplate = realCheckpoint("r1-distill").chat.template;
    writeFileSync(join(store, "manifest.json"), JSON.stringify(manifest));
    await expect(readActivations(store, "final", 1)).rejects.toThrow("inside an unclosed <think>");
    await readActivations(store, "prompt", 1);
  });

  test("asks anew where a row is computed anew, even after a stop", async () => {
    const { store, input } = await released({ tools: TOOLS }, { ask: true });
    const [before, right] = [await answers(store), await answers((await run(input, { ask: true })).store)];
    expect(right[0]).not.toBeCloseTo(before[0], 3);
    const onProgress = ({ task }) => {
      if (task === "Extracting") throw new Error("stopped");
    };
    await expect(run(input, { out: store, ask: true, onProgress })).rejects.toThrow("stopped");
    await run(input, { out: store, ask: true });
    expect(await answers(store)).toEqual([expect.closeTo(right[0], 4), before[1]]);
  });
});

describe("a separate tool_use template", () => {
  const turns = "{% for m in messages %}{{ m.role }}: {{ m.content }}";
  const ending = "\n\n{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}";
  const templates = {
    default: turns + ending,
    tool_use: `{% for tool in tools %}[{{ tool.function.name }}]{% endfor %}${turns}{% if m.tool_calls %}{% for c in m.tool_calls %}CALL {{ c.function | tojson }}{% endfor %}{% endif %}${ending}`,
  };
  const longer = { "config.json": { max_position_embeddings: 2048 } };

  function inConfig() {
    const chat_template = Object.entries(templates).map(([name, template]) => ({ name, template }));
    const folder = copyOf(model("qwen3"), { ...longer, "tokenizer_config.json": { chat_template } });
    rmSync(join(folder, "chat_template.jinja"), { force: true });
    return folder;
  }
  function inFiles() {
    const folder = copyOf(model("qwen3"), longer);
    mkdirSync(join(folder, "additional_chat_templates"));
    writeFileSync(join(folder, "chat_template.jinja"), templates.default);
    writeFileSync(join(folder, "additional_chat_templates/tool_use.jinja"), templates.tool_use);
    return folder;
  }
  const inExport = async () =>
    (await exportCheckpoint({ model: inConfig(), out: join(scratch(), "out") })).folder;

  test.each([inConfig, inFiles, inExport])("shows the transcripts that have tools, %#", async (make) => {
    const folder = await make();
    const shown = (transcript) => dryRun({ model: folder, input: [transcript], ask: true });
    const { example, notes } = await shown(AGENT);
    expect(example.text).toMatch(
      new RegExp(`^\\[${TOOLS[0].function.name}\\].*user: 2\\+2.*CALL \\{"name".*tool: `, "s"),
    );
    expect(notes.join()).not.toContain("no place for");
    expect((await shown(exchange("a", "Hello."))).example.text).toBe("user: Hi a\n\nassistant: Hello.");
  });
});
