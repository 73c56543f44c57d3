"""Finding a table's header, and how its cells are separated."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gssr.importers.text.layout import DCGMI, SMI_DMON, TABLE, Layout, layout_of
from gssr.importers.text.stamps import TO_SHAPE, stamp_ends

#: These stand for a separator and a line break within a cell.
IN_CELL, BREAK_IN_CELL = "\x01", "\x02"
_LONGEST_LINE = 4 << 20
_SEPARATORS = ",;\t|"
_PAIRED = r'[^"\n]*(?:"[^"\n]*"[^"\n]*)*'
#: A line whose quotes pair up, or two lines if a cell holds a line break.
_QUOTED_ROW = re.compile(rf'^(?=.*"){_PAIRED}(?:"[^"\n]{{0,999}}\n+[^"\n]{{0,999}}"{_PAIRED})?$', re.MULTILINE)
#: In a table of spaces, the space before the unit of a name or of a number.
_BEFORE_UNIT = re.compile(r"(?<=\w) (?=[\[(][^\s\d]+[\])])|(?<=\d) (?=(%|[MG]i?B|W|MHz|C)(\s|$))")
_HEADER_HINT = re.compile("gpu|entity|util|mem|power|temp|clock|ecc|vram|act|dcgm")


@dataclass(frozen=True)
class Header:
    layout: Layout
    #: With `spaced`, this is what a spreadsheet put in place of the spaces.
    separator: str
    spaced: bool

    def tidy(self, text: str) -> str:
        """Makes each line a row, in which each separator ends a cell."""
        if '"' in text:
            text = _QUOTED_ROW.sub(self._unquoted, text)
        if self.spaced and self.layout.format == TABLE:
            return "\n".join(map(self._with_joined_words, _BEFORE_UNIT.sub("", text).split("\n")))
        return text.replace(self.separator, " ") if self.spaced else text

    def split(self, line: str) -> tuple[str, str]:
        """The stamp that a time-stamper or a shell loop put in front of a tidy line, if any, and the rest."""
        stamp_end, rest_start = stamp_ends(line[:80].translate(TO_SHAPE), self.separator, self._has_time)
        return line[:stamp_end], line[rest_start:]

    def cells(self, text: str) -> list[str]:
        return text.split(None if self.spaced else self.separator)

    def layout_in(self, line: str) -> Layout | None:
        """What a tidy line declares, if it is a header."""
        text = self.split(line[:_LONGEST_LINE])[1]
        cells = self.cells(_BEFORE_UNIT.sub("", text).lstrip("# ") if self.spaced else text)
        return layout_of([cell.replace(IN_CELL, self.separator).strip() for cell in cells], self.spaced)

    def widths(self, text: str) -> list[int]:
        """How many columns each of the first lines with a number in it fills."""
        in_stamp = len(self.layout.names) - len(self.layout.after_stamp().names) if self.spaced else 0
        rows = [self.split(line) for line in self.tidy(text).split("\n") if re.search("[0-9]", line)][:300]
        if self.spaced:
            # Spaces after commas do not make a table of spaces.
            rows = [(stamp, rest) for stamp, rest in rows if not re.search("[,;] ", rest)]
        return [
            len(self.cells(rest)) + (in_stamp if stamp else 0)
            for stamp, rest in rows
            if any(re.fullmatch(r"\s*-?[0-9][0-9.,]{0,30} ?[^\s\d]{0,4}\s*", cell) for cell in self.cells(rest))
        ]

    def fitting_rows(self, text: str) -> int:
        return self.widths(text).count(len(self.layout.names))

    @cached_property
    def _has_time(self) -> bool:
        return "time" in self.layout.targets

    def _unquoted(self, row: re.Match[str]) -> str:
        separator = " " if self.spaced and self.separator not in row[0] else self.separator
        cells = next(csv.reader([row[0].replace("\n", BREAK_IN_CELL)], delimiter=separator, skipinitialspace=True))
        # A spreadsheet that did not know the separator took the whole line for one cell.
        return cells[0] if len(cells) == 1 else separator.join(cell.replace(separator, IN_CELL) for cell in cells)

    def _with_joined_words(self, line: str) -> str:
        """The words that a row has too many are those of the GPU's name, or of a date and time."""
        stamp, rest = self.split(line)
        targets = (self.layout.after_stamp() if stamp else self.layout).targets
        words = rest.split()
        extra = len(words) - len(targets)
        first = next((targets.index(target) for target in ("name", "time") if target in targets), None)
        if first is None or not (0 < extra <= 5 and re.search("[0-9]", rest)):
            return line
        cell = IN_CELL.join(words[first : first + extra + 1])
        if not re.search("[A-Za-z:]", cell):
            return line
        return " ".join([stamp, *words[:first], cell, *words[first + extra + 1 :]])


