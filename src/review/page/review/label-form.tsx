// A transcript's tier and label as badges, and the form that changes its label.

import { useSignal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";
import { decimal } from "../../../base/format.js";
import { CRITERIA, CRITERION_NAMES, type Criterion, labelName } from "../../../transcripts/labels.js";
import type { Transcript } from "../../../transcripts/transcript.js";
import { LABEL_COLOURS } from "../shared/chart.js";
import { flip, LABEL_KEYS, once } from "./keys.js";
import type { ItemProps, SessionProps } from "./session.js";
import { linkTo } from "./url-state.js";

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

/** The note is saved when it loses the focus or leaves the page. Until then, no change from elsewhere replaces it. */
function Note({ session, item }: ItemProps) {
  const { labels, readOnly } = session;
  const noteOf = () => String(labels.current(item).label_note ?? "");
  const [saved, draft] = [noteOf(), useSignal<string | undefined>(undefined)];
  function save(): void {
    if (draft.value !== undefined && draft.value !== noteOf()) session.note(item, draft.value);
    draft.value = undefined;
  }
  useLayoutEffect(() => {
    addEventListener("beforeunload", save, { capture: true });
    return () => {
      removeEventListener("beforeunload", save, { capture: true });
      save();
    };
  }, []);
  if (readOnly) return saved ? <p class="text note">{saved}</p> : null;
  return (
    <textarea
      rows={1}
      dir="auto"
      aria-label="Note"
      placeholder="Note (n)"
      maxLength={MAX_NOTE_LENGTH}
      value={draft.value ?? saved}
      onInput={({ currentTarget }) => {
        draft.value = currentTarget.value;
      }}
      onBlur={save}
    />
  );
}

const answerOf = (value: unknown) => (value === true ? "yes" : value === false ? "no" : undefined);

/** A file takes no labels, so it shows the criteria that have an answer as text. */
function Criteria({ session, item }: ItemProps) {
  const transcript = session.labels.current(item);
  return (
    <div class="criteria">
      {CRITERION_NAMES.map((name, index) => {
        const answer = answerOf(transcript[name]);
        const words = (
          <>
            <span class={answer === "yes" ? "answer-box yes" : "answer-box"}>{answer ?? "–"}</span>
            <span class="spacer" title={CRITERIA[name]}>
              {SHORT_CRITERIA[name]}
            </span>
          </>
        );
        if (session.readOnly) return answer && <p key={name}>{words}</p>;
        return (
          <button key={name} type="button" class="quiet" onClick={once(() => session.cycle(item, name))}>
            {words}
            <kbd>{index + 1}</kbd>
          </button>
        );
      })}
    </div>
  );
}

function Choices({ session, item }: ItemProps) {
  const { formOpen } = session;
  const transcript = session.labels.current(item);
  const hasMore = transcript.label_note || CRITERION_NAMES.some((name) => answerOf(transcript[name]));
  return (
    <div class="choices">
      {[...LABEL_KEYS].map(([label, key]) => (
        <button
          key={key}
          type="button"
          aria-pressed={transcript.label === label}
          onClick={once(() => session.label(item, label))}
        >
          <LabelDot label={label} />
          {session.wordFor(label)}
          <kbd>{key}</kbd>
        </button>
      ))}
      <button
        type="button"
        class={hasMore ? "quiet more filled" : "quiet more"}
        aria-expanded={formOpen.value}
        title="Criteria and note (v)"
        onClick={() => flip(formOpen)}
      />
    </div>
  );
}

export function LabelForm({ session, item }: ItemProps) {
  const { readOnly, formOpen, url, corpus } = session;
  const { name, question } = corpus.data.words;
  const transcript = session.labels.current(item);
  return (
    <footer class="label-form">
      {(question ?? name) && (
        <p class="question" dir="auto">
          {question ?? name}
        </p>
      )}
      {readOnly ? (
        <LabelBadge session={session} transcript={transcript} />
      ) : (
        <Choices session={session} item={item} />
      )}
      {(readOnly || formOpen.value) && (
        <>
          <Criteria session={session} item={item} />
          <Note session={session} item={item} />
          <p class="provenance">
            <span title={provenanceOf(transcript)}>{provenanceOf(transcript)}</span>
            <a href={linkTo({ ...url.value, ...session.placeOf(item) })} title="This transcript's link">
              {item.id}
            </a>
          </p>
        </>
      )}
    </footer>
  );
}
