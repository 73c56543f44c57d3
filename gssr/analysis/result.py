"""What the analysis finds. Times are seconds from the run's start; None and NaN are unknown."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gssr.analysis.energy import Energy
from gssr.analysis.tracks import Floats, Track
from gssr.errors import UnreadableFile
from gssr.store.header import Header
from gssr.store.recording import Device, Origin


@dataclass(frozen=True)
class Series:
    """One metric of one GPU, rank or node."""

    mean: float
    peak: float
    #: The time that has a reading.
    seconds: float
    #: Means on the run's grid.
    bins: "np.ndarray[Any, np.dtype[np.float32]]"


def series_of(tracks: Iterable[tuple[list[str], Track]], edges: Floats) -> dict[str, Series]:
    found = {}
    for names, track in tracks:
        seconds, bins = track.seconds, track.binned(edges).T.astype(np.float32)
        means, peaks = track.integrals() / seconds, track.values.max(axis=0)
        for column, name in enumerate(names):
            found[name] = Series(float(means[column]), float(peaks[column]), seconds, bins[column])
    return found


def overall_mean(series: Iterable[dict[str, Series]], name: str) -> float | None:
    """Over several GPUs or ranks, each weighted by the time for which it has a reading."""
    present = [metrics[name] for metrics in series if name in metrics]
    return sum(s.mean * s.seconds for s in present) / sum(s.seconds for s in present) if present else None


@dataclass(frozen=True)
class GpuSummary:
    device: Device
    host: str
    #: The rank that used it, where there is evidence.
    rank: int | None
    recorded_by: list[int]
    sources: set[str]
    samples: int
    recorded_s: float
    #: Its catalogue metrics, and for each cause of throttling the share of time with it.
    series: dict[str, Series]
    energy: Energy | None
    impossible: Counter[str]

    @property
    def label(self) -> str:
        return gpu_label(self.host, self.device)


def gpu_label(host: str, device: Device) -> str:
    return (
        (f"{host}:" if host else "GPU ")
        + str(device.index)
        + (f" MIG {device.mig_instance}" if device.mig_parent else "")
    )


@dataclass(frozen=True)
class Allocation:
    """The GPUs that the run paid for."""

    gpus: int
    #: Whether nodes that left no file had to be taken as like the others.
    is_estimate: bool
    #: By node, the GPUs that no rank could see: idle for the whole run.
    unseen: dict[str, int]
    #: By UUID, when the last rank that could see a GPU exited: it is idle from then on.
    idle_from: dict[str, float]


@dataclass(frozen=True)
class Score:
    value: float
    basis: str
    #: The share of the recorded time that has a reading of `basis`.
    measured: float

    @property
    def is_upper_bound(self) -> bool:
        return self.basis != "sm_active"


@dataclass(frozen=True)
class Occurrence:
    """An event, once, with all the places where it was seen."""

    time_s: float
    kind: str
    subject: str
    text: str
    places: list[str]


@dataclass
class Run:
    #: That of the lowest rank.
    header: Header
    origin: Origin
    paths: list[Path]
    start_unix_s: float
    duration_s: float
    #: The bounds of the time bins.
    edges: Floats
    ranks_expected: int
    missing_ranks: list[range]
    #: Ranks whose file was not closed, and those among them that may still be running.
    incomplete_ranks: list[int]
    growing_ranks: list[int]
    #: When each rank's recording ended.
    rank_ends: dict[int, float]
    exit_codes: dict[int, int]
    nodes: list[str]
    gpus: list[GpuSummary]
    allocation: Allocation
    #: Host metrics: those of the process tree by rank, the node-wide ones by node.
    rank_series: dict[int, dict[str, Series]]
    node_series: dict[str, dict[str, Series]]
    occurrences: list[Occurrence]
    score: Score | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        return self.header.requested_source == "simulate" or any("simulate" in gpu.sources for gpu in self.gpus)

    @property
    def source(self) -> str | None:
        """The best that gave samples."""
        used = {source for gpu in self.gpus for source in gpu.sources}
        return next(
            (source for source in ("simulate", "gpm", "dcgm", "nvml") if source in used), self.origin.format or None
        )

    @property
    def gpu_hours(self) -> float:
        return self.allocation.gpus * self.duration_s / 3600

    @property
    def recorded_s(self) -> float:
        return sum(gpu.recorded_s for gpu in self.gpus)

    @property
    def known_idle_s(self) -> float:
        after_exit = sum(self.duration_s - since for since in self.allocation.idle_from.values())
        return sum(self.allocation.unseen.values()) * self.duration_s + after_exit

    @property
    def coverage(self) -> float | None:
        if not self.gpu_hours:
            return None
        return min(1.0, (self.recorded_s + self.known_idle_s) / 3600 / self.gpu_hours)

    @property
    def energy_j(self) -> float | None:
        known = [gpu.energy.joules for gpu in self.gpus if gpu.energy]
        return sum(known) if known else None

    @property
    def energy_is_estimate(self) -> bool:
        return any(gpu.energy and gpu.energy.basis == "power" for gpu in self.gpus)

    def mean(self, name: str) -> float | None:
        """Of a GPU metric, over the recorded time."""
        return overall_mean((gpu.series for gpu in self.gpus), name)

    def host_mean(self, name: str) -> float | None:
        """Per rank, or per node for a node-wide metric."""
        return overall_mean([*self.rank_series.values(), *self.node_series.values()], name)


@dataclass(frozen=True)
class Analysis:
    runs: list[Run]
    unreadable: list[UnreadableFile]
