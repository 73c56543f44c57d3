"""What is kept of each metric: means and bins for each GPU or rank, and one histogram for the run."""

import math
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gssr.timeseries.track import Floats, Track, means_in

_HISTOGRAM_BINS = 80


class Series(NamedTuple):
    """One metric of one GPU, rank or node. A mean is NaN if its time has no reading."""

    mean: float
    peak: float
    #: The time that has a reading.
    seconds: float
    #: In the run's steady state.
    steady: float
    steady_s: float
    #: Between its own first and last work, without checkpoints.
    running: float
    #: The bins of all metrics that were read with it, and its own row. One array passes between processes quicker.
    all_bins: "np.ndarray[Any, np.dtype[np.float32]]"
    row: int

    @property
    def bins(self) -> "np.ndarray[Any, np.dtype[np.float32]]":
        """Means on the run's grid."""
        bins: np.ndarray[Any, np.dtype[np.float32]] = self.all_bins[self.row]
        return bins


class Windows(NamedTuple):
    edges: Floats
    #: Starts and ends.
    steady: tuple[Floats, Floats]
    running: tuple[Floats, Floats]


def series_of(tracks: Iterable[tuple[list[str], Track]], windows: Windows) -> dict[str, Series]:
    found, edges = {}, windows.edges
    moments = [edges, np.array([np.inf]), *windows.steady, *windows.running]
    cuts = list(pairwise(accumulate(map(len, moments), initial=0)))
    for names, track in tracks:
        up_to = track.up_to(np.concatenate(moments))
        at_edges, whole, *bounds = (up_to[:, start:stop] for start, stop in cuts)
        in_bins = np.maximum(at_edges[:, 1:] - at_edges[:, :-1], 0.0)
        bins = np.ascontiguousarray(means_in(edges, in_bins[0], in_bins[1:].T).T, np.float32)
        seconds, means = _means(whole)
        steady_s, steady = _means(bounds[1] - bounds[0])
        _, running = _means(bounds[3] - bounds[2])
        peaks = track.columns.max(axis=1).tolist()
        for n, name in enumerate(names):
            found[name] = Series(means[n], peaks[n], seconds, steady[n], steady_s, running[n], bins, n)
    return found


def _means(parts: Floats) -> tuple[float, list[float]]:
    """The seconds and each metric's mean, from those seconds and the integrals in some stretches."""
    seconds, *integrals = np.maximum(parts, 0.0).sum(axis=1).tolist()
    return seconds, [integral / (seconds or math.nan) for integral in integrals]


def overall_mean(series: Iterable[dict[str, Series]], name: str, steady: bool = False) -> float | None:
    """Over several GPUs or ranks, each weighted by the time for which it has a reading."""
    total = weight = 0.0
    for its in filter(None, (metrics.get(name) for metrics in series)):
        mean, seconds = (its.steady, its.steady_s) if steady else (its.mean, its.seconds)
        if seconds:
            total, weight = total + mean * seconds, weight + seconds
    return total / weight if weight else None


class Histogram:
    """Seconds by value, in equal bins from 0 to `top`. That is a power of two, so any two histograms merge."""

    def __init__(self) -> None:
        self.top = 1.0
        self.seconds = np.zeros(_HISTOGRAM_BINS)

    def add(self, values: Floats, seconds: Floats, peak: float) -> None:
        self._widen(peak)
        if values[0] == peak and values.min() == peak:
            values, seconds = values[:1], seconds.sum(keepdims=True)
        # The nudge keeps a round value, stored in 32 bits, out of the bin below it.
        counted = np.bincount((values * (_HISTOGRAM_BINS / self.top) + 1e-4).astype(np.intp), seconds, _HISTOGRAM_BINS)
        self.seconds += counted[:_HISTOGRAM_BINS]
        if len(counted) > _HISTOGRAM_BINS:
            self.seconds[-1] += counted[_HISTOGRAM_BINS:].sum()

    def merge(self, other: "Histogram") -> None:
        self._widen(other.top)
        other._widen(self.top)
        self.seconds += other.seconds

    def _widen(self, peak: float) -> None:
        if peak > self.top:
            doublings = math.ceil(math.log2(peak / self.top))
            bins = np.arange(_HISTOGRAM_BINS) >> min(doublings, 62)
            self.seconds = np.bincount(bins, self.seconds, _HISTOGRAM_BINS).astype(float)
            self.top *= 2.0**doublings
