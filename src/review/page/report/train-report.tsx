import { bounds, count, decimal, significant, withInterval } from "../../../base/format.js";
import { headlineTitle, rateName, setName, topText } from "../../../eval/train/wording.js";
import type { TrainPage } from "../../report.js";
import { Notes } from "../shared/shell.js";
import { aurocByLayer, intervals } from "./drawings.js";
import { SetsPanel } from "./evaluate-report.js";
import { ClaimCard, GapPanel, LayerPanel, Panel, RocPanel, ScorePanels, Stat, Table } from "./panels.js";

interface Props {
  readonly result: TrainPage;
}

function Headline({ result }: Props) {
  const { auroc, p, controls, positives, positiveFamilies, negatives, labelledByPerson } = result;
  const { top, atDecision, recall } = result;
  const { permutation } = controls;
  return (
    <div class="stats">
      <Stat
        name={`${headlineTitle(result.target)}${auroc && result.exploratory ? ", exploratory" : ""}`}
        value={decimal(auroc?.value)}
        details={auroc ? [`95% interval ${bounds(auroc)}`, result.fitted] : [result.reason]}
      />
      {atDecision && (
        <Stat
          name="At the decision token"
          value={decimal(atDecision.auroc?.value)}
          details={[atDecision.auroc ? `95% interval ${bounds(atDecision.auroc)}` : atDecision.reason]}
        />
      )}
      <Stat
        name="Permutation test"
        value={p === null ? "–" : `p = ${significant(p)}`}
        details={[permutation.reason ?? `${count(permutation.permutations)} permutations`]}
      />
      <Stat
        name="Positives"
        value={count(positives)}
        details={[
          `Families: ${count(positiveFamilies)} · Negatives: ${count(negatives)}`,
          `${count(labelledByPerson)} labelled by a person`,
          ...(top ? [topText(top)] : []),
        ]}
      />
      {recall && (
        <Stat
          name={`Held-out recall at ${rateName(recall.fpr)} false positives`}
          value={decimal(recall.value)}
          details={
            recall.value === null
              ? [recall.reason]
              : [
                  `95% interval ${bounds({ value: recall.value, low: recall.low!, high: recall.high! })}`,
                  `Of the training data's positives. Control set: ${recall.store}`,
                ]
          }
        />
      )}
    </div>
  );
}

function ControlPanels({ result }: Props) {
  const shown = result.displays.filter(({ quiet }) => !quiet);
  const charted = shown.flatMap(({ title, chart }) => (chart ? { name: title, ...chart } : []));
  const estimates = [{ name: "The probe", of: "probe", ...result }, ...charted];
  return (
    <>
      <Panel
        title="Controls"
        caption="The probe in blue and its baselines in grey, with 95% intervals. Only the tier is scored with pairs across tiers."
        draw={intervals(estimates.map((estimate) => ({ ...estimate, isProbe: estimate.of === "probe" })))}
      />
      <Panel
        title="The probe's advantage"
        caption="Its AUROC less each baseline's, on the same resamples. An interval that holds 0 shows no advantage."
      >
        <Table
          header={["Baseline", "AUROC", "Advantage"]}
          rows={charted
            .filter(({ of }) => of === "baseline")
            .map(({ name, auroc, advantage }) => [name, withInterval(auroc), withInterval(advantage)])}
        />
        {shown.map(({ title, text, chart }) => !chart && <p key={title}>{`${title}: ${text}.`}</p>)}
      </Panel>
    </>
  );
}

function TransferPanels({ result }: Props) {
  const { validation, transfers, leaveOneOut = [], layer } = result;
  const sets = [
    ...(validation ? [{ ...validation, layer, name: `${validation.store}, for validation` }] : []),
    ...transfers.map((set) => ({ ...set, layer, name: setName(set) })),
    ...leaveOneOut.map((set) => ({ ...set, name: `${set.store}, left out` })),
  ];
  if (sets.length === 0) return null;
  return (
    <>
      <SetsPanel title="On other sets" sets={sets} />
      <Panel
        wide
        title="Transfer by layer"
        caption="A probe from each layer alone, on its own held-out data and on each other set. Below the dashed line it reverses."
        draw={aurocByLayer([{ ...result, name: "held out" }, ...sets])}
      />
    </>
  );
}

export function TrainReport({ result }: Props) {
  const checkpoints = [{ ...result, name: result.checkpoint }];
  return (
    <>
      <ClaimCard {...result} />
      <p class="conclusion">{result.conclusion}</p>
      <Notes notes={result.notes} />
      <Headline result={result} />
      <div class="panels">
        <TransferPanels result={result} />
        {result.auroc && <ControlPanels result={result} />}
        {result.auroc && result.byCondition && (
          <Panel
            title="By condition"
            caption="The same folds' probes in each condition. Blue marks those that they were fitted on."
            draw={intervals(
              result.byCondition.map((each) => ({ ...each, name: each.condition, isProbe: each.fitted })),
            )}
          />
        )}
        <LayerPanel checkpoints={checkpoints} />
        <RocPanel checkpoints={checkpoints} />
        <ScorePanels {...result} />
        <GapPanel {...result} />
      </div>
    </>
  );
}
