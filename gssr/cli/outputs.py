"""Writing results: whole or not at all, and never over a file that is not gssr's."""

import contextlib
import os
from pathlib import Path

from gssr.errors import GssrError

_SEARCHED_BYTES = 32 << 20


def check_replaceable(path: Path, mark: bytes, force: bool) -> None:
    """An earlier output of the same kind, known by `mark`, may be replaced."""
    try:
        if path.is_dir():
            raise GssrError(f"{path} is a folder\nName a file.")
        if not path.is_file() or not path.stat().st_size:
            return
        with path.open("rb") as file:
            content = file.read(_SEARCHED_BYTES)
    except OSError as error:
        raise _cannot_write(path, error) from None
    if content.startswith(b"\x89HDF"):
        raise GssrError(f"{path} is an HDF5 file, perhaps a recording, and is never replaced\nName another file.")
    if not force and mark not in content:
        raise GssrError(f"{path} exists and is not an earlier output of gssr\nName another file, or add -f.")


def write(path: Path, content: bytes) -> None:
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gssr-{os.urandom(6).hex()}.part")
    try:
        if path.exists() and (not path.is_file() or str(path).startswith(("/dev/std", "/dev/fd/"))):
            with path.open("ab") as stream:
                stream.write(content)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _cannot_write(path: Path, error: OSError) -> GssrError:
    cause = "a file is in the way of its folder" if isinstance(error, FileExistsError) else error.strerror
    return GssrError(f"cannot write {path}: {str(cause).lower()}\nChoose another place.")
