"""Which frameworks the job has loaded, so that a remedy can name the right setting."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

_LIBRARIES = {
    "pytorch": re.compile(rb"/libtorch(?:_cpu|_python)?(?:-[0-9a-f]+)?\.so"),
    "jax": re.compile(rb"/jaxlib/[^\n]*\.so\b"),
    "tensorflow": re.compile(rb"/libtensorflow(?:_framework|_cc)?\.so"),
    "ray": re.compile(rb"/_raylet(?:\.[\w-]+)?\.so"),
}
_RAY_PROCESS = re.compile(rb"raylet$|ray::")
#: Seconds into the job. Reading a process's maps briefly holds up its own mmap calls, so looks are few.
_LOOKS_S = (1, 3, 9, 27, 81, 243, 729)
_PROCESSES_PER_LOOK = 4
_MOST_MAPS_BYTES = 8 << 20


class Suspect(NamedTuple):
    rss_bytes: int
    pid: int
    name: bytes


class FrameworkSearch:
    def __init__(self, suspects: Callable[[], Collection[Suspect]], proc: str = "/proc") -> None:
        self._suspects = suspects
        self._proc = proc
        self._looks = list(_LOOKS_S)
        self._found: set[str] = set()

    def find_new(self, now: float) -> list[str]:
        if not self._looks or now < self._looks[0]:
            return []
        self._looks = [due for due in self._looks if due > now]
        suspects = self._suspects()
        found = {"ray" for suspect in suspects if _RAY_PROCESS.match(suspect.name)}
        # Loading a framework makes a process large.
        for suspect in sorted(suspects, reverse=True)[:_PROCESSES_PER_LOOK]:
            maps = self._maps(suspect.pid)
            found |= {name for name, library in _LIBRARIES.items() if library.search(maps)}
        new = sorted(found - self._found)
        self._found |= found
        return new

    def _maps(self, pid: int) -> bytes:
        try:
            with open(f"{self._proc}/{pid}/maps", "rb") as file:
                return file.read(_MOST_MAPS_BYTES)
        except OSError:
            return b""
