"""The folder through which the job's processes reach the writer. Each batch is one file, which the writer removes."""

from __future__ import annotations

import marshal
import os
import stat
from collections import deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SUFFIX = ".batch"
#: The same in every Python, as the job's need not be gssr's.
_MARSHAL_VERSION = 4
#: What one process may leave waiting, should the writer stall or be gone.
_BACKLOG_BYTES = 16 << 20
_PAGE_BYTES = 4096
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        # Process ids repeat, within a job and between containers.
        self._prefix = os.path.join(folder, f"{os.getpid()}-{os.urandom(4).hex()}-")
        self._number = 0
        self._waiting: deque[tuple[str, int]] = deque()
        self._waiting_bytes = 0

    def put(self, batch: dict[str, Any]) -> bool:
        """False if the writer is too far behind. Raises OSError.

        Each system call hands the GIL over and back, which the script pays for, so they are few.
        """
        if self._waiting_bytes > _BACKLOG_BYTES and not self._has_room():
            return False
        self._number += 1
        draft, data = f"{self._prefix}{self._number:012}", marshal.dumps(batch, _MARSHAL_VERSION)
        # No descriptor is kept: a job that closes them all would hand the number to a file of its own.
        file = self._create(draft)
        try:
            if os.write(file, data) < len(data):
                raise OSError(None, "No space left on device")
        except OSError:
            os.unlink(draft)
            raise
        finally:
            os.close(file)
        os.rename(draft, draft + SUFFIX)
        self._waiting.append((draft + SUFFIX, size := len(data) + _PAGE_BYTES))
        self._waiting_bytes += size
        return True

    def _has_room(self) -> bool:
        try:
            left = set(os.listdir(self._folder))
        except FileNotFoundError:
            left = set()
        while self._waiting and os.path.basename(self._waiting[0][0]) not in left:
            self._waiting_bytes -= self._waiting.popleft()[1]
        return self._waiting_bytes <= _BACKLOG_BYTES

    def _create(self, path: str) -> int:
        if not self._waiting:
            self._make_folder()
        try:
            return os.open(path, _NEW_FILE, 0o600)
        except FileNotFoundError:
            self._make_folder()
            return os.open(path, _NEW_FILE, 0o600)

    def _make_folder(self) -> None:
        """Only now, so that a job that is killed without having logged leaves nothing behind."""
        try:
            os.mkdir(self._folder, 0o700)
        except FileExistsError:
            found = os.lstat(self._folder)
            if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (os.geteuid(), 0):
                raise PermissionError(None, "It belongs to another user") from None
