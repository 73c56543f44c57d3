"""A Dask cluster as an executor."""

import contextlib
import logging
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

from gssr import __version__
from gssr.errors import GssrError

_CONNECT_S = 10
_LEAST_AHEAD = 8


@contextlib.contextmanager
def cluster_executor(address: str) -> Iterator[tuple[Executor, int]]:
    """With its number of threads. Dask runs again what a lost worker had in hand."""
    try:
        import distributed
    except ImportError:
        raise GssrError("--scheduler needs Dask\nInstall it with: pip install distributed") from None
    dask: Any = distributed
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="distributed")
    try:
        dask.comm.resolve_address(address)
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GssrError(
            f"cannot reach a Dask scheduler at {address} ({error})\nGive its address, as in tcp://HOST:8786."
        ) from None
    try:
        if not client.nthreads():
            print(f"gssr: waiting for the first worker of {address}", file=sys.stderr)
            client.wait_for_workers(1)
        _check_versions(client)
        yield client.get_executor(pure=False), max(_LEAST_AHEAD, sum(client.nthreads().values()))
    except (dask.KilledWorker, CancelledError, dask.comm.CommClosedError) as error:
        raise GssrError(
            f"the Dask cluster failed ({type(error).__name__})\nSee its logs, or leave out --scheduler."
        ) from None
    finally:
        client.close()


def map_on_cluster(cluster: Executor, threads: int, work: Callable[[Any], Any], tasks: list[Any]) -> Iterator[Any]:
    """Unlike `Executor.map`, it lets few results pile up."""
    waiting: deque[Future[Any]] = deque()
    for task in tasks:
        waiting.append(cluster.submit(work, task))
        if len(waiting) > 2 * threads:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _check_versions(client: Any) -> None:
    # Defined here, so that it travels whole to workers that have no gssr.
    def installed() -> str:
        try:
            return str(__import__("gssr").__version__)
        except ImportError:
            return "none"

    others = set(client.run(installed, on_error="ignore").values()) - {__version__}
    if others:
        raise GssrError(
            f"the Dask workers have another gssr ({', '.join(sorted(others))})\nInstall gssr {__version__} there."
        )
