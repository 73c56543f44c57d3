"""What happened to the whole job at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gssr.timeseries.grid import Grid
from gssr.timeseries.masks import true_spans
from gssr.timeseries.samples import Mask
from gssr.timeseries.track import Floats

#: Each cell belongs to one of these.
EPISODES = ("running", "startup", "hang", "idle_tail", "between_runs", "pauses", "profiler")
RUNNING = EPISODES.index("running")

Codes = np.ndarray[Any, np.dtype[np.int8]]


@dataclass(frozen=True)
class Hang:
    """In cells. Only idle time follows it."""

    start: int
    stop: int
    #: Whether the script was seen to be blocked.
    in_script: bool = False


class JobSeries(NamedTuple):
    """The whole job in each cell; NaN where there is no reading."""

    #: Of all ranks or GPUs together.
    written_bytes_s: Floats
    to_host_bytes_s: Floats
    busy_gpus: Floats
    #: Whether the first GPU idles while the others spin.
    one_rank_idles: Mask
    #: Means per rank or GPU.
    cpu_cores: Floats
    blocked_processes: Floats
    read_bytes_s: Floats
    memory_bytes: Floats


@dataclass(frozen=True)
class Timeline:
    grid: Grid
    basis: str | None
    one_gpu: bool
    too_short: bool
    #: The cells of the steady state: from the first sustained work to the last. Empty if there is none.
    start: int
    stop: int
    #: For each cell, its place in `EPISODES`.
    episodes: Codes
    #: The cells in which no GPU is idle, nor was or will be a moment apart.
    calm: Mask
    hang: Hang | None = None
    #: Whether a model was on the GPUs from the first sample to the last.
    stays_loaded: bool = False

    @property
    def steady(self) -> tuple[float, float] | None:
        """In seconds."""
        if self.too_short or self.stop <= self.start:
            return None
        return self.start * self.grid.step_s, self.stop * self.grid.step_s

    @cached_property
    def steady_cells(self) -> Mask:
        """Those that the steady state's figures come from: not the time of a kernel trace, which slows the job."""
        cells = np.zeros(len(self.episodes), bool)
        if self.steady:
            cells[self.start : self.stop] = True
        untraced: Mask = cells & ~self.during("profiler")
        return untraced if untraced.any() else cells

    @cached_property
    def steady_spans(self) -> tuple[Floats, Floats]:
        """The starts and ends of those cells, in seconds."""
        starts, stops = true_spans(self.steady_cells)
        return starts.astype(float) * self.grid.step_s, stops.astype(float) * self.grid.step_s

    @cached_property
    def running(self) -> Mask:
        """The steady state without its pauses."""
        running: Mask = self.episodes == RUNNING
        return running

    def paused_s(self, starts: Floats, ends: Floats) -> Floats:
        """The part of each interval that lies outside the steady running."""
        paused = np.r_[0, np.cumsum(~self.running)] * self.grid.step_s
        moments = np.arange(len(paused)) * self.grid.step_s
        return np.asarray(np.interp(ends, moments, paused) - np.interp(starts, moments, paused))

    def spans_s(self, episode: str) -> tuple[Floats, Floats]:
        """The starts and ends of an episode's stretches."""
        starts, stops = true_spans(self.during(episode))
        return starts.astype(float) * self.grid.step_s, stops.astype(float) * self.grid.step_s

    def during(self, episode: str) -> Mask:
        during: Mask = self.episodes == EPISODES.index(episode)
        return during
