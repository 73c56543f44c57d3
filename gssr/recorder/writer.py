"""The process that owns the run file. It loads no driver, so no driver can take the file down with it."""

import errno
import os
import re
import select
import socket
import time

from gssr.recorder import channel
from gssr.recorder.breadcrumb import Breadcrumb
from gssr.store.header import Header
from gssr.store.schema import Kind

#: The exit status of a writer that has told the user why it failed.
EXPLAINED_FAILURE = 3
_FLUSH_S = 4.0
#: SIGKILL often follows these.
_URGENT = (Kind.EXIT, Kind.SIGNAL, Kind.MAX_RUNTIME)


def run(output: str, header: Header, rows: socket.socket, outbox: channel.Outbox, disk: Breadcrumb) -> None:
    try:
        _write(output, header, rows, outbox, disk)
    except Exception as error:
        advice = "Choose another folder with -o." if not isinstance(error, ImportError) else "Reinstall gssr."
        outbox.warn(f"cannot write to {output}: {_cause(error)}. The job goes on unrecorded. {advice}")
        # h5py can crash on closing a file after a failed write.
        os._exit(EXPLAINED_FAILURE)


def _write(output: str, header: Header, rows: socket.socket, outbox: channel.Outbox, disk: Breadcrumb) -> None:
    # numpy would start a thread per core, and some parallel file systems refuse flock.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", HDF5_USE_FILE_LOCKING="FALSE")
    from pathlib import Path

    from gssr.recorder.storage import why_it_may_vanish
    from gssr.store.append import RunFileWriter, new_path

    disk.enter("create")
    file = RunFileWriter(new_path(Path(output), header), header)
    if (reason := why_it_may_vanish(output)) and not header.placement.local_rank:
        outbox.warn(reason)
    disk.leave()
    # The first flush comes early, and at a random moment so that ranks do not all write at once.
    due = time.monotonic() + 0.5 + os.urandom(1)[0] / 256
    while True:
        select.select([rows], [], [], max(0.0, due - time.monotonic()))
        closing = urgent = False
        for message in channel.drain(rows):
            closing |= message is None
            for table, row in message or ():
                file.add(table, row)
                urgent |= row.get("kind") in _URGENT
                closing |= row.get("kind") == Kind.CLOSED
        if closing or urgent or time.monotonic() >= due:
            due = time.monotonic() + _FLUSH_S
            disk.enter("flush")
            file.flush()
            if closing:
                file.close()
                return
            disk.leave()


def _cause(error: Exception) -> str:
    """HDF5 buries the system's error in a long message."""
    buried = re.search(r"errno = (\d+)", str(error))
    number = int(buried[1]) if buried else getattr(error, "errno", None)
    if number == errno.EEXIST:
        return "a file is in the way"
    return os.strerror(number).lower() if number else f"{type(error).__name__}: {error}"[:200]
