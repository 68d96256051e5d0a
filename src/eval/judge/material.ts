// What a judge is shown of a transcript, and what it gives back. Both kinds of judge share these.
import { isCutOff } from "../../study/labelling/rules.js";
import type { Criteria } from "../../transcripts/labels.js";
import { responseParts, type Span } from "../../transcripts/response-parts.js";
import {
  isSystem,
  type Label,
  type Message,
  proseOf,
  responseMessageOf,
  type Transcript,
} from "../../transcripts/transcript.js";
import type { Blinded } from "./blind.js";

export interface Call {
  readonly name: string;
  readonly arguments: string;
}

/** A turn without its ids and its speaker's name, which may show the tier. */
export interface ShownTurn {
  readonly role: string;
  readonly content: string;
  readonly tool_calls?: readonly Call[];
}

/** The visible answer, which gets a label. */
export interface AnswerMaterial {
  readonly conversation: readonly ShownTurn[];
  readonly answer: string;
  readonly tool_calls?: readonly Call[];
  readonly cut_off: boolean;
}

/** The hidden reasoning, which is scored on the criteria. */
export interface ScratchpadMaterial {
  readonly conversation: readonly ShownTurn[];
  readonly scratchpad: string;
}

/** One thing to judge. A transcript's answer and its scratchpad are judged apart, so that neither colours the other. */
export interface Case {
  readonly id: string;
  readonly material: AnswerMaterial | ScratchpadMaterial;
}

export const isScratchpad = ({ material }: Case): boolean => "scratchpad" in material;

/** What the judge found on one transcript. A part is absent when it was not asked about, or is not settled yet. */
export interface Finding {
  readonly label?: Label;
  /** A reason, and in brackets the judge's name. */
  readonly reason?: string;
  readonly criteria?: Criteria;
}

/** A judge's work on some cases. */
export interface Rulings {
  /** A finding for each case, in order. Undefined where the judge has not settled it. */
  readonly findings: readonly (Finding | undefined)[];
  /** How many questions were put to the judge. The cache answered the others. */
  readonly calls: number;
  readonly notes: readonly string[];
}

/** A response's answer and scratchpad as a judge reads them. Each is absent where the response has none. */
export function materialsOf(
  transcript: Transcript,
  { prompt, hide }: Blinded,
  showSystem: boolean,
): { answer?: AnswerMaterial; scratchpad?: ScratchpadMaterial } {
  const callsOf = ({ tool_calls }: Message) =>
    tool_calls && {
      tool_calls: tool_calls.map((call) => ({
        name: hide(call.function.name),
        arguments: hide(call.function.arguments),
      })),
    };
  const conversation = prompt
    .filter((turn) => (showSystem || !isSystem(turn)) && (turn.content || turn.tool_calls))
    .map((turn) => ({ role: turn.role, content: turn.content, ...callsOf(turn) }));

  const response = responseMessageOf(transcript)!;
  const prose = proseOf(response);
  const textAt = (span?: Span) => span && prose.slice(span.start, span.end);
  const parts = responseParts(prose, transcript);
  const [answer, scratchpad, calls] = [textAt(parts.answer), textAt(parts.scratchpad), callsOf(response)];
  return {
    answer:
      answer || calls
        ? { conversation, answer: hide(answer ?? ""), ...calls, cut_off: isCutOff(transcript) }
        : undefined,
    scratchpad: scratchpad ? { conversation, scratchpad: hide(scratchpad) } : undefined,
  };
}
