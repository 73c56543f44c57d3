"""Finding rows whose time is damaged. Rows carry no checksum, so only the other rows can show it."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from gssr.store.runfile import Rows
from gssr.store.schema import Kind
from gssr.store.table import DROPPED, Repairs, Table

#: The recorder writes these in the order of their times.
_ORDERED_TABLES = ("gpu", "host", "processes")
#: These come from many processes, in any order, and can be very long.
_WORKLOAD_TABLES = ("values", "spans")
SAMPLE_TABLES = (*_ORDERED_TABLES, *_WORKLOAD_TABLES)
#: Ten years. A later time is damage.
MAX_TIME_S = 3.2e8
#: A sample is damaged if it comes this long, and this many periods, after every other row of the file.
_ALONE_S, _ALONE_PERIODS = 5.0, 3
#: The recorder closes the file within this time after the job's exit.
_CLOSING_S = 15.0
_SLICE_ROWS = 16384
#: Of each slice of a workload table, only this many of the earliest and of the latest rows are checked.
_EXTREME_ROWS = 8
_EXIT, _CLOSED = Kind.EXIT.value.encode(), Kind.CLOSED.value.encode()
#: After these, sampling may have ended, so a single event can come long after all samples.
_ENDS_SAMPLING = (Kind.MAX_RUNTIME.value.encode(), Kind.FAULT.value.encode())


class _Times:
    """Of the rows of one table that were written whole."""

    def __init__(self, table: Table, only_extremes: bool = False) -> None:
        positions, times, devices = [], [], []
        for start in range(0, max(1, table.shape[0]), _SLICE_ROWS):
            rows = table[start : start + _SLICE_ROWS]
            time = rows["time"].copy()
            written = np.flatnonzero((rows["whole"] == 1) & (time != 0))
            if only_extremes and len(written) > 2 * _EXTREME_ROWS:
                order = np.argpartition(time[written], [_EXTREME_ROWS, -_EXTREME_ROWS])
                written = written[np.concatenate([order[:_EXTREME_ROWS], order[-_EXTREME_ROWS:]])]
            positions.append(start + written)
            times.append(time[written])
            has_devices = "device" in (rows.dtype.names or ())
            devices.append(rows["device"][written] if has_devices else np.zeros(len(written), np.int16))
        self.position = np.concatenate(positions)
        self.time = np.concatenate(times)
        self.device = np.concatenate(devices)
        with np.errstate(invalid="ignore"):
            self.sound = (self.time > 0) & (self.time < MAX_TIME_S)

    def check_order(self) -> None:
        if _is_sorted(self.time[self.sound]):
            return
        for device in np.unique(self.device):
            its = np.flatnonzero(self.sound & (self.device == device))
            if not _is_sorted(self.time[its]):
                self.sound[its] = False
                self.sound[its[_longest_ordered(self.time[its].tolist())]] = True

    def latest(self, count: int) -> list[float]:
        times = self.time[self.sound]
        if len(times) > count and not _is_sorted(times):
            times = np.partition(times, -count)
        return [float(time) for time in times[-count:]]

    def distrust_after(self, limit: float) -> None:
        with np.errstate(invalid="ignore"):
            self.sound &= self.time <= limit


def find_repairs(tables: Mapping[str, Table], period_s: float) -> tuple[dict[str, Repairs], float]:
    """By table; and the time of the last sound sample of a GPU or the host.

    A damaged sample is dropped. A damaged event stays, with the time of the event next to it.
    """
    filled = [name for name in SAMPLE_TABLES if tables[name].shape[0]]
    samples = {name: _Times(tables[name], only_extremes=name in _WORKLOAD_TABLES) for name in filled}
    events = _Times(tables["events"])
    for name in samples.keys() & _ORDERED_TABLES:
        samples[name].check_order()
    latest = sorted(time for times in (*samples.values(), events) for time in times.latest(2))
    last_but_one = latest[-2] if len(latest) > 2 else MAX_TIME_S
    for times in samples.values():
        times.distrust_after(last_but_one + max(_ALONE_S, _ALONE_PERIODS * period_s))
    repairs = {name: dict.fromkeys(times.position[~times.sound].tolist(), DROPPED) for name, times in samples.items()}
    sampled = [samples[name] for name in ("gpu", "host") if name in samples]
    last_sample = max((time for times in sampled for time in times.latest(1)), default=0.0)
    kinds = tables["events"][:]["kind"][events.position].tolist()
    if _CLOSED in kinds or (last_sample and not any(kind in kinds for kind in _ENDS_SAMPLING)):
        events.distrust_after(last_but_one + max(_CLOSING_S, _ALONE_PERIODS * period_s))
    repairs["events"] = _repair_events(events, kinds, last_sample)
    return repairs, last_sample


def _repair_events(events: _Times, kinds: list[bytes], last_sample: float) -> Repairs:
    closed_at = 0.0
    if _CLOSED in kinds and events.sound[kinds.index(_CLOSED)]:
        closed_at = float(events.time[kinds.index(_CLOSED)])
    repairs, previous = {}, 0.0
    for position, kind, time, sound in zip(events.position.tolist(), kinds, events.time, events.sound, strict=True):
        too_early = sound and kind == _EXIT and time + _CLOSING_S < min(closed_at, last_sample)
        if sound and not too_early:
            previous = float(time)
        elif kind == _EXIT:
            repairs[position] = closed_at or last_sample
        else:
            repairs[position] = previous or 1e-3
    return repairs


def _is_sorted(times: Rows) -> bool:
    return bool((times[1:] >= times[:-1]).all())


def _longest_ordered(times: list[float]) -> list[int]:
    """The positions of the most times that are in order (the longest non-decreasing subsequence)."""
    ends: list[int] = []
    end_times: list[float] = []
    before = []
    for position, time in enumerate(times):
        length = bisect_right(end_times, time)
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [position]
        end_times[length : length + 1] = [time]
    kept, position = [], ends[-1]
    while position >= 0:
        kept.append(position)
        position = before[position]
    return kept
