"""The report's sections in order, and what stands on every page."""

import io
from functools import partial
from typing import Any

from reportlab.platypus import BaseDocTemplate, CondPageBreak, Flowable, Frame, PageBreak, PageTemplate

from gssr import __version__
from gssr.analysis.result import Run
from gssr.errors import UnreadableFile
from gssr.report import headline
from gssr.report.pdf import style
from gssr.report.pdf.front import MOST_NOTES, front_page, heatmap_on_front
from gssr.report.pdf.heatmap import READINGS, heatmap
from gssr.report.pdf.provenance import provenance
from gssr.report.pdf.tables import gpu_table
from gssr.report.pdf.timeseries import gpu_series, host_series

#: In every report's metadata, which tells it from other files.
CREATOR = "gssr report"


def render(run: Run, unreadable: list[UnreadableFile]) -> bytes:
    notes = [f"Not read: {error}." for error in unreadable[:2]] + run.notes
    notes += [f"Not read: {error}." for error in unreadable[2:]]
    story: list[Flowable] = [_Bookmark("Summary"), *front_page(run, notes), PageBreak()]
    for name, introduction, room, parts in _sections(run, notes[MOST_NOTES:]):
        if parts:
            story += [
                CondPageBreak(room),
                _Bookmark(name),
                style.text(name, 13, bold=True, spaceBefore=12, spaceAfter=3),
            ]
            story += [style.caption(introduction)] * bool(introduction) + parts
    output = io.BytesIO()
    style.font(style.REGULAR)
    document = BaseDocTemplate(
        output,
        pagesize=style.PAGE,
        title=f"gssr: {headline.printable(headline.title(run))}",
        author="",
        subject=headline.printable(headline.identity(run)),
        creator=CREATOR,
        initialFontName=style.REGULAR,
    )
    frame = Frame(style.MARGIN, 46, style.WIDTH, style.PAGE[1] - 46 - style.MARGIN, 0, 0, 0, 0)
    document.addPageTemplates(PageTemplate(frames=[frame], onPage=partial(_decorate, run)))
    document.build(story)
    return output.getvalue()


def _sections(run: Run, further_notes: list[str]) -> list[tuple[str, str, float, list[Flowable]]]:
    """Name, introduction, the room that it needs to start on the same page, and content."""
    left_out = (heatmap_on_front(run), "gr_active")
    mapped = [name for name in READINGS if name not in left_out and run.mean(name) is not None]
    bands = "The line is the median across {}, and the band holds the middle 80% of them. A break is a gap."
    table_name, table = gpu_table(run) if run.gpus else ("", [])
    return [
        (
            "Heatmaps",
            "A row is a GPU, as node:index. Above is the mean over the GPUs; beside, each GPU's mean over time.",
            0,
            [heatmap(run, name) for name in mapped],
        ),
        ("GPUs over time", bands.format("GPUs"), 180, gpu_series(run)),
        ("Host", bands.format("ranks or nodes"), 180, host_series(run)),
        (table_name, "", 160, table),
        ("How it was recorded", "", 220, provenance(run, further_notes)),
    ]


class _Bookmark(Flowable):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def draw(self) -> None:
        self.canv.bookmarkHorizontal(self._name, 0, 0)
        self.canv.addOutlineEntry(self._name, self._name)


def _decorate(run: Run, canvas: Any, document: Any) -> None:
    canvas.saveState()
    canvas.setFont(style.REGULAR, 7)
    canvas.setFillColor(style.MUTED)
    name = headline.shorten(style.drawable(headline.title(run), style.REGULAR), 60)
    canvas.drawString(style.MARGIN, 28, f"gssr {__version__}  ·  {name}")
    canvas.drawRightString(style.PAGE[0] - style.MARGIN, 28, f"Page {document.page}")
    if run.simulated:
        style.font(style.BOLD)
        canvas.setFont(style.BOLD, 8)
        canvas.setFillColor(style.ORANGE)
        canvas.drawString(style.MARGIN, style.PAGE[1] - 28, headline.SIMULATED)
    canvas.restoreState()
