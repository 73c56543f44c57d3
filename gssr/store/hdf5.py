"""Opening HDF5 files that may be closed, killed, still growing or damaged."""

import contextlib
import ctypes
import os
from pathlib import Path
from typing import Any

import h5py

_METADATA_READ_ATTEMPTS = 10


def open_for_reading(path: Path) -> Any:
    """Raises OSError as h5py does."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError:
        # Only a file that its writer has not closed needs SWMR, which would hide that a closed one is cut.
        if not _is_marked_open(path):
            raise
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_file_locking(False, ignore_when_disabled=True)
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)
    _limit_retries(access)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY | h5py.h5f.ACC_SWMR_READ, access))


def _is_marked_open(path: Path) -> bool:
    """Whether the consistency flags of a version 3 superblock say that a SWMR writer has the file."""
    with path.open("rb") as file:
        start = file.read(12)
    return len(start) == 12 and start[:9] == b"\x89HDF\r\n\x1a\n\x03" and bool(start[11] & 0x4)


def _limit_retries(access: Any) -> None:
    """A SWMR reader retries a bad checksum 100 times with doubling pauses, and h5py has no setting for it."""
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.PyDLL(h5py.defs.__file__)
        library.H5Pset_metadata_read_attempts(ctypes.c_int64(access.id), _METADATA_READ_ATTEMPTS)
