// The filter form. A control's `data-view` lists the views that have it.

import { getElement } from "../elements.js";

const form = getElement("filters");

export function renderFilters(viewName, parameters) {
  const controls = [...form.querySelectorAll("[data-view]")];
  for (const control of controls) {
    control.hidden = control.disabled = !control.dataset.view.split(" ").includes(viewName);
  }
  form.hidden = controls.every((control) => control.hidden);
  if (form.hidden) return document.activeElement.closest("#filters *")?.blur();
  for (const control of form.elements) {
    const value = parameters.get(control.name) ?? control.options?.[0]?.value ?? "";
    if (control.value !== value) control.value = value; // an assignment interrupts an input method
  }
}

export const readFilters = () => [...new FormData(form)].filter(([, value]) => value);
