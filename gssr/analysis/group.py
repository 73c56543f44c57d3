"""The second pass: each node's files reduced to totals and time bins, with the job's shape at hand."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from gssr.analysis.allocation import all_ranks_found
from gssr.analysis.energy import gpu_energy
from gssr.analysis.gather import MFU, Gathered, Gpu, gather, power_ceiling
from gssr.analysis.processes import own_processes, strangers_on, user_of
from gssr.analysis.result import GpuSummary, LastMemory
from gssr.analysis.runs import RunFiles
from gssr.analysis.samples import Mask, Samples, merge
from gssr.analysis.series import Histogram, Series, Windows, series_of
from gssr.analysis.shape import Shape
from gssr.analysis.signals import Signals
from gssr.analysis.stretches import runs_of
from gssr.analysis.tracks import Track
from gssr.analysis.use import find_use
from gssr.analysis.workload.meter import Used
from gssr.analysis.workload.tally import Tally, read_workers, tally_of
from gssr.analysis.workload.workers import ranks_are_the_scripts
from gssr.metrics import GPU_METRICS, HOST_METRICS, THROTTLE_BITS
from gssr.store.recording import RunFile

AVERAGED = [*(name for name, metric in GPU_METRICS.items() if metric.kind in ("point", "mean")), *THROTTLE_BITS, MFU]
_OF_RANK = [name for name, metric in HOST_METRICS.items() if not metric.node_wide]
_OF_NODE = [name for name, metric in HOST_METRICS.items() if metric.node_wide]
#: Memory is freed as a process dies, so "just before" is the peak of this time.
_LAST_S = 10.0


class Reduction:
    def __init__(self, run: RunFiles, shape: Shape, idle_from: Mapping[str, float]) -> None:
        self._run, self._shape, self._idle_from = run, shape, idle_from
        self.gpus: list[GpuSummary] = []
        self.rank_series: dict[int, dict[str, Series]] = {}
        self.node_series: dict[str, dict[str, Series]] = {}
        self.histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
        self.last_memory: dict[int, LastMemory] = {}
        self.tally = Tally()
        self._own_ranks = ranks_are_the_scripts(run)

    def add_group(self, files: list[RunFile]) -> None:
        gathered, all_found = gather(files, self._run), all_ranks_found(self._run, files)
        own = own_processes(gathered.gpus) if all_found else set()
        used: dict[str, Used] = {}
        gpus = list(filter(None, (self._summarise(gpu, all_found, own, used) for gpu in gathered.gpus)))
        self.gpus += gpus
        self.tally.add(tally_of(read_workers(files, self._run, self._own_ranks), gpus, used, self._shape))
        cells = np.arange(self._shape.grid.cells)
        running = (cells >= self._shape.start) & (cells < self._shape.stop) & ~self._shape.paused
        by_node: dict[str, list[Samples]] = {}
        for file in files:
            host = gathered.hosts[rank := self._run.rank_of[file]]
            self.rank_series[rank] = self._series(merge([host], _OF_RANK), running)
            self.last_memory[rank] = _last_memory(gathered, rank, all_found)
            by_node.setdefault(file.header.placement.node, []).append(host)
        for node, hosts in by_node.items():
            self.node_series[node] = self._series(merge(hosts, _OF_NODE), running)

    def _series(self, tracks: Iterable[tuple[list[str], Track]], running: Mask) -> dict[str, Series]:
        grid, tracks = self._shape.grid, list(tracks)
        for names, track in tracks:
            for name, values in zip(names, track.values.T, strict=True):
                self.histograms[name].add(values, track.end - track.start)
        starts, stops = (cells.astype(float) for cells in runs_of(running))
        windows = Windows(grid.edges, self._shape.steady or (0.0, 0.0), (starts * grid.step_s, stops * grid.step_s))
        return series_of(tracks, windows)

    def _summarise(self, gpu: Gpu, all_found: bool, own: set[int], used: dict[str, Used]) -> GpuSummary | None:
        if not len((covered := gpu.coverage()).end):
            return None
        tracks, steady = list(gpu.tracks(AVERAGED)), self._shape.steady or (0.0, 0.0)
        signals = Signals.of(tracks, self._shape.grid, self._idle_from.get(gpu.device.uuid, math.inf))
        use, running = find_use(signals, self._shape)
        used[gpu.device.uuid] = Used(tracks, signals)
        return GpuSummary(
            device=gpu.device,
            host=gpu.views[0].node,
            rank=user_of(gpu, all_found),
            recorded_by=sorted(view.rank for view in gpu.views),
            first_recorder=gpu.views[0].rank,
            sources={source for view in gpu.views for source in view.sources},
            samples=len(covered.end),
            recorded_s=covered.seconds,
            steady_s=float(covered.between(np.array(steady[:1]), np.array(steady[1:]))[0][0]),
            series=self._series(tracks, running),
            energy=gpu_energy(gpu.samples, power_ceiling(gpu.device), tracks, steady),
            impossible=sum((samples.impossible for samples in gpu.samples), Counter()),
            use=use,
            knows_processes=bool(own),
            strangers=strangers_on(gpu, own),
        )


def _last_memory(gathered: Gathered, rank: int, all_found: bool) -> LastMemory:
    def last(samples: Samples, name: str) -> float:
        recent = (samples.time >= samples.span[1] - _LAST_S) & (samples.time <= samples.span[1] + 1)
        return float(np.fmax.reduce(samples.columns[name][recent], initial=np.nan))

    views = [(user_of(gpu, all_found), view) for gpu in gathered.gpus for view in gpu.views if view.rank == rank]
    its = [view for user, view in views if user == rank] or [v for user, v in views if user is None and v.device.own]
    sizes = [(last(view.samples, "mem_used_bytes"), view.device.mem_total_bytes) for view in its]
    fullest = max((size for size in sizes if size[0] >= 0), default=(math.nan, math.nan))
    host = gathered.hosts[rank]
    return LastMemory(*fullest, last(host, "mem_charged_bytes"), last(host, "mem_limit_bytes"))
