import "../shared/base.css";
import "./report.css";
import { render } from "preact";
import { count } from "../../../base/format.js";
import type { ReportPage } from "../../report.js";
import { embeddedData, TopBar } from "../shared/shell.js";
import { CompareReport } from "./compare-report.js";
import { TrainReport } from "./train-report.js";

const result = embeddedData<ReportPage>()!;
const isComparison = "checkpoints" in result;
const subject = isComparison ? result.checkpoints.map(({ name }) => name).join(", ") : result.checkpoint;
const scope = isComparison
  ? `${count(result.families)} shared families`
  : (result.conditions?.join(", ") ?? "all conditions");

document.title = `${subject} · probe report`;
render(
  <>
    <TopBar
      page="report"
      subject={subject}
      detail={`${result.method} probe for ${result.target} at ${result.position}, on ${scope}`}
    />
    <main>{isComparison ? <CompareReport result={result} /> : <TrainReport result={result} />}</main>
  </>,
  document.body.appendChild(document.createElement("div")),
);
