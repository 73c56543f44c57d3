"""What a report says, apart from how it is drawn. `report.pdf` and `report.html` both draw a `Document`.

All text is plain text, and never markup. Colours are written as #rrggbb.
Values are in the unit that their plot names, times are in seconds, and NaN is a gap.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssr.formatting import percent
from gssr.report import palette
from gssr.timeseries.track import Floats

SIMULATED = "SIMULATED: the GPU readings come from a model, not from a GPU."

#: Beyond this, the arithmetic of an axis would overflow.
_LARGEST = 1e300

Span = tuple[float, float]


@dataclass(frozen=True)
class Heading:
    """Inside a section. It stays on the page of what follows it."""

    text: str


@dataclass(frozen=True)
class Text:
    text: str
    #: A caption is small and grey, and introduces what follows it. Code is indented, as a line of a stack is.
    style: Literal["body", "caption", "code"] = "body"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Verdict:
    """The main result, in a box."""

    text: str
    #: Stands beside the text in large type, as in "56%".
    figure: str = ""
    detail: str = ""
    #: Of a bar on the box's left edge.
    colour: str | None = None


@dataclass(frozen=True)
class Tiles:
    """A few large figures in a row."""

    #: Each figure with what it is, as in ("1.35", "GPU-hours").
    figures: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Advice:
    """A numbered finding and its remedy."""

    number: int
    summary: str
    evidence: str
    remedy: str
    #: How sure the cause is.
    certainty: str = ""
    #: What stands before the remedy.
    lead: str = "What to do"


@dataclass(frozen=True)
class Pairs:
    """Names, each with its text."""

    rows: Sequence[tuple[str, str]]
    title: str = ""


@dataclass(frozen=True)
class Key:
    """Says what colours mean. It introduces what follows it."""

    #: Each name with its colour.
    colours: Mapping[str, str]
    lead: str = ""


class Part(NamedTuple):
    name: str
    share: float
    colour: str

    @property
    def label(self) -> str:
        return f"{self.name} {percent(self.share)}"


@dataclass(frozen=True)
class LedgerBar:
    """Shares that sum to 1, as one bar with a key under it. In a table's cell it has no key."""

    parts: Sequence[Part]

    @property
    def key(self) -> dict[str, str]:
        return {part.label: part.colour for part in self.parts}


@dataclass(frozen=True)
class Cell:
    """A table's cell that needs more than plain text."""

    text: str
    bold: bool = False
    colour: str | None = None
    #: The colour of a small square before the text.
    swatch: str | None = None


Row = Sequence[str | Cell | LedgerBar]


@dataclass(frozen=True)
class Table:
    """The columns get their widths from their content. Bars in the cells share one key under the table."""

    heads: Sequence[str]
    rows: Sequence[Row]
    title: str = ""
    caption: str = ""
    #: The positions of the columns that hold words or bars. The others hold numbers, and are aligned right.
    text_columns: Sequence[int] = (0,)

    @property
    def key(self) -> dict[str, str]:
        bars = [cell for row in self.rows for cell in row if isinstance(cell, LedgerBar)]
        return {part.name: part.colour for bar in bars for part in bar.parts}


class Histogram(NamedTuple):
    #: On the chart's scale of values.
    edges: Floats
    #: Of the time, between each two edges.
    percentages: Floats


@dataclass(frozen=True)
class Line:
    """Values in equally long bins that cover `span`."""

    values: Floats
    span: Span
    label: str = ""
    #: The lower and upper edge of a band around the line.
    band: tuple[Floats, Floats] | None = None
    histogram: Histogram | None = None
    #: For what is logged now and then: the known bins are joined, since the time between them is no gap.
    sparse: bool = False
    #: By default it follows from the line's position.
    colour: str | None = None

    @property
    def edges(self) -> Floats:
        return np.linspace(*self.span, len(self.values) + 1)

    @property
    def rows(self) -> Floats:
        """The values and, if there is a band, its two edges."""
        return np.array([self.values, *(self.band or ())], float).clip(-_LARGEST, _LARGEST)


@dataclass(frozen=True)
class Marks:
    """What is marked on a chart's time axis."""

    #: By colour, the spans of a ribbon above the chart.
    ribbon: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    #: By colour, the spans that are shaded behind the lines.
    shades: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    #: The times of red lines.
    faults: Sequence[float] = ()


