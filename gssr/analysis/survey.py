"""The first pass: what the job as a whole did in each cell, from sums that merge across nodes."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from gssr.analysis.gather import gather
from gssr.analysis.grid import Grid
from gssr.analysis.runs import RunFiles
from gssr.analysis.samples import merge
from gssr.analysis.signals import BASES, FULL, LINKS, TRAFFIC, Signals
from gssr.analysis.tracks import Floats
from gssr.store.recording import RunFile

_GPU = (*BASES, *TRAFFIC, *LINKS, "power_w")
_HOST = ("cpu_cores", "blocked_processes", "read_bytes_s", "write_bytes_s", "disk_write_bytes_s")
#: A counter that covers less of the recorded time does not speak for the run.
_LEAST_MEASURED = 0.5


class Survey:
    """Unused GPUs are left out of the series, as they would only dilute them."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.gpus = 0
        self.least_busy = np.full(grid.cells, np.nan)
        self._sums: dict[str, Floats] = {}
        self._counts: dict[str, Floats] = {}
        self._seconds: Counter[str] = Counter()

    def add_group(self, files: list[RunFile], run: RunFiles, idle_from: Mapping[str, float]) -> None:
        gathered = gather(files, run, {*_GPU, *_HOST})
        for gpu in gathered.gpus:
            tracks = list(gpu.tracks(_GPU))
            self._seconds.update({name: track.seconds for names, track in tracks for name in names})
            self._seconds.update({"recorded": gpu.coverage().seconds})
            signals = Signals.of(tracks, self.grid, idle_from.get(gpu.device.uuid, math.inf))
            if not signals.unused:
                self._add_gpu(signals)
        for host in gathered.hosts.values():
            for names, track in merge([host], _HOST):
                for name, values in zip(names, self.grid.sample(track).T, strict=True):
                    self._add(name, values)

    def _add_gpu(self, signals: Signals) -> None:
        self.gpus += 1
        self.least_busy = np.fmin(self.least_busy, signals.busy)
        for basis in BASES:
            self._add(basis, signals.work(basis))
        self._add("busy", signals.busy)
        self._add("full", np.where(np.isnan(signals.busy), np.nan, signals.busy >= FULL))
        self._add("traffic", signals.traffic())
        self._add("link", signals.link())
        self._add("power_w", signals["power_w"])
        # Collectives over PCIe receive as much as they send.
        self._add("to_host", np.maximum(signals["pcie_tx_bytes_s"] - np.nan_to_num(signals["pcie_rx_bytes_s"]), 0.0))

    def _add(self, name: str, values: Floats) -> None:
        known = ~np.isnan(values)
        self._sums[name] = np.where(known, values, 0.0) + self._sums.get(name, 0.0)
        self._counts[name] = known + self._counts.get(name, np.zeros(1))

    def mean(self, name: str) -> Floats:
        """Over the GPUs or ranks that have a reading."""
        if name not in self._sums:
            return np.full(self.grid.cells, np.nan)
        return self._sums[name] / np.where(self._counts[name] > 0, self._counts[name], np.nan)

    def total(self, name: str) -> Floats:
        return self.mean(name) * self._counts.get(name, 0.0)

    @property
    def basis(self) -> str | None:
        """The metric that the score and the ledger rest on."""
        least = max(_LEAST_MEASURED * self._seconds["recorded"], 1e-9)
        return next((basis for basis in BASES if self._seconds[basis] >= least), None)
