// What the review has achieved, and the commands that use it.

import { createElement } from "../elements.js";
import { formatCount, formatPercent, formatQuantity } from "../format.js";
import { callApi, callSlowApi } from "../review/api.js";
import { createCommand } from "../review/command.js";
import { formatInterval } from "../review/progress.js";

export async function renderResultView(_, notice = null) {
  const [progress, commands] = await Promise.all([callSlowApi("progress"), callApi("commands")]);
  const counts =
    `${formatQuantity(progress.decision_count, "decided label")} and ` +
    `${formatQuantity(progress.changed_count, "other change")}: ` +
    `${formatCount(progress.inferred_count)} inferred from the decisions, and ` +
    `${formatCount(progress.run_changed_count)} made by the run`;
  const elements = [
    createElement("h2.question", "Use the result"),
    notice && createElement("p", notice),
    createElement("p", describeErrors(progress.remaining_errors), " Every decision is already saved."),
    createCommand("Write the corrected corpus", `It will have ${counts}.`, commands.apply),
    createCommand(
      "Or train a model that follows the decisions",
      "It has this run's settings. The review can continue on the new run.",
      commands.train,
    ),
  ];
  return { elements };
}

function describeErrors(errors) {
  if (!errors) return "Decide items in the queue to get an estimate of the remaining errors.";
  return (
    `About ${formatPercent(errors.fraction)}% of the labels are still wrong ` +
    `(95% interval: ${formatInterval(errors)}). Stop when that is low enough.`
  );
}
