"""Finding stretches of cells in a series."""

from typing import Any

import numpy as np

from gssr.timeseries.samples import Mask
from gssr.timeseries.track import Floats

Cells = np.ndarray[Any, np.dtype[np.intp]]


def true_spans(mask: Mask) -> tuple[Cells, Cells]:
    """Where each unbroken run of True starts, and where it stops."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    changes = np.flatnonzero(padded[1:] != padded[:-1])
    return changes[::2], changes[1::2]


def mask_of(starts: Cells, stops: Cells, length: int) -> Mask:
    marks = np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.asarray(np.cumsum(marks)[:length] > 0)


def widened(mask: Mask, cells: int = 1) -> Mask:
    wide = mask.copy()
    for shift in range(1, cells + 1):
        wide[shift:] |= mask[:-shift]
        wide[:-shift] |= mask[shift:]
    return wide


def best_prefix(gain: Floats) -> int:
    """The length of the beginning with the largest sum, so that a blip inside it does not end it."""
    return int(np.argmax(np.r_[0.0, np.cumsum(np.nan_to_num(gain))]))


def mean_of(values: Floats) -> float:
    """Of those that are known; NaN if none is."""
    known = values[~np.isnan(values)]
    return float(known.sum()) / len(known) if len(known) else np.nan


def quantile_of(values: Floats, share: float) -> float:
    """Of those that are known; NaN if none is."""
    known = values[~np.isnan(values)]
    if not len(known):
        return np.nan
    place = round(share * (len(known) - 1))
    known.partition(place)
    return float(known[place])


def sums_in(values: "Floats | Mask", starts: Cells, stops: Cells) -> Floats:
    """The sum of the known values in each span."""
    total = np.concatenate([[0.0], np.cumsum(np.nan_to_num(values), dtype=float)])
    return np.asarray(total[stops] - total[starts])


def means_over(values: Floats, starts: Cells, stops: Cells) -> Floats:
    """The mean of the known values in each span; NaN where there is none."""
    known = sums_in(~np.isnan(values), starts, stops)
    return np.asarray(sums_in(values, starts, stops) / np.where(known > 0, known, np.nan))


def held(values: Floats) -> Floats:
    """With the last known value in each gap."""
    known = np.where(np.isnan(values), 0, np.arange(len(values)))
    return np.asarray(values[np.maximum.accumulate(known)])
