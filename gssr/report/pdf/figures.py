"""The figures that reviewers of compute proposals read, with and without start-up."""

from collections.abc import Callable

from reportlab.platypus import Flowable

from gssr.analysis.result import Figures, Run
from gssr.analysis.units import energy, figure, quantity
from gssr.analysis.wording import duration
from gssr.report.pdf import style

_NONE = "–"


def figures(run: Run) -> list[Flowable]:
    if not (run.gpus and run.whole):
        return []
    heads = ["", "Whole run", "Steady state", ""]
    cells = [_cells(heads, style.MUTED)]
    for name, value, reading in _rows(run, run.whole):
        if (whole := value(run.whole)) != _NONE:
            cells.append(_cells([name, whole, value(run.steady) if run.steady else _NONE, reading], style.INK))
    scope = "No steady state could be told."
    if run.shape.steady:
        start, end = map(duration, run.shape.steady)
        scope = f"The steady state leaves out start-up, a hang and the tail, and runs from {start} to {end}."
    caption = style.caption(f"{scope} Percentages are means over the accounted GPU time.")
    return [caption, style.ruled(cells, [128, 66, 66, style.WIDTH - 260], header=True)]


def _cells(row: list[str], colour: str) -> list[Flowable]:
    name, whole, steady, reading = row
    values = [style.text(value, 8, colour, bold=colour == style.INK, alignment=2) for value in (whole, steady)]
    return [style.text(name, 8), *values, style.text(reading, 7, style.MUTED, leftIndent=12)]


def _rows(run: Run, whole: Figures) -> list[tuple[str, Callable[[Figures], str], str]]:
    def share(value: float | None) -> str:
        return quantity(value, "fraction")

    def ratio(value: float | None) -> str:
        return _NONE if value is None else f"{value:.2f}"

    def metric(name: str, unit: str) -> Callable[[Figures], str]:
        return lambda scope: quantity(run.mean(name, steady=scope is not whole), unit)

    by_sm = bool(run.score and not run.score.is_upper_bound)
    balance = "Mean ÷ maximum; under 0.8 deserves a look." + " From utilisation, so waiting is hidden." * (not by_sm)
    partial = " Some pipes were not recorded." * (not whole.has_all_pipes)
    idle = f"{energy(run.idle_energy_j)} of it in samples with no kernel running. " * (run.idle_energy_j is not None)
    ceiling = " MFU is at most about this." * (whole.mfu_estimate is None)
    return [
        ("Duration", lambda scope: duration(scope.duration_s), ""),
        ("GPU-hours", lambda scope: figure(scope.gpu_hours), "Allocated GPUs × duration."),
        (
            "SM activity (the score)",
            lambda s: share(s.score if by_sm else None),
            "NVIDIA: 80% is needed for good use; under 50% is likely ineffective.",
        ),
        (
            "GPU utilisation",
            lambda scope: share(scope.activity.get("gpu_util")),
            "CSCS reads it against 25, 50 and 75%.",
        ),
        (
            "Tensor and FP pipes, summed",
            lambda scope: share(scope.pipes),
            f"CSCS reads it against 6.25, 12.5 and 25%.{partial}",
        ),
        (
            "Tensor activity",
            lambda scope: share(scope.activity.get("tensor_active")),
            f"Time with the tensor cores working.{ceiling}",
        ),
        (
            "MFU (estimate)",
            lambda scope: share(scope.mfu_estimate),
            "Good to 5–10 points; well-tuned LLM training reaches 38–56%.",
        ),
        ("DRAM activity", lambda scope: share(scope.activity.get("dram_active")), "Programs reach about 80% at most."),
        ("Load balance, GPUs", lambda scope: ratio(scope.gpu_balance), balance),
        ("Load balance, nodes", lambda scope: ratio(scope.node_balance), "The same, of the nodes' means."),
        ("GPU memory used", metric("mem_used_bytes", "bytes"), "Mean per recorded GPU."),
        ("Power", metric("power_w", "W"), "Mean per recorded GPU."),
        (
            "GPU energy" + " (estimate)" * run.energy_is_estimate,
            lambda scope: energy(scope.energy_j),
            f"{idle}Hosts are left out.",
        ),
    ]
