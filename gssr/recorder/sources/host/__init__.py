"""Host metrics, from /proc and /sys. psutil would cost twenty times the CPU for the same walk."""

import os

from gssr.metrics import HOST_METRICS
from gssr.recorder.channel import Outbox
from gssr.recorder.sources.base import Values
from gssr.recorder.sources.host.frameworks import FrameworkSearch
from gssr.recorder.sources.host.limits import Limits
from gssr.recorder.sources.host.node import NodeCounters
from gssr.recorder.sources.host.tree import ProcessTree
from gssr.store.schema import Kind

#: /proc/stat and InfiniBand's counters take milliseconds to read on a large node.
_NODE_PERIOD_S = 1.9


class HostSource:
    def __init__(self, job_pid: int, outbox: Outbox, recorder_pid: int | None = None) -> None:
        self._outbox = outbox
        self._tree = ProcessTree(job_pid, recorder_pid) if _proc_is_ours() else None
        self._frameworks = FrameworkSearch(self._tree.suspects if self._tree else list)
        self._limits = Limits()
        self._node = NodeCounters()
        self._node_read_at: float | None = None
        self._ever_read: set[str] = set()

    def in_tree(self, pid: int) -> bool:
        return self._tree is not None and self._tree.holds(pid)

    def read(self, now: float, last: bool) -> Values:
        values = self._limits.read()
        if self._tree:
            values |= self._tree.read(now, last)
        if last or self._node_read_at is None or now - self._node_read_at >= _NODE_PERIOD_S:
            values |= self._node.read(now)
            self._node_read_at = now
        for framework in self._frameworks.find_new(now):
            self._outbox.event(Kind.FRAMEWORK, framework)
        self._ever_read |= values.keys()
        for name in HOST_METRICS.keys() - self._ever_read if last else ():
            reason = "no InfiniBand port shows" if name.startswith("ib_") else "the kernel gave no reading"
            self._outbox.event(Kind.NO_METRIC, name, reason)
        return values


def _proc_is_ours() -> bool:
    """A /proc from another process namespace gives our process ids to strangers."""
    try:
        return os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        return False
