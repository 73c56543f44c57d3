// A plot of some lines over time. Each kind of plot gives Plotly's traces and layout.
"use strict";

const MUTED = "#5b6672";

function axis(more) {
  return { color: MUTED, gridcolor: "#e4e7ea", zeroline: false, fixedrange: true, ...more };
}

function timeAxis(timeline, more) {
  return axis({ showgrid: false, showline: true, ticks: "outside", ticklen: 3, fixedrange: false,
    ticksuffix: ` ${timeline.unit}`, exponentformat: "none", ...more });
}

// Each bin is a level stretch, so that a lone sample between two gaps still shows. A sparse line has no gaps.
function stairs(line, values, timeline) {
  const [start, end] = line.span, width = (end - start) / values.length;
  if (line.sparse) {
    return values.flatMap((y, bin) => (y === null ? [] : [[(start + (bin + 0.5) * width) * timeline.factor, y]]));
  }
  return values.flatMap((y, bin) => [bin, bin + 1].map((edge) => [(start + edge * width) * timeline.factor, y]));
}

function trace(points, more) {
  return { x: points.map((p) => p[0]), y: points.map((p) => p[1]), mode: "lines", hoverinfo: "skip", ...more };
}

function shaded(points, colour, opacity, more) {
  return trace(points, { fill: "toself", fillcolor: colour, opacity, line: { width: 0 }, ...more });
}

// One closed outline for each unbroken stretch, as Plotly would fill across a gap.
function outlines(upper, lower) {
  const points = [];
  for (let start = 0, at = 0; at <= upper.length; at++) {
    if (at < upper.length && upper[at][1] !== null) continue;
    if (at > start) points.push(...upper.slice(start, at), ...lower.slice(start, at).reverse(), [null, null]);
    start = at + 1;
  }
  return points;
}

function lineTraces(line, timeline, more) {
  const [low, median, high] = [line.low, line.median, line.high].map((row) => row && stairs(line, row, timeline));
  const band = low ? [shaded(outlines(high, low), line.colour, 0.22, more)] : [];
  const dots = line.sparse && median.length < 40 ? { mode: "lines+markers", marker: { size: 4 } } : {};
  return [...band, trace(median, { line: { color: line.colour, width: 1.2 }, ...dots, ...more })];
}

function histogram(line) {
  const [edges, shares] = line.histogram;
  const outline = shares.flatMap((share, bar) => [[share, edges[bar]], [share, edges[bar + 1]]]);
  return shaded([[0, 0], ...outline, [0, edges.at(-1)]], line.colour, 0.6, { xaxis: "x2" });
}

function marks(timeline, faults) {
  const x = (seconds) => (seconds * timeline.factor).toFixed(6);
  const shape = (parts, more) => ({ type: "path", yref: "paper", path: parts.join(""), ...more });
  const boxes = (byColour, low, high) => Object.entries(byColour).map(([fillcolor, spans]) => shape(
    spans.map(([start, end]) => `M${x(start)},${low}H${x(end)}V${high}H${x(start)}Z`),
    { fillcolor, layer: "below", line: { width: 0 } }));
  const lines = shape(faults.map((time) => `M${x(time)},0V1.08`), { line: { color: "#c1121f", width: 1 } });
  return [...boxes(timeline.spans, 1.03, 1.08), ...boxes(timeline.phases, 0, 1), ...(faults.length ? [lines] : [])];
}

function panelFigure(data, timeline) {
  // The first line matters most, so it is drawn last.
  const lines = [...data.lines].reverse(), counted = lines.filter((line) => line.histogram);
  const width = counted.length ? 0.86 : 1;
  const limit = { type: "line", xref: "paper", x0: 0, x1: width, y0: data.limit, y1: data.limit,
    line: { color: MUTED, width: 1, dash: "4px,3px" } };
  const layout = {
    margin: { l: 52, r: 14, t: 14, b: 24 },
    xaxis: timeAxis(timeline, { domain: [0, width], nticks: 7 }),
    yaxis: axis({ range: [data.bottom || -0.01 * data.top, 1.01 * data.top], nticks: 5, tickformat: ".4~g" }),
    shapes: [...marks(timeline, timeline.faults.concat(data.broken ?? [])), ...(data.limit ? [limit] : [])],
  };
  if (counted.length) layout.xaxis2 = axis({ domain: [width + 0.02, 1], anchor: "y", visible: false, rangemode: "tozero" });
  return { traces: [...lines.flatMap((line) => lineTraces(line, timeline)), ...counted.map(histogram)], layout };
}
