import { copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { reusingReads } from "../../src/checkpoint/reuse.js";
import { copyOf, model } from "../support/models.js";

test("checkpoints share a tokenizer that has the same content, and only while reads are reused", async () => {
  const [base, adapter] = [model("llama3"), copyOf(model("lora"))];
  for (const file of ["tokenizer.json", "tokenizer_config.json"])
    copyFileSync(join(base, file), join(adapter, file));
  const tokenizerOf = async (options) => (await openCheckpoint({ model: base, ...options })).chat.tokenizer;
  const [plain, copied, other] = await reusingReads(async () => [
    await tokenizerOf(),
    await tokenizerOf({ adapter }),
    await tokenizerOf({ model: copyOf(base, { "tokenizer_config.json": { bos_token: null } }) }),
  ]);
  expect([copied, other, await tokenizerOf()].map((each) => each === plain)).toEqual([true, false, false]);
});

test("weights that are saved again are hashed again", async () => {
  const folder = copyOf(model("llama3"));
  const file = join(folder, "model.safetensors");
  const fingerprint = async () => (await openCheckpoint({ model: folder })).provenance.fingerprint;
  const [before, after] = await reusingReads(async () => {
    const first = await fingerprint();
    const bytes = readFileSync(file);
    bytes[bytes.length - 2] ^= 1;
    writeFileSync(`${file}.new`, bytes);
    renameSync(`${file}.new`, file);
    return [first, await fingerprint()];
  });
  expect(after).not.toBe(before);
  expect(after).toBe(await fingerprint());
});
