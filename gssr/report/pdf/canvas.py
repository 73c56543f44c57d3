"""Lines, shapes and words on a page, in points.

A plotting library would take several times as long for these few shapes as the whole analysis takes.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from reportlab.lib.colors import Color, HexColor
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable

from gssr.report import palette
from gssr.report.pdf import style
from gssr.timeseries.masks import true_spans

#: Some viewers blur an image as they enlarge it, so a heatmap's cells are repeated up to this density.
_PIXELS_PER_POINT = 2
_DASHES = "[2.2 1] 0 d"


class Box(NamedTuple):
    left: float
    bottom: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def top(self) -> float:
        return self.bottom + self.height


class Pen:
    def __init__(self, canvas: Any) -> None:
        self._canvas = canvas

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float, dashed: bool = False) -> None:
        """NaN leaves a gap."""
        points = np.column_stack([x, y])
        outline = " ".join(map(_path, _unbroken(points)))
        if outline:
            self._canvas.addLiteral(f"q {_rgb(colour)} RG {width} w 1 j {_DASHES * dashed} {outline} S Q")

    def between(self, one: ArrayLike, other: ArrayLike, colour: str, alpha: float = 1.0) -> None:
        """Fills the area between two equally long rows of points. NaN leaves a gap."""
        self._canvas.saveState()
        self._canvas.setFillColor(colour, alpha)
        for part in _unbroken(np.column_stack([one, other])):
            self._canvas.addLiteral(f"{_path(np.vstack([part[:, :2], part[::-1, 2:]]))} f")
        self._canvas.restoreState()

    def boxes(self, boxes: Iterable[Box], colour: str) -> None:
        outlines = " ".join("{:.2f} {:.2f} {:.2f} {:.2f} re".format(*box) for box in boxes if np.isfinite(box).all())
        if outlines:
            self._canvas.addLiteral(f"q {_rgb(colour)} rg {outlines} f Q")

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, radius: float) -> None:
        self._canvas.setFillColor(colour)
        for across, up in np.column_stack([x, y]).tolist():
            if math.isfinite(across + up):
                self._canvas.circle(across, up, radius, stroke=0, fill=1)

    def image(self, pixels: NDArray[np.uint8], box: Box) -> None:
        """Rows of red, green and blue, from the top down."""
        for axis, points in enumerate((box.height, box.width)):
            pixels = pixels.repeat(max(1, int(points * _PIXELS_PER_POINT / pixels.shape[axis])), axis)
        self._canvas.drawImage(ImageReader(Image.fromarray(pixels)), *box)

    def words(
        self,
        text: str,
        x: float,
        y: float,
        anchor: float = 0.0,
        size: float = 7.0,
        colour: str = palette.MUTED,
        bold: bool = False,
    ) -> None:
        """`anchor` is the share of their width that lies left of `x`."""
        written = self._canvas.beginText(x - anchor * style.width_of(text, size, bold), y)
        written.setFillColor(_parsed(colour))
        for font_name, part in style.by_font(text, bold):
            written.setFont(font_name, size)
            written.textOut(part)
        self._canvas.drawText(written)

    def words_upwards(self, text: str, x: float, y: float, size: float = 7.0) -> None:
        """Centred on `y`."""
        self._canvas.saveState()
        self._canvas.rotate(90)
        self.words(text, y, -x, 0.5, size)
        self._canvas.restoreState()


class DraftCanvas(Canvas):
    """For counting pages, so plots are left blank on it."""


class Plot(Flowable):
    def __init__(self, width: float, height: float, paint: Callable[[Pen], None]) -> None:
        super().__init__()
        self.width, self.height, self._paint = width, height, paint

    def draw(self) -> None:
        if not isinstance(self.canv, DraftCanvas):
            self._paint(Pen(self.canv))


@cache
def _parsed(colour: str) -> Color:
    return HexColor(colour)


def _rgb(colour: str) -> str:
    return "{:.3f} {:.3f} {:.3f}".format(*_parsed(colour).rgb())


def _unbroken(points: NDArray[Any]) -> list[NDArray[Any]]:
    is_known = np.isfinite(points).all(axis=1)
    starts, stops = ([0], [len(points)]) if is_known.all() else true_spans(is_known)
    return [points[start:stop] for start, stop in zip(starts, stops, strict=True) if stop - start > 1]


def _path(points: NDArray[Any]) -> str:
    """As PDF operators. ReportLab would spell the numbers one by one, and ten times as slowly."""
    operators = "%.2f %.2f m" + " %.2f %.2f l" * (len(points) - 1)
    return operators % tuple(points.ravel().tolist())
