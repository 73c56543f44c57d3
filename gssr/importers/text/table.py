"""A log's rows, told apart from its headers, its lone times and whatever else stands between them."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from functools import lru_cache

import numpy as np

from gssr.importers.downsample import Array, Batch, factorize, groups, join, size, take
from gssr.importers.text.cells import LOST, TOOL_ERROR, Cells, quote
from gssr.importers.text.clock import Clock
from gssr.importers.text.columns import NAMING
from gssr.importers.text.headers import Header
from gssr.importers.text.layout import LEAST, RECORD, TABLE, Layout
from gssr.importers.text.plain_rows import NotPlain, PlainRows
from gssr.importers.text.source import TextFile
from gssr.importers.text.stamps import TO_SHAPE

#: A row's form is twice its number of cells, and 1 more if a stamp stands in front of them. Other lines have these.
_OTHER, _LONE_TIME, _HEADER = 0, -1, -2
#: With this many columns, few lines have their digits in the same places, so a line's shape leaves the digits out.
_WIDE = 24
#: A killed writer leaves a multiple of its buffer's size.
_BUFFER_BYTES = 4096
#: A last line that may be cut is compared with this many rows above it.
_RECENT_ROWS = 32
_RECENT_BYTES = 400 * _RECENT_ROWS


class Table:
    """Beside its targets, a batch has `line`, and `mark`, which counts the headers and lone times above the row.

    `time` is in seconds, and `time_above` is that of the last lone time. `lost` is 1 where the GPU is said to be lost.
    """

    def __init__(self, source: TextFile, header: Header, named_by_user: bool = False) -> None:
        """Rows above the first header line have `header`. If the user named it, all that are as wide have."""
        self.source = source
        self.header = header
        self.named_by_user = named_by_user
        self.blocks: Iterable[str] = source.blocks()
        self.cells = Cells(header)
        self.clock, self.clock_above = Clock(source), Clock(source)
        self.layouts = [header.layout]
        #: By reason: how many lines were left out, and the number and text of the first.
        self.left_out = Counter[str]()
        self.first_left_out: dict[str, tuple[int, str]] = {}
        self._layout_in = lru_cache(maxsize=4096)(self._declared)
        self._header_text = ""
        #: The position in `layouts` that holds for the rows of each form.
        self._by_form = dict.fromkeys(self._forms(header.layout), 0)
        self._lines = self._marks = 0
        self._time_above = np.nan
        self._recent: list[str] = []

    def batches(self) -> Iterator[Batch]:
        for block in self.blocks:
            parts = self._read_plain(block) or list(self._read(self.header.tidy(block)))
            if parts:
                batch = join(parts)
                yield batch if len(parts) == 1 else take(batch, np.argsort(batch["line"], kind="stable"))

    def leave_out(self, reason: str, numbers: Array, texts: Iterable[str] = ()) -> None:
        if len(numbers):
            first = (int(numbers[0]), next(map(quote, texts), ""))
            self.first_left_out[reason] = min(self.first_left_out.get(reason, first), first)
            self.left_out[reason] += len(numbers)

    def _read_plain(self, block: str) -> list[Batch]:
        """A quick way through gssr-record's files, of which a job has one for each node. Empty for any other block."""
        layout = self.header.layout
        fields = {field.target: (at, field) for at, field in enumerate(layout.fields) if field}
        if layout.format != RECORD or len(fields) < sum(map(bool, layout.fields)) or len(self.layouts) > 1:
            return []
        first_line = block[: block.find("\n") + 1]
        headers = int(self._form(first_line[:-1]) == _HEADER)
        rows = block[len(first_line) :] if headers else block
        batch = {}
        try:
            plain = PlainRows(rows, len(layout.fields))
            for target, (at, field) in fields.items():
                if not target.startswith(LEAST):
                    batch[target] = self.cells.plain(plain.column(at), field)
            for target in [target for target in batch if LEAST + target in fields]:
                zeros = np.flatnonzero(batch[target] == 0)
                batch[LEAST + target] = np.full(size(batch), np.nan)
                batch[LEAST + target][zeros] = plain.column(fields[LEAST + target][0], zeros)
        except NotPlain:
            return []
        count = size(batch)
        self._marks += headers
        numbers = self._lines + headers + 1 + np.arange(count)
        self._lines, self._recent = int(numbers[-1]), rows[-_RECENT_BYTES:].split("\n")[1:-1] or self._recent
        place = {"line": numbers, "mark": np.full(count, self._marks), "time_above": np.full(count, self._time_above)}
        return [batch | place]

    def _read(self, block: str) -> Iterator[Batch]:
        is_ended = block.endswith("\n")
        is_wide = len(self.header.layout.names) >= _WIDE and not self.header.spaced
        lines = np.array(block.split("\n"), object)[: -1 if is_ended else None]
        shapes = block.encode().translate(None, b"0123456789").decode() if is_wide else block.translate(TO_SHAPE)
        codes, _ = factorize(np.array(shapes.split("\n"), object)[: len(lines)])
        examples = lines[[rows[0] for _, rows in groups(codes)]]
        forms = np.array([self._form(line) for line in examples])[codes]
        if is_wide:
            unsure = (forms <= 0) & (lines != "")
            forms[unsure] = [self._form(line) for line in lines[unsure]]
        layouts = self._layout_of_rows(lines, forms)
        place = self._place_in_file(lines, forms)
        if LOST in block:
            place["lost"] = np.array([LOST in line for line in lines], float)
        if not is_ended and forms[0] != _HEADER and self._is_cut(lines[0], int(layouts[0])):
            self.leave_out("cut_line", place["line"], lines)
            return
        # Of the lines that fit no header, those with about as many cells as a row are damaged rows.
        width = len(self.header.layout.names)
        damaged = (layouts < 0) & (forms // 2 > max(1, width // 2)) & (forms // 2 <= 2 * width)
        errors = (layouts < 0) & np.array([bool(TOOL_ERROR.match(line)) for line in examples])[codes]
        self.leave_out("tool_errors", place["line"][errors], lines[errors])
        self._recent = lines[layouts >= 0][-_RECENT_ROWS:].tolist() or self._recent
        # The commonest rows come first, as they settle the kind of the log's times.
        alike = groups(np.where(layouts < 0, -1, 2 * layouts + forms % 2))
        for key, rows in sorted(alike, key=lambda group: -len(group[1])):
            if key >= 0 and self.layouts[key // 2].has_readings:
                damaged[rows] = yield from self._rows(lines[rows], self.layouts[key // 2], key % 2, take(place, rows))
        with_digits = [at for at in np.flatnonzero(damaged).tolist() if re.search("[0-9]", lines[at])]
        self.leave_out("damaged_rows", place["line"][with_digits], lines[with_digits])

    def _rows(self, lines: Array, layout: Layout, stamped: int, place: Batch) -> Generator[Batch, None, Array]:
        """Yields the sound rows, and returns which are damaged."""
        stamps, rows = zip(*map(self.header.split, lines), strict=True) if stamped else ((), lines.tolist())
        cells = layout.after_stamp() if stamped and self.header.spaced else layout
        shared, batches = self.cells.read("\n".join(rows) + "\n", cells)
        timing = [shared.pop(target) for target in ("date", "time") if target in shared]
        columns = [batch[name] for batch in (shared, *batches.values()) for name in batch if not name.startswith(LEAST)]
        damaged = np.asarray(np.isinf(columns).any(axis=0))
        if timing or stamped:
            place["time"] = self.clock.read(timing or [np.array(stamps, object)], ~damaged, layout)
            timeless = np.isnan(place["time"]) & ~damaged
            self.leave_out("damaged_times", place["line"][timeless], lines[timeless])
        else:
            self.leave_out("untimed_rows", place["line"][~damaged])
        if not batches:
            yield take(shared | place, ~damaged)
        for (host, gpu), batch in batches.items():
            is_blank = np.isnan([column for name, column in batch.items() if name not in NAMING]).all(axis=0)
            batch["index"] = self.cells.text_numbers(np.array([gpu])).repeat(len(lines))
            if host:
                batch["host"] = self.cells.text_numbers(np.array([host])).repeat(len(lines))
            yield take(shared | batch | place, ~damaged & ~is_blank)
        return damaged

    def _form(self, line: str) -> int:
        stamp, text = self.header.split(line)
        cells = self.header.cells(text)
        if stamp and not text.strip(" :-" + self.header.separator):
            return _LONE_TIME
        if re.search("[A-Za-z]", text) and self._layout_in(text) is not None:
            return _HEADER
        filled = [cell for cell in cells if cell.strip()]
        if len(filled) < min(2, len(cells)) or (self.header.spaced and not re.search("[0-9]", text)):
            return _OTHER
        return 2 * len(cells) + bool(stamp)

    def _declared(self, text: str) -> int | None:
        """The position of the layout that a header declares. None for any other line."""
        first = self.header.layout
        layout = self.header.layout_in(text)
        if not layout or not (layout.is_about_gpus or "pid" in layout.names):
            # A job that starts to append puts its header right behind the cut line of the job before.
            return 0 if self._header_text and text.endswith(self._header_text) else None
        if layout == first or (self.named_by_user and len(layout.names) == len(first.names)):
            self._header_text = text if len(first.names) > 1 else ""
            return 0
        # Between rows of spaces, any sentence could pass for another header.
        is_of_same_tool = layout.format == first.format != TABLE
        if self.header.spaced and not (is_of_same_tool or "pid" in layout.names):
            return None
        if layout not in self.layouts:
            self.layouts.append(layout)
        return self.layouts.index(layout)

    def _forms(self, layout: Layout) -> tuple[int, int]:
        after_stamp = layout.after_stamp() if self.header.spaced else layout
        return 2 * len(layout.names), 2 * len(after_stamp.names) + 1

    def _layout_of_rows(self, lines: Array, forms: Array) -> Array:
        """A row follows the last header of its own form, as loggers with different columns may share a file."""
        layouts = np.full(len(forms), -1)
        for form, position in self._by_form.items():
            layouts[forms == form] = position
        last = None
        for at in np.flatnonzero(forms == _HEADER).tolist():
            position = self._layout_in(self.header.split(lines[at])[1]) or 0
            if position != last:
                last = position
                for form in self._forms(self.layouts[position]):
                    if self._by_form.get(form) != position:
                        self._by_form[form] = position
                        layouts[at:][forms[at:] == form] = position
        return layouts

    def _place_in_file(self, lines: Array, forms: Array) -> Batch:
        stamps = np.array([self.header.split(line)[0] for line in lines[forms == _LONE_TIME]], object)
        # Minutes alone are too coarse to time a round.
        has_seconds = np.array([stamp.count(":") != 1 for stamp in stamps], bool)
        seconds = self.clock_above.read([stamps], has_seconds, self.header.layout)
        times = np.r_[self._time_above, self.clock_above.straighten(seconds)]
        numbers = self._lines + 1 + np.arange(len(lines))
        marks = self._marks + np.cumsum(forms < 0)
        self._lines, self._marks, self._time_above = int(numbers[-1]), int(marks[-1]), times[-1]
        return {"line": numbers, "mark": marks, "time_above": times[np.cumsum(forms == _LONE_TIME)]}

    def _is_cut(self, line: str, layout: int) -> bool:
        """Whether a last line without a line end was cut. In doubt it was: a wrong number does more harm."""
        if not (self._recent and re.search("[0-9]", line)):
            return False
        if layout < 0:
            return line[:2].translate(TO_SHAPE) == self._recent[-1][:2].translate(TO_SHAPE)
        if self.source.cut_short or not self.layouts[layout].fields[-1]:
            return self.source.cut_short
        *earlier, cell = (self.header.cells(row)[-1].strip() for row in (*self._recent, line))
        is_padded = self.header.spaced and (line.endswith(" ") or len(line) == len(self._recent[-1].rstrip()))
        if is_padded or (cell in earlier and not cell[-1:].isdigit()):
            return False
        if any(other.startswith(cell) and other != cell for other in earlier):
            return True
        *earlier_endings, ending = (text.translate(TO_SHAPE).lstrip("0") for text in (*earlier, cell))
        if ending not in earlier_endings:
            # A unit or decimals are missing, unless the rows above were blank.
            return any(other[:1].isdigit() for other in earlier) and not cell.endswith("]")
        is_short = len(cell) < min(map(len, earlier))
        return cell.isdigit() and cell != "0" and (is_short or self.source.size % _BUFFER_BYTES == 0)
