"""A log's times as seconds."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from gssr.importers.downsample import Array, factorize, groups
from gssr.importers.options import UnreadableImport
from gssr.importers.text.columns import TICKS, UNITS
from gssr.importers.text.layout import Layout
from gssr.importers.text.source import TextFile
from gssr.importers.text.stamps import STAMP, TO_SHAPE, kind_of, respelled
from gssr.note import Note

_DAY_S = 86400.0
#: After this long, a time of such a kind starts again from 0.
_CYCLES = {"day": _DAY_S, "hour": 3600.0, "yearless": 365 * _DAY_S}
_NUMBER = re.compile(r"\s*\[?\d{1,19}([.,]\d+)?([eE][-+]?\d\d?)? ?s?\]?\s*")
_EITHER_WAY = re.compile(r"(?<![\d/-])(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)")
#: Unix times lie between these, which are in 2001 and 2103.
_FIRST_UNIX_S, _LAST_UNIX_S = 1e9, 4.2e9
#: Spreadsheets count days. These are their numbers for the years 1970, 2000 and 2100.
_SHEET_1970, _SHEET_2000, _SHEET_2100 = 25569, 36526, 73000
_STRAY_S = 60.0
#: For each unit, the steps between samples that a log may have in it.
_LIKELY_STEPS = {"s": (0, _DAY_S), "ms": (100, 1e5), "us": (5e3, 1e8), "ns": (5e6, 1e11)}


class Clock:
    def __init__(self, source: TextFile) -> None:
        self._source = source
        #: The kind of most cells in the first batch: a kind of stamp, or number. A cell of another kind is damaged.
        self._kind = ""
        #: What the numbers count: unix, days (a spreadsheet's), or elapsed.
        self._numbers = ""
        self._unit_s = 1.0
        self._zoned = False
        #: By kind of note, what had to be guessed.
        self._guesses: dict[str, str] = {}
        self._last: float | None = None
        self._shift = 0.0

    @property
    def dated(self) -> bool:
        return self._numbers in ("unix", "days") or (self._kind == "date" and "date_order" not in self._guesses)

    def notes(self) -> Iterator[Note]:
        yield from (Note(kind, text) for kind, text in self._guesses.items())
        if self.dated and not self._zoned and self._numbers != "unix":
            yield Note("time_zone", "The log names no time zone; its times are taken as UTC.", minor=True)

    def read(self, columns: list[Array], wanted: Array, layout: Layout) -> Array:
        """The times in a column, or in a date's and a time's. Damage is NaN."""
        result = np.full(len(wanted), np.nan)
        if not wanted.any():
            return result
        cells = _joined([column[wanted] for column in columns])
        is_new = np.r_[True, cells[1:] != cells[:-1]]
        cells = cells[is_new]
        codes, shapes = factorize(np.array("\n".join(cells.tolist()).translate(TO_SHAPE).split("\n"), object))
        stamps = [STAMP.fullmatch(shape.rstrip()) for shape in shapes]
        kinds = [_kind(shape, stamp) for shape, stamp in zip(shapes, stamps, strict=True)]
        if not self._kind and any(kinds):
            counts = Counter[str | None]()
            for kind, count in zip(kinds, np.bincount(codes), strict=True):
                counts[kind] += count
            self._kind = max(sorted(filter(None, counts)), key=counts.__getitem__)
        seconds = np.full(len(cells), np.nan)
        for code, rows in groups(codes):
            stamp = stamps[code]
            if kinds[code] == self._kind == "number":
                seconds[rows] = " ".join(cells[rows]).translate(str.maketrans(",[]s", ".   ")).split()
            elif kinds[code] == self._kind and stamp:
                seconds[rows] = self._parse(cells[rows], stamp)
        result[wanted] = (self._counted(seconds, layout) if self._kind == "number" else seconds)[np.cumsum(is_new) - 1]
        return result

    def straighten(self, seconds: Array) -> Array:
        """Carries times, in the order of the file, past midnight and the end of summer time. Strays become NaN."""
        result = seconds.copy()
        known = np.flatnonzero(~np.isnan(seconds))
        strays = _strays(seconds[known], cyclic=self._kind in _CYCLES)
        result[known[strays]] = np.nan
        known = known[~strays]
        times = result[known]
        if not len(times):
            return result
        steps = np.diff(times, prepend=times[0] if self._last is None else self._last)
        jumps = np.zeros(len(times))
        if self._kind in ("date", "day", "yearless") and not self._zoned and 0 < np.mean(steps < 0) < 0.25:
            # One step of the log's own went by while the clock was set back.
            usual = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
            jumps[np.abs(steps + 3600 - usual) <= min(usual + 1, 900)] = 3600
            if jumps.any():
                self._guesses["summer_time"] = "The log's clock goes back by an hour, as when summer time ends."
        if self._kind in _CYCLES:
            cycle = _CYCLES[self._kind]
            jumps -= cycle * np.floor((steps + jumps) / cycle + 1 / 24)
        result[known] += self._shift + np.cumsum(jumps)
        self._last = float(times[-1])
        self._shift += float(jumps.sum())
        return result

    def _parse(self, cells: Any, shape: re.Match[str]) -> Array:
        """The cells all have one shape, which lets pandas read them quickly."""
        import pandas as pd

        self._zoned |= bool(shape["utc"] or shape["offset"] or shape["zone"])
        offset_s = self._offset_s(shape["zone"].upper()) if shape["zone"] and not shape["offset"] else 0
        if respelled(cells[0]) != cells[0]:
            cells = [respelled(cell) for cell in cells]
        day_first = bool(shape["dotted"] or (shape["either_way"] and self._day_first))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            moments = pd.to_datetime(cells, errors="coerce", utc=True, dayfirst=day_first, cache=False)
        seconds = (moments.tz_localize(None).to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        return np.where((seconds > -_DAY_S) & (seconds < _LAST_UNIX_S), seconds - offset_s, np.nan)

    def _offset_s(self, name: str) -> float:
        offsets = Counter(offset for its_name, offset in _zones() if its_name == name)
        offset_s = max(offsets, key=offsets.__getitem__, default=0.0)
        if len(offsets) != 1:
            self._guesses["time_zone"] = f"{name} names no single time zone; it was taken as UTC{offset_s / 3600:+g}."
        return offset_s

    def _counted(self, numbers: Array, layout: Layout) -> Array:
        if not self._numbers and not np.isnan(numbers).all():
            self._study(np.unique(numbers[~np.isnan(numbers)]), layout)
        if self._numbers == "days":
            return np.asarray((numbers - _SHEET_1970) * _DAY_S)
        seconds = numbers * self._unit_s
        is_sound = (seconds >= _FIRST_UNIX_S) & (seconds < _LAST_UNIX_S)
        return np.asarray(np.where(is_sound | (self._numbers != "unix"), seconds, np.nan))

    def _study(self, known: Array, layout: Layout) -> None:
        """Finds what the numbers count. A round's rows may each have a time, so the step is one of the longer ones."""
        step = float(np.quantile(np.diff(known), 0.95, method="lower")) if len(known) > 1 else 0.0
        early, usual = np.quantile(known, [0.25, 0.5], method="higher")
        for unit_s in (1.0, 1e-3, 1e-6, 1e-9):
            if early * unit_s >= _FIRST_UNIX_S and usual * unit_s < _LAST_UNIX_S and step * unit_s < 2 * _DAY_S:
                self._numbers, self._unit_s = "unix", unit_s
                return
        self._numbers = "days" if _SHEET_2000 < known[0] < _SHEET_2100 and 0 < step < 0.025 else "elapsed"
        at, field = next(((at, f) for at, f in enumerate(layout.fields) if f and f.target == "time"), (0, None))
        self._unit_s = UNITS[field.unit].factor if field else 1.0
        likely = [unit for unit, (least, most) in _LIKELY_STEPS.items() if least <= step < most]
        is_named = field and field.unit != TICKS
        if likely == ["s"] or (is_named and step * self._unit_s < _DAY_S):
            return
        if len(likely) != 1 or is_named:
            names = [name if target else "-" for name, target in zip(layout.names, layout.targets, strict=True)]
            names[at] = f"time [{likely[-1] if likely else 'ns'}]"
            cause = f"its times grow by about {step:,.0f} from sample to sample, which leaves their unit in doubt"
            advice = f"Say whether it is s, ms, us or ns, as in: --columns '{','.join(names)}'"
            raise UnreadableImport(self._source.path, cause, advice)
        self._unit_s = UNITS[likely[0]].factor
        self._guesses["time_unit"] = f"The log's times were taken as {likely[0]}, since no other unit fits their steps."

    @cached_property
    def _day_first(self) -> bool:
        """A number above 12 anywhere in the file is a day. Without one, the dates are put closest together."""
        blocks = TextFile(self._source.path, self._source.stored).blocks()
        dates = Counter(date for block in blocks for date in _EITHER_WAY.findall(block))
        first, second, year = np.array([*dates] or [(1, 1, 1)], int).T
        votes = sum(count * ((int(date[0]) > 12) - (int(date[1]) > 12)) for date, count in dates.items())
        if not votes:
            self._guesses["date_order"] = "The log's dates can be read day first or month first, so it has no date."
        days_saved = np.ptp(year * 372 + first * 31 + second) - np.ptp(year * 372 + second * 31 + first)
        return bool((votes or days_saved) > 0)


