"""Reading run files. Whatever is wrong with one comes out as UnreadableFile."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from gssr.errors import UnreadableFile
from gssr.store.hdf5 import open_for_reading
from gssr.store.header import Header, from_attributes
from gssr.store.recording import GROWING_S, Device, Event, Rows, RunFile
from gssr.store.schema import FORMAT_NAME, FORMAT_VERSION, TABLES, blank

T = TypeVar("T")

#: Ten years. A later time is damage.
_MAX_TIME_S = 3.2e8
#: A failed write can leave this much declared and not stored.
_UNSTORED_BYTES = 16 << 20
_MAX_COMPRESSION_RATIO = 100
_TAIL_ROWS = 64
#: HDF5 would give two threads that open a growing file one view of it, and a stale one.
_ONE_READER = threading.Lock()


def read_run_file(path: Path) -> RunFile:
    return with_file(path, lambda file: _outline(path, file))


def _tables(path: Path, names: Sequence[str]) -> list[Rows]:
    return with_file(path, lambda file: [_rows(file, name) for name in names])


def with_file(path: Path, read: Callable[[Any], T]) -> T:
    """`read` may be called again, if it fails on a growing file."""
    retries = 2
    while True:
        try:
            _check_plain_file(path)
            with _ONE_READER, open_for_reading(path) as file:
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
    return abs(time.time() - path.stat().st_mtime) < GROWING_S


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
    devices = {int(row["device"]): device_of(row) for row in _rows(file, "devices")}
    text = _all_text(file)
    events = [event_of(row, devices, text) for row in tails[-1]]
    last_time = max((float(rows["time"].max()) for rows in tails if len(rows)), default=0.0)
    tables, texts = partial(_tables, path), partial(with_file, path, _all_text)
    return RunFile(path, header, list(devices.values()), events, last_time, tables, _recently_written(path), text=texts)


def _all_text(file: Any) -> bytes:
    return bytes(dataset_of(file, "text")[:].astype("u1"))


def dataset_of(file: Any, name: str) -> Any:
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"it has no {name} table")
    dataset = file[name]
    if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 1 or dataset.external or dataset.is_virtual:
        raise ValueError(f"its {name} table is no table")
    room = os.path.getsize(file.filename) * (_MAX_COMPRESSION_RATIO if dataset.compression else 1)
    rows = max(dataset.shape[0], *(dataset.chunks or (0,)))
    if rows * dataset.id.get_type().get_size() > room + _UNSTORED_BYTES:
        raise ValueError(f"its {name} table declares {rows:,} rows, more than the file can hold")
    return dataset


def _rows(file: Any, name: str, tail: bool = False) -> Rows:
    dataset = dataset_of(file, name)
    stored = dataset[max(0, dataset.shape[0] - _TAIL_ROWS) :] if tail else dataset[:]
    rows = whole_rows(stored, name)
    return _rows(file, name) if tail and len(stored) and not len(rows) else rows


def is_whole(stored: Rows) -> Rows:
    with np.errstate(invalid="ignore"):
        return np.asarray((stored["whole"] == 1) & (stored["time"] > 0) & (stored["time"] < _MAX_TIME_S))


def whole_rows(stored: Rows, name: str) -> Rows:
    """Those of a table's stored rows that were fully written, with the columns that this version knows."""
    if not (whole := is_whole(stored)).all():
        stored = stored[whole]
    wanted = np.dtype([(column.name, column.dtype) for column in TABLES[name]])
    if stored.dtype == wanted:
        return np.asarray(stored)
    rows = np.empty(len(stored), wanted)
    for column in TABLES[name]:
        rows[column.name] = stored[column.name] if column.name in (stored.dtype.names or ()) else blank(column.dtype)
    return rows


def _text(value: bytes | bytearray) -> str:
    return value.decode(errors="replace").replace("\0", "")


def _limit(value: float) -> float:
    return float(value) if 0 < value < math.inf else math.nan


def device_of(row: Any) -> Device:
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


def event_of(row: Any, devices: dict[int, Device], text: bytes | bytearray) -> Event:
    start, length = int(row["text_start"]), int(row["text_length"])
    return Event(
        time=float(row["time"]),
        kind=_text(row["kind"]),
        subject=_text(row["subject"]),
        device=devices.get(int(row["device"])),
        code=int(row["code"]),
        text=_text(text[start : start + length]) if start >= 0 else "",
    )
