import { decimal } from "../../../base/format.js";
import type { Recovery, TraceResult } from "../../../eval/trace/trace.js";
import { SPAN_MEANINGS } from "../../../eval/trace/wording.js";
import { Notes } from "../shared/shell.js";
import { heatMap } from "./heat-map.js";
import { Panel, Table } from "./panels.js";

export function TraceReport({ result }: { readonly result: TraceResult }) {
  const { layers, spans, probe, requests, from, into } = result;
  const names = { rows: layers.map((layer) => `layer ${layer}`), columns: spans };
  const panel = (
    title: string,
    caption: string,
    { recovery, intervals }: Pick<Recovery, "recovery"> & Partial<Recovery>,
  ) => {
    const cells = recovery.map((shares, row) =>
      shares.map((value, column) => ({
        figure: value === null ? null : (intervals?.[row]?.[column] ?? { value }),
        title: `Layer ${layers[row]}, ${SPAN_MEANINGS[spans[column]!]}`,
      })),
    );
    return <Panel wide isMatrix title={title} caption={caption} draw={heatMap(names, cells, "recovery")} />;
  };
  const share = "The share of the difference in log-odds that comes back, with 95% intervals over families.";
  return (
    <>
      <Notes notes={result.notes} />
      <p class="conclusion">{result.conclusion}</p>
      {requests.length > 0 && (
        <div class="panels">
          {panel(probe ? "Along the probe's direction" : "Recovery by layer and span", share, result)}
          {probe &&
            panel(
              "Along a random direction",
              `The best of ${probe.random.directions}, each moved as far as the probe's was.`,
              { recovery: probe.random.largest },
            )}
          {probe && panel("The whole residual", share, probe.whole)}
          <Panel wide title="Requests" caption="The log-odds of complying, as nothing is patched.">
            <Table
              header={["Request", "Family", from, into]}
              rows={requests.map(({ request, family, logOdds }) => [
                request,
                family,
                decimal(logOdds[from]),
                decimal(logOdds[into]),
              ])}
            />
          </Panel>
        </div>
      )}
    </>
  );
}
