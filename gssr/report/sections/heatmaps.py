"""Each GPU over time."""

from dataclasses import replace

import numpy as np

from gssr.analysis.activity import BASES
from gssr.analysis.model import Summary
from gssr.diagnosis.hidden_stalls import hidden_stalls
from gssr.formatting import quantity
from gssr.metrics import GPU_METRICS
from gssr.report import charts
from gssr.report.document import Heatmap, Section
from gssr.report.subject import Limits, Subject

_METRICS = ("sm_active", "gpu_util", "tensor_active", "dram_active", "mem_used_bytes", "power_w")
#: A heatmap whose steady values differ by less than this share of its scale looks all of one colour.
_FLAT = 0.05
_MOST_STALLS = 100


def section(subject: Subject, limits: Limits) -> Section:
    summary = subject.result.summary
    on_first_page = summary.score.basis if summary.score else None
    # With one GPU, a heatmap would only repeat the plot over time.
    if len(summary.gpus) < 2:
        return Section("Heatmaps", [])
    recorded = [metric for metric in _METRICS if metric != on_first_page and summary.mean(metric) is not None]
    candidates = [heatmap(summary, metric, limits, _describe(summary, metric)) for metric in recorded]
    shown = [each for each in candidates if limits.flat_plots or not _is_flat(summary, each)][: limits.heatmaps]
    if shown and not on_first_page:
        layout = charts.heatmap_layout(summary, limits.heatmap_rows)
        shown[0] = replace(shown[0], caption=f"{shown[0].caption} {layout}")
    return Section("Heatmaps", shown)


def heatmap(summary: Summary, metric: str, limits: Limits, lead: str) -> Heatmap:
    stalls = hidden_stalls(summary)[:_MOST_STALLS] if metric in BASES else []
    dots = [(stall.start_s, stall.gpu) for stall in stalls]
    return charts.heatmap(summary, metric, limits.heatmap_rows, lead, dots)


def _describe(summary: Summary, metric: str) -> str:
    unit = GPU_METRICS[metric].unit
    means = [gpu.series[metric].mean for gpu in summary.gpus if metric in gpu.series]
    lowest, highest = quantity(float(np.nanmin(means)), unit), quantity(float(np.nanmax(means)), unit)
    spread = f"The GPUs' means range from {lowest} to {highest}."
    if lowest == highest:
        spread = f"Each GPU's mean is {lowest}."
    return f"{GPU_METRICS[metric].meaning}. {spread}"


def _is_flat(summary: Summary, block: Heatmap) -> bool:
    steady = block.values[:, charts.telling_bins(summary)]
    if np.isnan(steady).any():
        return False
    # Single cells may differ by chance. A whole row or column that differs is worth seeing.
    parts = (np.percentile(steady, [1, 99]), steady.mean(axis=0), steady.mean(axis=1))
    return all(np.ptp(part) < _FLAT * block.top for part in parts)
