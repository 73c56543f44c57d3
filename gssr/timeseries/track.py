"""Readings as step functions of time, so that every mean is weighted by time and no moment counts twice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Floats = np.ndarray[Any, np.dtype[np.floating[Any]]]

#: Intervals are stored as 32-bit floats, so neighbours meet only this closely.
_EPSILON_S = 1e-3
#: A bin with less of its time covered is a gap.
_LEAST_COVER = 0.25
#: So many values are worked on at once, which fit in a core's cache.
_CACHED_VALUES = 40_000


@dataclass(frozen=True)
class Track:
    """Sorted intervals that do not overlap, and a column of values for each of some metrics."""

    start: Floats
    end: Floats
    values: Floats

    @classmethod
    def of(cls, end: Floats, length: Floats, values: Floats, span: tuple[float, float]) -> "Track":
        """Samples that each stand for the `length` before their `end`, cut to `span`."""
        start = end - length
        np.copyto(start[1:], end[:-1], where=start[1:] < end[:-1] + _EPSILON_S)
        start, end = np.maximum(start, span[0]), np.minimum(end, span[1])
        kept = end > start
        return cls(start, end, values) if kept.all() else cls(start[kept], end[kept], values[kept])

    @cached_property
    def lengths(self) -> Floats:
        return self.end - self.start

    @cached_property
    def seconds(self) -> float:
        return float(self.lengths.sum())

    @property
    def columns(self) -> Floats:
        return self.values.T

    def between(self, start: Floats, end: Floats) -> tuple[Floats, Floats]:
        """The seconds covered, and each metric's integral, within each of the given intervals."""
        up_to = self.up_to(np.concatenate([start, end]))
        within = np.maximum(up_to[:, len(start) :] - up_to[:, : len(start)], 0.0)
        return within[0], within[1:].T

    def up_to(self, moments: Floats) -> Floats:
        """Until each moment: a row of the seconds covered, and then a row of each metric's integral."""
        if not (len(self.end) and len(moments)):
            return np.zeros((1 + len(self.columns), len(moments)))
        lengths = self.lengths
        row = np.minimum(self.end.searchsorted(moments), len(lengths) - 1)
        reached = np.minimum(np.maximum(moments - self.start[row], 0.0), lengths[row])
        # The rows at which some moment falls cut the track into stretches, which are summed once.
        is_first = np.zeros(len(lengths), bool)
        is_first[0] = is_first[row] = True
        (firsts,) = is_first.nonzero()
        sums = np.zeros((1 + len(self.columns), len(firsts) + 1))
        np.add.reduceat(lengths, firsts, out=sums[0, 1:])
        width = max(1, _CACHED_VALUES // len(lengths))
        for at in range(0, len(self.columns), width):
            products = self.columns[at : at + width].astype(float)
            products *= lengths
            np.add.reduceat(products, firsts, axis=1, out=sums[1 + at : 1 + at + width, 1:])
        up_to: Floats = sums.cumsum(axis=1).take(firsts.searchsorted(row), axis=1)
        up_to[0] += reached
        up_to[1:] += self.columns.take(row, axis=1) * reached
        return up_to

    def rows_at(self, moments: Floats, step: float) -> "np.ndarray[Any, Any]":
        """The rows that hold at moments that lie `step` apart; -1 in gaps. Counting is quicker than searching."""
        if not len(self.end):
            return np.full(len(moments), -1)
        # Of the moments, the nearest to each row's start, and then the first that is not before it.
        nearest = ((self.start - (moments[0] - step / 2)) * (1 / step)).clip(0, len(moments) - 1).astype(np.intp)
        first = nearest + (moments.take(nearest) < self.start)
        row = np.bincount(first, minlength=len(moments) + 1)[:-1].cumsum() - 1
        row[moments >= self.end.take(row)] = -1
        return np.asarray(row)

    def binned(self, edges: Floats) -> Floats:
        """Each metric's mean in each bin; NaN in gaps."""
        return means_in(edges, *self.between(edges[:-1], edges[1:]))

    def blocks(self) -> tuple[Floats, Floats]:
        """The starts and ends of the unbroken stretches."""
        if not len(self.end):
            return self.start, self.end
        is_edge = np.ones(len(self.end) + 1, bool)
        is_edge[1:-1] = self.start[1:] > self.end[:-1]
        edges = np.flatnonzero(is_edge)
        return self.start[edges[:-1]], self.end[edges[1:] - 1]


def means_in(edges: Floats, seconds: Floats, integrals: Floats) -> Floats:
    return np.asarray(integrals / np.where(seconds > _LEAST_COVER * np.diff(edges), seconds, np.nan)[:, None])


def fill(base: Track, extra: Track, ceilings: Floats | None = None) -> Track:
    """`base`, with `extra` wherever it has a gap.

    Where `ceilings` is not NaN, a value of `extra` is an exact mean over its interval.
    The gap then gets what remains of it after `base`'s part, which matters when a rank exits in between.
    """
    if not (len(base.end) and len(extra.end)):
        return base if len(base.end) else extra
    block_starts, block_ends = base.blocks()
    block = np.maximum(np.searchsorted(block_starts, extra.start + _EPSILON_S, "right") - 1, 0)
    hidden = (block_starts[block] <= extra.start + _EPSILON_S) & (extra.end <= block_ends[block] + _EPSILON_S)
    if hidden.all():
        return base
    start, end, values = extra.start[~hidden], extra.end[~hidden], extra.values[~hidden]
    if ceilings is not None and not np.isnan(ceilings).all():
        seconds, integrals = base.between(start, end)
        length = (end - start)[:, None]
        rest = length - seconds[:, None]
        # Over a sliver the difference would be mostly noise.
        exact = ~np.isnan(ceilings) & (rest > 0.05 * length) & (rest < length)
        remainder = (values * length - integrals) / np.where(exact, rest, 1.0)
        values = np.where(exact, np.clip(remainder, 0.0, np.nan_to_num(ceilings)), values)
    cuts = np.sort(np.concatenate([start, end, block_starts, block_ends]), kind="stable")
    cuts = cuts[np.r_[True, cuts[1:] > cuts[:-1]]]
    middle = (cuts[:-1] + cuts[1:]) / 2
    row = _holding(start, end, middle)
    kept = (row >= 0) & (_holding(block_starts, block_ends, middle) < 0)
    starts = np.concatenate([base.start, cuts[:-1][kept]])
    order = np.argsort(starts, kind="stable")
    ends = np.concatenate([base.end, cuts[1:][kept]])
    return Track(starts[order], ends[order], np.concatenate([base.values, values[row[kept]]])[order])


def _holding(start: Floats, end: Floats, moments: Floats) -> "np.ndarray[Any, Any]":
    """The interval that holds each moment, or -1."""
    row = np.searchsorted(start, moments, "right") - 1
    return np.where((row >= 0) & (moments < end[row]), row, -1)
