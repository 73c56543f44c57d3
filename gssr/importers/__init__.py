"""Other tools' telemetry as recordings.

The readers are imported only for a foreign file, and import pandas only where they call it: that takes half a second.
"""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from gssr.errors import UnreadableFile
from gssr.importers.options import ImportOptions, UnreadableImport
from gssr.store.runfile import RunFile

#: CSCS's two recorders name their files so. An export is not found by name, as it would count its JSON files twice.
FOREIGN_NAME = re.compile(r"(.*_proc_[0-9]+\.json|proc_[0-9]+\.csv)(\.gz)?")


def import_file(path: Path, options: ImportOptions) -> list[RunFile]:
    """Empty if the file is for the reader of run files, to read or to refuse. Raises UnreadableFile."""
    try:
        if not (path.is_file() and path.stat().st_size):
            return []
        with path.open("rb") as file:
            if file.read(4) == b"\x89HDF":
                return []
        from gssr.importers.formats import read

        files = read(path, options)
    except OSError as error:
        raise UnreadableFile(path, os.strerror(error.errno or 0).lower()) from error
    if not any(device.samples_read for file in files for device in file.devices):
        return files
    return [replace(f, reread=partial(_reread, path, options, f.start, at)) for at, f in enumerate(files)]


def _reread(path: Path, options: ImportOptions, start: float, position: int, low: float, high: float) -> RunFile:
    files = import_file(path, replace(options, window=(start + low, start + high)))
    if position >= len(files):
        raise UnreadableImport(path, "it changed while it was read", "Try again.")
    return files[position]
