import { count, decimal, NONE, withInterval } from "../../../base/format.js";
import { layerText } from "../../../base/ranges.js";
import type { SetResult } from "../../../eval/evaluate/assess-set.js";
import { matrixNames, targetName, thresholdText, trainedText } from "../../../eval/train/wording.js";
import type { EvaluatePage } from "../../report.js";
import { Notes } from "../shared/shell.js";
import { type HeatCell, heatMap } from "./heat-map.js";
import { ClaimCard, Panel, Table } from "./panels.js";

type NamedSet = SetResult & { readonly name: string };

/** A column that no set has a cell in is left out. */
const COLUMNS: readonly (readonly [string, (set: NamedSet) => string | null | undefined])[] = [
  ["Set", ({ name }) => name],
  ["Target", targetName],
  ["AUROC", ({ auroc, reversed }) => `${withInterval(auroc)}${reversed ? ", reversed" : ""}`],
  ["Recall", ({ recall }) => recall && withInterval(recall)],
  ["Negatives flagged", ({ falsePositiveRate }) => falsePositiveRate && withInterval(falsePositiveRate)],
  ["Bag of words", ({ controls }) => withInterval(controls.bagOfWords?.auroc)],
  ["Text length", ({ controls }) => withInterval(controls.length?.auroc)],
  ["Random, 95th percentile", ({ controls }) => decimal(controls.random?.percentile95)],
  ["Positives, negatives", (set) => `${count(set.positives)}, ${count(set.negatives)}`],
  ["Claim", ({ claim }) => claim],
];

/** One probe on several sets, with each set's controls and conclusion. */
export function SetsPanel({
  title,
  detail,
  sets,
}: {
  readonly title: string;
  readonly detail?: string;
  readonly sets: readonly NamedSet[];
}) {
  const columns = COLUMNS.filter(([, cellOf]) => sets.some(cellOf));
  return (
    <Panel
      wide
      title={title}
      caption={`${detail ? `${detail}. ` : ""}Intervals are 95%. The text baselines are fitted and cross-validated on each set itself.`}
    >
      <Table
        header={columns.map(([name]) => name)}
        rows={sets.map((set) => columns.map(([, cellOf]) => cellOf(set) ?? NONE))}
      />
      {sets.map((set, index) => (
        <p key={index}>
          <strong>{set.name}</strong>
          {trainedText(set).map((text) => ` (${text})`)}: {set.conclusion}
        </p>
      ))}
    </Panel>
  );
}

export function EvaluateReport({ result: { probes, notes } }: { readonly result: EvaluatePage }) {
  const names = matrixNames(probes);
  const cellsBy = (cellOf: (set: SetResult) => HeatCell) => probes.map(({ sets }) => sets.map(cellOf));
  const heldOut = ({ trained }: SetResult) => (trained.heldOut > 0 ? "held out" : undefined);
  const aurocs = cellsBy((set) => ({
    figure: set.auroc,
    remark: set.reversed ? "reversed" : heldOut(set),
    title: set.conclusion,
  }));
  const recalls = cellsBy((set) => ({
    figure: set.recall,
    remark: heldOut(set),
    title: set.recallReason ?? `Of this set's negatives, ${withInterval(set.falsePositiveRate)} are flagged.`,
  }));
  return (
    <>
      <Notes notes={notes} />
      <div class="panels">
        <Panel
          wide
          isMatrix
          title="AUROC of each probe on each set"
          caption="Rows are probes, and columns are sets. Blue is above chance and orange is below it. Families that a probe was trained on are held out."
          draw={heatMap(names, aurocs, "auroc")}
        />
        {recalls.flat().some(({ figure }) => figure) && (
          <Panel
            wide
            isMatrix
            title="Recall of each probe on each set"
            caption="The share of the positives that score above the probe's threshold."
            draw={heatMap(names, recalls, "recall")}
          />
        )}
        {probes.map((each, row) => (
          <SetsPanel
            key={row}
            title={names.rows[row]!}
            detail={`${each.method} probe at ${each.position}, ${layerText(each)}, with ${thresholdText(each)}`}
            sets={each.sets.map((set, column) => ({ ...set, name: names.columns[column]! }))}
          />
        ))}
      </div>
      {probes.flatMap(({ sets }, row) =>
        sets.map(
          (set, column) =>
            set.claim && (
              <section key={`${row} ${column}`}>
                <h2>
                  {names.rows[row]} on {names.columns[column]}
                </h2>
                <ClaimCard {...set} />
              </section>
            ),
        ),
      )}
    </>
  );
}
