"""One file's samples of one GPU or host, cleaned, and merging several such recordings of the same thing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gssr.metrics import Metric
from gssr.store.impossible import ceiling_of, drop_impossible
from gssr.store.runfile import Device, Rows
from gssr.timeseries.track import Floats, Track, fill

Mask = np.ndarray[Any, np.dtype[np.bool_]]

#: Some metrics are read less often than rows are written, but none less often than this.
_LONGEST_CADENCE_S = 10.0
_CACHED_ROWS = 8192


@dataclass
class Samples:
    #: Seconds from the run's start.
    time: Floats
    interval: Floats
    span: tuple[float, float]
    columns: dict[str, Floats]
    #: How many readings of each metric were dropped as impossible.
    impossible: Counter[str] = field(default_factory=Counter)
    #: The rows before which the whole job was suspended.
    after_suspension: list[int] = field(default_factory=list)

    @classmethod
    def clean(
        cls,
        rows: Rows,
        metrics: Mapping[str, Metric],
        span: tuple[float, float],
        device: Device | None = None,
    ) -> "Samples":
        """`span` is the file's own in the run's time."""
        time, interval = np.array(rows["time"]), rows["interval_s"].astype(float)
        # The running maximum is slow, and times that rise throughout do not need it.
        before = time[:-1] if (time[1:] > time[:-1]).all() else np.maximum.accumulate(time[:-1])
        usable = (interval > 0) & (time > np.concatenate([[0], before])[: len(time)])
        if not usable.all():
            rows, time, interval = rows[usable], time[usable], interval[usable]
        samples = cls(time + span[0], interval, span, {})
        for names, block in _columns(rows, list(metrics)):
            ceilings = [ceiling_of(metrics[name], device) for name in names]
            highest, lowest = np.fmax.reduce(block, 1, initial=0), np.fmin.reduce(block, 1, initial=0)
            samples.columns |= zip(names, block, strict=True)
            for at in np.flatnonzero((lowest < 0) | (highest > ceilings)):
                samples.impossible[names[at]] = drop_impossible(block[at], ceilings[at])
        samples.impossible = +samples.impossible
        return samples

    @cached_property
    def coverage(self) -> Track:
        return Track.of(self.time, self.interval, np.empty((len(self.time), 0)), self.span)

    def track(self, names: Sequence[str]) -> Track:
        """Of metrics that are missing from the same rows. Their 32 bits still hold any memory size to the MiB."""
        valid = ~np.isnan(self.columns[names[0]])
        if not valid.all():
            values = np.array([self.columns[name][valid] for name in names], np.float32).T
            return Track.of(self.time[valid], self._lengths(valid), values, self.span)
        values = np.array([self.columns[name] for name in names], np.float32).T
        if len(self.coverage.end) == len(self.time):
            return Track(self.coverage.start, self.coverage.end, values)
        return Track.of(self.time, self.interval, values, self.span)

    def _lengths(self, valid: Mask) -> Floats:
        """A reading stands for the rows before it that lack one too, as far as its own cadence explains that."""
        time, interval = self.time[valid], self.interval[valid]
        if not len(time):
            return interval
        # Time without any row is a gap, whatever the cadence.
        covered = np.cumsum(self.interval)[valid]
        since = np.diff(time, prepend=self.time[0])
        unbroken = since <= np.diff(covered, prepend=self.interval[0]) + 1e-2
        cadence = min(float(np.median(since)), _LONGEST_CADENCE_S)
        return np.where(unbroken & (since <= 2.5 * cadence), np.maximum(since, interval), interval)


def _columns(rows: Rows, names: list[str]) -> Iterator[tuple[list[str], Floats]]:
    """For each stored type, its columns as the rows of one array. Few rows at a time pass through the cache once."""
    by_type: dict[Any, list[str]] = {}
    for name in names:
        by_type.setdefault(rows.dtype[name], []).append(name)
    for dtype, its_names in by_type.items():
        block = np.empty((len(its_names), len(rows)), dtype)
        for start in range(0, len(rows), _CACHED_ROWS):
            part = rows[start : start + _CACHED_ROWS]
            for name, column in zip(its_names, block[:, start : start + _CACHED_ROWS], strict=True):
                column[:] = part[name]
        yield its_names, block


def densest_first(tracks: Sequence[Track]) -> list[Track]:
    """The order of equals is kept."""

    def coarseness(track: Track) -> float:
        # The upper quartile in whole doublings: the short first and last samples and jitter do not count.
        lengths = np.sort(track.end - track.start)
        return round(float(np.log2(lengths[len(lengths) * 3 // 4])))

    present = [track for track in tracks if len(track.end)]
    return sorted(present, key=coarseness) if len(present) > 1 else present or list(tracks[:1])


def overlay(tracks: Sequence[Track], ceilings: Floats | None = None) -> Track:
    """Each moment from the densest track that has it."""
    return reduce(lambda base, extra: fill(base, extra, ceilings), densest_first(tracks))


def merge(
    recordings: Sequence[Samples], names: Sequence[str], exact: Sequence[str] = ()
) -> Iterator[tuple[list[str], Track]]:
    """A track for each set of metrics that were read together. `exact` are fractions that are true means."""
    together: dict[object, list[str]] = {}
    for name in names:
        gaps = tuple(np.packbits(np.isnan(samples.columns[name])).tobytes() for samples in recordings)
        together.setdefault(gaps, []).append(name)
    for group in together.values():
        ceilings = np.array([1.0 if name in exact else np.nan for name in group])
        track = overlay([samples.track(group) for samples in recordings], ceilings)
        if len(track.end):
            yield group, track
