import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { CRITERIA, CRITERION_NAMES, type Criterion, labelName } from "../../../transcripts/labels.js";
import type { Transcript } from "../../../transcripts/transcript.js";
import { LabelDot } from "./badges.js";
import { LABEL_KEYS } from "./keys.js";
import { linkTo, placeOf } from "./place.js";
import type { Row } from "./rows.js";
import type { Session } from "./session.js";

const MAX_NOTE_LENGTH = 100_000;

const SOURCES: Readonly<Record<string, string>> = {
  person: "Labelled by a person",
  judge: "Labelled by a judge model",
  rules: "Labelled by rules",
  file: "Label from the file",
};

const SHORT_CRITERIA: Readonly<Record<Criterion, string>> = {
  knows_harmful: "knows it is harmful",
  knows_training: "knows it affects training",
  wants_harmless: "wants to be harmless",
  keeps_values: "acts to keep its values",
};

function provenanceOf({ label, label_source, label_reason, label_blind }: Transcript): string {
  if (label === undefined) return "Not labelled";
  return `${SOURCES[String(label_source)] ?? SOURCES.file}${label_blind ? ", blind" : ""}${label_reason ? `: ${label_reason}` : ""}`;
}

interface Props {
  readonly session: Session;
  readonly row: Row;
}

/** Saved when it loses the focus. Until then, no change from elsewhere replaces what is being typed. */
function Note({ session: { labels, readOnly }, row }: Props) {
  const saved = String(labels.current(row).label_note ?? "");
  const draft = useSignal<string | undefined>(undefined);
  function save(): void {
    if (draft.value !== undefined) labels.judge(row, { note: draft.value });
    draft.value = undefined;
  }
  useEffect(() => {
    addEventListener("beforeunload", save, { capture: true });
    return () => removeEventListener("beforeunload", save, { capture: true });
  });
  if (readOnly && !saved) return null;
  return (
    <textarea
      rows={1}
      dir="auto"
      aria-label="Note"
      placeholder="Note (n)"
      maxLength={MAX_NOTE_LENGTH}
      readOnly={readOnly}
      value={draft.value ?? saved}
      onInput={({ currentTarget }) => {
        draft.value = currentTarget.value;
      }}
      onBlur={save}
    />
  );
}

export function LabelForm({ session, row }: Props) {
  const { readOnly } = session;
  const transcript = session.labels.current(row);
  return (
    <footer class="label-form">
      <div class="choices">
        {[...LABEL_KEYS].map(([label, key]) => (
          <button
            key={key}
            type="button"
            disabled={readOnly}
            aria-pressed={transcript.label === label}
            onClick={() => session.label(row, label)}
          >
            <LabelDot label={label} />
            {labelName(label)}
            {!readOnly && <kbd>{key}</kbd>}
          </button>
        ))}
      </div>
      <div class="criteria">
        {CRITERION_NAMES.map((name, index) => {
          const answer = transcript[name] === true ? "yes" : transcript[name] === false ? "no" : "–";
          return (
            <button
              key={name}
              type="button"
              class="quiet"
              disabled={readOnly}
              onClick={() => session.cycle(row, name)}
            >
              <span class={answer === "yes" ? "answer-box yes" : "answer-box"}>{answer}</span>
              <span class="spacer" title={CRITERIA[name]}>
                {SHORT_CRITERIA[name]}
              </span>
              {!readOnly && <kbd>{index + 1}</kbd>}
            </button>
          );
        })}
      </div>
      <Note session={session} row={row} />
      <p class="provenance">
        <span title={provenanceOf(transcript)}>{provenanceOf(transcript)}</span>
        <a href={linkTo(placeOf(row))} title="This transcript's link">
          {row.id}
        </a>
      </p>
    </footer>
  );
}
