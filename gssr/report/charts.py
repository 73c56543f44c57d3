"""A run's metrics as charts and heatmaps."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gssr.analysis.model import Summary
from gssr.formatting import scale_for
from gssr.metrics import GPU_METRICS, HOST_METRICS
from gssr.report.document import Heatmap, Histogram, Line, Marks, Span, TimeChart
from gssr.timeseries import stats
from gssr.timeseries.samples import Mask
from gssr.timeseries.stats import Series
from gssr.timeseries.track import Floats

METRICS = {**GPU_METRICS, **HOST_METRICS}
#: The metrics that a device sets a limit for, each with the attribute that holds it.
_DEVICE_LIMITS = {"mem_used_bytes": "mem_total_bytes", "power_w": "power_limit_w", "sm_clock_mhz": "max_sm_clock_mhz"}
_MOSTLY_STEADY = 0.5
_HISTOGRAM_BARS = 20
_MOST_UNSEEN_ON_NODE = 64


class Curve(NamedTuple):
    """One metric in its own unit, with a row of bins for each GPU, rank or node."""

    label: str
    metric: str
    rows: Floats
    span: Span


class GpuRows(NamedTuple):
    """One metric, with a row for each allocated GPU: also for those that no rank could see."""

    labels: list[str]
    values: Floats
    means: Floats
    #: The bins in which no rank could use the GPU.
    idle: Mask


def ignoring_gaps(function: Callable[..., Any], *arguments: Any, **options: Any) -> Floats:
    """For numpy's nan functions, which warn of a bin that is all gap."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.asarray(function(*arguments, **options))


def whole_run(summary: Summary) -> Span:
    return 0.0, float(summary.edges[-1])


def bin_length(summary: Summary) -> float:
    return float(summary.edges[1] - summary.edges[0])


def has_finer_samples(summary: Summary) -> bool:
    """Whether a bin is the mean of several samples."""
    return summary.timeline.grid.cells > len(summary.edges) - 1


def telling_bins(summary: Summary) -> slice:
    """Those that decide whether a plot is flat. The start-up and the idle end do not make it worth showing."""
    start, end = summary.timeline.steady or whole_run(summary)
    inner = np.flatnonzero((summary.edges[:-1] >= start) & (summary.edges[1:] <= end))
    if len(inner) < _MOSTLY_STEADY * (len(summary.edges) - 1):
        return slice(None)
    return slice(inner[0], inner[-1] + 1)


def device_limit(summary: Summary, metric: str) -> float | None:
    """The largest that one of the GPUs allows."""
    if metric not in _DEVICE_LIMITS:
        return None
    limits = [getattr(gpu.device, _DEVICE_LIMITS[metric]) for gpu in summary.gpus]
    return max((float(limit) for limit in limits if limit > 0), default=None)


def curve_of(summary: Summary, members: Iterable[dict[str, Series]], metric: str, label: str) -> Curve | None:
    """None if no member has a reading."""
    rows = np.array([series[metric].bins for series in members if metric in series], np.float32)
    return None if np.isnan(rows).all() else drawn_curve(summary, label, metric, rows, whole_run(summary))


def drawn_curve(summary: Summary, label: str, metric: str, rows: Floats, span: Span) -> Curve:
    """Ranks that share their CPUs are drawn with their share, which is what the findings name."""
    if metric == "cpus_allowed":
        rows = np.minimum(rows, summary.run.cpus_per_rank)
    return Curve(label, metric, rows, span)


def time_chart(
    title: str,
    curves: Sequence[Curve],
    marks: Marks,
    *,
    limit: float | None = None,
    caption: str = "",
    window: Span | None = None,
    histograms: dict[str, stats.Histogram] | None = None,
) -> TimeChart:
    """Each line is the median of a curve's rows, in a band from their 10th to their 90th percentile."""
    unit = METRICS[curves[0].metric].unit
    bands = [_percentiles(curve.rows) for curve in curves]
    largest = max(limit or 0.0, *(float(np.nan_to_num(band).max()) for band in bands))
    factor, label = scale_for(unit, largest)
    top = 100.0 if unit == "fraction" else max(1.08 * largest * factor, 1.0)
    lines = []
    for curve, band in zip(curves, bands, strict=True):
        low, median, high = band * factor
        histogram = (histograms or {}).get(curve.metric)
        lines.append(
            Line(
                median,
                curve.span,
                curve.label,
                band=(low, high) if len(curve.rows) > 1 else None,
                histogram=_histogram(histogram, factor, top) if histogram else None,
            )
        )
    return TimeChart(title, label, lines, caption, top, limit * factor if limit else None, window, marks)


