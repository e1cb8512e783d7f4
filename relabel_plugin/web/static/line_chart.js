// A line chart in SVG.

import { createElement, createSvgElement } from "./elements.js";

const COLORS = ["#3b6fe0", "#e8772e", "#1fa06a", "#c445a8", "#8a6fe8", "#b89a12"];
const PLOT = { left: 42, right: 400, top: 20, bottom: 190 };

const getColor = (index) => COLORS[index % COLORS.length];

export const createColorMarker = (index) =>
  createElement("span.color-marker", { style: { background: getColor(index) } });

function computeTicks(low, high, minStep) {
  const roughStep = Math.max((high - low) / 5, minStep);
  const unit = 10 ** Math.floor(Math.log10(roughStep));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= roughStep);
  const first = Math.floor(low / step + 1e-9);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(6));
}

// `series` holds one list of [x, y] per line; `markers` one point per line; `bands` [name, from, to];
// `area` the outline of a shaded region, such as an interval around the first line.
export function createChart(
  title,
  xTitle,
  series,
  { markers = [], bands = [], area = [], xStep = 0.01 } = {},
) {
  const points = [...series.flat(), ...area];
  if (!points.length) return false;
  const computeAxisTicks = (index, minStep) =>
    computeTicks(Math.min(...points.map((p) => p[index])), Math.max(...points.map((p) => p[index])), minStep);
  const xs = computeAxisTicks(0, xStep);
  const ys = computeAxisTicks(1, 0.001);
  const makeScale = (values, from, to) => (value) =>
    from + ((value - values[0]) / (values.at(-1) - values[0])) * (to - from);
  const x = makeScale(xs, PLOT.left, PLOT.right);
  const y = makeScale(ys, PLOT.bottom, PLOT.top);
  const clampX = (value) => Math.min(Math.max(x(value), PLOT.left), PLOT.right);
  const formatPoints = (line) => line.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  const createLabel = (left, top, anchor, text) =>
    createSvgElement("text", { x: left, y: top, "text-anchor": anchor }, String(text));
  const plot = createSvgElement(
    "svg",
    { viewBox: "0 0 412 226", role: "img", "aria-label": title },
    bands.flatMap(([name, from, to], index) => [
      index % 2 === 1 &&
        createSvgElement("rect.band", {
          x: clampX(from),
          width: clampX(to) - clampX(from),
          y: PLOT.top,
          height: PLOT.bottom - PLOT.top,
        }),
      createLabel((clampX(from) + clampX(to)) / 2, PLOT.top - 7, "middle", name),
    ]),
    ys.flatMap((value) => [
      createSvgElement("line.grid", { x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
      createLabel(PLOT.left - 6, y(value) + 4, "end", value),
    ]),
    xs.map((value) => createLabel(x(value), PLOT.bottom + 15, "middle", value)),
    createLabel((PLOT.left + PLOT.right) / 2, PLOT.bottom + 31, "middle", xTitle),
    createSvgElement("polygon", { points: formatPoints(area), fill: getColor(0), opacity: 0.16 }),
    series.map((line, index) =>
      createSvgElement("polyline", {
        points: formatPoints(line),
        fill: "none",
        stroke: getColor(index),
        "stroke-width": 2,
      }),
    ),
    markers.map(
      (mark, index) =>
        mark !== undefined &&
        createSvgElement("circle", { cx: x(mark[0]), cy: y(mark[1]), r: 4, fill: getColor(index) }),
    ),
  );
  return createElement("div.card", createElement("h2", title), plot);
}
