"""What the lists of processes on a node's GPUs prove. They are hints, as a driver may give another namespace's ids."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gssr.runs.job_gpus import LEAST_STAY_S
from gssr.runs.node_reader import GpuView

#: Every rank may keep a small context on GPU 0, so its user is the one that holds clearly the most.
_CLEAR_LEAD = 2.0


class ForeignProcess(NamedTuple):
    """A process on the GPU that is in no rank's process tree."""

    pid: int
    start_s: float
    end_s: float
    #: NaN if the driver does not tell.
    mem_bytes: float


def user_of(views: list[GpuView], all_found: bool) -> int | None:
    """The rank whose processes were on the GPU, or the only one that could see it. Local ranks prove nothing."""
    held = ((view.processes[view.processes["in_tree"] == 1]["mem_used_bytes"], view.rank) for view in views)
    holders = sorted(((float(np.nan_to_num(sizes).max()), rank) for sizes, rank in held if len(sizes)), reverse=True)
    if holders:
        return holders[0][1] if len(holders) == 1 or holders[0][0] > _CLEAR_LEAD * holders[1][0] else None
    return views[0].rank if len(views) == 1 and all_found else None


def own_processes(gpus: Iterable[list[GpuView]]) -> set[int]:
    lists = (view.processes for views in gpus for view in views)
    return {int(pid) for rows in lists for pid in rows["pid"][rows["in_tree"] == 1]}


def foreign_processes_on(view: GpuView, own: set[int]) -> list[ForeignProcess]:
    """Only once some of the driver's ids have turned out to be the job's does another id mean another's process."""
    rows, (start, end) = view.processes, view.span
    if not own:
        return []
    listings = np.r_[np.unique(rows["time"]) + start, end]
    found = []
    for pid in sorted(set(rows["pid"].tolist()) - own - {0}):
        its = rows[rows["pid"] == pid]
        gone = listings[min(np.searchsorted(listings[:-1], its["time"].max() + start, "right"), len(listings) - 1)]
        found.append(
            ForeignProcess(
                pid, float(its["time"].min() + start), float(gone), float(np.fmax.reduce(its["mem_used_bytes"]))
            )
        )
    return [process for process in found if process.end_s - process.start_s >= LEAST_STAY_S]
