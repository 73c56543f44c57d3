"""Where the analysis runs: on this machine's cores, or on a Dask cluster."""

import _thread
import argparse
import atexit
import contextlib
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from gssr.cli.shared.parser import Parser
from gssr.cli.shared.progress_bar import progress_bar

if TYPE_CHECKING:
    from gssr.runs.executor import Runner

#: Login nodes are shared.
_DEFAULT_MOST_JOBS = 8
#: A worker takes about 300 bytes for each sample of one GPU, so without --jobs they get this many in all.
_SAMPLES_AT_ONCE = 1_500_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 64 << 20
#: The analysis makes millions of small objects that stay, and next to no cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def add_worker_options(parser: Parser) -> None:
    add = parser.add_argument_group("for large runs").add_mutually_exclusive_group().add_argument
    add(
        "-j",
        "--jobs",
        metavar="N",
        type=_jobs,
        help=f"use N processes (default: one for each core, up to {_DEFAULT_MOST_JOBS})",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, whose workers must see the same files")


def _jobs(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 1024):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of processes; give one from 1 to 1024")
    return int(text)


@contextlib.contextmanager
def runner_for(jobs: int | None, scheduler: str | None) -> "Iterator[Runner]":
    from gssr.runs.executor import Runner

    sys.unraisablehook = _interrupt_again
    _keep_freed_memory()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # At its exit, Python would search all objects for cycles several times.
    atexit.register(gc.freeze)
    with progress_bar():
        if scheduler:
            from gssr.cli.shared.dask_cluster import cluster_executor, map_on_cluster

            with cluster_executor(scheduler) as (cluster, threads):
                yield Runner(lambda work, tasks, _: map_on_cluster(cluster, threads, work, tasks))
        else:
            yield Runner(partial(_on_cores, jobs))


def _keep_freed_memory() -> None:
    """glibc would return each block's arrays to the kernel, and faulting them in again takes a sixth of the time."""
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 2)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def _interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """A Ctrl-C that falls in a finaliser, of which h5py runs many, cannot be raised there."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


def _on_cores(jobs: int | None, work: Callable[[Any], Any], tasks: list[Any], samples: int) -> Iterator[Any]:
    from gssr.cli.shared.forked import map_forked

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    jobs = min(len(tasks), jobs or min(cores, _DEFAULT_MOST_JOBS, _SAMPLES_AT_ONCE // max(samples, 1)))
    return map_forked(work, tasks, jobs) if jobs > 1 else map(work, tasks)
