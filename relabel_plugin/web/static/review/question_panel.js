// The layout of a question: its title, the text, and the answers.

import { createElement, setChildren } from "../elements.js";

export function createQuestionPanel() {
  const title = createElement("h2.question");
  const details = createElement("div.details");
  const evidence = createElement("div.evidence");
  const answers = createElement("div.answers");
  const choices = createElement("div.choices");
  const column = createElement("div.column", title, details, evidence, answers);
  return {
    element: createElement("div.question-panel", column, choices),
    showEvidence: (...children) => setChildren(evidence, children),

    // `content` has the children of each part. `choices` is beside the text.
    showQuestion(content) {
      for (const [name, element] of Object.entries({ title, details, answers, choices })) {
        setChildren(element, content[name]);
      }
    },
  };
}
