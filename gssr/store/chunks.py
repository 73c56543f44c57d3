"""Reading a closed run file again, from the addresses that HDF5 gave for its chunks.

The analysis reads each file three times, and HDF5 takes longer to find the bytes anew than it takes to read them.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gssr.store.runfile import Rows


class Chunks(NamedTuple):
    """Of a table that is stored as it lies in memory."""

    rows: int
    chunk_rows: int
    addresses: list[int]

    @classmethod
    def of(cls, dataset: Any, rows: int, chunk_rows: int, row_bytes: int) -> "Chunks | None":
        """None if a chunk is missing, or if this HDF5 is too old to list them."""
        if not hasattr(dataset, "chunk_iter"):
            return None
        listed: list[Any] = []
        dataset.chunk_iter(listed.append)
        expected = [((start,), chunk_rows * row_bytes) for start in range(0, rows, chunk_rows)]
        if [(chunk.chunk_offset, chunk.size) for chunk in listed] != expected:
            return None
        return cls(rows, chunk_rows, [chunk.byte_offset for chunk in listed])

    def read(self, descriptor: int, dtype: "np.dtype[Any]") -> Rows:
        """Raises OSError."""
        stored = np.empty(self.rows * dtype.itemsize, np.uint8)
        space, chunk_bytes = stored.data, self.chunk_rows * dtype.itemsize
        for address in self.addresses:
            chunk, space = space[:chunk_bytes], space[chunk_bytes:]
            if os.preadv(descriptor, [chunk], address) < len(chunk):
                raise OSError("truncated file")
        return stored.view(dtype)


def version_of(file: Path | int) -> tuple[int, int, int]:
    """It differs once a file is changed or replaced, and addresses then no longer hold."""
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns
