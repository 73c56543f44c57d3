"""Reducing the files of one node to totals and time bins. Only one node's samples are in memory at a time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gssr.analysis.energy import gpu_energy
from gssr.analysis.result import GpuSummary, Series, series_of
from gssr.analysis.runs import RunFiles
from gssr.analysis.samples import Samples, merge, overlay
from gssr.analysis.tracks import Floats
from gssr.errors import UnreadableFile
from gssr.metrics import GPU_METRICS, HOST_METRICS, SATURATION_METRICS, THROTTLE_BITS
from gssr.store.recording import Device, Rows, RunFile
from gssr.store.schema import SOURCES

_AVERAGED = [name for name, metric in GPU_METRICS.items() if metric.kind in ("point", "mean")]
#: Power peaks above its limit for moments, but never by this much.
_POWER_LIMIT_FACTOR = 3.0
#: Every rank may keep a small context on GPU 0, so its user is the one that holds clearly the most.
_CLEAR_LEAD = 2.0


@dataclass
class GroupSummary:
    gpus: list[GpuSummary]
    rank_series: dict[int, dict[str, Series]]
    node_series: dict[str, dict[str, Series]]
    errors: list[UnreadableFile]


@dataclass
class _Recording:
    """One file's view of one GPU."""

    rank: int
    node: str
    device: Device
    samples: Samples
    sources: set[str]
    #: The most memory that the rank's own processes held on it; None if none was seen there.
    held_bytes: float | None


def summarise_group(files: list[RunFile], run: RunFiles, edges: Floats, all_found: bool) -> GroupSummary:
    """`all_found` tells that no rank of these nodes is missing."""
    summary = GroupSummary([], {}, {}, [])
    by_gpu: dict[str, list[_Recording]] = {}
    by_node: dict[str, list[Samples]] = {}
    for file in files:
        try:
            gpu_rows, host_rows, process_rows = file.read("gpu", "host", "processes")
        except UnreadableFile as error:
            summary.errors.append(error)
            continue
        rank, node = run.rank_of[file], file.header.placement.node
        span = (file.start - run.start, file.end - run.start)
        for device in file.devices:
            rows = gpu_rows[gpu_rows["device"] == device.number]
            samples = _gpu_samples(rows, device, span)
            sources = {SOURCES[code - 1] for code in np.unique(rows["source"]) if 1 <= code <= len(SOURCES)}
            recording = _Recording(rank, node, device, samples, sources, _held_bytes(process_rows, device))
            by_gpu.setdefault(device.uuid, []).append(recording)
        host = Samples.clean(host_rows, HOST_METRICS, span, {})
        own = [name for name, metric in HOST_METRICS.items() if not metric.node_wide]
        summary.rank_series[rank] = series_of(merge([host], own), edges)
        by_node.setdefault(node, []).append(host)
    for node, hosts in by_node.items():
        shared = [name for name, metric in HOST_METRICS.items() if metric.node_wide]
        summary.node_series[node] = series_of(merge(hosts, shared), edges)
    summaries = (_summarise_gpu(recordings, edges, all_found) for recordings in by_gpu.values())
    summary.gpus = [gpu for gpu in summaries if gpu.samples]
    return summary


def _power_ceiling(device: Device) -> float:
    return float(np.fmin(_POWER_LIMIT_FACTOR * device.power_limit_w, GPU_METRICS["power_w"].ceiling))


def _gpu_samples(rows: Rows, device: Device, span: tuple[float, float]) -> Samples:
    ceilings = {"power_w": _power_ceiling(device), "mem_used_bytes": device.mem_total_bytes}
    samples = Samples.clean(rows, GPU_METRICS, span, ceilings)
    mask = samples.columns["throttle_mask"]
    reasons = np.nan_to_num(mask).astype(np.int64)
    for cause, bits in THROTTLE_BITS.items():
        samples.columns[cause] = np.where(np.isnan(mask), np.nan, reasons & bits > 0)
    return samples


def _held_bytes(rows: Rows, device: Device) -> float | None:
    ours = rows[(rows["device"] == device.number) & (rows["in_tree"] == 1)]
    return float(np.nan_to_num(ours["mem_used_bytes"]).max()) if len(ours) else None


def _summarise_gpu(recordings: list[_Recording], edges: Floats, all_found: bool) -> GpuSummary:
    recordings = sorted(recordings, key=lambda recording: not recording.device.own)
    first, samples = recordings[0], [recording.samples for recording in recordings]
    covered = overlay([each.coverage() for each in samples])
    return GpuSummary(
        device=first.device,
        host=first.node,
        rank=_user(recordings, all_found),
        recorded_by=sorted(recording.rank for recording in recordings),
        sources={source for recording in recordings for source in recording.sources},
        samples=len(covered.end),
        recorded_s=covered.seconds,
        series=series_of(merge(samples, [*_AVERAGED, *THROTTLE_BITS], SATURATION_METRICS), edges),
        energy=gpu_energy(samples, _power_ceiling(first.device)),
        impossible=sum((each.impossible for each in samples), Counter()),
    )


def _user(recordings: list[_Recording], all_found: bool) -> int | None:
    """The rank whose processes were on the GPU, or the only one that could see it. Local ranks prove nothing."""
    holders = sorted(((r.held_bytes, r.rank) for r in recordings if r.held_bytes is not None), reverse=True)
    if holders:
        return holders[0][1] if len(holders) == 1 or holders[0][0] > _CLEAR_LEAD * holders[1][0] else None
    return recordings[0].rank if len(recordings) == 1 and all_found else None