def find_header(blocks: Iterable[str]) -> Header | None:
    """The first one that names a GPU's readings."""
    for block in blocks:
        lines = block.split("\n")
        seen = set()
        for number, shape in enumerate(block.translate(TO_SHAPE).lower().split("\n")):
            if shape in seen:
                continue
            seen.add(shape)
            is_hint = _HEADER_HINT.search(shape) and not shape.startswith("run,label,job,step,source,")
            if is_hint and (headers := list(_headers_in(lines[number], lines[number + 1 : number + 9]))):
                return _best(headers, "\n".join(lines[number + 1 : number + 300]))
    return None


def named_header(columns: Sequence[str], text: str, found: Header | None) -> Header | None:
    """--columns as a header, with the separator that suits the text best."""
    layouts = [(layout_of(columns, spaced), spaced) for spaced in (False, True)]
    headers = [Header(layout, mark, spaced) for layout, spaced in layouts if layout for mark in _SEPARATORS]
    if found and found.layout.format in (DCGMI, SMI_DMON):
        # Among several inputs, --columns is for those that it can be meant for.
        headers = [replace(found, layout=h.layout) for h in headers if h.layout.format == found.layout.format]
    return _best(headers, text) if headers else None


def _best(headers: list[Header], text: str) -> Header:
    """The one under which the most lines are rows. Failing that, the one that splits the most lines."""
    if len(headers) == 1:
        return headers[0]
    fitting = max(headers, key=lambda header: header.fitting_rows(text))
    if fitting.fitting_rows(text):
        return fitting
    return max(headers, key=lambda header: sum(width > 1 for width in header.widths(text)))


def _headers_in(line: str, below: list[str]) -> Iterator[Header]:
    separators = sorted((mark for mark in _SEPARATORS if mark in line), key=line.count, reverse=True)
    # The header of either dmon starts with #, and its rows are read by words even if a spreadsheet saved them.
    kinds = (True, False) if "#" in line else (False, True)
    blanks = [Header(Layout("", (), ()), mark, spaced) for mark in separators or "," for spaced in kinds]
    choices = [(blank, blank.layout_in(blank.tidy(line))) for blank in blanks]
    # Names of several words, such as `GPU Util (%)`, are set apart by several spaces.
    choices.append((replace(blanks[0], spaced=True), layout_of(re.split(" {2,}", line.strip()), spaced=True)))
    for blank, layout in choices:
        if not (layout and layout.has_readings and layout.is_about_gpus):
            continue
        header = replace(blank, layout=layout)
        # Any sentence about GPUs could pass for a header of spaces, or of one column. A header has rows below it.
        if header.spaced and layout.format not in (DCGMI, SMI_DMON):
            mostly_known = 3 * layout.targets.count("") < 2 * len(layout.names)
            if not separators and mostly_known and header.fitting_rows("\n".join(below)) >= min(2, len(below) - 1):
                yield header
        elif len(layout.names) > 1 or "." in layout.names[0] or header.fitting_rows("\n".join(below[:2])):
            yield header
