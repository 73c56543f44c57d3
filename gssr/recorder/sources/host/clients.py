"""Programs that ask a daemon to run the job, so that it is none of their descendants."""

import re

#: By the name of the program: the subcommands that run a container or wait for one.
_CLIENTS = {
    rb"(?:docker|podman)(?:-[a-z]+)?|nerdctl|finch": rb"run|exec|start|up|attach|wait|logs|play",
    rb"kubectl|oc|ctr|crictl|lxc|incus": rb"run|exec|start|attach|wait|logs",
    rb"srun": rb"\S+",
}
#: mpirun starts the other nodes' ranks through srun, and keeps this node's as its own.
_MPI_DAEMON = re.compile(rb"\b(?:orted|prted|hydra_\w+)\b")
_NAME = re.compile(rb"|".join([*_CLIENTS, rb"(?:ba|da|a|z|k|t?c|fi)?sh"]))
_CALL = re.compile(
    rb"|".join(
        rb"(?:^|[\s/;&|(])(%b)\s(?:[^;&|\n]{0,500}?\s)?(?:%b)(?:\s|$)" % (names, verbs)
        for names, verbs in _CLIENTS.items()
    )
)
_MOST_BYTES = 1 << 16


class NoArguments(Exception):
    """A process takes its new name a moment before its arguments show, and shows none once it has ended."""


def client_in(pid: int, name: bytes) -> str | None:
    """The client that the process is, or that it is a `sh -c` about to start."""
    if not _NAME.fullmatch(name):
        return None
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            words = file.read(_MOST_BYTES).replace(b"\0", b" ")
    except OSError:
        return None
    if not words:
        raise NoArguments
    call = _CALL.search(words)
    return call[call.lastindex or 0].decode() if call and not _MPI_DAEMON.search(words) else None
