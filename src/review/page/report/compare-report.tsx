import { bounds, count, decimal, percentagePoints, withInterval } from "../../../base/format.js";
import type {
  CheckpointEstimate,
  CheckpointResult,
  CompareResult,
  SameLabels,
} from "../../../eval/compare/compare.js";
import type { Difference } from "../../../eval/compare/pairs.js";
import { Notes } from "../shared/shell.js";
import { cosinesByLayer, intervals } from "./drawings.js";
import { GapPanel, LayerPanel, Panel, RocPanel, ScorePanels, Stat, Table } from "./panels.js";

function finding({ a, b, difference }: Difference): string {
  if (!difference) return "not measured";
  return difference.low > 0 ? `${b} is higher` : difference.high < 0 ? `${a} is higher` : "none shown";
}

const Figures = ({
  title,
  caption,
  checkpoints,
  pairs,
}: {
  readonly title: string;
  readonly caption: string;
  readonly checkpoints: readonly CheckpointEstimate[];
  readonly pairs: readonly Difference[];
}) => (
  <Panel
    title={title}
    caption={caption}
    draw={intervals(checkpoints.map((estimate) => ({ ...estimate, isProbe: true })))}
  >
    <Table
      header={["Pair", "Difference in AUROC", "Finding"]}
      rows={pairs.map((pair) => [`${pair.b} − ${pair.a}`, withInterval(pair.difference), finding(pair)])}
    />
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
}: CheckpointResult) {
  const facts = [
    auroc ? `${bounds(auroc)}${exploratory ? ", exploratory" : ""}` : reason,
    `Gap in points: ${percentagePoints(gap.conditions[0]?.gap)} · Positives: ${count(positives)}`,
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
        caption="Only the activations differ, so this is the comparison of representations."
        checkpoints={checkpoints}
        pairs={pairs}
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
          pairs={pairs}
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
        .filter(({ charts, gap }) => charts || gap.conditions.length > 0)
        .map(({ name, charts, layer, gap }) => (
          <section key={name}>
            <h2>{name}</h2>
            <div class="panels">
              <ScorePanels charts={charts} layer={layer} />
              <GapPanel gap={gap} />
            </div>
          </section>
        ))}
    </>
  );
}
