// The list's filters that depend on the run.

import { getElement, setOptions } from "../elements.js";
import { CHANGE_NAMES } from "../format.js";
import { renderFilters } from "../review/filters.js";
import { describeLabel, run } from "./run.js";

export function renderListFilters(parameters) {
  const { label, change } = getElement("filters").elements;
  if (label.length !== run.labels.length + 1) {
    const labelOptions = run.labels.map((name) => [name, describeLabel(name)]);
    const changeOptions = run.change_types.map((type) => [type, CHANGE_NAMES[type]]);
    setOptions(label, "Any label", labelOptions);
    setOptions(change, "Any change", changeOptions);
    renderFilters("list", parameters);
  }
  getElement("export").href = `api/list.csv?${parameters}`;
}
