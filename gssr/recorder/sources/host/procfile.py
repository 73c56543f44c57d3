"""Files under /proc and /sys, kept open: reading one again costs a fraction of opening it."""

import os


class ProcFile:
    def __init__(self, path: str) -> None:
        try:
            self._fd = os.open(path, os.O_RDONLY)
        except OSError:
            self._fd = -1

    def read(self, size: int = 4096) -> bytes:
        """Empty if the file is not there, or no longer."""
        try:
            return os.pread(self._fd, size, 0) if self._fd >= 0 else b""
        except OSError:
            return b""

    def number(self) -> float | None:
        text = self.read().strip()
        return float(text) if text.isdigit() else None

    def numbers(self) -> dict[bytes, int]:
        """From lines of a name and a number."""
        lines = (line.split() for line in self.read(8192).splitlines())
        return {words[0].rstrip(b":"): int(words[1]) for words in lines if words[1:] and words[1].isdigit()}

    def __del__(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)


def read_whole(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def list_folder(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def stat_fields(stat: bytes) -> list[bytes]:
    """The fields from the state on. The name before them may hold spaces and brackets."""
    return stat.rpartition(b") ")[2].split(None, 22)
