"""Reading the files of one node. Only one node's samples are in memory at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gssr.analysis.runs import RunFiles
from gssr.analysis.samples import Samples, merge, overlay
from gssr.analysis.tracks import Track
from gssr.errors import UnreadableFile
from gssr.metrics import GPU_METRICS, HOST_METRICS, SATURATION_METRICS, THROTTLE_BITS
from gssr.store.recording import Device, Rows, RunFile
from gssr.store.schema import SOURCES

#: Tensor activity × SM clock ÷ top clock, sample by sample.
MFU = "mfu"
#: Power peaks above its limit for moments, but never by this much.
_POWER_LIMIT_FACTOR = 3.0


class DamagedSamples(Exception):
    """Some files opened and then failed, so the run has to be put together again without them."""

    def __init__(self, errors: list[UnreadableFile]) -> None:
        self.errors = errors


@dataclass
class View:
    """One file's recording of one GPU."""

    rank: int
    node: str
    device: Device
    samples: Samples
    sources: set[str]
    processes: Rows


@dataclass
class Gpu:
    #: The rank that records it at the full rate comes first.
    views: list[View]

    @property
    def device(self) -> Device:
        return self.views[0].device

    @property
    def samples(self) -> list[Samples]:
        return [view.samples for view in self.views]

    def coverage(self) -> Track:
        return overlay([samples.coverage() for samples in self.samples])

    def tracks(self, names: Sequence[str]) -> Iterator[tuple[list[str], Track]]:
        return merge(self.samples, names, SATURATION_METRICS)


@dataclass
class Gathered:
    gpus: list[Gpu] = field(default_factory=list)
    #: By rank.
    hosts: dict[int, Samples] = field(default_factory=dict)


def gather(files: list[RunFile], run: RunFiles, only: Collection[str] | None = None) -> Gathered:
    """With `only`, other metrics are left out. Raises DamagedSamples."""
    gathered, errors = Gathered(), []
    by_uuid: dict[str, list[View]] = {}
    host_metrics = {name: metric for name, metric in HOST_METRICS.items() if only is None or name in only}
    for file in files:
        try:
            gpu_rows, host_rows, process_rows = file.read("gpu", "host", "processes")
        except UnreadableFile as error:
            errors.append(error)
            continue
        rank, span = run.rank_of[file], (file.start - run.start, file.end - run.start)
        gathered.hosts[rank] = Samples.clean(host_rows, host_metrics, span, {})
        for device in file.devices:
            rows = gpu_rows[gpu_rows["device"] == device.number]
            sources = {SOURCES[code - 1] for code in np.unique(rows["source"]) if 1 <= code <= len(SOURCES)}
            processes = process_rows[process_rows["device"] == device.number]
            view = View(rank, file.header.placement.node, device, _clean(rows, device, span, only), sources, processes)
            by_uuid.setdefault(device.uuid, []).append(view)
    if errors:
        raise DamagedSamples(errors)
    gathered.gpus = [Gpu(sorted(views, key=lambda view: not view.device.own)) for views in by_uuid.values()]
    return gathered


def power_ceiling(device: Device) -> float:
    return float(np.fmin(_POWER_LIMIT_FACTOR * device.power_limit_w, GPU_METRICS["power_w"].ceiling))


def _clean(rows: Rows, device: Device, span: tuple[float, float], only: Collection[str] | None) -> Samples:
    ceilings = {"power_w": power_ceiling(device), "mem_used_bytes": device.mem_total_bytes}
    metrics = {name: metric for name, metric in GPU_METRICS.items() if only is None or name in only}
    samples = Samples.clean(rows, metrics, span, ceilings)
    if only is None:
        columns = samples.columns
        reasons = np.nan_to_num(mask := columns["throttle_mask"]).astype(np.int64)
        for cause, bits in THROTTLE_BITS.items():
            columns[cause] = np.where(np.isnan(mask), np.nan, reasons & bits > 0)
        columns[MFU] = columns["tensor_active"] * np.minimum(columns["sm_clock_mhz"] / device.max_sm_clock_mhz, 1.0)
    return samples