@dataclass(frozen=True)
class TimeChart:
    """Lines over time. Charts that follow each other stand side by side."""

    title: str
    unit: str
    lines: Sequence[Line]
    caption: str = ""
    #: The top of the scale. By default it follows from the values.
    top: float | None = None
    #: Drawn as a dashed line.
    limit: float | None = None
    #: The time to show, if not all. On a web page, such a chart does not zoom with the others.
    window: Span | None = None
    marks: Marks = field(default_factory=Marks)
    #: False where the changes matter and not the size, as for a loss.
    from_zero: bool = True

    @property
    def span(self) -> Span:
        if self.window:
            return self.window
        return min(line.span[0] for line in self.lines), max(line.span[1] for line in self.lines)

    @property
    def heading(self) -> str:
        return _with_unit(self.title, self.unit)

    @property
    def value_range(self) -> tuple[float, float]:
        start, end = self.span
        shown = [line.rows[:, (line.edges[1:] > start) & (line.edges[:-1] < end)].ravel() for line in self.lines]
        values = np.concatenate([*shown, [self.limit or np.nan, 0.0 if self.from_zero else np.nan]])
        known = values[~np.isnan(values)].tolist() or [0.0]
        low, high = min(known), max(known)
        margin = 0.08 * (high - low or abs(high)) or 1.0
        bottom = low - margin if low < 0 else max(low - margin, 0.0)
        return bottom, self.top or high + margin


@dataclass(frozen=True)
class Points:
    """One line of an `XYChart`."""

    x: Sequence[float]
    y: Sequence[float]
    label: str = ""
    #: Each point's lower and upper end; NaN for a point that has none.
    intervals: Sequence[tuple[float, float]] = ()
    #: A line to compare with, such as ideal scaling. It is dashed and grey, and has no dots.
    reference: bool = False
    colour: str | None = None


@dataclass(frozen=True)
class XYChart:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Points]
    caption: str = ""
    #: A logarithmic x axis has its ticks at the points. A linear axis starts at 0, unless values are negative.
    log_x: bool = False
    log_y: bool = False

    @property
    def heading(self) -> str:
        return self.title

    @property
    def x_ticks(self) -> list[float]:
        return sorted({float(x) for line in self.lines for x in line.x})

    @property
    def colours(self) -> list[str]:
        """Of each line."""
        unused = map(palette.line_colour, itertools.count())
        return [line.colour or (palette.MUTED if line.reference else next(unused)) for line in self.lines]


class Layer(NamedTuple):
    """One cause in the strip above a heatmap."""

    name: str
    colour: str
    #: A share for each of the heatmap's columns.
    shares: Floats


@dataclass(frozen=True)
class Heatmap:
    """A row for each GPU and a column for each bin of time, with the means above and beside."""

    title: str
    unit: str
    values: Floats
    labels: Sequence[str]
    span: Span
    #: The end of the colour scale, which starts at 0.
    top: float
    row_means: Floats
    column_means: Floats
    caption: str = ""
    #: The cells without a value that are known to be idle, and so are no gap.
    idle: NDArray[np.bool_] | None = None
    #: Red dots, each as a time and a row.
    dots: Sequence[tuple[float, int]] = ()
    #: Stacked from the bottom up.
    strip: Sequence[Layer] = ()

    @property
    def heading(self) -> str:
        return _with_unit(self.title, self.unit)


@dataclass(frozen=True)
class Group:
    """Blocks that stay on one page."""

    blocks: "Sequence[Block]"
    #: Stays the same when groups change places, so that a served page keeps the zoom of its plots.
    name: str = ""


Chart = TimeChart | XYChart
Block = Heading | Text | Bullets | Verdict | Tiles | Advice | Pairs | Key | LedgerBar | Table | Chart | Heatmap | Group


@dataclass(frozen=True)
class Section:
    """One without blocks is left out."""

    title: str
    blocks: Sequence[Block]
    #: In a PDF, it is fitted to one page of its own.
    own_page: bool = False


@dataclass(frozen=True)
class Document:
    title: str
    #: The first stands under the document's title, and its own title is only used in links to it.
    sections: Sequence[Section]
    #: Small lines under the title.
    subtitles: Sequence[str] = ()
    #: Every page then says so.
    simulated: bool = False
    #: A command that reports on a part of the run in finer time steps, once --from and --to are added to it.
    detail_command: str = ""
    #: What to add to the plots' times to get those of --from and --to.
    detail_offset_s: float = 0.0

    @property
    def shown_sections(self) -> list[Section]:
        return [section for section in self.sections if section.blocks]


def text_in(part: object) -> str:
    """All the words of a section, a block or a list of them."""
    if is_dataclass(part):
        part = list(vars(part).values())
    if isinstance(part, list | tuple):
        return " ".join(filter(None, map(text_in, part)))
    return part if isinstance(part, str) else ""


def _with_unit(title: str, unit: str) -> str:
    return f"{title} ({unit})" if unit else title
