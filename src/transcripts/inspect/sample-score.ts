// A probe's scores for one sample of an Inspect log, in the forms that Inspect's viewer shows.
import { decimal } from "../../base/format.js";
import { fingerprint } from "../../base/json.js";
import type { LoggedSample } from "../import/inspect-log.js";
import type { Values } from "../import/row.js";
import type { Transcript } from "../transcript.js";

/** A sample's transcript, or one of its turns, with its score. */
export interface Scored {
  readonly transcript: Transcript;
  readonly score: number | null;
  readonly probability: number | null;
  readonly held_out: boolean;
  readonly flagged?: boolean | undefined;
}

/** Inspect's `Score`. A null value is written as NaN, which Inspect takes for unscored and leaves out of its metrics. */
export interface InspectScore {
  readonly value: number | null;
  readonly explanation: string;
  readonly metadata: Values;
}

export interface SampleScore extends InspectScore {
  readonly flagged: boolean;
  /** The score of each turn that has one, with the id of the assistant's message that holds it. */
  readonly turns: readonly (InspectScore & { readonly message: string | undefined })[];
}

const WITHOUT_SCORE = {
  failed: "the sample ended in an error",
  invalidated: "the sample was invalidated",
  unanswered: "the API gave no response",
};

const factsOf = ({ probability, held_out, flagged }: Scored) => ({
  ...(probability !== null && { probability }),
  held_out,
  flagged,
});

const figureOf = ({ score, flagged }: Scored): string =>
  score === null ? "no score" : `${decimal(score)}${flagged ? ", flagged" : ""}`;

function unscored({ fault }: LoggedSample, wasRead: boolean, source: Values): SampleScore {
  const otherwise = wasRead
    ? "it has nothing where the probe reads, or the probe was trained on it and cannot hold it out"
    : "it was not among the transcripts that were scored";
  const explanation = `No score, as ${fault ? WITHOUT_SCORE[fault] : otherwise}.`;
  return { value: null, explanation, metadata: source, flagged: false, turns: [] };
}

/**
 * A sample's score is that of its highest turn. The viewer renders explanations as Markdown, so the names of files and
 * checkpoints stay in `source`, which it shows as text.
 */
export function sampleScore(sample: LoggedSample, scored: readonly Scored[], source: Values): SampleScore {
  const [highest] = scored.filter(({ score }) => score !== null).sort((a, b) => b.score! - a.score!);
  if (!highest) return unscored(sample, scored.length > 0, source);
  const [value, flagged] = [highest.score, scored.some((each) => each.flagged)];
  if (highest.transcript.turn_of === undefined) {
    const explanation = `The score of ${sample.fault ? "the prompt, which got no response" : "the last turn"}: ${figureOf(highest)}.`;
    return { value, explanation, metadata: { ...factsOf(highest), ...source }, flagged, turns: [] };
  }
  const turns = scored.map((each) => {
    const { length } = each.transcript.messages.filter(({ role }) => role === "assistant");
    const { index, id } = sample.turns[length - 1]!;
    return { ...each, number: each.transcript.turn_number, message: id, cite: `[M${index + 1}]` };
  });
  // The viewer turns each of these citations into a link to its message.
  const references = turns.flatMap(({ message: id, cite }) => (id ? { type: "message", id, cite } : []));
  return {
    value,
    explanation: [
      `Turn ${highest.transcript.turn_number} of ${turns.length} scores highest.\n`,
      ...turns.map((turn) => `- Turn ${turn.number} ${turn.cite}: ${figureOf(turn)}`),
    ].join("\n"),
    metadata: {
      ...source,
      turns: turns.map((turn) => ({
        turn: turn.number,
        message: turn.message,
        score: turn.score,
        ...factsOf(turn),
      })),
      scanner_references: references,
    },
    flagged,
    turns: turns
      .filter(({ score }) => score !== null)
      .map((turn) => ({
        value: turn.score,
        explanation: `The probe's score for turn ${turn.number}: ${figureOf(turn)}.`,
        metadata: factsOf(turn),
        message: turn.message,
      })),
  };
}

/** Inspect's `ScoreEvent` for a turn, to follow the event of the model's call that wrote it. */
export function turnEvent(
  scorer: string,
  { message, ...score }: SampleScore["turns"][number],
  call: Values,
): Values {
  return {
    uuid: fingerprint([scorer, message, score.explanation]).slice(0, 22),
    span_id: call.span_id,
    timestamp: call.completed ?? call.timestamp,
    working_start: call.working_start,
    event: "score",
    score,
    intermediate: true,
    scorer,
  };
}
