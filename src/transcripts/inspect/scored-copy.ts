// Writes a copy of an Inspect log with a probe's scores added. The log's own text is kept as it stands.
import { basename } from "node:path";
import { type PassThrough, Readable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { ZipFile } from "yazl";
import { groupBy, mean } from "../../base/collections.js";
import { formatOf, readStart, readText, writeWhole } from "../../base/files.js";
import { option, UserError } from "../../base/user-error.js";
import {
  isInspectLog,
  type LoggedSample,
  loggedSample,
  type Member,
  readZip,
  sampleKey,
} from "../import/inspect-log.js";
import { parsePythonJson } from "../import/json.js";
import { isObject, type Values } from "../import/row.js";
import { isSystem, type Message } from "../transcript.js";
import { appendUnder, childrenOf, type Edit, edited, insertion, type Span, wholeOf } from "./json-edits.js";
import { type InspectScore, type SampleScore, type Scored, sampleScore, turnEvent } from "./sample-score.js";

/**
 * A copy's mark is the first key of its JSON, or the last member of its zip. Inspect drops the one and writes after the
 * other when it edits a log, so a copy that still has its mark holds nobody's work.
 */
const MARK = { key: '"scored_by":"defection-probe",', member: "scored_by.json" };

const SAMPLE = /^samples\/.+\.json$/;
const SUMMARIES = /^(summaries|_journal\/summaries\/\d+)\.json$/;

export interface Scoring {
  readonly scored: readonly Scored[];
  /** What the scores came from. */
  readonly source: Values;
  /** Whether the transcripts came from elsewhere, so that their text must be checked against the log's. */
  readonly verifies: boolean;
}

export interface ScoredCopy {
  /** The name of the scores in the log. */
  readonly scorer: string;
  readonly samples: number;
  readonly unscored: number;
}

function scoreText({ value, explanation, metadata }: InspectScore): string {
  return `{"value":${value ?? "NaN"},${JSON.stringify({ explanation, metadata }).slice(1)}`;
}

const spoken = (messages: readonly Message[]) =>
  messages.flatMap((each) => (isSystem(each) ? [] : [[each.role, each.content, each.tool_calls]]));

/** The edits that add one scorer's scores to the parts of a log. Samples come first, as the other parts sum them up. */
class ScoreWriter {
  private readonly bySample: ReadonlyMap<unknown, Scored[]>;
  private readonly scores = new Map<string, SampleScore>();

  constructor(
    private readonly log: string,
    private readonly scorer: string,
    private readonly scoring: Scoring,
  ) {
    this.bySample = groupBy(scoring.scored, ({ transcript }) => transcript.turn_of ?? transcript.id);
  }

  sample(text: string, span: Span, value: unknown, place: string): Edit[] {
    const sample = loggedSample(value, place);
    const scored = this.bySample.get(sample.key) ?? [];
    if (this.scoring.verifies) this.verify(sample, scored, place);
    const score = sampleScore(sample, scored, this.scoring.source);
    this.scores.set(sample.key, { ...score, metadata: {}, turns: [] });
    const events =
      score.turns.length > 0 ? childrenOf(text, childrenOf(text, span).get("events")) : new Map();
    const turns = score.turns.flatMap((turn) => {
      const call = sample.calls.get(turn.message);
      if (!call) return [];
      return insertion(
        events.get(call.index).end,
        `,${JSON.stringify(turnEvent(this.scorer, turn, call.event))}`,
      );
    });
    return [this.scoreEdit(text, span, score), ...turns];
  }

  /** The viewer lists samples from their summaries, which have only the first line of an explanation. */
  summaries(text: string, place: string): Edit[] {
    const summaries = parsePythonJson(text, place);
    if (!Array.isArray(summaries)) return [];
    return [...childrenOf(text, wholeOf(text))].flatMap(([index, span]) => {
      const summary = summaries[index as number];
      const score = isObject(summary) ? this.scores.get(sampleKey(summary)) : undefined;
      return score
        ? this.scoreEdit(text, span, { ...score, explanation: score.explanation.split("\n")[0]! })
        : [];
    });
  }

  /** A log whose evaluation did not finish has no results, and gets none. */
  results(text: string, span: Span | undefined): Edit[] {
    if (!span || text[span.start] !== "{") return [];
    const scored = [...this.scores.values()].filter(({ value }) => value !== null);
    const values = scored.map(({ value }) => value!);
    const metrics = {
      mean: mean(values),
      max: values.reduce((most, value) => Math.max(most, value), -Infinity),
      ...(this.scoring.scored.some(({ flagged }) => flagged !== undefined) && {
        flagged: mean(scored.map(({ flagged }) => Number(flagged))),
      }),
    };
    const entry = {
      name: this.scorer,
      scorer: this.scorer,
      scored_samples: scored.length,
      unscored_samples: this.scores.size - scored.length,
      params: {},
      metrics: Object.fromEntries(
        Object.entries(scored.length > 0 ? metrics : {}).map(([name, value]) => [
          name,
          { name, value, params: {} },
        ]),
      ),
      metadata: this.scoring.source,
    };
    return [appendUnder(text, span, "scores", "[]", JSON.stringify(entry))];
  }

  /** Refuses to leave a score out, once every sample has been seen. */
  finish(): ScoredCopy {
    const stray = [...this.bySample.keys()].find((key) => !this.scores.has(key as string));
    if (stray !== undefined) {
      throw new UserError(
        `${this.log}: has no sample for transcript "${stray}". Give the log that the transcripts came from, and keep their ids.`,
      );
    }
    const unscored = [...this.scores.values()].filter(({ value }) => value === null).length;
    return { scorer: this.scorer, samples: this.scores.size, unscored };
  }

  private scoreEdit(text: string, span: Span, score: InspectScore): Edit {
    return appendUnder(text, span, "scores", "{}", `${JSON.stringify(this.scorer)}:${scoreText(score)}`);
  }

  private verify(sample: LoggedSample, scored: readonly Scored[], place: string): void {
    const own = spoken(sample.messages);
    for (const { transcript } of scored) {
      const given = spoken(transcript.messages);
      if (isDeepStrictEqual(given, transcript.turn_of === undefined ? own : own.slice(0, given.length)))
        continue;
      throw new UserError(
        `${place}: differs from transcript "${transcript.id}". Give ${option("log")} the log that the transcripts came from.`,
      );
    }
  }
}

/** "probe", or "probe_2" and so on where the log has that scorer already. `parts` are samples or their summaries. */
function freeName(parts: readonly unknown[]): string {
  const taken = new Set(
    parts.flatMap((part) => (isObject(part) && isObject(part.scores) ? Object.keys(part.scores) : [])),
  );
  let name = "probe";
  for (let count = 2; taken.has(name); count++) name = `probe_${count}`;
  return name;
}

const notALog = (log: string): UserError =>
  new UserError(`${log}: not an Inspect log. Give one, or write the scores as JSONL or CSV.`);

async function readJsonLog(log: string): Promise<{ text: string; samples: readonly unknown[] }> {
  const text = await readText(log);
  const value = parsePythonJson(text, log);
  if (!isInspectLog(value)) throw notALog(log);
  return { text, samples: Array.isArray(value.samples) ? value.samples : [] };
}

async function copyJson(log: string, out: string, scoring: Scoring): Promise<ScoredCopy> {
  const { text, samples } = await readJsonLog(log);
  const writer = new ScoreWriter(log, freeName(samples), scoring);
  const whole = wholeOf(text);
  const parts = childrenOf(text, whole);
  const edits = [...childrenOf(text, parts.get("samples")).values()].flatMap((span, index) =>
    writer.sample(text, span, samples[index], `${log}, sample ${index + 1}`),
  );
  const copy = writer.finish();
  if (!parts.has("scored_by")) edits.push(insertion(whole.start + 1, MARK.key));
  await writeWhole(out, edited(text, [...edits, ...writer.results(text, parts.get("results"))]));
  return copy;
}

/** A zip's bytes. It asks for a member only once the one before is being written, so a log of any size fits. */
async function* zipped(members: AsyncIterable<Member>): AsyncGenerator<Uint8Array> {
  const zip = new ZipFile();
  const output = zip.outputStream as PassThrough;
  async function feed(): Promise<void> {
    for await (const { name, bytes } of members) {
      if (output.destroyed) return;
      await new Promise<void>((proceed) => {
        output.once("close", proceed);
        zip.addReadStreamLazy(name, (give) => {
          give(null, Readable.from([bytes]));
          output.off("close", proceed);
          proceed();
        });
      });
    }
    zip.end();
  }
  feed().catch((error) => output.destroy(error));
  yield* output;
}

async function copyEval(log: string, out: string, scoring: Scoring): Promise<ScoredCopy> {
  const summaries: unknown[] = [];
  for await (const { name, bytes } of readZip(log, (name) => SUMMARIES.test(name)))
    summaries.push(parsePythonJson(bytes.toString(), `${log}, ${name}`));
  const writer = new ScoreWriter(log, freeName(summaries.flat()), scoring);

  function withScores({ name, bytes }: Member): Member {
    const editsOf = SAMPLE.test(name)
      ? (text: string, place: string) =>
          writer.sample(text, wholeOf(text), parsePythonJson(text, place), place)
      : SUMMARIES.test(name)
        ? (text: string, place: string) => writer.summaries(text, place)
        : name === "header.json"
          ? (text: string) => writer.results(text, childrenOf(text, wholeOf(text)).get("results"))
          : undefined;
    if (!editsOf) return { name, bytes };
    const text = bytes.toString();
    return { name, bytes: Buffer.from([...edited(text, editsOf(text, `${log}, ${name}`))].join("")) };
  }
  async function* members(): AsyncGenerator<Member> {
    for await (const member of readZip(log, (name) => SAMPLE.test(name))) yield withScores(member);
    writer.finish();
    const isOther = (name: string) => !SAMPLE.test(name) && !name.endsWith("/") && name !== MARK.member;
    for await (const member of readZip(log, isOther)) yield withScores(member);
    yield { name: MARK.member, bytes: Buffer.from(JSON.stringify(scoring.source)) };
  }
  await writeWhole(out, zipped(members()));
  return writer.finish();
}

/** Refuses, before any scoring, a `log` that is none or that `out` does not suit. */
export async function checkLog(log: string, out: string): Promise<void> {
  const format = formatOf(log);
  if (format !== ".eval" && format !== ".json") throw notALog(log);
  if (format === ".json") await readJsonLog(log);
  else await readZip(log, () => false).next();
  if (formatOf(out) !== format)
    throw new UserError(`${out}: a copy has the format of ${basename(log)}. End the name in ${format}.`);
}

/** Whether a file is a copy as we wrote it, which Inspect has not edited since. */
export async function isUneditedCopy(file: string): Promise<boolean> {
  if (formatOf(file) === ".json") return (await readStart(file, MARK.key.length + 1)) === `{${MARK.key}`;
  let last: string | undefined;
  const noting = (name: string) => {
    last = name;
    return false;
  };
  await readZip(file, noting)
    .next()
    .catch(() => undefined);
  return last === MARK.member;
}

export const writeScoredCopy = (log: string, out: string, scoring: Scoring): Promise<ScoredCopy> =>
  (formatOf(log) === ".eval" ? copyEval : copyJson)(log, out, scoring);
