// Line charts with one line for each run.

import { createChart } from "../line_chart.js";

function computePhaseBands(phases) {
  const starts = phases.flatMap((phase, index) => (phase === phases[index - 1] ? [] : [index]));
  return starts.map((start, index) => [
    phases[start],
    start + 0.5,
    (starts[index + 1] ?? phases.length) + 0.5,
  ]);
}

export function createCharts(runs, selectedRun) {
  const createEpochChart = (title, key) => {
    const isComparable = (run) => run.validationMetric === selectedRun.validationMetric;
    const series = runs.map((run) =>
      (isComparable(run) ? run[key] : []).flatMap((value, index) =>
        value === null ? [] : [[index + 1, value]],
      ),
    );
    const markers = series.map((line, index) => line[runs[index].bestEpoch - 1]);
    const xTitle = runs.length > 1 ? `Epoch (phases of ${selectedRun.name})` : "Epoch";
    return createChart(title, xTitle, series, {
      markers,
      bands: computePhaseBands(selectedRun.phases),
      xStep: 1,
    });
  };
  return [
    createEpochChart(`${selectedRun.devTitle}: ${selectedRun.validationMetric}`, "devScores"),
    createEpochChart("Training loss", "losses"),
    createChart(
      "Test: precision against recall",
      "Recall",
      runs.map((run) => run.curve),
    ),
  ].filter(Boolean);
}
