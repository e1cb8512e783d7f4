// The counts above every view of a run.

import { createScore } from "../elements.js";
import { formatCount } from "../format.js";
import { formatInterval } from "../review/progress.js";

export function createScores(progress) {
  const { remaining_errors: errors, annotation_count: annotationCount } = progress;
  const changes = [
    `${formatCount(progress.inferred_count)} inferred`,
    `${formatCount(progress.run_changed_count)} by the run`,
  ];
  return [
    createScore(formatCount(progress.decision_count), `of ${formatCount(progress.example_count)} decided`),
    createScore(formatCount(progress.changed_count), `others changed (${changes.join(", ")})`),
    errors
      ? createScore(formatInterval(errors), "still wrong (95% interval)")
      : createScore("?", "still wrong: the queue will estimate it"),
    annotationCount > 0 && createScore(formatCount(annotationCount), "model-labelled"),
  ];
}
