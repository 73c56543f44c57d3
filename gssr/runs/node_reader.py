"""Reading the files of one node. Of a long recording, only one GPU's or rank's samples are in memory at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gssr.metrics import DERIVED_METRICS, GPU_METRICS, HOST_METRICS, SATURATION_METRICS
from gssr.runs.false_zeros import drop_false_zeros
from gssr.runs.model import NodeFiles
from gssr.store.impossible import ceiling_of
from gssr.store.runfile import Device, Rows, RunFile, TablesOnDisk
from gssr.store.sources import SOURCE_CODES
from gssr.timeseries.derived import derive
from gssr.timeseries.samples import Samples, merge, overlay
from gssr.timeseries.track import Track

#: Less unrecorded time than this between two samples is only a late sample.
_LEAST_GAP_S = 1.0
_WITNESSES = ("sm_active", "gpu_util", "gr_active", "mem_util", "power_w")
#: A node with more GPU samples than this has its files read again for each GPU.
_MOST_HELD_ROWS = 600_000


class GpuView(NamedTuple):
    """What one file tells of one GPU, but for its samples."""

    rank: int
    node: str
    device: Device
    #: The file's, in the run's time.
    span: tuple[float, float]
    processes: Rows
    rows: Callable[[], Rows]


@dataclass
class Gpu:
    #: The rank that records it at the full rate comes first.
    views: list[GpuView]
    #: One for each view.
    samples: list[Samples]
    sources: set[str]
    #: The time for which its SM counters read 0 while it worked. Those readings are dropped.
    false_zeros_s: float = 0.0

    @property
    def device(self) -> Device:
        return self.views[0].device

    def coverage(self) -> Track:
        return overlay([samples.coverage for samples in self.samples])

    def tracks(self, names: Sequence[str]) -> Iterator[tuple[list[str], Track]]:
        return merge(self.samples, names, SATURATION_METRICS)


class NodeReader:
    """With `only`, other metrics are left out. It and its methods raise UnreadableFile."""

    def __init__(self, node: NodeFiles, only: Collection[str] | None = None) -> None:
        self._only = only
        self._gpu_metrics = _with_inputs({*GPU_METRICS, *DERIVED_METRICS} if only is None else only)
        self._hosts: dict[int, tuple[Callable[[], Rows], tuple[float, float]]] = {}
        by_uuid: dict[str, list[GpuView]] = {}
        stored = sum(file.tables.sizes["gpu"] for file in node.rank_of if isinstance(file.tables, TablesOnDisk))
        for file, rank in node.rank_of.items():
            span = (file.start - node.start, file.end - node.start)
            of_device, host, processes = _readers(file, stored > _MOST_HELD_ROWS)
            self._hosts[rank] = (host, span)
            for device in file.devices:
                its = processes[processes["device"] == device.number]
                view = GpuView(rank, file.header.placement.node, device, span, its, partial(of_device, device.number))
                by_uuid.setdefault(device.uuid, []).append(view)
        #: By UUID.
        self.views = {uuid: sorted(its, key=lambda view: not view.device.own) for uuid, its in by_uuid.items()}

    def gpu(self, uuid: str) -> Gpu:
        gpu = Gpu(self.views[uuid], [], set())
        stored = {name: metric for name, metric in GPU_METRICS.items() if name in self._gpu_metrics}
        for view in gpu.views:
            rows = view.rows()
            samples = Samples.clean(rows, stored, view.span, view.device)
            gpu.false_zeros_s = max(gpu.false_zeros_s, drop_false_zeros(samples, view.device))
            for name in DERIVED_METRICS.keys() & self._gpu_metrics:
                samples.columns[name] = derive(name, samples.columns, view.device)
            if "energy_j" in samples.columns:
                samples.after_suspension = _after_suspension(samples, partial(self.host, view.rank))
            gpu.samples.append(samples)
            codes = rows["source"].tobytes()
            gpu.sources |= {name for name, code in SOURCE_CODES.items() if code in codes}
        return gpu

    def host(self, rank: int) -> Samples:
        metrics = {name: metric for name, metric in HOST_METRICS.items() if self._only is None or name in self._only}
        read, span = self._hosts[rank]
        return Samples.clean(read(), metrics, span)


def _readers(file: RunFile, large: bool) -> tuple[Callable[[int], Rows], Callable[[], Rows], Rows]:
    """Of a GPU's rows and of the host's; and the processes."""
    if large and isinstance(file.tables, TablesOnDisk):
        return file.tables.of_device, lambda: file.read("host")[0], file.read("processes")[0]
    gpu, host, processes = file.read("gpu", "host", "processes")
    return partial(_rows_of_device, gpu, *_order_by_device(gpu)), lambda: host, processes


def _order_by_device(rows: Rows) -> tuple[Rows, Rows]:
    """The rows' positions in the order of their devices, and those devices. A log can have thousands."""
    devices = np.ascontiguousarray(rows["device"])
    if (devices[1:] >= devices[:-1]).all():
        return np.arange(len(devices)), devices
    order = np.argsort(devices, kind="stable")
    return order, devices[order]


def _rows_of_device(rows: Rows, order: Rows, devices: Rows, number: int) -> Rows:
    key = devices.dtype.type(number)
    its = order[devices.searchsorted(key) : devices.searchsorted(key, "right")]
    if len(its) and its[-1] - its[0] == len(its) - 1:
        return rows[its[0] : its[-1] + 1]
    return rows.take(its)


def power_ceiling(device: Device) -> float:
    return ceiling_of(GPU_METRICS["power_w"], device)


def _with_inputs(names: Collection[str]) -> set[str]:
    """With the metrics that they are derived from, and those that show whether a counter's zero is false."""
    wanted = set(names)
    for name in DERIVED_METRICS.keys() & names:
        wanted.update(DERIVED_METRICS[name].inputs)
    if not wanted.isdisjoint(SATURATION_METRICS):
        wanted.update(_WITNESSES)
    return wanted


def _after_suspension(gpu: Samples, read_host: Callable[[], Samples]) -> list[int]:
    """Suspending a job stops its whole sampler. A driver that stalls leaves the host's samples without a gap."""
    unrecorded_s = np.diff(gpu.time) - gpu.interval[1:]
    before_gaps = np.flatnonzero(unrecorded_s > _LEAST_GAP_S)
    if not len(before_gaps):
        return []
    host = read_host().coverage
    if not len(host.end):
        return []
    starts, ends = gpu.time[before_gaps], gpu.time[before_gaps + 1]
    host_unrecorded_s = ends - starts - host.between(starts, ends)[0]
    host_goes_on = host.end[-1] > (starts + ends) / 2
    suspended = host_goes_on & (host_unrecorded_s > unrecorded_s[before_gaps] / 2)
    return [int(row) + 1 for row in before_gaps[suspended]]
