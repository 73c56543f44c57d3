"""A GPU's energy: from its counter, and from its power where the counter is missing or broken."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gssr.analysis.activity import BASES
from gssr.thresholds import IDLE
from gssr.timeseries.samples import Samples, overlay
from gssr.timeseries.track import Floats, Track, fill

#: The counter moves in steps, so one sample's rise can hold some of its neighbour's.
_COUNTER_LAG_S = 1.0
#: The counter and the power may differ by this share, besides what the lag explains.
_AGREEMENT = 0.1


class Mismatch(NamedTuple):
    """Mean power by both witnesses, over the time that both cover."""

    counter_w: float
    power_w: float


class Energy(NamedTuple):
    joules: float
    #: counter, or power if the GPU has no counter that works.
    basis: str
    steady_j: float
    #: In the samples with no kernel running; None if that is not known.
    idle_j: float | None
    mismatch: Mismatch | None = None


def gpu_energy(
    recordings: Sequence[Samples],
    ceiling_w: float,
    tracks: list[tuple[list[str], Track]],
    steady: tuple[Floats, Floats],
) -> Energy | None:
    """`tracks` are the GPU's merged metrics, and `steady` holds the starts and ends of the steady state."""
    counters = [_counter_as_power(samples, ceiling_w) for samples in recordings if _counts(samples)]
    whole = power = overlay([samples.track(["power_w"]) for samples in recordings])
    basis, mismatch = "power", None
    if counters:
        counted = overlay(counters, np.array([ceiling_w]))
        whole, basis, mismatch = fill(counted, power), "counter", _mismatch(counted, power)
    if not whole.seconds:
        return None
    _, integrals = whole.between(np.append(-np.inf, steady[0]), np.append(np.inf, steady[1]))
    joules, steady_j = float(integrals[0, 0]), float(integrals[1:, 0].sum())
    return Energy(joules, basis, steady_j, _idle_j(whole, tracks), mismatch)


def _mismatch(counted: Track, power: Track) -> Mismatch | None:
    if not counted.seconds:
        return None
    counter_s, counter_j = (part.sum() for part in counted.between(*power.blocks()))
    power_s, power_j = (part.sum() for part in power.between(*counted.blocks()))
    if min(counter_s, power_s) < 2 * _COUNTER_LAG_S:
        return None
    counter_w, power_w = float(counter_j / counter_s), float(power_j / power_s)
    tolerance_w = (_AGREEMENT + _COUNTER_LAG_S / counter_s) * max(counter_w, power_w)
    return Mismatch(counter_w, power_w) if abs(counter_w - power_w) > tolerance_w else None


def _idle_j(power: Track, tracks: list[tuple[list[str], Track]]) -> float | None:
    for names, track in sorted(tracks, key=lambda pair: "gpu_util" not in pair[0]):
        present = [names.index(name) for name in BASES if name in names]
        if present:
            idle = track.columns[present].max(axis=0) < IDLE
            if not idle.any():
                return 0.0
            stretches = Track(track.start[idle], track.end[idle], track.values[:0]).blocks()
            return float(power.between(*stretches)[1].sum())
    return None


def _counts(samples: Samples) -> bool:
    """Some virtual GPUs answer with a counter that never moves."""
    total = samples.columns["energy_j"][~np.isnan(samples.columns["energy_j"])]
    return bool((total[1:] > total[:-1]).any())


def _counter_as_power(samples: Samples, ceiling_w: float) -> Track:
    read = ~np.isnan(samples.columns["energy_j"])
    time, total = samples.time[read], samples.columns["energy_j"][read]
    rise, elapsed = np.diff(total), np.diff(time)
    # A fall is a reset or a wrap, and a leap is the way back from a false reading.
    sound = (rise >= 0) & (rise <= ceiling_w * (elapsed + _COUNTER_LAG_S)) & (total[:-1] + total[1:] > 0)
    if samples.after_suspension:
        # While the job is suspended, the counter measures whatever runs in its place.
        suspensions = np.searchsorted(samples.after_suspension, np.flatnonzero(read), "right")
        sound &= np.diff(suspensions) == 0
    return Track.of(time[1:][sound], elapsed[sound], (rise / elapsed)[sound, None], samples.span)
