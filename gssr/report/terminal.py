"""The short summary on the terminal."""

import shutil
import textwrap

from gssr.analysis.result import Run
from gssr.analysis.units import energy, figure, quantity
from gssr.analysis.wording import count, duration, percent
from gssr.metrics import GPU_METRICS
from gssr.report import headline

_MEANS = ("sm_active", "gpu_util", "tensor_active", "dram_active", "mem_used_bytes", "power_w")
_MOST_NOTES = 10
_LABEL_WIDTH = 10


def summary(run: Run) -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 110)
    lines = [headline.printable(f"{headline.title(run)} ({headline.identity(run)})")]
    if run.simulated:
        lines.append(f"  {headline.SIMULATED}")
    for label, text in _rows(run):
        indent = f"  {label:<{_LABEL_WIDTH}}"
        wrapped = textwrap.wrap(
            headline.printable(text),
            width,
            initial_indent=indent,
            subsequent_indent=" " * len(indent),
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [line.replace("\xa0", " ") for line in wrapped]
    return "\n".join(lines)


def _rows(run: Run) -> list[tuple[str, str]]:
    rows = [("Score", " ".join(headline.score(run)) if run.score else "none: no GPU activity was recorded")]
    time = duration(run.duration_s)
    if run.coverage is not None:
        gpus = "about " * run.allocation.is_estimate + count(run.allocation.gpus, "GPU")
        time = f"{gpus} for {time} = {figure(run.gpu_hours)} GPU-hours, {percent(run.coverage)} accounted for"
    rows.append(("Time", time))
    if run.gpus:
        means = [
            f"{GPU_METRICS[name].title} {quantity(value, GPU_METRICS[name].unit)}".replace(" ", "\xa0")
            for name in _MEANS
            if (value := run.mean(name)) is not None
        ]
        rows += [
            ("GPUs", f"{headline.gpu_models(run)} (source: {run.source}). {headline.spread(run)}"),
            ("Means", ", ".join(means)),
        ]
    if run.energy_j is not None:
        rows.append(("Energy", energy(run.energy_j) + " (estimate)" * run.energy_is_estimate))
    if (used := run.host_mean("cpu_cores")) is not None and (allowed := run.host_mean("cpus_allowed")):
        rows.append(("CPU", f"{used:.2f} of {allowed:.3g} allowed cores per rank"))
    rows += [("Note", note) for note in run.notes[:_MOST_NOTES]]
    if len(run.notes) > _MOST_NOTES:
        rows.append(("", f"{len(run.notes) - _MOST_NOTES} more notes are in --report and --json."))
    return rows
