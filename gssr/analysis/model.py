"""What the analysis finds. Times are seconds from the run's start; None and NaN are unknown."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gssr.analysis.per_gpu.energy import Energy
from gssr.analysis.per_gpu.processes import ForeignProcess
from gssr.analysis.per_gpu.time_use import TimeUse
from gssr.analysis.timeline.model import JobSeries, Timeline
from gssr.analysis.workload.model import Stall, Workload
from gssr.collectives.model import Stuck
from gssr.runs.allocation import Allocation
from gssr.runs.closeups import Closeups
from gssr.runs.events import gpu_label
from gssr.runs.model import Run
from gssr.store.runfile import Device
from gssr.store.sources import BEST_FIRST, SIMULATED
from gssr.timeseries.stats import Histogram, Series, overall_mean
from gssr.timeseries.track import Floats


@dataclass(frozen=True)
class GpuSummary:
    device: Device
    host: str
    #: The rank that used it, where there is evidence.
    rank: int | None
    recorded_by: list[int]
    #: The rank whose share it is to record, which in most layouts also uses it.
    first_recorder: int
    sources: set[str]
    samples: int
    recorded_s: float
    #: The part of that in the steady state.
    steady_s: float
    #: Its catalogue metrics, and for each cause of throttling the share of time with it.
    series: dict[str, Series]
    energy: Energy | None
    impossible: Counter[str]
    #: The time for which its SM counters read 0 while it worked. Those readings were dropped.
    false_zeros_s: float
    use: TimeUse
    #: Whether the driver's process ids are known to be those of the job's namespace.
    knows_processes: bool
    foreign_processes: list[ForeignProcess]

    @cached_property
    def label(self) -> str:
        return gpu_label(self.host, self.device)

    @property
    def likely_rank(self) -> int:
        return self.first_recorder if self.rank is None else self.rank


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
class Figures:
    """Of the whole run, or of its steady state. Fractions are means over the accounted time."""

    duration_s: float
    gpu_hours: float
    score: float | None
    mfu_estimate: float | None
    activity: dict[str, float]
    #: The sum of the tensor and floating-point pipes that were recorded.
    pipes: float | None
    has_all_pipes: bool
    #: Mean ÷ maximum of the score.
    gpu_balance: float | None
    node_balance: float | None
    energy_j: float | None


class LastMemory(NamedTuple):
    """Bytes, just before a rank's recording ended."""

    gpu_used: float
    gpu_total: float
    host_used: float
    host_limit: float


@dataclass(frozen=True)
class Summary:
    """A run's numbers. It holds no sentences."""

    run: Run
    timeline: Timeline
    job_series: JobSeries
    gpus: list[GpuSummary]
    allocation: Allocation
    #: Host metrics: those of the process tree by rank, the node-wide ones by node.
    rank_series: dict[int, dict[str, Series]]
    node_series: dict[str, dict[str, Series]]
    last_memory: dict[int, LastMemory]
    histograms: dict[str, Histogram]
    closeups: Closeups
    workload: Workload | None
    score: Score | None = None
    whole: Figures | None = None
    steady: Figures | None = None

    @property
    def edges(self) -> Floats:
        """The bounds of the time bins."""
        return self.timeline.grid.edges

    @property
    def simulated(self) -> bool:
        return SIMULATED.name in (self.run.header.requested_source, self.source)

    @property
    def source(self) -> str | None:
        """The best that gave samples."""
        used = {source for gpu in self.gpus for source in gpu.sources}
        return next((source.name for source in BEST_FIRST if source.name in used), self.run.origin.format or None)

    @property
    def gpu_hours(self) -> float:
        return self.paid_hours(self.allocation.gpus * self.run.duration_s)

    def paid_hours(self, gpu_seconds: float) -> float:
        """A job with a share of each GPU pays for that share of the time."""
        return self.allocation.fraction * gpu_seconds / 3600

    @property
    def recorded_s(self) -> float:
        return sum(gpu.recorded_s for gpu in self.gpus)

    @property
    def known_idle_s(self) -> float:
        after_exit = sum(self.run.duration_s - since for since in self.allocation.idle_from.values())
        return sum(self.allocation.unseen.values()) * self.run.duration_s + after_exit

    @property
    def accounted_s(self) -> float:
        return self.recorded_s + self.known_idle_s

    @property
    def coverage(self) -> float | None:
        if not self.gpu_hours:
            return None
        return min(1.0, self.paid_hours(self.accounted_s) / self.gpu_hours)

    @property
    def energy_j(self) -> float | None:
        known = [gpu.energy.joules for gpu in self.gpus if gpu.energy]
        return sum(known) if known else None

    @property
    def idle_energy_j(self) -> float | None:
        known = [gpu.energy.idle_j for gpu in self.gpus if gpu.energy and gpu.energy.idle_j is not None]
        return sum(known) if known else None

    @property
    def energy_is_estimate(self) -> bool:
        return any(gpu.energy and gpu.energy.basis == "power" for gpu in self.gpus)

    def mean(self, name: str, steady: bool = False) -> float | None:
        """Of a GPU metric, over the recorded time."""
        return overall_mean((gpu.series for gpu in self.gpus), name, steady)

    def while_running(self, name: str) -> Floats:
        """Each GPU's mean of a metric over its steady running; NaN where it has none."""
        return np.array([gpu.series[name].running if name in gpu.series else np.nan for gpu in self.gpus], float)

    @property
    def stuck(self) -> Stuck | None:
        collectives = self.workload.collectives if self.workload else None
        return collectives.stuck if collectives else None

    def stalls(self, cause: str | None) -> list[Stall]:
        return [stall for stall in self.workload.stalls if stall.cause == cause] if self.workload else []

    def has(self, name: str) -> bool:
        return any(name in gpu.series for gpu in self.gpus)

    def host_mean(self, name: str) -> float | None:
        """Per rank, or per node for a node-wide metric."""
        return overall_mean([*self.rank_series.values(), *self.node_series.values()], name)
