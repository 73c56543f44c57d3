"""The first page."""

from reportlab.platypus import Flowable, Spacer

from gssr.analysis.result import Run
from gssr.analysis.units import energy, figure, quantity
from gssr.analysis.wording import duration, percent
from gssr.metrics import GPU_METRICS, HOST_METRICS
from gssr.report import headline
from gssr.report.pdf import style
from gssr.report.pdf.heatmap import heatmap

_MEANS = (
    "sm_active",
    "gpu_util",
    "tensor_active",
    "dram_active",
    "sm_occupancy",
    "mem_used_bytes",
    "power_w",
)
_HOST_MEANS = ("cpu_cores", "cpus_allowed", "busiest_thread", "rss_bytes", "read_bytes_s", "write_bytes_s")
#: The rest follow under "How it was recorded".
MOST_NOTES = 5
_WHOLE = ((0, 0), (-1, -1))


def front_page(run: Run, notes: list[str]) -> list[Flowable]:
    parts: list[Flowable] = [
        style.text(headline.shorten(headline.title(run), 160), 17, bold=True, spaceAfter=3),
        style.text(headline.identity(run), colour=style.MUTED),
        style.text(headline.shorten(headline.command(run), 220), colour=style.MUTED, spaceAfter=10),
        _score(run),
        Spacer(0, 8),
        _tiles(run),
        Spacer(0, 12),
    ]
    if shown := heatmap_on_front(run):
        parts.append(heatmap(run, shown, row_height=24.0, tallest=260.0 - 24 * min(len(notes), MOST_NOTES)))
    if spread := headline.spread(run):
        parts.append(style.text(spread))
    if notes:
        parts.append(style.subheading("Notes"))
        parts += [note_paragraph(note) for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        parts.append(style.caption(f"{len(notes) - MOST_NOTES} more are under “How it was recorded”."))
    return parts + _means(run)


def heatmap_on_front(run: Run) -> str | None:
    return run.score.basis if run.score and run.gpus else None


def note_paragraph(note: str) -> Flowable:
    return style.text(f"• {note}", 8, leftIndent=7, firstLineIndent=-7, spaceAfter=2)


def _score(run: Run) -> Flowable:
    value, meaning = headline.score(run)
    width = style.font(style.BOLD).stringWidth(value, 28) + 28
    return style.grid(
        [[style.text(value, 28, style.BLUE, bold=True), style.text(meaning, 11)]],
        [width, style.WIDTH - width],
        ("BACKGROUND", *_WHOLE, style.PANEL),
        ("VALIGN", *_WHOLE, "MIDDLE"),
        ("LEFTPADDING", (0, 0), (0, 0), 12),
        *((f"{side}PADDING", *_WHOLE, 8) for side in ("TOP", "BOTTOM", "RIGHT")),
    )


def _tiles(run: Run) -> Flowable:
    estimated = " (estimate)" * run.allocation.is_estimate
    tiles = {
        f"GPUs allocated{estimated}": f"{run.allocation.gpus:,}",
        "duration": duration(run.duration_s),
        f"GPU-hours{estimated}": figure(run.gpu_hours),
        "accounted for": "–" if run.coverage is None else percent(run.coverage),
        "GPU energy" + " (estimate)" * run.energy_is_estimate: energy(run.energy_j),
    }
    cells = [[style.text(value, 12, bold=True), style.text(name, 7, style.MUTED)] for name, value in tiles.items()]
    return style.grid([cells], [style.WIDTH / len(cells)] * len(cells), ("LEFTPADDING", *_WHOLE, 12))


def _means(run: Run) -> list[Flowable]:
    if run.gpus:
        heading = "Means per GPU, over the recorded time"
        rows = [(GPU_METRICS[name], run.mean(name)) for name in _MEANS]
    else:
        heading, rows = "Means per rank", [(HOST_METRICS[name], run.host_mean(name)) for name in _HOST_MEANS]
    cells = [
        [
            style.text(metric.title, 8),
            style.text(quantity(value, metric.unit), 8, bold=True, alignment=2),
            "",
            style.text(metric.meaning, 8, style.MUTED),
        ]
        for metric, value in rows
        if value is not None
    ]
    return [style.subheading(heading), style.ruled(cells, [100, 70, 14, style.WIDTH - 184])] if cells else []
