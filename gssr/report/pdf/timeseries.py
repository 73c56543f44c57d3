"""Metrics over time: the median across GPUs, ranks or nodes, in a band from the 10th to the 90th percentile."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from reportlab.platypus import Flowable

from gssr.analysis.result import Run
from gssr.analysis.series import Series
from gssr.analysis.tracks import Floats
from gssr.analysis.units import scale_for
from gssr.metrics import GPU_METRICS, HOST_METRICS
from gssr.report.pdf import style
from gssr.report.pdf.axes import ignoring_gaps, label_ticks, matrix, steps, time_axis, value_ticks
from gssr.report.pdf.heatmap import limit_of
from gssr.report.pdf.plot import Plot, add_axes

_GUTTER = 16.0
_WIDTH, _HEIGHT = (style.WIDTH - _GUTTER) / 2, 98.0
_COLOURS = (style.BLUE, style.ORANGE, style.GREEN)


@dataclass(frozen=True)
class _Panel:
    title: str
    #: Each line's metric and its name in the legend.
    lines: dict[str, str]
    reading: str
    #: The host metric that is its limit.
    limit: str = ""


def _link(title: str, prefix: str, reading: str) -> _Panel:
    return _Panel(title, {f"{prefix}_tx_bytes_s": "sent", f"{prefix}_rx_bytes_s": "received"}, reading)


_GPU_PANELS = (
    _Panel(
        "Activity",
        {"sm_active": "SM", "gpu_util": "utilisation"},
        "Utilisation far above SM: waiting, or small kernels.",
    ),
    _Panel("Tensor cores", {"tensor_active": ""}, "Well-tuned training of large models holds 40% or more."),
    _Panel(
        "Other pipes",
        {"fp32_active": "FP32", "fp16_active": "FP16", "fp64_active": "FP64"},
        "Busy FP32 with idle tensor cores: try mixed precision.",
    ),
    _Panel("SM occupancy", {"sm_occupancy": ""}, "Low is no fault by itself: tensor kernels need few warps."),
    _Panel(
        "Memory traffic",
        {"dram_active": "DRAM", "mem_util": "utilisation"},
        "High DRAM with low pipes: bound by memory bandwidth.",
    ),
    _Panel("Memory used", {"mem_used_bytes": ""}, "Far below the dashed size: room for a larger batch."),
    _Panel("Power", {"power_w": ""}, "At the dashed limit is normal under full load."),
    _Panel("Temperature", {"temp_c": ""}, "A wide band under even load: uneven cooling."),
    _Panel(
        "Clocks",
        {"sm_clock_mhz": "SM", "mem_clock_mhz": "memory"},
        "A dip under load is throttling; dashed is the top SM clock.",
    ),
    _link("PCIe", "pcie", "Received is input on its way in; sent is results and checkpoints."),
    _link("NVLink", "nvlink", "Traffic between GPUs, mostly collectives."),
    _link("C2C", "c2c", "Traffic between the GPU and its Grace CPU."),
)
_HOST_PANELS = (
    _Panel(
        "CPU per rank",
        {"cpu_cores": ""},
        "At the dashed allowance, the rank is short of CPUs.",
        "cpus_allowed",
    ),
    _Panel("Busiest thread", {"busiest_thread": ""}, "At 100% while the GPU idles, one thread sets the pace."),
    _Panel(
        "Memory",
        {"mem_charged_bytes": "charged", "rss_bytes": "rank's resident"},
        "When charged reaches the dashed limit, the kernel kills.",
        "mem_limit_bytes",
    ),
    _Panel("I/O wait", {"iowait": ""}, "The allowed CPUs' time spent waiting for local disks."),
    _Panel(
        "Blocked processes",
        {"blocked_processes": ""},
        "Above 0 for long: waiting for a file system or driver.",
    ),
    _Panel(
        "I/O per rank",
        {"read_bytes_s": "read", "write_bytes_s": "written"},
        "Includes cache and pipes; bursts of writing are checkpoints.",
    ),
    _Panel(
        "Storage per rank",
        {"disk_read_bytes_s": "read", "disk_write_bytes_s": "written"},
        "What reached storage; network file systems may not show.",
    ),
    _link("Network per node", "net", "All of the node's or container's traffic, other jobs' too."),
    _link("InfiniBand per node", "ib", "All of the node's RDMA traffic, other jobs' too."),
)


def gpu_series(run: Run) -> list[Flowable]:
    return _panels(run, _GPU_PANELS, [gpu.series for gpu in run.gpus])


def host_series(run: Run) -> list[Flowable]:
    return _panels(run, _HOST_PANELS, [*run.rank_series.values(), *run.node_series.values()])


def _panels(run: Run, panels: tuple[_Panel, ...], series: list[dict[str, Series]]) -> list[Flowable]:
    """Two to a row, leaving out those with no reading."""
    cells: list[object] = []
    for panel in panels:
        if bands := {name: band for name in panel.lines if (band := _band(run, series, name)) is not None}:
            plot = Plot(_WIDTH, _HEIGHT, partial(_paint, run, panel, bands))
            cells.append([plot, style.caption(panel.reading)])
    rows = [[cells[i], "", *(cells[i + 1 : i + 2] or [""])] for i in range(0, len(cells), 2)]
    padding = ("BOTTOMPADDING", (0, 0), (-1, -1), 7)
    return [style.grid([row], [_WIDTH, _GUTTER, _WIDTH], padding) for row in rows]


def _band(run: Run, series: list[dict[str, Series]], name: str) -> Floats | None:
    """Rows for the 10th, 50th and 90th percentile."""
    values = matrix(run, [metrics for metrics in series if name in metrics], name)
    return None if np.isnan(values).all() else ignoring_gaps(np.nanpercentile, values, [10, 50, 90], axis=0)


def _paint(run: Run, panel: _Panel, bands: dict[str, Floats], figure: Figure) -> None:
    first = next(iter(bands))
    unit = {**GPU_METRICS, **HOST_METRICS}[first].unit
    limit = run.host_mean(panel.limit) if panel.limit else limit_of(run, first)
    largest = max(limit or 0.0, *(float(np.nanmax(band)) for band in bands.values()))
    factor, label = scale_for(unit, largest)
    top = 100.0 if unit == "fraction" else max(1.08 * largest * factor, 1.0)
    axes = add_axes(figure, 34, 21, _WIDTH - 40, _HEIGHT - 36)
    edges = time_axis(axes, run, 6)
    for name, colour in zip(panel.lines, _COLOURS, strict=False):
        if name in bands:
            (x, low), (_, median), (_, high) = (steps(edges, row * factor) for row in bands[name])
            axes.fill_between(x, low, high, color=colour, alpha=0.22, linewidth=0)
            # The first line is the one that matters most, so it lies on top.
            order = 4 if name == first else 3
            axes.plot(x, median, color=colour, linewidth=0.8, label=panel.lines[name], clip_on=False, zorder=order)
    if limit:
        axes.axhline(limit * factor, color=style.MUTED, linewidth=0.6, linestyle="--")
    axes.set_ylim(0, top)
    label_ticks(axes.yaxis, value_ticks(top, 4))
    axes.set_ylabel(label, labelpad=2)
    axes.set_axisbelow(True)
    axes.grid(axis="y")
    figure.text(0, 1 - 8 / _HEIGHT, panel.title, size=8.5, weight="bold")
    if len(panel.lines) > 1:
        layout = {
            "handlelength": 1.2,
            "handletextpad": 0.4,
            "columnspacing": 1.0,
            "borderaxespad": 0,
            "borderpad": 0,
        }
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1.08), ncols=3, **layout)
