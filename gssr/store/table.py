"""One table of an open run file. h5py's own objects would cost more than the reading, as they rebuild its type."""

import os
from functools import cache
from typing import Any

import numpy as np
from h5py import h5d, h5l, h5o, h5s, h5t

from gssr.store.chunks import Chunks
from gssr.store.runfile import Rows
from gssr.store.schema import TABLES

#: A failed write can leave this much declared and not stored.
_UNSTORED_BYTES = 16 << 20
_MAX_COMPRESSION_RATIO = 100

#: New times for rows whose stored time is damaged, by the row's position.
Repairs = dict[int, float]
#: Readers drop a row with this time.
DROPPED = 0.0


@cache
def dtype_of(name: str) -> "np.dtype[Any]":
    """As this version writes it."""
    return np.dtype([(column.name, column.dtype) for column in TABLES[name]]) if name in TABLES else np.dtype("u1")


@cache
def _usual_type(name: str) -> Any:
    return h5t.py_create(dtype_of(name))


class Table:
    """Slices give the rows as they are stored, but for `repairs`. Raises ValueError if it is no plain table."""

    def __init__(self, file: Any, name: str, repairs: Repairs | None = None) -> None:
        self.repairs = repairs or {}
        links, key = file.id.links, name.encode()
        if not (links.exists(key) and links.get_info(key).type == h5l.TYPE_HARD):
            raise ValueError(f"it has no {name} table")
        self._id = h5o.open(file.id, key)
        layout = self._id.get_create_plist() if isinstance(self._id, h5d.DatasetID) else None
        self._space = self._id.get_space() if layout else None
        self.shape: Any = self._space.shape or () if self._space else ()
        if not layout or len(self.shape) != 1 or layout.get_external_count() or layout.get_layout() == h5d.VIRTUAL:
            raise ValueError(f"its {name} table has the wrong type")
        declared = max(self.shape)
        is_usual = not declared or self._id.get_type() == _usual_type(name)
        self._type = _usual_type(name) if is_usual else None
        self._dtype = dtype_of(name) if is_usual else self._id.dtype
        self._chunk_rows = layout.get_chunk()[0] if layout.get_layout() == h5d.CHUNKED else 0
        self._is_packed = layout.get_nfilters() > 0
        rows = max(declared, self._chunk_rows)
        size = rows * self._dtype.itemsize
        if size > _UNSTORED_BYTES:
            room = os.path.getsize(file.filename) * (_MAX_COMPRESSION_RATIO if self._is_packed else 1)
            if size > room + _UNSTORED_BYTES:
                raise ValueError(f"its {name} table declares {rows:,} rows, more than the file can hold")

    def chunks(self) -> Chunks | None:
        """None unless the stored bytes are the rows themselves."""
        if not self.shape[0]:
            return Chunks(0, 0, [])
        if self._type is None or self._is_packed or self.repairs or not self._chunk_rows:
            return None
        return Chunks.of(self._id, self.shape[0], self._chunk_rows, self._dtype.itemsize)

    def __getitem__(self, part: slice) -> Rows:
        start, stop, _ = part.indices(self.shape[0])
        rows = np.zeros(max(0, stop - start), self._dtype)
        if len(rows) and self._space:
            self._space.select_hyperslab((start,), rows.shape)
            self._id.read(h5s.create_simple(rows.shape), self._space, rows, self._type)
        for position, time in self.repairs.items():
            if start <= position < stop:
                rows["time"][position - start] = time
        return rows
