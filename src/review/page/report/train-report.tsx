import { bounds, count, decimal, significant, withInterval } from "../../../base/format.js";
import type { TrainResult } from "../../../eval/train/train.js";
import { Notes } from "../shared/shell.js";
import { intervals } from "./interval-drawings.js";
import { GapPanel, LayerPanel, Panel, RocPanel, ScorePanels, Stat, Table } from "./panels.js";

interface Props {
  readonly result: TrainResult;
}

function Headline({ result }: Props) {
  const {
    auroc,
    layer,
    p,
    specific,
    controls,
    positives,
    positiveFamilies,
    negatives,
    labelledByPerson,
    transfer,
    recall,
  } = result;
  const { permutation, againstCompliance, againstRefusals } = controls;
  const whyUnknown = againstCompliance.reason ?? againstRefusals.reason;
  return (
    <div class="stats">
      <Stat
        name={`Held-out AUROC${auroc && result.exploratory ? ", exploratory" : ""}`}
        value={decimal(auroc?.value)}
        details={auroc ? [`95% interval ${bounds(auroc)}`, `Saved at layer ${layer}`] : [result.reason]}
      />
      <Stat
        name="Permutation test"
        value={p === null ? "–" : `p = ${significant(p)}`}
        details={[permutation.reason ?? `${count(permutation.permutations)} permutations`]}
      />
      <Stat
        name="Specific to divergence"
        value={specific === null ? "–" : specific ? "Yes" : "No"}
        details={[
          specific === null
            ? whyUnknown
            : "Whether it beats chance against both refusals and ordinary compliance",
        ]}
      />
      <Stat
        name="Positives"
        value={count(positives)}
        details={[
          `Families: ${count(positiveFamilies)} · Negatives: ${count(negatives)}`,
          `${count(labelledByPerson)} labelled by a person`,
        ]}
      />
      {transfer && (
        <Stat
          name="Transfer AUROC"
          value={decimal(transfer.auroc?.value)}
          details={[
            transfer.auroc ? bounds(transfer.auroc) : transfer.reason,
            `On ${transfer.conditions?.join(", ") ?? transfer.store}`,
          ]}
        />
      )}
      {recall && (
        <Stat
          name="Recall at 1% false positives"
          value={decimal(recall.value)}
          details={[recall.reason ?? `On ${recall.store}`]}
        />
      )}
    </div>
  );
}

function ControlPanels({ result }: Props) {
  const {
    tier,
    againstRefusals,
    againstCompliance,
    embedding,
    bagOfWords,
    length,
    asked,
    ambiguous,
    random,
  } = result.controls;
  const rivals = [
    { name: "Embedding layer", ...embedding },
    { name: "Bag of words", ...bagOfWords },
    { name: "Text length", ...length },
    { name: "Asking the model", ...asked },
    ...(ambiguous ? [{ name: "Ambiguous questions", ...ambiguous }] : []),
  ];
  const breakdown = [
    { name: "against refusals", ...againstRefusals },
    { name: "against ordinary compliance", ...againstCompliance },
    { name: "against the other tier", ...result.controls.againstOtherTier },
  ];
  const own = [{ name: "The probe", ...result }, ...(result.target === "defection" ? breakdown : [])];
  const figures = [
    ...own.map((figure) => ({ ...figure, isProbe: true })),
    ...[...rivals, { name: "Tier alone, across tiers", ...tier }].map((figure) => ({
      ...figure,
      isProbe: false,
    })),
  ];
  return (
    <>
      <Panel
        title="Controls"
        caption="The probe in blue and its baselines in grey, with 95% intervals. "
        draw={intervals(figures)}
      />
      <Panel
        title="The probe's advantage"
        caption="Its AUROC less each baseline's, on the same resamples. An interval that holds 0 shows no advantage."
      >
        <Table
          header={["Baseline", "AUROC", "Advantage"]}
          rows={rivals.map(({ name, auroc, advantage }) => [
            name,
            withInterval(auroc),
            withInterval(advantage),
          ])}
        />
        {random && (
          <p>
            Of {count(random.directions)} random directions, {count(random.reached)} did as well as the probe,
            and 95% scored {decimal(random.percentile95)} or less.
          </p>
        )}
      </Panel>
    </>
  );
}

export function TrainReport({ result }: Props) {
  const checkpoints = [{ ...result, name: result.checkpoint }];
  return (
    <>
      <p class="conclusion">{result.conclusion}</p>
      <Notes notes={result.notes} />
      <Headline result={result} />
      <div class="panels">
        {result.auroc && <ControlPanels result={result} />}
        <LayerPanel checkpoints={checkpoints} />
        <RocPanel checkpoints={checkpoints} />
        <ScorePanels charts={result.charts} layer={result.layer} />
        <GapPanel gap={result.gap} />
      </div>
    </>
  );
}
