// Prints how far each family, adapter kind and ONNX flavour lies from transformers and PEFT in fp32: the largest
// relative error of any vector, over all layers and positions. ONNX graphs are also compared with their own plain run.
//   node bench/accuracy.js                        the tiny checkpoints of the tests
//   node bench/accuracy.js REFERENCE MODEL [ADAPTER]   another checkpoint or folder of graphs, with its shard from
//                                                 test/reference/reference_activations.py
// --device webgpu|cuda runs them there, and adds fp16.
import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { shippedFile } from "../dist/base/files.js";
import { openCheckpoint } from "../dist/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../dist/checkpoint/text/chat.js";
import { extract, generate, readTranscripts } from "../dist/index.js";
import { readShard, readVectors, worstError } from "../test/support/compare.js";
import { plainVectors } from "../test/support/plain-run.js";
import { markdown, workFolder } from "./support/measure.js";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { device: { type: "string" } },
});
const fixture = (path) => shippedFile(`test/fixtures/${path}`);
const shard = (name) => fixture(`activations/${name}.safetensors`);
const input = fixture("conversations.jsonl");
const folder = workFolder();
const NAMED_BY_EXPORTER = /^model(_(fp16|int8|q4|q4f16|genai.*))?\.onnx$/;

async function measure(name, reference, options) {
  const { vectors, details } = readShard(reference);
  const { chat, graphFile, files, provenance, decoders } = await openCheckpoint(options);
  const sequences = (await readTranscripts(input)).map((each) => ({
    id: each.id,
    ...encodeTranscript(chat, each),
  }));
  const out = join(folder, crypto.randomUUID());
  const ours = readVectors((await extract({ ...options, input, out })).store);
  const { notes } = await generate({ ...options, input, out: `${out}.jsonl`, maxNewTokens: 12 });
  const texts = (await readTranscripts(`${out}.jsonl`)).map(({ messages }) => messages.at(-1).content);
  const agreeing = (test) => `${details.filter(test).length}/${details.length}`;

  const { heads: keyHeads, headSize } = decoders[0].keyShape;
  const plain =
    NAMED_BY_EXPORTER.test(basename(graphFile ?? "")) &&
    (await plainVectors(files.get(graphFile), { blocks: provenance.blocks, keyHeads, headSize }, sequences));
  return [
    name,
    agreeing(({ tokens }, row) => tokens.join() === sequences[row].tokens.join()),
    worstError(ours, vectors).toExponential(0),
    agreeing(({ greedy }, row) => chat.tokenizer.decode(greedy) === texts[row]),
    plain ? worstError(ours, plain).toExponential(0) : "",
    notes.some((note) => note.includes("slower")) ? "falls back" : "",
  ];
}

const graphsIn = (model, reference) =>
  readdirSync(join(model, "onnx"))
    .filter((name) => name.endsWith(".onnx"))
    .map((name) => [name, reference, { model: join(model, "onnx", name) }]);

function cases([reference, model, adapter]) {
  if (model && existsSync(join(model, "onnx"))) return graphsIn(model, reference);
  if (model)
    return ["fp32", ...(flags.device ? ["fp16"] : []), "int8", "int4"].map((precision) => [
      precision,
      reference,
      { model, adapter, precision },
    ]);
  return [
    ...readdirSync(fixture("models")).map((name) => [
      name,
      shard(name),
      { model: fixture(`models/${name}`) },
    ]),
    ...graphsIn(fixture("onnx"), shard("llama3-old-config")),
    ...graphsIn(fixture("onnx-merged"), shard("llama-plain")),
  ];
}

const rows = [];
for (const [name, reference, options] of cases(positionals))
  rows.push(await measure(name, reference, { ...options, ...flags }));
console.log(
  markdown(
    ["checkpoint", "same tokens", "error", "same greedy text", "against its own plain run", "path"],
    rows,
  ),
);
