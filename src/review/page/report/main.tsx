import "../shared/base.css";
import "./report.css";
import { render } from "preact";
import { count, counted } from "../../../base/format.js";
import { scopeText } from "../../../eval/trace/wording.js";
import { matrixNames, targetName } from "../../../eval/train/wording.js";
import type { LabelWords } from "../../../transcripts/labels.js";
import type { ReportPage } from "../../report.js";
import { embeddedData, TopBar } from "../shared/shell.js";
import { CompareReport } from "./compare-report.js";
import { EvaluateReport } from "./evaluate-report.js";
import { TraceReport } from "./trace-report.js";
import { TrainReport } from "./train-report.js";

function viewOf(result: ReportPage) {
  if ("recovery" in result)
    return { subject: result.checkpoint, detail: scopeText(result), body: <TraceReport result={result} /> };
  if ("probes" in result) {
    const { rows, columns } = matrixNames(result.probes);
    const detail = `${counted(rows.length, "saved probe")} on ${counted(columns.length, "set")}`;
    return { subject: rows.join(", "), detail, body: <EvaluateReport result={result} /> };
  }
  const detailOf = (words: LabelWords, scope: string) =>
    `${result.method} probe for ${targetName({ ...result, words })} at ${result.position}, on ${scope}`;
  if ("checkpoints" in result) {
    return {
      subject: result.checkpoints.map(({ name }) => name).join(", "),
      detail: detailOf(result.checkpoints[0]!.words, `${count(result.families)} shared families`),
      body: <CompareReport result={result} />,
    };
  }
  const detail = detailOf(result.words, result.conditions?.join(", ") ?? "all conditions");
  return { subject: result.checkpoint, detail, body: <TrainReport result={result} /> };
}

const { subject, detail, body } = viewOf(embeddedData<ReportPage>()!);
document.title = `${subject} · probe report`;
render(
  <>
    <TopBar page="report" subject={subject} detail={detail} />
    <main>{body}</main>
  </>,
  document.body.appendChild(document.createElement("div")),
);
