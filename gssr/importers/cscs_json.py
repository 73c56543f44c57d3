"""The JSON files of CSCS's gssr 0.3 and 0.4, one per rank."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from gssr.errors import UnreadableFile
from gssr.metrics import SATURATION_METRICS
from gssr.store.header import MAX_COUNT, Header, Placement
from gssr.store.recording import NO_UUID, Columns, Device, Event, HeldTables, Origin, RunFile
from gssr.store.schema import Kind

FORMAT = "cscs-json"
FILE_NAME = re.compile(r".*_proc_[0-9]+\.json")

_MIB = 2.0**20
#: Their name, ours, and the factor between their unit and ours.
METRICS = {
    "gpu_utilization": ("gpu_util", 0.01),
    "fb_used": ("mem_used_bytes", _MIB),
    **{name: (name, 1.0) for name in SATURATION_METRICS},
    **{f"{link}_{way}_bytes": (f"{link}_{way}_bytes_s", 1.0) for link in ("pcie", "nvlink") for way in ("tx", "rx")},
}
#: Their loop reads and then pauses, so samples lie a little further apart than asked: by this much at most.
_SPACING_FACTOR, _READ_S = 1.25, 0.02


def recognises(path: Path, head: bytes) -> bool:
    starts_like_one = re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"(metadata|data)"\s*:\s*\{', head)
    return bool(starts_like_one or (head and FILE_NAME.fullmatch(path.name)))


def read(path: Path) -> list[RunFile]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise UnreadableFile(path, "the JSON is broken, as when a rank is killed while it writes") from None
    try:
        return [_recording(path, document["metadata"], document["data"])]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:120]
        raise UnreadableFile(path, f"JSON, but not as CSCS's gssr writes it ({detail})") from None


def _recording(path: Path, metadata: dict[str, Any], data: dict[str, Any]) -> RunFile:
    header = _header(metadata)
    elapsed = float(metadata["elapsed"])
    if not 0 < elapsed < 3.2e8:
        raise ValueError("its elapsed time is impossible")
    length = max((len(values) for metrics in data.values() for values in metrics.values()), default=0)
    spacing, notes = elapsed / max(length, 1), []
    if length and spacing > _SPACING_FACTOR * header.period_s + _READ_S and (length + 2) * header.period_s < elapsed:
        # After a blank reading their writer shortens every list by its oldest entries.
        spacing = header.period_s
        notes.append("Some ranks' samples cover only part of their time; they are taken to be the last part.")
    times = elapsed - spacing * np.arange(length)[::-1]
    devices, parts = [], []
    for number, (index, metrics) in enumerate(data.items()):
        if not 0 <= int(index) < 2**15:
            raise ValueError("a GPU index is impossible")
        size = float(np.nan_to_num(_numbers(metrics.get("fb_total", []), length)).max(initial=0)) * _MIB
        uuid = f"{NO_UUID}{header.placement.node}/{int(index)}"
        devices.append(Device(number, uuid, int(index), mem_total_bytes=size if size > 0 else math.nan))
        parts.append({"time": times, "interval_s": spacing, "device": number, **_columns(metrics, length)})
    events = [Event(elapsed, Kind.CLOSED)]
    origin = Origin(FORMAT, tuple(notes))
    return RunFile(path, header, devices, events, elapsed, HeldTables({"gpu": parts}), origin=origin)


def _header(metadata: dict[str, Any]) -> Header:
    job, step, rank = _text(metadata["job_id"]), _text(metadata["step_id"]), int(metadata["proc_id"])
    start, period_s = float(metadata["start_time"]), float(metadata["sampling_time"]) / 1000
    if not (0 <= rank <= MAX_COUNT and 0 <= start < 1e11 and 0 < period_s < math.inf):
        raise ValueError("its rank, start time or sampling time is impossible")
    label = _text(metadata.get("label", "")).removesuffix(f"_job_{job}_step_{step}")
    place = Placement(node=_text(metadata["hostname"]), launcher="slurm", job=job, step=step, launch=step, rank=rank)
    command = _text(metadata.get("cmd", "")).split()
    return Header(place, start, period_s, command, label="" if label == "unlabeled" else label)


def _text(value: object) -> str:
    return str(value).encode("utf-8", "backslashreplace").decode()


def _columns(metrics: dict[str, Any], length: int) -> Columns:
    known = ((*METRICS[name], values) for name, values in metrics.items() if name in METRICS)
    with np.errstate(over="ignore"):
        return {name: _numbers(values, length) * factor for name, factor, values in known}


def _numbers(values: list[Any], length: int) -> "np.ndarray[Any, Any]":
    """Lists end together, so a shorter one lacks its beginning."""
    numbers = np.full(length, np.nan)
    numbers[length - len(values) :] = np.array(values, float)
    return numbers
