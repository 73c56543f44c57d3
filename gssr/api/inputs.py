"""Paths as Python callers give them."""

import os
from collections.abc import Iterable
from pathlib import Path

from gssr.errors import GssrError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def as_paths(path: Paths) -> list[Path]:
    names = [os.fspath(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not names or not all(names):
        raise GssrError('no input, or an empty path\nName the recordings, as in: gssr.load("profile_out")')
    # No shell has expanded a ~ here.
    return [Path(os.path.expanduser(name)) for name in names]
