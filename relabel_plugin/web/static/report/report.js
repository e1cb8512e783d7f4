// The entry point of the report.

import { createElement, createHint, createScore, getElement, setOptions } from "../elements.js";
import { CHANGE_NAMES, formatCount, formatLabel, formatPercent, formatQuantity } from "../format.js";
import { createColorMarker } from "../line_chart.js";
import { createCharts } from "./charts.js";
import { exportCsv, renderLabelIssues } from "./label_issues.js";

const runs = JSON.parse(getElement("data").textContent);
const getSelectedRun = () => runs[getElement("run").value];

// Columns from `firstNumericColumn` on are right-aligned.
function createTable(headings, rows, firstNumericColumn) {
  const createCell = (tag) => (cell, index) =>
    createElement(index < firstNumericColumn ? tag : `${tag}.number`, cell);
  const createRow = (tag, cells) => createElement("tr", cells.map(createCell(tag)));
  return createElement(
    "table",
    createRow("th", headings),
    rows.map((cells) => createRow("td", cells)),
  );
}

function createRunCard(run, index) {
  const scores = Object.entries(run.scores).map(([name, value]) =>
    createScore(formatPercent(value), `${run.split}: ${name}`),
  );
  const details = [
    `Relabeler ${run.relabeler}`,
    `kept epoch ${run.bestEpoch} of ${run.losses.length}`,
    `replaced ${formatCount(run.replacedCount)} of ${formatCount(run.exampleCount)} labels`,
    run.narrowedCount && `narrowed ${formatCount(run.narrowedCount)} to one candidate`,
    run.decisionCount && `${formatQuantity(run.decisionCount, "decision")} in its review`,
    run.skippedCount && `${formatCount(run.skippedCount)} rows skipped in these scores`,
  ];
  return createElement(
    "div.card",
    createElement("h2", createColorMarker(index), run.name),
    createElement("div.scores", scores),
    createHint(details.filter(Boolean).join(" · ")),
  );
}

function createClassTable(selectedRun) {
  if (!selectedRun.classScores.length) return createHint("This run had no dev or test set.");
  const f1s = runs.map((run) => new Map(run.classScores.map((c) => [c.label, formatPercent(c.f1)])));
  const rows = selectedRun.classScores.map((c) => [
    formatLabel(c.label),
    formatCount(c.support),
    formatPercent(c.precision),
    formatPercent(c.recall),
    ...f1s.map((f1) => f1.get(c.label) ?? ""),
  ]);
  const createHeading = (metric, run) =>
    runs.length > 1
      ? [metric, createElement("div.run-name", createColorMarker(runs.indexOf(run)), run.name)]
      : metric;
  const headings = [
    ...["Precision", "Recall"].map((metric) => createHeading(metric, selectedRun)),
    ...runs.map((run) => createHeading("F1", run)),
  ];
  return createTable(["Class", "Examples", ...headings], rows, 1);
}

function renderRun() {
  const run = getSelectedRun();
  const changes = [...new Set(run.labelIssues.map((issue) => issue.change))].sort();
  const changeOptions = changes.map((change) => [change, CHANGE_NAMES[change]]);
  const labelOptions = run.labels.map((label) => [label, label]);
  setOptions(getElement("change"), "Any change", changeOptions);
  setOptions(getElement("label"), "Any label", labelOptions);
  getElement("charts").replaceChildren(...createCharts(runs, run));
  getElement("classes").replaceChildren(createClassTable(run));
  getElement("label-transitions").replaceChildren(
    run.labelTransitions.length
      ? createTable(
          ["Given", "Became", "Examples"],
          run.labelTransitions.map(([from, to, count]) => [
            formatLabel(from),
            formatLabel(to),
            formatCount(count),
          ]),
          2,
        )
      : createHint(`${run.name} replaced no label.`),
  );
  renderLabelIssues(run);
}

getElement("runs").append(...runs.map(createRunCard));
getElement("run").append(...runs.map((run, index) => new Option(run.name, index)));
getElement("run").hidden = runs.length === 1;
getElement("run").onchange = renderRun;
for (const id of ["search", "change", "label"])
  getElement(id).oninput = () => renderLabelIssues(getSelectedRun());
getElement("export").onclick = () => exportCsv(getSelectedRun());
renderRun();
