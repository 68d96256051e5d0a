import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { encodeTranscript } from "../../src/checkpoint/text/chat.js";
import { dryRun } from "../../src/extract/dry-run.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { readShard, readVectors, worstError } from "../support/compare.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { CONVERSATIONS, expectReference, extractTo, model } from "../support/models.js";

const checkpoints = readdirSync(fixture("models")).map((name) => ({
  name,
  options: existsSync(join(model(name), "config.json")) ? { model: model(name) } : { adapter: model(name) },
}));

test.for(checkpoints)("$name agrees with transformers and PEFT", async ({ name, options }) => {
  const { details } = readShard(fixture(`activations/${name}.safetensors`));

  const { chat } = await openCheckpoint(options);
  const transcripts = await readTranscripts(CONVERSATIONS);
  expect(transcripts.map((each) => [...encodeTranscript(chat, each).tokens])).toEqual(
    details.map(({ tokens }) => tokens),
  );

  await expectReference(options, name);
});

test.for(["dora", "embedding-lora-tied", "qwen2", "gemma2", "tokens-tied"])(
  "%s agrees too in a job long enough to load its weights",
  async (name) => {
    const filler = Array.from({ length: 60 }, (_, index) => ({
      id: `filler ${index}`,
      messages: [{ role: "user", content: `${index} `.repeat(40) }],
    }));
    const input = join(
      scratch({ "long.jsonl": jsonl([...(await readTranscripts(CONVERSATIONS)), ...filler]) }),
      "long.jsonl",
    );
    const options = { input, ...checkpoints.find((each) => each.name === name).options };
    expect((await dryRun(options)).tokens.afterSharing).toBeGreaterThan(4000);
    const { vectors } = readShard(fixture(`activations/${name}.safetensors`));
    const stored = [...readVectors((await extractTo(options)).store)].filter(
      ([key]) => !key.startsWith("filler"),
    );
    expect(worstError(new Map(stored), vectors)).toBeLessThan(1e-4);
  },
);
