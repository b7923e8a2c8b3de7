"use strict";
// Names only ever become text nodes, so nothing in a record can turn into markup.
const { colours, scale, costs, protocols } = JSON.parse(document.getElementById("charts").textContent);
const MARKERS = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-3.5-3.5h7v7h-7z", "M0-5 5 4H-5z", "M0-5 5 0 0 5-5 0z", "M0 5 5-4H-5z",
  "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z", "M-4-4h8L-4 4h8z", "M0-6 2-2 6 0 2 2 0 6-2 2-6 0-2-2z",
];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const percent = (score) => `${+score.toFixed(1)}%`;
const tooltip = (text) => svg("title", {}, text);
const label = (x, y, text, attributes = {}) => svg("text", { x, y, ...attributes }, text);
const upright = (x, y, text) => label(x, y, text, { transform: `rotate(-90 ${x} ${y})` });
const marker = (slot, x, y, text) =>
  svg("path", { d: MARKERS[slot], fill: colours[slot], transform: `translate(${x} ${y})` }, tooltip(text));
const figure = (caption, viewBox, ...shapes) =>
  html("figure", {}, html("figcaption", {}, caption), svg("svg", { viewBox, role: "img", "aria-label": caption }, shapes));

/** The smallest of 1, 2, 5, 10, … times a power of ten that covers `span` in `count` steps. */
function roundStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * [1, 2, 5, 10].find((factor) => factor * power * count >= span * 0.999);
}

/** `draw` gets the functions that place a value on each axis. */
function plot(caption, xLabel, xTicks, [low, high], draw, yLabel = "Average accuracy (%)", yTicks = [0, 20, 40, 60, 80, 100]) {
  const x = (value) => 56 + (312 * (value - low)) / (high - low);
  const y = (value) => 230 - (216 * (value - yTicks[0])) / (yTicks.at(-1) - yTicks[0]);
  const grid = yTicks.map((tick) => [
    svg("path", { d: `M44 ${y(tick)}H380`, stroke: "#e1e5eb" }),
    label(31, y(tick), +tick.toPrecision(6)),
  ]);
  const ticks = xTicks.map((tick) => label(x(tick), 243, +tick.toPrecision(6)));
  return figure(caption, "0 0 390 272", grid, ticks, label(212, 262, xLabel), upright(8, 122, yLabel), draw(x, y));
}

/** Round ticks that cover the values and 0. */
function ticksAround(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const step = roundStep(high - low || 1, 5);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, i) => (first + i) * step);
}

/** `values[i]` is drawn at `x(i)`. A null breaks the line. */
function curve(values, { row, slot }, x, y, show) {
  const steps = values.map((value, i) => (value === null ? "" : `${i && values[i - 1] !== null ? "L" : "M"}${x(i)} ${y(value)}`));
  const points = values.map((value, i) =>
    value === null || i % Math.ceil(values.length / 21) ? [] : marker(slot, x(i), y(value), `${row.label}: ${show(value)}`));
  return [svg("path", { class: "curve", d: steps.join(""), fill: "none", stroke: colours[slot], "stroke-width": 1.8 }), points];
}

function taskTicks(tasks) {
  const step = Math.max(1, roundStep(tasks, 10));
  return Array.from({ length: Math.floor(tasks / step) }, (_, i) => (i + 1) * step);
}

function accuracyOverTasks(series) {
  const tasks = series[0].row.curve.length;
  const range = tasks > 1 ? [1, tasks] : [0, 2];
  return plot("Accuracy over tasks", "Tasks learned", taskTicks(tasks), range, (x, y) =>
    series.map((one) => curve(one.row.curve, one, (i) => x(i + 1), y, percent)));
}

function panelChart({ caption, axis, along, curves }, series) {
  const shown = series.filter(({ index }) => curves[index]);
  const values = shown.flatMap(({ index }) => curves[index]).filter((value) => value !== null);
  if (!values.length) return [];
  const tasks = curves[shown[0].index].length - 1;
  const first = Math.min(tasks - 1, ...shown.map(({ index }) => curves[index].findIndex((value) => value !== null)).filter((i) => i >= 0));
  const ticks = [0, ...taskTicks(tasks)].filter((tick) => tick >= first);
  const draw = (x, y) => shown.map((one) => curve(curves[one.index], one, x, y, axis === "%" ? percent : String));
  return plot(caption, along, ticks, [first, tasks], draw, axis, ticksAround(values));
}

