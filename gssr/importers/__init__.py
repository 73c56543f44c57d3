"""Other tools' telemetry as recordings. Each format is a module with `recognises` and `read`."""

import os
from pathlib import Path

from gssr.errors import UnreadableFile
from gssr.importers import cscs_json
from gssr.store.recording import RunFile

_FORMATS = (cscs_json,)
_HEAD_BYTES = 4096


def worth_opening(name: str) -> bool:
    """Whether a file that lies in a searched folder is named like a foreign recording."""
    return any(module.FILE_NAME.fullmatch(name) for module in _FORMATS)


def import_file(path: Path) -> list[RunFile] | None:
    """None if it is in no foreign format. Raises UnreadableFile."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return next((module.read(path) for module in _FORMATS if module.recognises(path, head)), None)
    except OSError as error:
        raise UnreadableFile(path, os.strerror(error.errno or 0).lower()) from error
