"""CPU, memory and I/O of the job's processes."""

import contextlib
import os
import resource

from gssr.recorder.sources.base import Values
from gssr.recorder.sources.host.frameworks import Suspect
from gssr.recorder.sources.host.procfile import ProcFile, list_folder, stat_fields

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_IO = {
    b"rchar": "read_bytes_s",
    b"wchar": "write_bytes_s",
    b"read_bytes": "disk_read_bytes_s",
    b"write_bytes": "disk_write_bytes_s",
}
#: Some containers' /proc/loadavg does not show new processes.
_SEARCH_S = 5.0
_HOT_THREADS = 3
#: Over less time than this, the kernel's 10 ms steps would make nonsense of a rate.
_SHORTEST_S = 0.05
#: A sampler that starts later than this replaces another, so it must not count from the job's start.
_LATE_START_S = 1.0


class _Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._stat = ProcFile(f"/proc/{pid}/stat")
        self._io = ProcFile(f"/proc/{pid}/io")
        self.parent = 0
        self.blocked = False
        self.rss_bytes = 0
        #: Running totals, which include those of the children that it has reaped.
        self.totals: Values = {}
        #: What its dead children had been counted with, and for how many more reads that can turn up here.
        self.inherited: Values = {}
        self.patience = 0
        self._own_cpu_s = 0.0
        self._own_rise_s = 0.0
        self._thread_count = 1
        self._threads: dict[str, float] = {}
        self._hot: list[str] = []

    def refresh(self) -> Values | None:
        """How much the totals rose, or None if the process is gone."""
        fields = stat_fields(self._stat.read())
        if len(fields) < 22:
            return None
        own_cpu_s = (int(fields[11]) + int(fields[12])) / _TICKS_PER_S
        self._own_rise_s, self._own_cpu_s = own_cpu_s - self._own_cpu_s, own_cpu_s
        self.parent, self.blocked, self._thread_count = int(fields[1]), fields[0] == b"D", int(fields[17])
        self.rss_bytes = int(fields[21]) * _PAGE_BYTES
        totals = {"cpu_cores": own_cpu_s + (int(fields[13]) + int(fields[14])) / _TICKS_PER_S}
        totals.update((_IO[name], count) for name, count in self._io.numbers().items() if name in _IO)
        rises = {name: max(0.0, total - self.totals.get(name, 0.0)) for name, total in totals.items()}
        self.totals |= totals
        return rises

    def name(self) -> bytes:
        return self._stat.read().rpartition(b") ")[0].partition(b"(")[2]

    def without_inherited(self, rises: Values) -> Values:
        for name, counted in list(self.inherited.items()):
            if rises.get(name, -1.0) >= counted - 1e-6:
                rises[name] = max(0.0, rises[name] - self.inherited.pop(name))
        self.patience -= 1
        if self.patience <= 0:
            self.inherited.clear()  # it ignores its children, so their totals never come
        return rises

    def busiest_thread_s(self, to_beat_s: float) -> float:
        """Reads the threads that were busy last, and the rest only if those leave too much unexplained."""
        if self._own_rise_s <= to_beat_s or self._thread_count == 1:
            self._hot = []  # their counts go stale now
            return self._own_rise_s
        rises = {tid: self._thread_rise_s(tid) for tid in self._hot}
        unexplained = self._own_rise_s - sum(rises.values())
        if not rises or unexplained > max(to_beat_s, *rises.values()):
            threads = list_folder(f"/proc/{self.pid}/task")
            rises |= {tid: min(self._thread_rise_s(tid), unexplained) for tid in threads if tid not in rises}
            self._threads = {tid: self._threads[tid] for tid in threads if tid in self._threads}
            self._hot = sorted(rises, key=rises.__getitem__)[-_HOT_THREADS:]
        return min(max(rises.values(), default=0.0), self._own_rise_s)

    def _thread_rise_s(self, tid: str) -> float:
        fields = stat_fields(ProcFile(f"/proc/{self.pid}/task/{tid}/stat").read())
        if len(fields) < 22:
            return 0.0
        before, self._threads[tid] = (
            self._threads.get(tid, 0.0),
            (int(fields[11]) + int(fields[12])) / _TICKS_PER_S,
        )
        return self._threads[tid] - before


class ProcessTree:
    def __init__(self, root: int, recorder_pid: int | None = None) -> None:
        """With `recorder_pid`, the root is older than the recording and has gssr's own processes below it."""
        self._recorder_pid = recorder_pid
        # Two files stay open for each process.
        with contextlib.suppress(ValueError, OSError):
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1 << 16), hard))
        self._processes = {root: _Process(root)}
        self._loadavg = ProcFile("/proc/loadavg")
        self._newest_pid = b""
        self._checked: set[str] = set()
        self._searched_at = -_SEARCH_S
        self._read_at: float | None = None

    def holds(self, pid: int) -> bool:
        return pid in self._processes

    def suspects(self) -> list[Suspect]:
        return [Suspect(process.rss_bytes, pid, process.name()) for pid, process in self._processes.items()]

    def read(self, now: float) -> Values:
        elapsed = now - (self._read_at or 0.0)
        if elapsed < _SHORTEST_S:
            return {}
        self._find_new(now)
        rises = self._refresh()
        processes = self._processes.values()
        busiest_s = 0.0
        for process in processes:
            busiest_s = max(busiest_s, process.busiest_thread_s(busiest_s))
        first, self._read_at = self._read_at is None, now
        if not processes or (first and (now > _LATE_START_S or self._recorder_pid)):
            return {}
        values = {name: rise / elapsed for name, rise in rises.items()}
        values["busiest_thread"] = min(1.0, busiest_s / elapsed)
        values["blocked_processes"] = sum(process.blocked for process in processes)
        if rss_bytes := sum(process.rss_bytes for process in processes):
            values["rss_bytes"] = rss_bytes
        return values

    def _refresh(self) -> Values:
        # Parents are read first, so none shows the totals of a child that was just counted as alive.
        rises = {process: process.refresh() for process in self._processes.values()}
        total: Values = {}
        for process, rise in reversed(rises.items()):
            if rise is not None:
                _add(total, process.without_inherited(rise))
                continue
            del self._processes[process.pid]
            if parent := self._processes.get(process.parent):
                parent.patience = 2
                _add(parent.inherited, process.totals)
                _add(parent.inherited, process.inherited)
        return total

    def _find_new(self, now: float) -> None:
        newest = self._loadavg.read().rpartition(b" ")[2]
        if newest == self._newest_pid and now - self._searched_at < _SEARCH_S:
            return
        self._newest_pid, self._searched_at = newest, now
        present = {name for name in list_folder("/proc") if name.isdigit()}
        children: dict[int, list[int]] = {}
        for name in present - self._checked:
            if len(fields := stat_fields(ProcFile(f"/proc/{name}/stat").read())) > 1:
                children.setdefault(int(fields[1]), []).append(int(name))
        self._checked = present
        parents = list(self._processes)
        while parents:
            for pid in children.pop(parent := parents.pop(), []):
                if pid not in self._processes and pid != self._recorder_pid:
                    self._processes[pid] = _Process(pid)
                    self._processes[pid].parent = parent
                    parents.append(pid)


def _add(total: Values, amounts: Values) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0.0) + amount
