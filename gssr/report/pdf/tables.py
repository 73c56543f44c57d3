"""A row for each GPU and node or, in a large run, for the worst."""

from reportlab.platypus import Flowable

from gssr.analysis.result import GpuSummary, Run
from gssr.analysis.series import overall_mean
from gssr.analysis.units import figure
from gssr.analysis.wording import percent
from gssr.metrics import THROTTLE_BITS
from gssr.report.headline import shorten
from gssr.report.pdf import style

#: The findings that single out GPUs.
_BLAMING = ("straggler", "throttling", "gpu_fault", "unused_gpu", "shared_gpu")
_LEGEND = (
    "Means over the recorded time. Slowed is the time with thermal or hardware slowdown. A dash is no reading. "
    "A rank is given only if its process was seen on the GPU, or no other rank could see it."
)
_FRACTIONS = {"sm_active": "SM", "gpu_util": "Util.", "tensor_active": "Tensor", "dram_active": "DRAM"}
_NO_VALUE = "–"


def gpu_tables(run: Run, most: int) -> list[Flowable]:
    if not run.gpus:
        return []
    basis = run.score.basis if run.score else "gpu_util"
    findings = [finding for finding in run.diagnosis.findings if finding.kind in _BLAMING]
    blamed = {run.gpus[position].device.uuid for finding in findings for position in finding.gpus}

    def badness(gpus: list[GpuSummary]) -> tuple[bool, float]:
        return not any(gpu.device.uuid in blamed for gpu in gpus), overall_mean((g.series for g in gpus), basis) or 0.0

    def worst(groups: list[list[GpuSummary]], noun: str) -> tuple[Flowable, list[list[GpuSummary]]]:
        if len(groups) <= most:
            return style.subheading(f"Each {noun}"), groups
        chosen = sorted(groups, key=badness)[: most // 2]
        return style.subheading(f"The worst {len(chosen)} of {len(groups):,} {noun}s"), chosen

    def name(label: str, gpus: list[GpuSummary]) -> str:
        return shorten(label, 60) + " *" * (not badness(gpus)[0])

    heading, chosen = worst([[gpu] for gpu in run.gpus], "GPU")
    rows = [[name(g.label, [g]), _NO_VALUE if g.rank is None else str(g.rank), *_cells(run, [g])] for (g,) in chosen]
    words = _LEGEND + " * Named by a finding." * bool(blamed)
    words += " The worst are those named, then the least active; --json lists all." * (len(chosen) < len(run.gpus))
    parts = [style.caption(words, 0), heading, _table(["GPU", "Rank"], rows)]
    by_node: dict[str, list[GpuSummary]] = {}
    for gpu in run.gpus:
        by_node.setdefault(gpu.host, []).append(gpu)
    if 1 < len(by_node) < len(run.gpus):
        heading, chosen = worst(list(by_node.values()), "node")
        rows = [[name(gpus[0].host, gpus), str(len(gpus)), *_cells(run, gpus)] for gpus in chosen]
        parts += [heading, _table(["Node", "GPUs"], rows)]
    return parts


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


def _table(first: list[str], rows: list[list[str]]) -> Flowable:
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
    return style.ruled(cells, [style.WIDTH - sum(widths), *widths], header=True)
