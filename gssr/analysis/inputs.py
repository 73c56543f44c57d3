"""Finding and opening the run files that the user named."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gssr.errors import GssrError, UnreadableFile
from gssr.importers import import_file, worth_opening
from gssr.store.read import read_run_file
from gssr.store.recording import RunFile
from gssr.store.schema import SUFFIX

_HOW_TO_RECORD = "Record one with: gssr profile -- python train.py"
_MOST_LISTED = 10


def read_inputs(inputs: Iterable[Path]) -> tuple[list[RunFile], list[UnreadableFile]]:
    files: dict[object, RunFile] = {}
    unreadable: list[UnreadableFile] = []
    paths = {os.path.realpath(path): path for item in inputs for path in _paths_in(item, unreadable)}
    for path in paths.values():
        try:
            found = import_file(path) or [read_run_file(path)]
        except UnreadableFile as error:
            unreadable.append(error)
            continue
        for file in found:
            # A copy of a file is the same recording; the longer one is the later.
            key = (file.start, repr(file.header.placement))
            if key not in files or file.last_time > files[key].last_time:
                files[key] = file
    return list(files.values()), unreadable


def _paths_in(item: Path, unreadable: list[UnreadableFile]) -> Iterator[Path]:
    if not os.path.isdir(item):
        try:
            item.lstat()
        except (FileNotFoundError, NotADirectoryError):
            raise GssrError(f"{item} does not exist\nCheck the path, or record a job with: gssr profile") from None
        except OSError as error:
            raise GssrError(f"cannot read {item}: {error.strerror}\nCheck the path and its permissions.") from None
        yield item
        return

    def note(error: OSError) -> None:
        unreadable.append(UnreadableFile(Path(error.filename), str(error.strerror).lower()))

    found, failures, visited = False, len(unreadable), set()
    for folder, subfolders, names in os.walk(item, onerror=note, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        # Hidden files are unfinished, or the ._ companions that macOS adds.
        for name in sorted(names):
            if (name.endswith(SUFFIX) or worth_opening(name)) and not name.startswith("."):
                found = True
                yield Path(folder, name)
    if not found and len(unreadable) == failures:
        raise GssrError(f"no recordings in {item}\n{_HOW_TO_RECORD}")


def nothing_readable(unreadable: list[UnreadableFile]) -> GssrError:
    lines = [str(error) for error in unreadable[:_MOST_LISTED]]
    if len(unreadable) > _MOST_LISTED:
        lines.append(f"and {len(unreadable) - _MOST_LISTED} more")
    what = lines[0] if len(lines) == 1 else "no file could be read:\n  " + "\n  ".join(lines)
    return GssrError(f"{what}\nName the folder that `gssr profile` wrote (profile_out unless -o was given).")