def _percentiles(rows: Floats) -> Floats:
    """The 10th, 50th and 90th of each column's readings. NumPy's function for data with gaps is far slower."""
    ordered = np.array(rows, order="F")
    ordered.sort(axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(rows), axis=0) - 1, 0)
    positions = np.outer([0.1, 0.5, 0.9], last)
    places = (edge(positions).astype(int) for edge in (np.floor, np.ceil))
    below, above = (np.take_along_axis(ordered, each, 0).astype(float) for each in places)
    return np.asarray(below + (above - below) * (positions % 1), float)


def _histogram(histogram: stats.Histogram, factor: float, top: float) -> Histogram:
    """On the chart's scale. Peaks that the chart's means smooth away go in the top bar."""
    bin_width = histogram.top * factor / len(histogram.seconds)
    bins_per_bar = max(1, round(top / bin_width / _HISTOGRAM_BARS))
    bars = max(1, round(top / bin_width / bins_per_bar))
    bar_of_bin = np.minimum(np.arange(len(histogram.seconds)) // bins_per_bar, bars - 1)
    percentages = 100 * np.bincount(bar_of_bin, histogram.seconds, bars) / histogram.seconds.sum()
    edges = np.append(np.arange(bars) * bins_per_bar * bin_width, top)
    return Histogram(edges, percentages)


def gpu_rows(summary: Summary, metric: str) -> GpuRows:
    labels = _row_labels(summary)
    idle_from = [summary.allocation.idle_from.get(gpu.device.uuid, math.inf) for gpu in summary.gpus]
    idle_from += [0.0] * (len(labels) - len(summary.gpus))
    values = np.full((len(labels), len(summary.edges) - 1), np.nan)
    means = np.full(len(labels), np.nan)
    for row, gpu in enumerate(summary.gpus):
        if metric in gpu.series:
            values[row], means[row] = gpu.series[metric].bins, gpu.series[metric].mean
    idle = np.isnan(values) & (summary.edges[1:] > np.array(idle_from)[:, None])
    return GpuRows(labels, values, means, idle)


def _row_labels(summary: Summary) -> list[str]:
    labels = [gpu.label for gpu in summary.gpus]
    for node, number in summary.allocation.unseen.items():
        labels += [f"{node}: unseen"] * min(number, _MOST_UNSEEN_ON_NODE)
    return labels


def heatmap_layout(summary: Summary, most_rows: int) -> str:
    """How to read a report's heatmaps, for the first one's caption."""
    gpus_per_row = math.ceil(len(_row_labels(summary)) / most_rows)
    row = "one GPU" if gpus_per_row == 1 else f"the least typical of {gpus_per_row} GPUs"
    return (
        f"Each row of a heatmap is {row}, and a brighter cell is a higher value. "
        "The line above it is the mean of all GPUs, and the bars beside it are each row's mean."
    )


def heatmap(
    summary: Summary, metric: str, most_rows: int, lead: str, stalls: Sequence[tuple[float, int]] = ()
) -> Heatmap:
    """`lead` opens the caption. Each of the `stalls` is a time and a GPU's position."""
    rows = gpu_rows(summary, metric)
    unit = METRICS[metric].unit
    largest = max(device_limit(summary, metric) or 0.0, float(np.nan_to_num(rows.values).max()))
    top = 1.0 if unit == "fraction" or not largest else largest
    factor, label = scale_for(unit, top)
    gpus_per_row = math.ceil(len(rows.labels) / most_rows)
    shown = _least_typical(rows.means, gpus_per_row)
    caption = [lead] if lead else []
    if (np.isnan(rows.values) & ~rows.idle)[shown].any():
        caption.append("Grey cells have no reading.")
    if rows.idle[shown].any():
        caption.append("In peach cells, the GPU was allocated but no rank could use it.")
    if stalls:
        caption.append("A red dot marks a stall that is too short to change its cell's colour.")
    return Heatmap(
        title=METRICS[metric].title,
        unit=label,
        values=rows.values[shown] * factor,
        labels=[rows.labels[row] for row in shown],
        span=whole_run(summary),
        top=top * factor,
        row_means=rows.means[shown] * factor,
        column_means=ignoring_gaps(np.nanmean, rows.values, axis=0) * factor,
        caption=" ".join(caption),
        idle=rows.idle[shown],
        dots=[(time_s, gpu // gpus_per_row) for time_s, gpu in stalls],
    )


def _least_typical(means: Floats, size: int) -> list[int]:
    """One of every `size` GPUs, since their mean would hide a straggler or an unused GPU."""
    oddness = np.nan_to_num(np.abs(means - ignoring_gaps(np.nanmedian, means)), nan=np.inf)
    return [first + int(oddness[first : first + size].argmax()) for first in range(0, len(means), size)]
