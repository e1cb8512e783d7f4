// The stored decisions that have no effect.

import { createElement, createHint } from "../elements.js";
import { formatQuantity, highlightSpans, SPAN_CLASSES } from "../format.js";
import { callSlowApi } from "./api.js";

const MAX_ROW_COUNT = 1000;

export async function renderUnmatchedView() {
  const lines = await callSlowApi("unmatched");
  const hint = createHint(
    "They stay in review.jsonl, but have no effect, because their text or label has changed or is gone.",
    lines.length > MAX_ROW_COUNT && ` The first ${MAX_ROW_COUNT} are listed.`,
  );
  const title = createElement("h2.question", formatQuantity(lines.length, "unmatched decision"));
  return { elements: [title, hint, lines.slice(0, MAX_ROW_COUNT).map(createRow)] };
}

// A project's line has `quotes`, and a run's may have `text`.
function createRow({ id, quotes, text, spans, ...line }) {
  const sentences = quotes?.map(([before, name, after], index) => [
    before,
    createElement(`mark.${SPAN_CLASSES[index]}`, name),
    after,
  ]) ?? [text ? highlightSpans({ text, spans: spans ?? [] }) : `Example ${JSON.stringify(id)}`];
  const details = [line.reviewer && `by ${line.reviewer}`, line.document, line.cause, line.location];
  const label = [line.relation ?? line.kind, line.label ?? "cleared"].filter(Boolean).join(": ");
  const outcome = details.filter(Boolean).map((detail) => createElement("span", detail));
  return createElement(
    "div.row",
    createElement(
      "div.body",
      sentences.map((sentence) => createElement("p", { dir: "auto" }, sentence)),
      createElement("div.outcome", createElement("b", label), outcome),
    ),
  );
}
