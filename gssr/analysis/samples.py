"""One file's samples of one GPU or host, cleaned, and merging several such recordings of the same thing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from gssr.analysis.tracks import Floats, Track, fill
from gssr.metrics import Metric
from gssr.store.recording import Rows

Mask = np.ndarray[Any, np.dtype[np.bool_]]

#: A fraction this little above 1 is rounding.
_ROUNDING = 1.005
#: Some metrics are read less often than rows are written, but none less often than this.
_LONGEST_CADENCE_S = 10.0


@dataclass
class Samples:
    #: Seconds from the run's start.
    time: Floats
    interval: Floats
    span: tuple[float, float]
    columns: dict[str, Floats]
    #: How many readings of each metric were dropped as impossible.
    impossible: Counter[str] = field(default_factory=Counter)

    @classmethod
    def clean(
        cls,
        rows: Rows,
        metrics: Mapping[str, Metric],
        span: tuple[float, float],
        ceilings: Mapping[str, float],
    ) -> "Samples":
        """`span` is the file's own in the run's time; `ceilings` are tighter ones than the catalogue's."""
        usable = (rows["interval_s"] > 0) & (rows["time"] > np.r_[0, np.maximum.accumulate(rows["time"])][:-1])
        rows = rows if usable.all() else rows[usable]
        samples = cls(rows["time"] + span[0], rows["interval_s"].astype(float), span, {})
        for name, metric in metrics.items():
            values = rows[name].astype(float)
            ceiling = np.fmin(metric.ceiling, ceilings.get(name, np.nan))
            if (impossible := (values < 0) | (values > ceiling * _ROUNDING)).any():
                samples.impossible[name] = int(impossible.sum())
                values[impossible] = np.nan
            samples.columns[name] = np.minimum(values, ceiling, out=values)
        return samples

    def coverage(self) -> Track:
        return Track.of(self.time, self.interval, np.empty((len(self.time), 0)), self.span)

    def track(self, names: Sequence[str]) -> Track:
        """Of metrics that are missing from the same rows."""
        valid = ~np.isnan(self.columns[names[0]])
        values = np.column_stack([self.columns[name] for name in names])
        if valid.all():
            return Track.of(self.time, self.interval, values, self.span)
        return Track.of(self.time[valid], self._lengths(valid), values[valid], self.span)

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
    together: dict[bytes, list[str]] = {}
    for name in names:
        missing = np.concatenate([np.isnan(samples.columns[name]) for samples in recordings])
        if not missing.all():
            together.setdefault(np.packbits(missing).tobytes(), []).append(name)
    for group in together.values():
        ceilings = np.array([1.0 if name in exact else np.nan for name in group])
        if len((track := overlay([samples.track(group) for samples in recordings], ceilings)).end):
            yield group, track
