"""Tasks on forked workers. They inherit the tasks, which can hold all samples of imported logs.

Each worker has a pipe of its own. The pools of the standard library share one, and wait on it for ever if a worker is
killed in the middle of a result.
"""

import contextlib
import ctypes
import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from gssr.errors import GssrError

_PR_SET_PDEATHSIG = 1


class _Failure(NamedTuple):
    error: Exception
    traceback: str


def map_forked(work: Callable[[Any], Any], tasks: list[Any], jobs: int) -> Iterator[Any]:
    """In order. If no worker can be started, the tasks are done here."""
    workers: dict[Connection, BaseProcess] = {}
    try:
        # A login node may allow no more processes.
        with contextlib.suppress(OSError):
            for _ in range(jobs):
                _fork(lambda number: work(tasks[number]), workers)
        yield from map(_outcome, _results(list(workers), len(tasks))) if workers else map(work, tasks)
    finally:
        # They write nothing, so there is no need to let them finish.
        for pipe, process in workers.items():
            process.kill()
            process.join()
            pipe.close()


def _fork(task: Callable[[int], Any], workers: dict[Connection, BaseProcess]) -> None:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(os.getpid(), theirs, task), daemon=True)
    # Python would drop a Ctrl-C that came while it forks.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        process.start()
        workers[ours] = process
    finally:
        theirs.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _results(idle: list[Connection], tasks: int) -> Iterator[bytes]:
    """Few pile up, because no task starts far ahead of the one that is due."""
    ahead, started, due = 2 * len(idle), 0, 0
    busy: dict[Any, int] = {}
    done: dict[int, bytes] = {}
    try:
        while due < tasks:
            if idle and started < min(tasks, due + ahead + 1):
                busy[idle[-1]] = started
                idle.pop().send(started)
                started += 1
            elif due in done:
                yield done.pop(due)
                due += 1
            else:
                pipe: Any = wait(busy)[0]
                done[busy.pop(pipe)] = pipe.recv_bytes()
                idle.append(pipe)
    except (EOFError, OSError):
        raise GssrError(
            "a process of the analysis was killed, perhaps for lack of memory\nTry again with --jobs 1."
        ) from None


def _outcome(pickled: bytes) -> Any:
    outcome = pickle.loads(pickled)
    if isinstance(outcome, _Failure):
        raise outcome.error from ChildProcessError(outcome.traceback)
    return outcome


def _serve(parent: int, pipe: Connection, task: Callable[[int], Any]) -> None:
    """A worker leaves Ctrl-C to its parent, and dies with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    while os.getppid() == parent:
        number = pipe.recv()
        try:
            outcome = task(number)
        except Exception as error:
            outcome = _Failure(error, traceback.format_exc())
        pipe.send_bytes(pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL))
