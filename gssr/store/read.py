"""Reading run files. Whatever is wrong with one comes out as UnreadableFile."""

import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from gssr.errors import UnreadableFile
from gssr.store.hdf5 import open_for_reading
from gssr.store.header import Header, from_attributes
from gssr.store.schema import FORMAT_NAME, FORMAT_VERSION, SOURCES, TABLES, Kind, blank

Rows = np.ndarray[Any, np.dtype[Any]]
T = TypeVar("T")

#: Ten years. A later time is damage.
_MAX_TIME_S = 3.2e8
#: A failed write can leave this much declared and not stored.
_UNSTORED_BYTES = 16 << 20
_MAX_COMPRESSION_RATIO = 100
_TAIL_ROWS = 64
#: A file written to this recently may belong to a running job.
_GROWING_S = 15.0


@dataclass(frozen=True)
class Device:
    """One GPU or MIG instance. Limits that are not known are NaN."""

    number: int
    uuid: str
    index: int
    name: str
    own: bool
    mem_total_bytes: float
    power_limit_w: float
    max_sm_clock_mhz: float
    mig_parent: str
    mig_instance: int
    mig_share: float


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    subject: str
    device: Device | None
    code: int
    text: str


@dataclass(frozen=True, eq=False)
class RunFile:
    """All of a run file but its samples."""

    path: Path
    header: Header
    devices: list[Device]
    events: list[Event]
    #: The time of the last row.
    last_time: float
    recently_written: bool

    def first(self, kind: Kind) -> Event | None:
        return next((event for event in self.events if event.kind == kind), None)

    @property
    def closed(self) -> bool:
        return self.first(Kind.CLOSED) is not None

    @property
    def start(self) -> float:
        return self.header.start_unix_s

    @property
    def end(self) -> float:
        """When the recording ended, in Unix seconds."""
        ending = self.first(Kind.MAX_RUNTIME) or self.first(Kind.EXIT)
        return self.start + (ending.time if ending else self.last_time)

    def may_be_growing(self, run_end: float) -> bool:
        return not self.closed and self.recently_written and run_end - self.end < _GROWING_S

    def read(self, *tables: str) -> list[Rows]:
        """Whole tables, with every column that this version knows."""
        return _with_file(self.path, lambda file: [_rows(file, table) for table in tables])


def source_names(codes: Iterable[int]) -> set[str]:
    return {SOURCES[code - 1] for code in codes if 1 <= code <= len(SOURCES)}


def read_run_file(path: Path) -> RunFile:
    return _with_file(path, lambda file: _outline(path, file))


def _with_file(path: Path, read: Callable[[Any], T]) -> T:
    retries = 2
    while True:
        try:
            _check_plain_file(path)
            with open_for_reading(path) as file:
                return read(file)
        except (OSError, RuntimeError, ValueError, TypeError, KeyError, OverflowError) as error:
            # NFS does not keep the order of SWMR's writes, so a growing file can look damaged for a moment.
            if not (retries and "checksum" in str(error) and _recently_written(path)):
                raise UnreadableFile(path, _explain(error)) from error
            retries -= 1
            time.sleep(0.1)


def _check_plain_file(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise UnreadableFile(path, "not a plain file")
    if size == 0:
        raise UnreadableFile(path, "the file is empty")


def _recently_written(path: Path) -> bool:
    return abs(time.time() - path.stat().st_mtime) < _GROWING_S


def _explain(error: Exception) -> str:
    if "signature not found" in str(error):
        return "not an HDF5 file"
    if "truncated file" in str(error):
        return "the file is cut short; copy it again from where it was recorded"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"the file is damaged ({str(error).strip().splitlines()[0][:120] if str(error) else 'no detail'})"


def _outline(path: Path, file: Any) -> RunFile:
    name = file.attrs.get("format")
    if not (isinstance(name, str) and name == FORMAT_NAME):
        raise UnreadableFile(path, "an HDF5 file, but not a gssr recording")
    if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
        raise UnreadableFile(
            path, f"format version {version} is newer than this gssr reads ({FORMAT_VERSION}); upgrade gssr"
        )
    header = from_attributes({key: file.attrs[key] for key in Header.__annotations__ if key in file.attrs})
    # In a growing file, what is pointed at must be read after what points at it.
    tails = [_rows(file, "gpu", tail=True), _rows(file, "host", tail=True), _rows(file, "events")]
    devices = {int(row["device"]): _device(row) for row in _rows(file, "devices")}
    text = bytes(_dataset(file, "text")[:].astype("u1"))
    events = [_event(row, devices, text) for row in tails[-1]]
    last_time = max((float(rows["time"].max()) for rows in tails if len(rows)), default=0.0)
    return RunFile(path, header, list(devices.values()), events, last_time, _recently_written(path))


def _dataset(file: Any, name: str) -> Any:
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"it has no {name} table")
    dataset = file[name]
    if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 1 or dataset.external or dataset.is_virtual:
        raise ValueError(f"its {name} table is no table")
    room = os.path.getsize(file.filename) * (_MAX_COMPRESSION_RATIO if dataset.compression else 1)
    rows = max(dataset.shape[0], *(dataset.chunks or (0,)))
    if rows * dataset.dtype.itemsize > room + _UNSTORED_BYTES:
        raise ValueError(f"its {name} table declares {rows:,} rows, more than the file can hold")
    return dataset


def _rows(file: Any, name: str, tail: bool = False) -> Rows:
    dataset = _dataset(file, name)
    stored = dataset[max(0, dataset.shape[0] - _TAIL_ROWS) :] if tail else dataset[:]
    with np.errstate(invalid="ignore"):
        whole = (stored["whole"] == 1) & (stored["time"] > 0) & (stored["time"] < _MAX_TIME_S)
    if tail and len(stored) and not whole.any():
        return _rows(file, name)
    if not whole.all():
        stored = stored[whole]
    wanted = np.dtype([(column.name, column.dtype) for column in TABLES[name]])
    if stored.dtype == wanted:
        return np.asarray(stored)
    rows = np.empty(len(stored), wanted)
    for column in TABLES[name]:
        rows[column.name] = stored[column.name] if column.name in stored.dtype.names else blank(column.dtype)
    return rows


def _text(value: bytes) -> str:
    return value.decode(errors="replace").replace("\0", "")


def _limit(value: float) -> float:
    return float(value) if 0 < value < math.inf else math.nan


def _device(row: Any) -> Device:
    return Device(
        number=int(row["device"]),
        uuid=_text(row["uuid"]),
        index=int(row["index"]),
        name=_text(row["name"]),
        own=bool(row["own"] == 1),
        mem_total_bytes=_limit(row["mem_total_bytes"]),
        power_limit_w=_limit(row["power_limit_w"]),
        max_sm_clock_mhz=_limit(row["max_sm_clock_mhz"]),
        mig_parent=_text(row["mig_parent"]),
        mig_instance=int(row["mig_instance"]),
        mig_share=_limit(row["mig_share"]),
    )


def _event(row: Any, devices: dict[int, Device], text: bytes) -> Event:
    start, length = int(row["text_start"]), int(row["text_length"])
    return Event(
        time=float(row["time"]),
        kind=_text(row["kind"]),
        subject=_text(row["subject"]),
        device=devices.get(int(row["device"])),
        code=int(row["code"]),
        text=_text(text[start : start + length]) if start >= 0 else "",
    )
