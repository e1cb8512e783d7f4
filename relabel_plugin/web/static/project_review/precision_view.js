// The precision of the new facts, and the commands that use the review.

import { createElement, createHint, createScore } from "../elements.js";
import { formatCount, formatLabel, formatPercent, formatQuantity } from "../format.js";
import { createChart } from "../line_chart.js";
import { callApi, callSlowApi } from "../review/api.js";
import { createCommand } from "../review/command.js";
import { createCountLink, formatInterval } from "../review/progress.js";

const OUTDATED_MESSAGE = "The project was rebuilt. Restart “relabel review” to see its new facts.";

export function createScores(progress) {
  const { precision } = progress;
  const facts = formatQuantity(progress.undecided_new_count, "undecided new fact");
  return [
    createScore(formatCount(progress.accepted_count), "accepted"),
    createScore(formatCount(progress.rejected_count), "rejected"),
    precision
      ? createScore(
          `${formatPercent(precision.fraction)}%`,
          `precision (${formatInterval(precision)}) of ${facts}`,
        )
      : progress.undecided_new_count > 0 &&
        createScore("?", `precision of ${facts}: the queue will estimate it`),
    createCountLink(progress.disagreement_count, "disputed", "#view=list&status=disputed"),
    createCountLink(progress.annotation_count, "model-labelled", "#view=list&status=annotated"),
    progress.is_outdated && createElement("div.score-link", OUTDATED_MESSAGE),
  ];
}

export async function renderPrecisionView(_, notice = null) {
  const [progress, commands] = await Promise.all([callSlowApi("progress"), callApi("commands")]);
  const elements = [
    createElement("h2.question", "Precision of the new facts"),
    notice && createElement("p", notice),
    createElement("p", describePrecision(progress)),
    createElement(
      "div.columns",
      createCurve(progress.precision_curve),
      createRelationTable(progress.precision_by_relation),
    ),
    createCommand(
      "Learn from the decisions",
      "Every decision is already saved. This updates the model and facts.csv.",
      commands.build,
    ),
    createCommand(
      "Hand the facts over",
      "It writes the accepted facts and as many others as keep the precision, or says how many more decisions it needs.",
      commands.export,
    ),
  ];
  return { elements };
}

function describePrecision({ precision, undecided_new_count: count }) {
  if (count === 0) return "facts.csv has no undecided new fact.";
  if (!precision)
    return "There is no estimate yet. It comes from the queue's items that are tagged as a random sample.";
  return (
    `About ${formatPercent(precision.fraction)}% of the ${formatQuantity(count, "undecided new fact")} in facts.csv ` +
    `are stated by their document (95% interval: ${formatInterval(precision)}). ` +
    `The estimate rests on ${formatQuantity(precision.sample_size, "decision")} on facts drawn at random.`
  );
}

function createCurve(curve) {
  const listPoints = (key) => curve.map((point) => [point.fact_count, 100 * point[key]]);
  const area = [...listPoints("lower"), ...listPoints("upper").reverse()];
  const xTitle = "Number of new facts: the accepted ones, then the best others";
  return createChart("Precision (%) against the number of facts", xTitle, [listPoints("fraction")], {
    area,
    xStep: 1,
  });
}

function createRelationTable(estimates) {
  const createRow = ([relation, estimate]) => {
    const style = { "--lower": estimate.lower, "--fraction": estimate.fraction, "--upper": estimate.upper };
    const cells = [
      formatCount(estimate.fact_count),
      estimate.sample_size,
      `${formatPercent(estimate.fraction)}%`,
    ];
    return createElement(
      "tr",
      createElement("td", formatLabel(relation)),
      cells.map((cell) => createElement("td.number", String(cell))),
      createElement("td.number", formatInterval(estimate), createElement("div.interval", { style })),
    );
  };
  const rows = Object.entries(estimates).sort(([, a], [, b]) => b.fact_count - a.fact_count);
  const headings = ["Facts", "Sampled", "Precision", "95% interval"].map((text) =>
    createElement("th.number", text),
  );
  const table = createElement(
    "table",
    createElement("tr", createElement("th", "Relation"), headings),
    rows.map(createRow),
  );
  const hint = createHint("The estimate of a relation with few sampled facts rests on the other relations.");
  return rows.length > 0 && createElement("div.card", createElement("h2", "By relation"), table, hint);
}
