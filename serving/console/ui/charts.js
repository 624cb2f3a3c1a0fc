// A small line chart.

import { el, svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 240, 46, 30, 10, 40];

/** Round values from zero to `most` or just past it. */
function ticks(most) {
  const rough = (most || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((times) => times * power).find((size) => size >= rough);
  return Array.from({ length: Math.ceil((most || 1) / step - 1e-9) + 1 }, (_, at) => Number((at * step).toPrecision(6)));
}

/** Each series has a name, a class for its colour, and [x, y] points. `xMarks`, as [x, text], stand in for `xMost`. */
export function lineChart({ title, series, xLabel, xMost, xMarks, yMost, yUnit = "", reversed = false }) {
  const marks = xMarks ?? ticks(xMost).map((x) => [x, String(x)]);
  const [xEnd] = marks.at(-1);
  const ys = ticks(yMost ?? Math.max(0, ...series.flatMap(({ points }) => points.map(([, y]) => y))));
  const across = (x) => LEFT + (reversed ? 1 - x / xEnd : x / xEnd) * (WIDTH - LEFT - RIGHT);
  const up = (y) => HEIGHT - BOTTOM - (y / ys.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const curve = ({ tone, points }) =>
    svg("polyline", { class: tone, points: points.filter(([x]) => x <= xEnd).map(([x, y]) => `${across(x)},${up(y)}`).join(" ") });
  return el("figure.chart", {},
    el("figcaption", {}, el("h3", {}, title),
      series.length > 1 && el("span.legend.note", {}, series.map(({ name, tone }) => [el(`i.swatch.${tone}`), name]))),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      ys.map((y) => [
        svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: up(y), y2: up(y) }),
        svg("text", { x: LEFT - 6, y: up(y) + 4, "text-anchor": "end" }, `${y}${yUnit}`),
      ]),
      marks.map(([x, text]) => svg("text", { x: across(x), y: HEIGHT - BOTTOM + 16, "text-anchor": "middle" }, text)),
      svg("text", { x: (WIDTH + LEFT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, xLabel),
      series.map(curve)));
}
