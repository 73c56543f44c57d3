"""Opening HDF5 files that may be closed, killed, still growing or damaged."""

import contextlib
import ctypes
import os
import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np

_METADATA_READ_ATTEMPTS = 10
_HEAP_MARK = b"GCOL\x01"
#: A heap and each object in it start with 8 bytes of identity and 8 of size.
_HEAP_HEADER = struct.Struct("<H6xQ")
_HEAP_SEARCH_BYTES = 32 << 10
_TEXT = h5py.string_dtype()
_TEXT_TYPE = h5py.h5t.py_create(_TEXT)


def open_for_reading(path: Path) -> Any:
    """Raises OSError as h5py does."""
    _check_heaps(path)
    try:
        # Each chunk is read once, so a cache would only copy it.
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError:
        # Only a file that its writer has not closed needs SWMR, which would hide that a closed one is cut.
        if not _is_marked_open(path):
            raise
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_file_locking(False, ignore_when_disabled=True)
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)
    _limit_retries(access)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY | h5py.h5f.ACC_SWMR_READ, access))


def text_attribute(file: Any, name: str) -> str:
    """`file.attrs` takes twice as long, to find out the type. Raises KeyError, OSError or ValueError."""
    attribute, text = h5py.h5a.open(file.id, name.encode()), np.zeros((), _TEXT)
    # h5py would write all of a list's texts into the room for one.
    if attribute.shape != ():
        raise ValueError(f"its {name} is impossible")
    attribute.read(text, _TEXT_TYPE)
    return str(text.item(), errors="surrogateescape")


def _check_heaps(path: Path) -> None:
    """The heaps of the attributes' text have no checksum, and HDF5 loops for ever over a wrong size in one.

    They are written first, so each lies close behind the one before.
    """
    with path.open("rb") as file:
        size, searched = os.fstat(file.fileno()).st_size, 0
        while True:
            found = os.pread(file.fileno(), _HEAP_SEARCH_BYTES, searched).find(_HEAP_MARK)
            if found < 0:
                return
            start = searched + found
            length = int.from_bytes(os.pread(file.fileno(), 8, start + 8), "little")
            if length < _HEAP_HEADER.size or start + length > size:
                return  # HDF5 refuses this itself
            at, searched = start + _HEAP_HEADER.size, start + length
            while at + _HEAP_HEADER.size <= searched:
                file.seek(at)
                index, taken = _HEAP_HEADER.unpack(file.read(_HEAP_HEADER.size))
                # Object 0 is the free space, whose size includes its header.
                step = _HEAP_HEADER.size + -(-taken // 8) * 8 if index else taken
                at += step
                if not step or at > searched:
                    raise OSError("the text of its attributes has an impossible size")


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
