// Draws the page's plots, and links their zoom and hover.
"use strict";

const CONFIG = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false, typesetMath: false };
const tip = Object.assign(document.body.appendChild(document.createElement("div")), { className: "tip", hidden: true });
const NEAR_PX = 300, plots = [];
let timeline;
// In seconds, so that it outlasts a change of the axis's unit as a run grows. Null is the whole run.
let zoom = null;

function quantity(value, unit) {
  return `${Number(value.toPrecision(unit && value < 1000 ? 3 : 4))}${unit === "%" ? "" : " "}${unit}`.trim();
}

function clock(seconds) {
  const tenths = Math.round(seconds * 10), minutes = Math.floor(tenths / 600), rest = `${(tenths % 600) / 10} s`;
  if (!minutes) return rest;
  return `${minutes >= 60 ? `${Math.floor(minutes / 60)} h ` : ""}${minutes % 60} min ${rest}`;
}

function rangeOf(plot) {
  return (plot.data.window ?? zoom ?? [0, timeline.end]).map((seconds) => seconds * timeline.factor);
}

function binAt(line, seconds) {
  return Math.floor((seconds - line.span[0]) / (line.span[1] - line.span[0]) * line.median.length);
}

// The part of the screen between a plot's axes, which Plotly lays a rectangle over.
function areaOf(plot, axes = "xy") {
  return plot.div.querySelector(`.nsewdrag[data-subplot="${axes}"]`).getBoundingClientRect();
}

function showMoment(seconds) {
  const areas = plots.map((plot) => [areaOf(plot), plot.figure.getBoundingClientRect()]);
  plots.forEach((plot, number) => {
    const [area, frame] = areas[number], [start, end] = plot.div.layout.xaxis.range;
    const share = (seconds * timeline.factor - start) / (end - start), inside = share >= 0 && share <= 1;
    plot.cursor.hidden = !inside;
    plot.cursor.style.cssText =
      `left:${area.left - frame.left + share * area.width}px;top:${area.top - frame.top}px;height:${area.height}px`;
    plot.figure.querySelectorAll("output").forEach((output, position) => {
      const line = plot.data.lines[position], bin = binAt(line, seconds);
      const value = line.sparse ? line.median.findLast((each, at) => at <= bin && each !== null) : line.median[bin];
      output.textContent = !inside ? "" : value == null ? "–" : quantity(value, plot.data.unit);
    });
  });
}

function hover(plot, event) {
  const area = areaOf(plot), { xaxis, yaxis } = plot.div.layout;
  const across = (event.clientX - area.left) / area.width, up = (area.bottom - event.clientY) / area.height;
  if (!(across >= 0 && across < 1)) return leave();
  const seconds = (xaxis.range[0] + across * (xaxis.range[1] - xaxis.range[0])) / timeline.factor;
  const row = Math.round(yaxis.range[0] + up * (yaxis.range[1] - yaxis.range[0])), bin = binAt(plot.data.lines[0], seconds);
  const onCell = up >= 0 && up <= 1 && plot.data.rows?.[row]?.[bin] !== undefined;
  showMoment(seconds);
  tip.textContent = clock(seconds) + (onCell ? `\n${describeCell(plot.data, row, bin)}` : "");
  tip.hidden = false;
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth);
  tip.style.cssText = `left:${left}px;top:${event.clientY + 14}px`;
}

function leave() {
  tip.hidden = true;
  showMoment(NaN);
}

// Plots off the screen are drawn and zoomed when they come near, which keeps a long page quick.
function catchUp(everywhere) {
  for (const div of document.querySelectorAll("div.chart")) {
    const { top, bottom } = div.getBoundingClientRect();
    if (everywhere !== true && (bottom < -NEAR_PX || top > innerHeight + NEAR_PX)) continue;
    const plot = plots.find((each) => each.div === div) ?? draw(div), wanted = rangeOf(plot);
    const differs = wanted.some((edge, side) => Math.abs(edge - div.layout.xaxis.range[side]) > 1e-9 * Math.abs(wanted[1]));
    if (differs && !plot.data.window) Plotly.relayout(div, { "xaxis.range": wanted });
  }
}

function setZoom(range) {
  zoom = range;
  catchUp();
}

function draw(div) {
  const data = JSON.parse(div.dataset.panel ?? div.dataset.heatmap), figure = div.closest("figure");
  const cursor = Object.assign(document.createElement("div"), { className: "cursor", hidden: true });
  const plot = { div, data, figure, cursor: figure.appendChild(cursor) };
  const { traces, layout } = (data.cells ? heatmapFigure : panelFigure)(data, timeline, div.clientHeight);
  const allRows = [...layout.yaxis.range];
  layout.xaxis.range = rangeOf(plot);
  const font = { family: getComputedStyle(div).fontFamily, size: 11, color: MUTED };
  Plotly.newPlot(div, traces, { ...layout, font, showlegend: false, hovermode: false }, CONFIG);
  // Only a drag names the two ends apart.
  div.on("plotly_relayout", (change) => {
    if (!data.window && ("xaxis.range[0]" in change || "xaxis.range[1]" in change)) {
      setZoom(div.layout.xaxis.range.map((edge) => edge / timeline.factor));
    }
  });
  div.on("plotly_doubleclick", () => {
    if (!data.window) setZoom(null);
    Plotly.relayout(div, { "xaxis.range": rangeOf(plot), "yaxis.range": [...allRows] });
  });
  div.addEventListener("mousemove", (event) => hover(plot, event));
  div.addEventListener("mouseleave", leave);
  plots.push(plot);
  return plot;
}

function drawPage() {
  plots.splice(0).forEach(({ div }) => Plotly.purge(div));
  tip.hidden = true;
  timeline = JSON.parse(document.querySelector("main").dataset.timeline ?? "null");
  catchUp();
}

addEventListener("scroll", catchUp);
addEventListener("resize", catchUp);
addEventListener("beforeprint", () => catchUp(true));
addEventListener("refreshed", drawPage);
drawPage();