/** Every row is a point; those not ticked are grey. */
function accuracyAgainstCost(rows, series, cost) {
  const known = (row) => row && row.accuracy !== null && row.costs[cost] !== null;
  const ticks = ticksAround(rows.filter(known).map((row) => row.costs[cost]));
  const describe = (row) => `${row.label}: ${percent(row.accuracy)} at ${+row.costs[cost].toPrecision(3)}`;
  return plot("Accuracy against cost", costs[cost], ticks, [0, ticks.at(-1)], (x, y) => [
    rows.filter(known).map((row) =>
      svg("circle", { cx: x(row.costs[cost]), cy: y(row.accuracy), r: 2.5, fill: "#c5cad3" }, tooltip(describe(row)))),
    series.filter(({ row }) => known(row)).map(({ row, slot }) => [
      svg("path", { d: `M${x(row.costs[cost])} ${y(row.accuracy - row.error)}V${y(row.accuracy + row.error)}`, stroke: colours[slot] }),
      marker(slot, x(row.costs[cost]), y(row.accuracy), describe(row)),
    ]),
  ]);
}

function heatMap(row, taskNames) {
  const tasks = row.matrix.length;
  const side = 220 / tasks;
  const name = (task) => taskNames?.[task] ?? `task ${task + 1}`;
  const cells = row.matrix.map((scores, i) => scores.map((score, j) => {
    if (score === null) return [];
    const [x, y] = [36 + j * side, 4 + i * side];
    const box = { x, y, width: side, height: side, fill: scale[Math.round(score)], "shape-rendering": "crispEdges" };
    const ink = { style: `fill: ${score < 50 ? "white" : "black"}` };
    return [
      svg("rect", box, tooltip(`After ${name(i)}, on ${name(j)}: ${percent(score)}`)),
      tasks <= 10 ? label(x + side / 2, y + side / 2, Math.round(score), ink) : [],
    ];
  }));
  const ticks = taskTicks(tasks).map((task) => [
    label(36 + (task - 0.5) * side, 234, task),
    label(25, 4 + (task - 0.5) * side, task),
  ]);
  return figure(row.label, "0 0 264 258", cells, ticks, label(146, 250, "Scored on task"), upright(7, 114, "After task"));
}

function legend(series) {
  const key = ({ row, slot }) => html("span", {}, svg("svg", { viewBox: "-7 -7 14 14" }, marker(slot, 0, 0, "")), row.label);
  return html("div", { class: "legend" }, series.map(key));
}

function panelCharts(panel, series) {
  const figures = panel.flatMap((chart) => panelChart(chart, series));
  return figures.length ? [legend(series), html("div", { class: "plots" }, figures)] : [];
}

function charts({ rows, taskNames }, series) {
  if (!series.length) return [];
  const gradient = html("span", { style: `background: linear-gradient(to right, ${scale})` });
  return [
    legend(series),
    html("div", { class: "plots" }, accuracyOverTasks(series), costs.map((_, cost) => accuracyAgainstCost(rows, series, cost))),
    html("div", { class: "scale" }, "Accuracy matrices, mean over seeds: 0", gradient, "100%"),
    html("div", { class: "heat-maps" }, series.map(({ row }) => heatMap(row, taskNames))),
  ];
}

function connectCharts(section, protocol) {
  // A row keeps its slot, and so its colour, while others are ticked and unticked.
  const slots = colours.map((_, slot) => protocol.ticked[slot] ?? null);
  function redraw() {
    if (!section.open) return;
    for (const box of section.querySelectorAll("input")) {
      box.checked = slots.includes(+box.value);
      box.disabled = !protocol.rows[box.value] || (!box.checked && !slots.includes(null));
    }
    const series = slots.flatMap((index, slot) => (index === null ? [] : { row: protocol.rows[index], slot, index }));
    section.querySelector(".charts").replaceChildren(...charts(protocol, series));
    section.querySelectorAll(".panel-charts").forEach((place, i) => place.replaceChildren(...panelCharts(protocol.panels[i], series)));
  }
  section.addEventListener("change", ({ target: box }) => {
    if (box.checked) slots[slots.indexOf(null)] = +box.value;
    else slots[slots.indexOf(+box.value)] = null;
    redraw();
  });
  section.addEventListener("toggle", redraw);
  redraw();
}

function sortBy(heading) {
  const column = heading.cellIndex;
  const previous = heading.getAttribute("aria-sort");
  const descending = previous ? previous === "ascending" : column > 0;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  // A label's value is its rank. Undefined cells go last either way.
  const value = (row) => row.cells[column].dataset.value;
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) =>
    (value(a) === undefined) - (value(b) === undefined) || (descending ? -1 : 1) * (value(a) - value(b)) || 0));
}

document.querySelectorAll(".protocol").forEach((section, i) => connectCharts(section, protocols[i]));
for (const heading of document.querySelectorAll("thead th")) heading.addEventListener("click", () => sortBy(heading));
