"""What is kept of each metric: means and bins for each GPU or rank, and one histogram for the run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gssr.analysis.tracks import Floats, Track

_HISTOGRAM_BINS = 80


@dataclass(frozen=True)
class Series:
    """One metric of one GPU, rank or node. A mean is NaN if its time has no reading."""

    mean: float
    peak: float
    #: The time that has a reading.
    seconds: float
    #: Means on the run's grid.
    bins: "np.ndarray[Any, np.dtype[np.float32]]"
    #: In the run's steady state.
    steady: float
    steady_s: float
    #: Between its own first and last work, without checkpoints.
    running: float


class Windows(NamedTuple):
    edges: Floats
    steady: tuple[float, float]
    #: Starts and ends.
    running: tuple[Floats, Floats]


def series_of(tracks: Iterable[tuple[list[str], Track]], windows: Windows) -> dict[str, Series]:
    found = {}
    starts, ends = (np.r_[windows.steady[side], windows.running[side]] for side in (0, 1))
    for names, track in tracks:
        seconds, bins = track.seconds, track.binned(windows.edges).T.astype(np.float32)
        means, peaks = track.integrals() / seconds, track.values.max(axis=0)
        covered, integrals = track.between(starts, ends)
        steady = integrals[0] / (covered[0] or np.nan)
        running = integrals[1:].sum(axis=0) / (covered[1:].sum() or np.nan)
        for n, name in enumerate(names):
            found[name] = Series(
                float(means[n]),
                float(peaks[n]),
                seconds,
                bins[n],
                float(steady[n]),
                float(covered[0]),
                float(running[n]),
            )
    return found


def overall_mean(series: Iterable[dict[str, Series]], name: str, steady: bool = False) -> float | None:
    """Over several GPUs or ranks, each weighted by the time for which it has a reading."""
    present = (metrics[name] for metrics in series if name in metrics)
    pairs = [(s.steady, s.steady_s) if steady else (s.mean, s.seconds) for s in present]
    weight = sum(seconds for _, seconds in pairs)
    return sum(mean * seconds for mean, seconds in pairs if seconds) / weight if weight else None


class Histogram:
    """Seconds by value, in equal bins from 0 to `top`. That is a power of two, so any two histograms merge."""

    def __init__(self) -> None:
        self.top = 1.0
        self.seconds = np.zeros(_HISTOGRAM_BINS)

    def add(self, values: Floats, seconds: Floats) -> None:
        bins = np.arange(_HISTOGRAM_BINS)
        if (peak := float(values.max())) > self.top:
            doublings = math.ceil(math.log2(peak / self.top))
            self.seconds = np.bincount(bins >> min(doublings, 62), self.seconds, _HISTOGRAM_BINS).astype(float)
            self.top *= 2.0**doublings
        # The nudge keeps a round value, stored in 32 bits, out of the bin below it.
        places = np.minimum((values * (_HISTOGRAM_BINS / self.top) + 1e-4).astype(np.intp), _HISTOGRAM_BINS - 1)
        self.seconds += np.bincount(places, seconds, _HISTOGRAM_BINS)
