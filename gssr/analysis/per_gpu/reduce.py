"""The second pass: each node's files reduced to totals and time bins, with the job's timeline at hand."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from gssr.analysis.activity import Activity
from gssr.analysis.model import GpuSummary, LastMemory
from gssr.analysis.per_gpu.energy import gpu_energy
from gssr.analysis.per_gpu.processes import foreign_processes_on, own_processes, user_of
from gssr.analysis.per_gpu.time_use import find_time_use
from gssr.analysis.states import States
from gssr.analysis.timeline.model import Timeline
from gssr.analysis.workload.gpu_time import Used
from gssr.analysis.workload.reduce import Tally, tally_of
from gssr.analysis.workload.workers import workers_in
from gssr.metrics import DERIVED_METRICS, GPU_METRICS, HOST_METRICS
from gssr.runs.gpu_share import share_on_node
from gssr.runs.model import NodeFiles
from gssr.runs.node_reader import Gpu, NodeReader, power_ceiling
from gssr.timeseries.masks import true_spans
from gssr.timeseries.samples import Mask, Samples, merge
from gssr.timeseries.stats import Histogram, Series, Windows, series_of
from gssr.timeseries.track import Track

AVERAGED = [*(name for name, metric in GPU_METRICS.items() if metric.kind in ("point", "mean")), *DERIVED_METRICS]
_OF_RANK = [name for name, metric in HOST_METRICS.items() if not metric.node_wide]
_OF_NODE = [name for name, metric in HOST_METRICS.items() if metric.node_wide]
#: Memory is freed as a process dies, so "just before" is the peak of this time.
_LAST_S = 10.0
#: A choice. A histogram is drawn with about 20 bars, and holds no figure.
_ENOUGH_FOR_A_HISTOGRAM = 1_000_000


@dataclass
class Reduction:
    gpus: list[GpuSummary] = field(default_factory=list)
    rank_series: dict[int, dict[str, Series]] = field(default_factory=dict)
    node_series: dict[str, dict[str, Series]] = field(default_factory=dict)
    histograms: defaultdict[str, Histogram] = field(default_factory=lambda: defaultdict(Histogram))
    last_memory: dict[int, LastMemory] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    def add(self, other: "Reduction") -> None:
        self.gpus += other.gpus
        self.rank_series |= other.rank_series
        self.node_series |= other.node_series
        self.last_memory |= other.last_memory
        for name, histogram in other.histograms.items():
            self.histograms[name].merge(histogram)
        self.tally.add(other.tally)


def histogram_stride(nodes: list[NodeFiles]) -> int:
    """The GPUs of a very large run count one of every so many samples for their histograms.

    They start at different samples, or the choice could keep in step with the job. That takes as many GPUs.
    """
    wanted = sum(node.samples for node in nodes) // _ENOUGH_FOR_A_HISTOGRAM
    return max(1, min(wanted, sum(node.gpus for node in nodes)))


def reduce_nodes(timeline: Timeline, stride: int, nodes: list[NodeFiles]) -> Reduction:
    reduction = Reduction()
    for node in nodes:
        _NodeReducer(node, timeline, stride, reduction).reduce()
    return reduction


class _NodeReducer:
    def __init__(self, node: NodeFiles, timeline: Timeline, stride: int, into: Reduction) -> None:
        self._node, self._timeline, self._stride, self._into = node, timeline, stride, into
        #: For each GPU, the first sample that its histograms count.
        self._turns = itertools.count(node.gpus_before)
        self._reader = NodeReader(node)
        self._own = own_processes(self._reader.views.values()) if node.all_ranks_found else set()
        self._workers = [worker for file in node.rank_of for worker in workers_in(file, node)]
        self._is_shared = share_on_node(list(node.rank_of)) is not None
        self._used: dict[str, Used] = {}
        #: By rank, for each GPU that may be its own: whether it is known to be, its last memory, and its size.
        self._gpu_memory: defaultdict[int, list[tuple[bool, float, float]]] = defaultdict(list)

    def reduce(self) -> None:
        summaries = (self._summarise(self._reader.gpu(uuid)) for uuid in self._reader.views)
        gpus = [summary for summary in summaries if summary]
        self._into.gpus += gpus
        self._into.tally.add(tally_of(self._workers, gpus, self._used, self._timeline))
        self._used.clear()
        running = self._timeline.running
        by_node: dict[str, list[Samples]] = {}
        for file, rank in self._node.rank_of.items():
            host = self._reader.host(rank)
            self._into.rank_series[rank] = self._series(merge([host], _OF_RANK), running)
            self._into.last_memory[rank] = self._last_memory(rank, host)
            node_wide = replace(host, columns={name: host.columns[name].copy() for name in _OF_NODE})
            by_node.setdefault(file.header.placement.node, []).append(node_wide)
        for name, hosts in by_node.items():
            self._into.node_series[name] = self._series(merge(hosts, _OF_NODE), running)

    def _series(
        self, tracks: Iterable[tuple[list[str], Track]], running: Mask, stride: int = 1, turn: int = 0
    ) -> dict[str, Series]:
        grid, tracks = self._timeline.grid, list(tracks)
        starts, stops = (cells.astype(float) for cells in true_spans(running))
        windows = Windows(grid.edges, self._timeline.steady_spans, (starts * grid.step_s, stops * grid.step_s))
        series = series_of(tracks, windows)
        for names, track in tracks:
            counted = slice(turn % min(stride, len(track.end)), None, stride)
            seconds = np.ascontiguousarray(track.lengths[counted])
            for name, values in zip(names, track.columns[:, counted], strict=True):
                if name not in DERIVED_METRICS:
                    self._into.histograms[name].add(values, seconds, series[name].peak)
        return series

    def _summarise(self, gpu: Gpu) -> GpuSummary | None:
        covered = gpu.coverage()
        if not len(covered.end):
            return None
        tracks, steady = list(gpu.tracks(AVERAGED)), self._timeline.steady_spans
        activity = Activity(tracks, self._timeline.grid, self._node.idle_from.get(gpu.device.uuid, math.inf))
        states = States(activity, self._timeline.one_gpu)
        use, running = find_time_use(states, self._timeline, counters_broke=gpu.false_zeros_s > 0)
        energy = gpu_energy(gpu.samples, power_ceiling(gpu.device), tracks, steady)
        if self._is_shared:
            # While the GPU idles, so does the job. But what it does while busy may be any job's.
            use, energy = replace(use, running=None), None
        user = user_of(gpu.views, self._node.all_ranks_found)
        for view, samples in zip(gpu.views, gpu.samples, strict=True):
            if user == view.rank or (user is None and view.device.own):
                last = _last(samples, "mem_used_bytes")
                self._gpu_memory[view.rank].append((user is not None, last, view.device.mem_total_bytes))
        if self._workers:
            self._used[gpu.device.uuid] = Used.of(tracks, states)
        return GpuSummary(
            device=gpu.device,
            host=gpu.views[0].node,
            rank=user,
            recorded_by=sorted(view.rank for view in gpu.views),
            first_recorder=gpu.views[0].rank,
            sources=gpu.sources,
            samples=gpu.device.samples_read or len(covered.end),
            recorded_s=covered.seconds,
            steady_s=float(covered.between(*steady)[0].sum()),
            series=self._series(tracks, running, self._stride, next(self._turns)),
            energy=energy,
            impossible=sum((samples.impossible for samples in gpu.samples), Counter()),
            false_zeros_s=gpu.false_zeros_s,
            use=use,
            knows_processes=bool(self._own),
            foreign_processes=foreign_processes_on(gpu.views[0], self._own),
        )

    def _last_memory(self, rank: int, host: Samples) -> LastMemory:
        _, used, size = max((each for each in self._gpu_memory[rank] if each[1] >= 0), default=(0, math.nan, math.nan))
        return LastMemory(used, size, _last(host, "mem_charged_bytes"), _last(host, "mem_limit_bytes"))


def _last(samples: Samples, name: str) -> float:
    first, last = np.searchsorted(samples.time, [samples.span[1] - _LAST_S, samples.span[1] + 1])
    return float(np.fmax.reduce(samples.columns[name][first:last], initial=np.nan))
