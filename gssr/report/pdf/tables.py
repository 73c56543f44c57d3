"""A row for each GPU or, in a large run, for each node."""

from reportlab.platypus import Flowable

from gssr.analysis.result import GpuSummary, Run
from gssr.analysis.series import overall_mean
from gssr.analysis.units import figure
from gssr.analysis.wording import percent
from gssr.metrics import THROTTLE_BITS
from gssr.report.headline import shorten
from gssr.report.pdf import style

_MOST_GPU_ROWS = 48
_MOST_NODE_ROWS = 96
_FRACTIONS = {"sm_active": "SM", "gpu_util": "Util.", "tensor_active": "Tensor", "dram_active": "DRAM"}
_NO_VALUE = "–"


def gpu_table(run: Run) -> tuple[str, list[Flowable]]:
    """The section's name and content."""
    if len(run.gpus) <= _MOST_GPU_ROWS:
        rows = [[gpu.label, _NO_VALUE if gpu.rank is None else str(gpu.rank), *_cells(run, [gpu])] for gpu in run.gpus]
        reading = "Rank is given only where a rank's process was seen on the GPU, or no other rank could see it."
        return "Each GPU", _table(["GPU", "Rank"], rows, reading)
    by_node: dict[str, list[GpuSummary]] = {}
    for gpu in run.gpus:
        by_node.setdefault(gpu.host, []).append(gpu)
    basis = run.score.basis if run.score else "gpu_util"
    nodes = sorted(by_node.items(), key=lambda item: overall_mean((g.series for g in item[1]), basis) or 0.0)
    rows = [[node, str(len(gpus)), *_cells(run, gpus)] for node, gpus in nodes[:_MOST_NODE_ROWS]]
    shown = f"The {len(rows)} least active of {len(nodes):,} nodes" if len(rows) < len(nodes) else "Least active first"
    return "Each node", _table(["Node", "GPUs"], rows, f"{shown}; --json lists every GPU.")


def _cells(run: Run, gpus: list[GpuSummary]) -> list[str]:
    series = [gpu.series for gpu in gpus]

    def mean(name: str, factor: float, digits: int) -> str:
        return _NO_VALUE if (value := overall_mean(series, name)) is None else f"{value * factor:.{digits}f}"

    def peak(name: str, factor: float, digits: int) -> str:
        peaks = [metrics[name].peak for metrics in series if name in metrics]
        return f"{max(peaks) * factor:.{digits}f}" if peaks else _NO_VALUE

    joules = [gpu.energy.joules for gpu in gpus if gpu.energy]
    throttled = {cause: share for cause in THROTTLE_BITS if (share := overall_mean(series, cause)) is not None}
    return [
        *(mean(name, 100, 1) for name in _FRACTIONS),
        peak("mem_used_bytes", 2**-30, 1),
        mean("power_w", 1, 0),
        peak("temp_c", 1, 0),
        figure(sum(joules) / 3600) if joules else _NO_VALUE,
        mean("power_cap", 100, 0),
        f"{100 * max(throttled['thermal'], throttled['hardware']):.0f}" if throttled else _NO_VALUE,
        percent(min(1.0, sum(gpu.recorded_s for gpu in gpus) / len(gpus) / run.duration_s)).rstrip("%"),
    ]


def _table(first: list[str], rows: list[list[str]], reading: str) -> list[Flowable]:
    heads = [*first, *(f"{name} (%)" for name in _FRACTIONS.values())]
    heads += [
        "Peak mem. (GiB)",
        "Power (W)",
        "Peak temp. (°C)",
        "Energy (Wh)",
        "At power cap (%)",
        "Slowed (%)",
    ]
    heads += ["Recorded (%)"]
    widths = [28.0, 31, 31, 33, 33, 33, 32, 32, 39, 36, 35, 42]
    cells = [
        [style.text(shorten(word, 80), 7, colour, alignment=2 if column else 0) for column, word in enumerate(row)]
        for row, colour in ((heads, style.MUTED), *((row, style.INK) for row in rows))
    ]
    legend = "Means over the recorded time. Slowed is the time with thermal or hardware slowdown. A dash is no reading."
    table = style.ruled(cells, [style.WIDTH - sum(widths), *widths], header=True)
    return [style.caption(f"{legend} {reading}"), table]
