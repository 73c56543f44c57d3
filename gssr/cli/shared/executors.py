"""Where the analysis runs: on this machine's cores, or on a Dask cluster."""

import _thread
import argparse
import contextlib
import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from typing import TYPE_CHECKING

from gssr.cli.shared.parser import Parser
from gssr.cli.shared.progress_bar import progress_bar
from gssr.errors import GssrError

if TYPE_CHECKING:
    from gssr.runs.executor import Runner

#: Login nodes are shared.
_DEFAULT_MOST_JOBS = 8
#: A worker takes about 300 bytes for each sample of one GPU, so without --jobs they get this many in all.
_SAMPLES_AT_ONCE = 1_500_000
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 64 << 20
#: The analysis makes millions of small objects that stay, and next to no cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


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
    with progress_bar():
        if scheduler:
            from gssr.cli.shared.dask_cluster import cluster_executor

            with cluster_executor(scheduler) as pool:
                yield Runner(lambda _: pool)
        else:
            with contextlib.closing(_Cores(jobs)) as cores:
                try:
                    yield Runner(cores.executor)
                except BrokenExecutor:
                    raise GssrError(
                        "a process of the analysis was killed, perhaps for lack of memory\nTry again with --jobs 1."
                    ) from None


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


class _Cores:
    """Starts its processes only when a run is large enough to ask for them."""

    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs
        self._pool: tuple[ProcessPoolExecutor, int] | None = None

    def executor(self, samples: int) -> tuple[Executor, int] | None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        jobs = self._jobs or min(cores, _DEFAULT_MOST_JOBS, _SAMPLES_AT_ONCE // max(samples, 1))
        if jobs < 2:
            return None
        if self._pool is None or self._pool[1] != jobs:
            self.close()
            # Python would drop a Ctrl-C that came while it forks.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _settle, (os.getpid(),))
                pool.submit(int).result()
                self._pool = (pool, jobs)
            except (OSError, NotImplementedError, BrokenExecutor):
                # A container without /dev/shm has no semaphores, and a login node may allow no more processes.
                self.close()
                self._jobs = 1
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self._pool

    def close(self) -> None:
        """Workers write nothing, so there is no need to wait for them."""
        for process in multiprocessing.active_children():
            process.kill()
        if self._pool:
            self._pool[0].shutdown(cancel_futures=True)
        self._pool = None


def _settle(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and dies with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
