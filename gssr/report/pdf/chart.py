"""Small plots: lines over time, and plain x-y charts."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from reportlab.platypus import Flowable

from gssr.formatting import number, shorten
from gssr.report import palette
from gssr.report.document import Chart, Line, Points, Span, TimeChart, XYChart
from gssr.report.pdf import style
from gssr.report.pdf.axes import Axes, Ticks, stairs, value_ticks
from gssr.report.pdf.canvas import Box, Pen, Plot
from gssr.timeseries.track import Floats

_TIME_HEIGHT, _XY_HEIGHT = 92.0, 170.0
_LEFT, _RIGHT, _BOTTOM, _TOP = 28.0, 8.0, 22.0, 19.0
#: A narrower plot has its key in a line of its own, under the title.
_NARROW, _KEY_HEIGHT = 200.0, 8.0
_HISTOGRAM_WIDTH, _HISTOGRAM_GAP = 22.0, 5.0
_RIBBON_GAP, _RIBBON_HEIGHT = 2.5, 4.0
#: In the key: a line's sample, and all that an entry needs beside its label.
_SAMPLE, _ENTRY = 7.0, 16.0
#: A sparse line with fewer points gets a dot on each.
_FEW_POINTS = 40


def chart(block: Chart, width: float) -> list[Flowable]:
    if isinstance(block, TimeChart):
        height = _TIME_HEIGHT + _KEY_HEIGHT * (width < _NARROW)
        plot = Plot(width, height, partial(_paint_over_time, block, width, height))
    else:
        plot = Plot(width, _XY_HEIGHT, partial(_paint_xy, block, width))
    return [plot, style.caption(block.caption, after=4)]


def _paint_over_time(block: TimeChart, width: float, height: float, pen: Pen) -> None:
    colours = [line.colour or palette.line_colour(position) for position, line in enumerate(block.lines)]
    _draw_heading(pen, block, colours, width, height)
    value_range = block.value_range
    ticks = value_ticks(value_range)
    left = max(_LEFT, _room_for(ticks))
    has_histograms = any(line.histogram for line in block.lines)
    right = _RIGHT + has_histograms * (_HISTOGRAM_WIDTH + _HISTOGRAM_GAP)
    box = Box(left, _BOTTOM, width - left - right, _TIME_HEIGHT - _BOTTOM - _TOP)
    axes = Axes(pen, box, block.span, value_range)
    for colour, spans in block.marks.shades.items():
        pen.boxes(_bars(axes, spans, box.bottom, box.height), colour)
    for colour, spans in block.marks.ribbon.items():
        pen.boxes(_bars(axes, spans, box.top + _RIBBON_GAP, _RIBBON_HEIGHT), colour)
    axes.grid(ticks)
    axes.frame()
    axes.label_up(ticks)
    axes.label_time(most=int(box.width // 26))
    if block.limit:
        axes.line(block.span, [block.limit] * 2, palette.MUTED, 0.6, dashed=True)
    # The first line matters most, so it lies on top.
    lines = list(zip(block.lines, colours, strict=True))[::-1]
    for line, colour in lines:
        _draw_line(axes, line, colour)
    for time_s in block.marks.faults:
        if block.span[0] <= time_s <= block.span[1]:
            pen.line(axes.x([time_s] * 2), [box.bottom, box.top + _RIBBON_GAP + _RIBBON_HEIGHT], palette.RED, 0.8)
    if has_histograms:
        _draw_histograms(pen, box._replace(left=box.right + _HISTOGRAM_GAP, width=_HISTOGRAM_WIDTH), lines, value_range)


def _room_for(ticks: Ticks) -> float:
    return 5 + max((style.width_of(label, 7) for label in ticks.values()), default=0)


def _bars(axes: Axes, spans: Sequence[Span], bottom: float, height: float) -> list[Box]:
    return [Box(start, bottom, end - start, height) for start, end in axes.x(spans).tolist() if end > start]


def _draw_line(axes: Axes, line: Line, colour: str) -> None:
    edges = np.clip(line.edges, *axes.across)
    shown = np.diff(edges) > 0
    if line.sparse:
        shown &= ~np.isnan(line.values)
        middles = (edges[:-1] + edges[1:]) / 2
        x: Floats = middles[shown]
        y, *band = (row[shown] for row in line.rows)
    else:
        x, _ = stairs(edges, line.values)
        y, *band = (np.repeat(np.where(shown, row, np.nan), 2) for row in line.rows)
    if band:
        axes.band(x, band[0], band[1], colour, alpha=0.22)
    axes.line(x, y, colour)
    if line.sparse and len(x) < _FEW_POINTS:
        axes.pen.dots(axes.x(x), axes.y(y), colour, 1.0)


def _draw_histograms(pen: Pen, box: Box, lines: list[tuple[Line, str]], value_range: Span) -> None:
    histograms = [(line.histogram, colour) for line, colour in lines if line.histogram]
    most = max(float(histogram.percentages.max()) for histogram, _ in histograms)
    scale = next(size for size in (10, 25, 50, 100) if most <= size * 1.001)
    axes = Axes(pen, box, (0, scale), value_range)
    for histogram, colour in histograms:
        axes.sideways(*stairs(*histogram), colour, alpha=0.6)
    axes.frame()
    axes.label_across({scale: str(scale)}, "% of time", size=6)


def _paint_xy(block: XYChart, width: float, pen: Pen) -> None:
    _draw_heading(pen, block, block.colours, width, _XY_HEIGHT)
    x_range, x_ticks = _scale(block.x_ticks, block.log_x)
    if block.log_x:
        x_ticks = {math.log2(tick): number(tick) for tick in block.x_ticks}
    heights = [value for points in block.lines for value in (*points.y, *np.ravel(points.intervals))]
    y_range, y_ticks = _scale(heights, block.log_y)
    left = max(_LEFT, _room_for(y_ticks)) + 12
    axes = Axes(pen, Box(left, _BOTTOM, width - left - _RIGHT, _XY_HEIGHT - _BOTTOM - _TOP), x_range, y_range)
    axes.grid(y_ticks)
    axes.frame()
    axes.label_across(x_ticks, block.x_label)
    axes.label_up(y_ticks, block.y_label)
    for points, colour in zip(block.lines, block.colours, strict=True):
        _draw_points(axes, block, points, colour)


def _placed(values: ArrayLike, is_log: bool) -> Floats:
    """A logarithmic axis is a linear one of the exponents."""
    array = np.asarray(values, float)
    return np.log2(np.where(array > 0, array, np.nan)) if is_log else array


def _scale(values: Sequence[float], is_log: bool) -> tuple[Span, Ticks]:
    placed = _placed(values, is_log)
    known = placed[np.isfinite(placed)].tolist() or [0.0]
    if not is_log:
        span = (min(0.0, *known), 1.08 * max(0.0, *known) or 1.0)
        return span, value_ticks(span)
    margin = 0.05 * (max(known) - min(known)) or 1.0
    low, high = min(known) - margin, max(known) + margin
    exponents = range(math.ceil(low), math.floor(high) + 1, math.ceil((high - low) / 8))
    return (low, high), {exponent: number(2.0**exponent) for exponent in exponents}


def _draw_points(axes: Axes, block: XYChart, points: Points, colour: str) -> None:
    x, y = axes.x(_placed(points.x, block.log_x)), axes.y(_placed(points.y, block.log_y))
    if points.reference:
        axes.pen.line(x, y, colour, 0.7, dashed=True)
        return
    axes.pen.line(x, y, colour, 1.0)
    axes.pen.dots(x, y, colour, 2.0)
    for across, interval in zip(x, points.intervals, strict=False):
        ends = axes.y(_placed(interval, block.log_y))
        axes.pen.line([across, across], ends, colour, 0.8)
        for end in ends:
            axes.pen.line([across - 2, across + 2], [end, end], colour, 0.8)


def _draw_heading(pen: Pen, block: Chart, colours: list[str], width: float, height: float) -> None:
    """The title on the left, and the key on the right."""
    lines: Sequence[Line | Points] = block.lines
    named = [(line, colour) for line, colour in zip(lines, colours, strict=True) if line.label]
    left, baseline = width - sum(style.width_of(line.label, 7) + _ENTRY for line, _ in named), height - 8
    title, room = block.heading, width if width < _NARROW else left - 6
    while len(title) > 12 and style.width_of(title, 8, bold=True) > room:
        title = shorten(title, len(title) - 1)
    pen.words(title, 0, baseline, size=8, colour=palette.INK, bold=True)
    if width < _NARROW:
        baseline -= _KEY_HEIGHT
    for line, colour in named:
        pen.line([left, left + _SAMPLE], [baseline + 2.5] * 2, colour, 1.0, isinstance(line, Points) and line.reference)
        pen.words(line.label, left + _SAMPLE + 3, baseline, colour=palette.INK)
        left += style.width_of(line.label, 7) + _ENTRY