@cache
def _zones() -> list[tuple[str | None, float]]:
    """The name and the offset of each time zone, in winter and in summer."""
    zones = map(ZoneInfo, sorted(available_timezones()))
    moments = [datetime(2024, month, 1, tzinfo=zone) for zone in zones for month in (1, 7)]
    return [(moment.tzname(), (moment.utcoffset() or timedelta()).total_seconds()) for moment in moments]


def _joined(columns: list[Array]) -> Array:
    """The cells that hold the whole time, which may be the date's column, the time's, or both."""
    dates, times = columns[0], columns[-1]
    if len(columns) == 1 or ":" in dates[0]:
        return dates
    is_time_of_day = ":" in times[0] and len(times[0].strip()) <= len("12:34:56.789123 PM")
    return dates + " " + times if is_time_of_day else times


def _kind(shape: str, stamp: re.Match[str] | None) -> str | None:
    if stamp:
        return kind_of(stamp)
    return "number" if _NUMBER.fullmatch(shape) else None


def _strays(times: Array, cyclic: bool) -> Array:
    """Single times far from both neighbours and from all the rest, as when a digit was lost."""
    if len(times) < 3:
        return np.zeros(len(times), bool)
    before = times[1:-1] - times[:-2]
    after = times[1:-1] - times[2:]
    far = np.minimum(np.abs(before), np.abs(after)) > 10 * np.abs(before - after) + _STRAY_S
    lone = np.r_[False, far, False]
    outside = (times < times[~lone].min() - _STRAY_S) | (times > times[~lone].max() + _STRAY_S)
    return np.asarray(lone & (outside | cyclic))
