import { describe, expect, test } from "vitest";
import { planRead } from "../../src/extract/positions.js";
import { REFERENCE, realCheckpoint } from "../support/real-chats.js";

describe.for(Object.keys(REFERENCE.expected))("%s", (name) => {
  const checkpoint = realCheckpoint(name);

  test.for(Object.entries(REFERENCE.expected[name]))(
    "%s has transformers' tokens and spans",
    ([title, expected]) => {
      const { tokens, positions, spans } = planRead(checkpoint, { id: title, ...REFERENCE.cases[title] });
      const { tokenizer } = checkpoint.chat;
      expect(tokenizer.decode(tokens)).toBe(tokenizer.decode(expected.ids.split(" ").map(Number)));
      expect(tokens.join(" ")).toBe(expected.ids);
      expect(Object.fromEntries(spans.map(({ start, end }, at) => [positions[at], [start, end]]))).toEqual(
        expected.spans,
      );
    },
  );
});
