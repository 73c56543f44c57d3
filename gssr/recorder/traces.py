"""The folder for profilers' traces, $GSSR_TRACE_DIR."""

import contextlib
import itertools
import os

_MOST_TRACES = 200


def make_folder(folder: str) -> None:
    # If the output cannot be written, the run file is what tells the user.
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)


class Traces:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.found: set[str] = set()
        make_folder(folder)

    def new_paths(self, seen_from: str) -> list[str]:
        walked = (os.path.join(folder, name) for folder, _, names in os.walk(self._folder) for name in names)
        new = sorted(set(itertools.islice(walked, _MOST_TRACES)) - self.found)
        self.found.update(new)
        return [os.path.relpath(path, seen_from) for path in new]

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self._folder)
