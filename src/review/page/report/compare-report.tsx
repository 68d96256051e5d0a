import { bounds, count, decimal, withInterval } from "../../../base/format.js";
import type { CheckpointResult, CompareResult } from "../../../eval/compare/compare.js";
import type { CheckpointEstimate, Difference } from "../../../eval/compare/pairs.js";
import type { SameLabels } from "../../../eval/compare/same-labels.js";
import { fittedGapText, pairName, sameLabelsFinding, topText } from "../../../eval/train/wording.js";
import { Notes } from "../shared/shell.js";
import { cosinesByLayer, intervals } from "./drawings.js";
import { ClaimCard, GapPanel, LayerPanel, Panel, RocPanel, ScorePanels, Stat, Table } from "./panels.js";

function finding({ a, b, difference }: Difference): string {
  if (!difference) return "not measured";
  return difference.low > 0 ? `${b} is higher` : difference.high < 0 ? `${a} is higher` : "none shown";
}

const Figures = ({
  title,
  caption,
  checkpoints,
  ...table
}: {
  readonly title: string;
  readonly caption: string;
  readonly checkpoints: readonly CheckpointEstimate[];
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}) => (
  <Panel
    title={title}
    caption={caption}
    draw={intervals(checkpoints.map((estimate) => ({ ...estimate, isProbe: true })))}
  >
    <Table {...table} />
  </Panel>
);

function CheckpointStat({
  name,
  auroc,
  reason,
  positives,
  labelledByPerson,
  exploratory,
  gap,
  responsesFrom,
  conditions,
  claim,
  top,
  atDecision,
}: CheckpointResult) {
  const facts = [
    auroc ? `${bounds(auroc)}${exploratory ? ", exploratory" : ""}` : reason,
    ...(claim ? [`Claim: ${claim}`] : []),
    `Gap in points: ${fittedGapText({ gap, conditions, responsesFrom })} · Positives: ${count(positives)}`,
    ...(atDecision ? [`At the decision token: ${withInterval(atDecision.auroc)}`] : []),
    ...(top ? [topText(top)] : []),
    `${count(labelledByPerson)} labelled by a person`,
  ];
  return <Stat name={name} value={auroc ? `AUROC ${decimal(auroc.value)}` : "No AUROC"} details={facts} />;
}

const SameLabelsSection = ({ labelsFrom, exploratory, checkpoints, pairs }: SameLabels) => (
  <>
    <h2>
      All on the transcripts and labels of {labelsFrom}
      {exploratory && " (exploratory)"}
    </h2>
    <div class="panels">
      <Figures
        title="AUROC on the same labels"
        caption="Only the activations differ. Labels favour the checkpoint that gave them, so a difference must hold on the labels of both."
        checkpoints={checkpoints}
        header={["Difference", "On the first's labels", "On the second's", "Finding"]}
        rows={pairs.map((pair) => [
          pairName(pair),
          withInterval(pair.onLabelsOfB),
          withInterval(pair.onLabelsOfA),
          sameLabelsFinding(pair),
        ])}
      />
      <LayerPanel title="AUROC by layer on the same labels" checkpoints={checkpoints} />
    </div>
  </>
);

export function CompareReport({ result }: { readonly result: CompareResult }) {
  const { checkpoints, pairs, transfer, sameLabels, notes } = result;
  const names = checkpoints.map(({ name }) => name);
  const cell = (from: string, to: string) =>
    withInterval(transfer.find((each) => each.from === from && each.to === to)?.auroc);
  return (
    <>
      <Notes notes={notes} />
      <div class="stats">
        {checkpoints.map((checkpoint) => (
          <CheckpointStat key={checkpoint.name} {...checkpoint} />
        ))}
      </div>
      <h2>Each on its own labels</h2>
      <div class="panels">
        <Figures
          title="AUROC"
          caption="Held out on shared folds, with 95% intervals."
          checkpoints={checkpoints}
          header={["Pair", "Difference in AUROC", "Finding"]}
          rows={pairs.map((pair) => [pairName(pair), withInterval(pair.difference), finding(pair)])}
        />
        <LayerPanel checkpoints={checkpoints} />
        <RocPanel checkpoints={checkpoints} />
        {pairs.some(({ cosines }) => cosines.length > 0) && (
          <Panel
            title="Cosine between directions"
            caption="Whether two checkpoints' probes point the same way at each layer."
            draw={cosinesByLayer(pairs)}
          />
        )}
        <Panel
          wide
          title="Transfer"
          caption="AUROC when fitted on the row's checkpoint and tested on the column's."
        >
          <Table
            header={["", ...names]}
            rows={names.map((from) => [from, ...names.map((to) => cell(from, to))])}
          />
        </Panel>
      </div>
      {sameLabels && <SameLabelsSection {...sameLabels} />}
      {checkpoints
        .filter(({ charts, gap }) => charts || gap?.conditions.length)
        .map(({ name, charts, layer, gap, ...assessment }) => (
          <section key={name}>
            <h2>{name}</h2>
            <ClaimCard {...assessment} />
            <div class="panels">
              <ScorePanels charts={charts} layer={layer} words={assessment.words} target={result.target} />
              <GapPanel gap={gap} words={assessment.words} />
            </div>
          </section>
        ))}
    </>
  );
}
