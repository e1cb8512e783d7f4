// Strings become text nodes and are never parsed as HTML.
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== false));
  return element;
}
const createElement = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const createSvgElement = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const getElement = (id) => document.getElementById(id);

const COLORS = ["#3b6fe0", "#e8772e", "#1fa06a", "#c445a8", "#8a6fe8", "#b89a12"];
const getColor = (index) => COLORS[index % COLORS.length];
const createColorMarker = (index) => createElement("span", { class: "color-marker", style: `background:${getColor(index)}` });
const formatPercent = (value) => (100 * value).toFixed(1);
const formatCount = (value) => value.toLocaleString("en");

// Columns from `firstNumericColumn` on are right-aligned.
function createTable(headings, rows, firstNumericColumn) {
  const createRow = (tag, cells) =>
    createElement("tr", {}, cells.map((cell, index) => createElement(tag, index < firstNumericColumn ? {} : { class: "number" }, cell)));
  return createElement("table", {}, createRow("th", headings), rows.map((cells) => createRow("td", cells)));
}

function setOptions(select, emptyOptionText, values) {
  select.replaceChildren(new Option(emptyOptionText, ""), ...values.map((value) => new Option(value, value)));
}

// Allows line breaks before the slashes of a path, so that a label does not break inside a word.
const formatLabel = (label) => label.split(/(?=\/)/).flatMap((segment) => [createElement("wbr"), segment]);

const SPAN_CLASSES = ["head", "tail"];
const getSpanText = ({ text, spans }, index) => Array.from(text).slice(...spans[index]).join("");

// Spans count code points. Text that is in both spans gets both classes.
function highlightSpans({ text, spans }) {
  const characters = Array.from(text);
  const offsets = [...new Set([0, ...spans.flat(), characters.length])].sort((a, b) => a - b);
  return offsets.slice(1).map((end, index) => {
    const segment = characters.slice(offsets[index], end).join("");
    const classes = spans.flatMap(([spanStart, spanEnd], position) => (spanStart <= offsets[index] && end <= spanEnd ? [SPAN_CLASSES[position]] : []));
    return classes.length ? createElement("mark", { class: classes.join(" ") }, segment) : segment;
  });
}
