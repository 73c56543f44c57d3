"""Where the analysis runs: on this machine's cores, or on a Dask cluster."""

import _thread
import argparse
import atexit
import contextlib
import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from gssr.cli.shared.parser import Parser
from gssr.cli.shared.progress_bar import progress_bar
from gssr.errors import GssrError

if TYPE_CHECKING:
    from gssr.runs.executor import Pool, Runner, Work

#: Login nodes are shared.
_DEFAULT_MOST_JOBS = 8
#: A worker takes about 300 bytes for each sample of one GPU, so without --jobs they get this many in all.
_SAMPLES_AT_ONCE = 1_500_000
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 64 << 20
#: The analysis makes millions of small objects that stay, and next to no cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
#: In a worker: does the task with a number.
_task: Callable[[int], Any]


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
            from gssr.cli.shared.dask_cluster import cluster_executor

            with cluster_executor(scheduler) as cluster:
                yield Runner(partial(_cluster_pool, *cluster))
        else:
            try:
                yield Runner(partial(_forked_pool, jobs))
            except BrokenExecutor:
                raise GssrError(
                    "a process of the analysis was killed, perhaps for lack of memory\nTry again with --jobs 1."
                ) from None
            finally:
                _end_workers()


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


@contextlib.contextmanager
def _cluster_pool(cluster: Executor, workers: int, work: "Work", tasks: list[Any], _: int) -> "Iterator[Pool]":
    from gssr.runs.executor import Pool

    yield Pool(lambda number: cluster.submit(work, tasks[number]), workers)


@contextlib.contextmanager
def _forked_pool(jobs: int | None, work: "Work", tasks: list[Any], samples: int) -> "Iterator[Pool | None]":
    """Each pass forks its own workers. They inherit the tasks, which can hold all samples of imported logs."""
    from gssr.runs.executor import Pool

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    jobs = min(len(tasks), jobs or min(cores, _DEFAULT_MOST_JOBS, _SAMPLES_AT_ONCE // max(samples, 1)))
    executor = _fork(jobs, lambda number: work(tasks[number])) if jobs > 1 else None
    try:
        yield Pool(lambda number: executor.submit(_do_task, number), jobs) if executor else None
    finally:
        if executor:
            _end_workers()
            executor.shutdown(cancel_futures=True)


def _fork(jobs: int, task: Callable[[int], Any]) -> ProcessPoolExecutor | None:
    # Python would drop a Ctrl-C that came while it forks.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        executor = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _settle, (os.getpid(), task))
        executor.submit(int).result()
        return executor
    except (OSError, NotImplementedError, BrokenExecutor):
        # A container without /dev/shm has no semaphores, and a login node may allow no more processes.
        _end_workers()
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_workers() -> None:
    """They write nothing, so there is no need to wait for them."""
    for process in multiprocessing.active_children():
        process.kill()


def _do_task(number: int) -> Any:
    return _task(number)


def _settle(parent: int, task: Callable[[int], Any]) -> None:
    """A worker leaves Ctrl-C to its parent, and dies with it."""
    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
