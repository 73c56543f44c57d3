// GPU × time, with the mean over GPUs above and each GPU's mean beside it.
"use strict";

// What a cell holds in place of a reading; heatmap.py knows them too.
const IDLE = 254, GAP = 255;

// Plotly reads tags in labels, and entities as the characters that they stand for.
function asText(label) {
  const short = label.length > 24 ? `${label.slice(0, 9)}…${label.slice(-14)}` : label;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function cellsOf(data) {
  const bins = data.lines[0].median.length, bytes = atob(data.cells);
  return data.labels.map((_, row) => Array.from({ length: bins }, (_, bin) => bytes.charCodeAt(row * bins + bin)));
}

function describeCell(data, row, bin) {
  const cell = data.rows[row][bin];
  const words = { [IDLE]: "no rank on it", [GAP]: "no reading" }[cell] ?? quantity(cell * data.step, data.unit);
  return `${data.labels[row]}: ${words}`;
}

function heatmapFigure(data, timeline, pixels) {
  data.rows = cellsOf(data);
  const rows = data.rows.length, [mean] = data.lines, dx = timeline.end * timeline.factor / mean.median.length;
  const height = pixels - 32, above = 52, tall = height - above - 10;
  const layer = (read, more) =>
    ({ type: "heatmap", z: data.rows.map((row) => row.map(read)), x0: dx / 2, dx, y0: 0, dy: 1, hoverinfo: "skip", ...more });
  const colorbar = { orientation: "h", x: 0.9, xanchor: "left", len: 0.1, y: 1, yanchor: "top", thickness: 8,
    xpad: 0, outlinewidth: 0, tickvals: [0, data.top], tickformat: ".3~r" };
  const sides = data.means.flatMap((value, row) => [[value ?? 0, row - 0.5], [value ?? 0, row + 0.5]]);
  const traces = [
    layer((cell) => (cell < IDLE ? cell * data.step : null), { colorscale: "Viridis", zmin: 0, zmax: data.top, colorbar }),
    shaded([[0, -0.5], ...sides, [0, rows - 0.5]], mean.colour, 1, { xaxis: "x2", line: { color: mean.colour, width: 1 } }),
    trace(data.stalls.map(([seconds, row]) => [seconds * timeline.factor, row]),
      { mode: "markers", marker: { color: "#c1121f", size: 7, line: { color: "white", width: 1 } } }),
    ...lineTraces(mean, timeline, { yaxis: "y2" }),
  ];
  if (data.rows.some((row) => row.includes(IDLE))) {
    const peach = [[0, "#f6c9a8"], [1, "#f6c9a8"]];
    traces.push(layer((cell) => (cell === IDLE ? 1 : null), { colorscale: peach, showscale: false }));
  }
  // A power of two keeps the labels on the same GPU of each node.
  const pitch = 2 ** Math.max(0, Math.ceil(Math.log2(rows * 14 / tall)));
  const tickvals = [...data.labels.keys()].filter((row) => row % pitch === 0);
  const ticktext = tickvals.map((row) => asText(data.labels[row]));
  const grey = { type: "rect", layer: "below", xref: "x domain", yref: "y domain", x0: 0, x1: 1, y0: 0, y1: 1,
    fillcolor: "#e4e7ea", line: { width: 0 } };
  const longest = Math.min(24, Math.max(...data.labels.map((label) => label.length)));
  const layout = {
    margin: { l: Math.max(44, 10 + 7 * longest), r: 14, t: 8, b: 24 },
    xaxis: timeAxis(timeline, { domain: [0, 0.88], anchor: "y" }),
    yaxis: axis({ domain: [0, tall / height], range: [rows - 0.5, -0.5], showgrid: false, tickvals, ticktext,
      fixedrange: rows <= tall / 4 }),
    xaxis2: axis({ domain: [0.9, 1], anchor: "y", range: [0, data.top], tickvals: [data.top / 2, data.top], tickformat: ".3~r" }),
    yaxis2: axis({ domain: [1 - above / height, 1], anchor: "x", range: [0, 1.02 * data.top], nticks: 3 }),
    shapes: [grey],
  };
  return { traces, layout };
}
