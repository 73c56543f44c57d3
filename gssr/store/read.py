"""Reading run files. Whatever is wrong with one comes out as UnreadableFile."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gssr.errors import UnreadableFile
from gssr.formatting import count
from gssr.note import Note
from gssr.store.chunks import version_of
from gssr.store.damage import MAX_TIME_S, SAMPLE_TABLES, find_repairs
from gssr.store.hdf5 import open_for_reading, text_attribute
from gssr.store.header import Header, from_attributes
from gssr.store.runfile import GROWING_S, Device, Event, Origin, Rows, RunFile, TablesOnDisk
from gssr.store.schema import FORMAT_NAME, FORMAT_VERSION, TABLES, WITH_THE_JOB, Kind, blank
from gssr.store.table import Repairs, Table, dtype_of

T = TypeVar("T")

_SLICE_ROWS = 65536
#: `events` comes first, so that a file that it calls closed has all its rows.
_POINTING = ("events", "gpu", "host", "processes", "values", "spans")
_READ_AGAIN = (*SAMPLE_TABLES, "text")
#: HDF5 would give two threads that open a growing file one view of it, and a stale one.
_ONE_READER = threading.Lock()


def read_run_file(path: Path, place: Path | None = None) -> RunFile:
    """`place` is its absolute path, for a process with another current folder."""
    return with_file(place or path, lambda file: _outline(path, place or path.absolute(), file))


class _Tables(TablesOnDisk):
    def __init__(self, path: Path, place: Path, file: Any, tables: dict[str, Table], final: bool) -> None:
        self._path, self._place = path, place
        self.sizes = {name: table.shape[0] for name, table in tables.items()}
        self.repairs = {name: table.repairs for name, table in tables.items() if table.repairs}
        self._version = version_of(file.id.get_vfd_handle())
        # Versions of HDF5 differ in whether an address counts the user block.
        is_mapped = final and not file.userblock_size
        self._chunks = {name: chunks for name in _READ_AGAIN if is_mapped and (chunks := tables[name].chunks())}

    def __call__(self, names: Sequence[str]) -> list[Rows]:
        return [whole_rows(stored, name) for stored, name in zip(self._stored(names), names, strict=True)]

    def of_device(self, number: int) -> Rows:
        def read(file: Any) -> Rows:
            table = Table(file, "gpu", self.repairs.get("gpu"))
            slices = (table[start : start + _SLICE_ROWS] for start in range(0, table.shape[0] + 1, _SLICE_ROWS))
            whole = (whole_rows(stored, "gpu") for stored in slices)
            return np.concatenate([rows.compress(rows["device"] == number) for rows in whole])

        return self._read(read)

    def text(self) -> bytes:
        return bytes(self._stored(["text"])[0].astype("u1"))

    def _stored(self, names: Sequence[str]) -> list[Rows]:
        if self._chunks.keys() >= set(names):
            if not any(self._chunks[name].rows for name in names):
                return [np.empty(0, dtype_of(name)) for name in names]
            # HDF5 meets any fault again below, where it is explained.
            with contextlib.suppress(OSError, OverflowError):
                if version_of(self._place) == self._version:
                    with self._place.open("rb", buffering=0) as file:
                        return [self._chunks[name].read(file.fileno(), dtype_of(name)) for name in names]
        return self._read(lambda file: [Table(file, name, self.repairs.get(name))[:] for name in names])

    def _read(self, read: Callable[[Any], T]) -> T:
        try:
            return with_file(self._place, read)
        except UnreadableFile as error:
            raise UnreadableFile(self._path, error.reason) from error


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


def _outline(path: Path, place: Path, file: Any) -> RunFile:
    name = file.attrs.get("format")
    if not (isinstance(name, str) and name == FORMAT_NAME):
        raise UnreadableFile(path, "an HDF5 file, but not a gssr recording")
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise UnreadableFile(
            path, f"format version {version} is newer than this gssr reads ({FORMAT_VERSION}); upgrade gssr"
        )
    header = from_attributes(_attributes(file))
    # Opening a table fixes its length. In a growing file, what is pointed at must be opened after what points at it.
    tables = {name: Table(file, name) for name in (*_POINTING, "devices", "text")}
    repairs, last_sample = find_repairs(tables, header.period_s)
    for name, its_repairs in repairs.items():
        tables[name].repairs = its_repairs
    devices = {int(row["device"]): device_of(row) for row in _rows(tables["devices"], "devices")}
    told = _rows(tables["events"], "events")
    text = bytes(tables["text"][:].astype("u1"))
    events = [event_of(row, devices, text) for row in told]
    last_time = float(told["time"].max(initial=last_sample))
    on_disk = _Tables(path, place, file, tables, any(event.kind == Kind.CLOSED for event in events))
    recent, origin = _recently_written(place), Origin(notes=_damage_notes(path, repairs), **_open_ends(events))
    return RunFile(path, header, list(devices.values()), events, last_time, on_disk, recent, origin, text=on_disk.text)


def _open_ends(events: list[Event]) -> dict[str, Any]:
    """Of a recording by `gssr attach`. One that began with its job and has no end was killed with it, or goes on."""
    with_the_job = {event.kind: event.subject == WITH_THE_JOB for event in events}
    began = with_the_job.get(Kind.ATTACHED.value, True)
    return {"cut_before": not began, "cut_after": not with_the_job.get(Kind.DETACHED.value, began)}


def _damage_notes(path: Path, repairs: dict[str, Repairs]) -> tuple[Note, ...]:
    notes = []
    dropped = sum(len(repairs.get(name, ())) for name in SAMPLE_TABLES)
    if dropped:
        notes.append(f"Dropped {count(dropped, 'sample')} with a damaged time from {path.name}.")
    if repairs["events"]:
        notes.append(f"Estimated the time of {count(len(repairs['events']), 'damaged event')} in {path.name}.")
    return tuple(Note("damaged_times", text) for text in notes)


def _attributes(file: Any) -> dict[str, Any]:
    found = {}
    for key, kind in Header.__annotations__.items():
        with contextlib.suppress(KeyError):
            found[key] = file.attrs[key] if kind is float else text_attribute(file, key)
    return found


def _rows(table: Table, name: str) -> Rows:
    return whole_rows(table[:], name)


def is_whole(stored: Rows) -> Rows:
    time = stored["time"].copy()
    with np.errstate(invalid="ignore"):
        return np.asarray((stored["whole"] == 1) & (time > 0) & (time < MAX_TIME_S))


def whole_rows(stored: Rows, name: str) -> Rows:
    """Those of a table's stored rows that were fully written, with the columns that this version knows."""
    wanted = dtype_of(name)
    if len(stored) and not (whole := is_whole(stored)).all():
        stored = stored[whole]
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
        mig_compute_instance=int(row["mig_compute_instance"]),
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
