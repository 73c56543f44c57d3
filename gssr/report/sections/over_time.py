"""The GPUs' and the hosts' metrics over time. A caption gives this run's means, and never a diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gssr.analysis.model import Summary
from gssr.formatting import duration, joined, quantity, when
from gssr.report import charts, labels
from gssr.report.charts import METRICS, Curve
from gssr.report.document import Block, Section, Text
from gssr.report.subject import Limits, Subject
from gssr.timeseries.stats import Series, overall_mean

#: A plot whose values differ by no more than this share of its scale is a level line.
_FLAT = 0.03


@dataclass(frozen=True)
class _Plot:
    title: str
    #: Each line's metric, and its name in the key.
    lines: dict[str, str]
    #: What the plot is, where its title does not tell.
    meaning: str = ""
    #: What its dashed line is.
    limit_name: str = ""
    #: The host metric that gives the dashed line. For a GPU metric, the device gives it.
    limit_metric: str = ""


def _link(title: str, prefix: str, meaning: str) -> _Plot:
    return _Plot(title, {f"{prefix}_tx_bytes_s": "sent", f"{prefix}_rx_bytes_s": "received"}, meaning)


#: It is drawn even if it is flat, since that is what a healthy job looks like.
_ACTIVITY = _Plot("Activity", {"sm_active": "SM", "gpu_util": "utilisation"})
_GPU_PLOTS = (
    _ACTIVITY,
    _Plot("Tensor cores", {"tensor_active": ""}),
    _Plot("Other pipes", {"fp32_active": "FP32", "fp16_active": "FP16", "fp64_active": "FP64"}),
    _Plot("SM occupancy", {"sm_occupancy": ""}, "The warps on the SMs, as a share of the most that fit."),
    _Plot("Memory traffic", {"dram_active": "DRAM", "mem_util": "utilisation"}),
    _Plot("Memory used", {"mem_used_bytes": ""}, limit_name="the GPU's memory size"),
    _Plot("Power", {"power_w": ""}, limit_name="the power limit"),
    _Plot("Temperature", {"temp_c": ""}),
    _Plot("Clocks", {"sm_clock_mhz": "SM", "mem_clock_mhz": "memory"}, limit_name="the highest SM clock"),
    _link("PCIe", "pcie", "For each GPU."),
    _link("NVLink", "nvlink", "Each GPU's traffic with other GPUs."),
    _link("C2C", "c2c", "Each GPU's traffic with its Grace CPU."),
)
_HOST_PLOTS = (
    _Plot("CPU per rank", {"cpu_cores": ""}, limit_name="a rank's share", limit_metric="cpus_allowed"),
    _Plot("Busiest thread", {"busiest_thread": ""}, "The share of one core that a rank's busiest thread used."),
    _Plot(
        "Host memory",
        {"mem_charged_bytes": "charged", "rss_bytes": "resident"},
        limit_name="the limit on charged memory",
        limit_metric="mem_limit_bytes",
    ),
    _Plot("I/O wait", {"iowait": ""}, "The share of the CPUs' time that was spent waiting for local disks."),
    _Plot("Blocked processes", {"blocked_processes": ""}, "Processes that waited for a file system or a driver."),
    _Plot("I/O per rank", {"read_bytes_s": "read", "write_bytes_s": "written"}, "Includes the file cache and pipes."),
    _Plot(
        "Storage per rank",
        {"disk_read_bytes_s": "read", "disk_write_bytes_s": "written"},
        "Network file systems may not be counted.",
    ),
    _link("Network per node", "net", "Includes the traffic of other jobs on the node."),
    _link("InfiniBand per node", "ib", "Includes the traffic of other jobs on the node."),
)


def gpu_section(subject: Subject, limits: Limits) -> Section:
    members = [gpu.series for gpu in subject.result.summary.gpus]
    return Section("GPUs over time", _blocks(subject, limits, _GPU_PLOTS, members, introduced=True))


def host_section(subject: Subject, limits: Limits) -> Section:
    summary = subject.result.summary
    members = [*summary.rank_series.values(), *summary.node_series.values()]
    blocks = _blocks(subject, limits, _HOST_PLOTS, members, introduced=not summary.gpus)
    cpu_counts = labels.cpu_counts(summary)
    return Section("Hosts over time", [*blocks, Text(cpu_counts)] if cpu_counts else blocks)


def _blocks(
    subject: Subject, limits: Limits, plots: Sequence[_Plot], members: list[dict[str, Series]], introduced: bool
) -> list[Block]:
    summary = subject.result.summary
    steady = charts.telling_bins(summary) != slice(None)
    drawn: list[Block] = []
    constant: list[str] = []
    for plot in plots:
        wanted = (charts.curve_of(summary, members, metric, label) for metric, label in plot.lines.items())
        curves = [curve for curve in wanted if curve]
        if not curves:
            continue
        limit = _limit(summary, plot, curves[0].metric)
        is_flat = plot is not _ACTIVITY and all(_is_flat(summary, curve) for curve in curves)
        if is_flat and not limits.flat_plots:
            constant += _in_words(_means(members, curves, steady), limit)
            continue
        caption = _caption(plot, _means(members, curves, steady=False), limit)
        marks, histograms = subject.marks.marks, summary.histograms
        drawn.append(charts.time_chart(plot.title, curves, marks, limit=limit, caption=caption, histograms=histograms))
    blocks = [Text(_introduction(summary), "caption"), *subject.marks.keys, *drawn] if drawn and introduced else drawn
    if constant:
        scope = when(steady, " in the steady state")
        blocks.append(Text(f"These hardly changed{scope}, so only their means are given: {'; '.join(constant)}."))
    return blocks


def _introduction(summary: Summary) -> str:
    several = len(summary.gpus) > 1 or len(summary.rank_series) > 1
    return joined(
        when(several, "A line is the median of the GPUs, ranks or nodes, and its band holds the middle 80% of them."),
        f"Each step is the mean of {duration(charts.bin_length(summary))}, and a break means that there is no reading.",
        "The histogram beside a plot shows how often each reading came up in the whole run.",
    )


def _means(members: list[dict[str, Series]], curves: list[Curve], steady: bool) -> dict[str, str]:
    names = [curve.metric for curve in curves]
    return {name: quantity(overall_mean(members, name, steady), METRICS[name].unit) for name in names}


def _is_flat(summary: Summary, curve: Curve) -> bool:
    rows = curve.rows[:, charts.telling_bins(summary)]
    lowest, highest = (charts.ignoring_gaps(extreme, rows) for extreme in (np.nanmin, np.nanmax))
    scale = 1.0 if METRICS[curve.metric].unit == "fraction" else highest
    return bool(highest - lowest <= _FLAT * scale)


def _limit(summary: Summary, plot: _Plot, first_metric: str) -> float | None:
    if not plot.limit_metric:
        return charts.device_limit(summary, first_metric)
    limit = summary.host_mean(plot.limit_metric)
    return min(limit, summary.run.cpus_per_rank) if limit and plot.limit_metric == "cpus_allowed" else limit


def _in_words(means: dict[str, str], limit: float | None) -> list[str]:
    words = [f"{METRICS[metric].title} {mean}" for metric, mean in means.items()]
    if limit:
        words[0] += f" of {quantity(limit, METRICS[next(iter(means))].unit)}"
    return words


def _caption(plot: _Plot, means: dict[str, str], limit: float | None) -> str:
    named = ", ".join(f"{plot.lines[metric]} {mean}".strip() for metric, mean in means.items())
    sentences = [plot.meaning, f"Mean: {named}."]
    if limit:
        unit = METRICS[next(iter(means))].unit
        sentences.append(f"The dashed line is {plot.limit_name}, {quantity(limit, unit)}.")
    return " ".join(sentences).strip()
