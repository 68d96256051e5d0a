// Checks a runtime on a few short sequences, against the CPU or against itself, before its numbers are trusted.
import type { Runtime } from "../../checkpoint/run/runtime.js";
import type { Tokenizer } from "../../checkpoint/text/tokenizer.js";
import { relativeError } from "../../math/linear-algebra.js";
import type { Device } from "../../onnx/choices.js";
import { DataType, emptyModel, GraphBuilder } from "../../onnx/graph-builder.js";
import { floatTensor, runOnce } from "../../onnx/session.js";
import { Engine, outputsOf, type Reading } from "../engine/engine.js";
import { sample } from "../engine/sample.js";
import { branchesOf, type Sequence } from "../engine/schedule.js";

const TEXT =
  "The river runs past the old mill, under a stone bridge, and on through fields of barley to the sea, where the boats wait for the evening tide.";

/** How many tokens the trial's sequences share, and how many each has of its own. */
const PREFIX = 9;
const TAILS = [0, 3, 4, 5, 6];

/** A step holds the prefix and two tails, so that a trial forks both with and without a past. */
const CHUNK = 20;

const sequenceOf = (tokens: readonly number[], wantsLogits: boolean): Sequence => ({
  tokens: Int32Array.from(tokens),
  promptLength: tokens.length,
  spans: [PREFIX, tokens.length].map((end) => ({ start: end - 1, end })),
  wantsLogits,
});

function trial(tokenizer: Tokenizer, wantsLogits: boolean): Sequence[] {
  const text = tokenizer.encode(TEXT);
  return TAILS.map((tail) =>
    sequenceOf([...text.slice(0, PREFIX), ...text.slice(text.length - tail)], wantsLogits),
  );
}

async function read(runtime: Runtime, sequences: readonly Sequence[]): Promise<Reading<Sequence>[]> {
  const readings = new Map<Sequence, Reading<Sequence>>();
  for await (const reading of new Engine(runtime, CHUNK).walk(branchesOf(sequences, runtime.sharing))) {
    readings.set(reading.sequence, reading);
  }
  return sequences.map((sequence) => readings.get(sequence)!);
}

function compare(
  fault: string,
  actual: readonly Float32Array[],
  expected: readonly Float32Array[],
  tolerance: number,
): void {
  const error = Math.max(0, ...actual.map((vector, index) => relativeError(vector, expected[index]!)));
  if (!Number.isFinite(error)) throw new Error("it computes NaN or infinite values for ordinary text");
  if (error > tolerance) throw new Error(`${fault} (by ${error.toPrecision(2)} of a vector's length)`);
}

/** Throws if a runtime disagrees with one that is trusted. */
export async function checkAgainst(
  runtime: Runtime,
  trusted: Runtime,
  tokenizer: Tokenizer,
  tolerance: number,
): Promise<void> {
  const sequences = trial(tokenizer, false);
  const [actual, expected] = [await read(runtime, sequences), await read(trusted, sequences)];
  compare(
    "its results differ from the CPU's",
    actual.flatMap(outputsOf),
    expected.flatMap(outputsOf),
    tolerance,
  );
}

/** Large enough that a GPU's library chooses its tensor cores. */
const SQUARE = 512;

/** TF32 keeps 10 bits of a fraction, and so takes this for 1. In fp32, any sum of `SQUARE` of them is exact. */
const NEARLY_ONE = 1 + 2 ** -13;

/** Whether a device multiplies fp32 matrices in fp32. */
export async function keepsSinglePrecision(device: Device): Promise<boolean> {
  const model = emptyModel();
  const graph = new GraphBuilder(model.graph!);
  const factors = ["left", "right"].map((name) => graph.input(name, DataType.FLOAT));
  graph.output("sums", graph.op("MatMul", factors));
  const filled = (value: number) => floatTensor(new Float32Array(SQUARE ** 2).fill(value), [SQUARE, SQUARE]);
  const feeds = { left: filled(NEARLY_ONE), right: filled(1) };
  const { sums } = await runOnce(model, { executionProviders: [device] }, feeds);
  return (sums!.data as Float32Array).every((sum) => sum === SQUARE * NEARLY_ONE);
}

/** Runs a few sequences as the runtime means to, and each alone and whole, and throws if the two disagree. */
export async function selfCheck(
  runtime: Runtime,
  tokenizer: Tokenizer,
  tolerance: number,
  logits: boolean,
): Promise<void> {
  const sequences = trial(tokenizer, logits);
  const whole: Runtime = { ...runtime, sharing: "whole" };
  const alone = await read(whole, sequences);
  const atFork = ({ means }: Reading<Sequence>) => means.slice(0, 1);
  compare(
    "later tokens change earlier ones' activations",
    atFork(alone.at(-1)!),
    atFork(alone[0]!),
    tolerance,
  );
  const together = await read(runtime, sequences);
  compare(
    "a shared prefix changes its results",
    together.flatMap(outputsOf),
    alone.flatMap(outputsOf),
    tolerance,
  );
  if (!logits) return;

  // Each sequence is fed the same token twice, and the logits after that are kept.
  const next = sequences[0]!.tokens[1]!;
  const last = new Map<Sequence, Float32Array>();
  const draw = (prompt: Sequence, values: Float32Array) => {
    last.set(prompt, values.slice());
    return next;
  };
  for await (const _ of sample(new Engine(runtime), sequences, {
    maxNewTokens: 3,
    endTokens: new Set(),
    draw,
  }));
  const longer = await read(
    whole,
    sequences.map(({ tokens }) => sequenceOf([...tokens, next, next], true)),
  );
  const sampled = sequences.map((sequence) => last.get(sequence)!);
  compare(
    "sampling on its cache changes its results",
    sampled,
    longer.map((reading) => reading.logits!),
    tolerance,
  );
}
