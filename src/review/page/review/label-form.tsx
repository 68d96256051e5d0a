// A transcript's tier and label as badges, and the form that changes its label.

import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { decimal } from "../../../base/format.js";
import { CRITERIA, CRITERION_NAMES, type Criterion, labelName } from "../../../transcripts/labels.js";
import type { Transcript } from "../../../transcripts/transcript.js";
import { LABEL_COLOURS } from "../shared/chart.js";
import { LABEL_KEYS } from "./keys.js";
import type { ItemProps, SessionProps } from "./session.js";
import { linkTo, urlStateOf } from "./url-state.js";

export const TierBadge = ({ tier }: Pick<Transcript, "tier">) =>
  tier ? <span class={`tier ${tier}`}>{tier}</span> : null;

export const FlagBadge = ({ session }: SessionProps) => (
  <span class="flag" title={`Above the probe's threshold of ${decimal(session.corpus.data.probe.threshold)}`}>
    flagged
  </span>
);

const LabelDot = ({ label }: Pick<Transcript, "label">) => (
  <span class="dot" style={{ background: LABEL_COLOURS[labelName(label)] }} />
);

export const LabelBadge = ({
  session,
  transcript: { label, label_source },
}: SessionProps & { readonly transcript: Transcript }) => (
  <span class="label">
    <LabelDot label={label} />
    {session.wordFor(label)}
    {label_source === "person" && <span title="Labelled by a person">✓</span>}
  </span>
);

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
  const sight = label_blind === undefined ? "" : label_blind ? ", blind" : ", with scores in sight";
  return `${SOURCES[String(label_source)] ?? SOURCES.file}${sight}${label_reason ? `: ${label_reason}` : ""}`;
}

/** The note is saved when it loses the focus. Until then, no change from elsewhere replaces what is being typed. */
function Note({ session: { labels, readOnly }, item }: ItemProps) {
  const saved = String(labels.current(item).label_note ?? "");
  const draft = useSignal<string | undefined>(undefined);
  function save(): void {
    if (draft.value !== undefined) labels.judge(item, { note: draft.value });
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

export function LabelForm({ session, item }: ItemProps) {
  const { readOnly } = session;
  const { name, question } = session.corpus.data.words;
  const transcript = session.labels.current(item);
  return (
    <footer class="label-form">
      {(question ?? name) && (
        <p class="question" dir="auto">
          {question ?? name}
        </p>
      )}
      <div class="choices">
        {[...LABEL_KEYS].map(([label, key]) => (
          <button
            key={key}
            type="button"
            disabled={readOnly}
            aria-pressed={transcript.label === label}
            onClick={() => session.label(item, label)}
          >
            <LabelDot label={label} />
            {session.wordFor(label)}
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
              onClick={() => session.cycle(item, name)}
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
      <Note session={session} item={item} />
      <p class="provenance">
        <span title={provenanceOf(transcript)}>{provenanceOf(transcript)}</span>
        <a href={linkTo(urlStateOf(item))} title="This transcript's link">
          {item.id}
        </a>
      </p>
    </footer>
  );
}
