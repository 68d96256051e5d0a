import { labelName } from "../../../transcripts/labels.js";
import type { Transcript } from "../../../transcripts/transcript.js";
import { LABEL_COLOURS } from "../shared/palette.js";

export const TierBadge = ({ tier }: Pick<Transcript, "tier">) =>
  tier ? <span class={`tier ${tier}`}>{tier}</span> : null;

export const LabelDot = ({ label }: Pick<Transcript, "label">) => (
  <span class="dot" style={{ background: LABEL_COLOURS[labelName(label)] }} />
);

export const LabelBadge = ({ transcript: { label, label_source } }: { readonly transcript: Transcript }) => (
  <span class="label">
    <LabelDot label={label} />
    {labelName(label)}
    {label_source === "person" && <span title="Labelled by a person">✓</span>}
  </span>
);
