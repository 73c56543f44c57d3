"""Running a pass over a run's nodes: in this process, on its cores, or on any executor."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gssr.errors import UnreadableFile
from gssr.progress import report_progress
from gssr.runs.model import NodeFiles

S = TypeVar("S")
T = TypeVar("T")

#: A task takes nodes until it has this many samples, or more in a run that would have too many tasks. That never
#: depends on the workers, so neither does the result.
_TASK_SAMPLES, _MOST_TASKS = 50_000, 256


class DamagedSamples(Exception):
    """Some files opened and then failed, so the run has to be put together again without them."""

    def __init__(self, errors: list[UnreadableFile]) -> None:
        super().__init__(errors)
        self.errors = errors


class Pool(NamedTuple):
    #: Starts the task with this number.
    start: Callable[[int], Future[Any]]
    workers: int


Work = Callable[[Any], Any]
#: Is given the work, its tasks, and the most samples that one GPU has. Gives None to work here.
PoolFor = Callable[[Work, list[Any], int], AbstractContextManager[Pool | None]]


@dataclass(frozen=True)
class Runner:
    pool_for: PoolFor = lambda *_: nullcontext()

    def each(self, what: str, work: Callable[[list[NodeFiles]], T], nodes: list[NodeFiles]) -> Iterator[T]:
        """In order. Raises DamagedSamples only at the end, so that few tries find all damaged files."""
        errors = []
        samples = max(node.longest for node in nodes)
        for result in self.map(what, partial(_guarded, work), _tasks(nodes), samples):
            if isinstance(result, DamagedSamples):
                errors += result.errors
            elif not errors:
                yield result
        if errors:
            raise DamagedSamples(errors)

    def map(self, what: str, work: Callable[[S], T], tasks: list[S], samples: int | None) -> Iterator[T]:
        """In order. Without `samples`, the tasks stay in this process."""
        with self.pool_for(work, tasks, samples) if samples is not None and len(tasks) > 1 else nullcontext() as pool:
            for done, result in enumerate(_ahead(pool, len(tasks)) if pool else map(work, tasks), 1):
                report_progress(what, done, len(tasks))
                yield result


def _tasks(nodes: list[NodeFiles]) -> list[list[NodeFiles]]:
    tasks: list[list[NodeFiles]] = []
    sizes = [node.longest * node.gpus for node in nodes]
    samples = enough = max(_TASK_SAMPLES, sum(sizes) // _MOST_TASKS)
    for node, size in zip(nodes, sizes, strict=True):
        if samples >= enough:
            tasks.append([])
            samples = 0
        tasks[-1].append(node)
        samples += size
    return tasks


def _guarded(work: Callable[[list[NodeFiles]], T], task: list[NodeFiles]) -> T | DamagedSamples:
    try:
        return work(task)
    except UnreadableFile as error:
        return DamagedSamples([error])


def _ahead(pool: Pool, tasks: int) -> Iterator[Any]:
    """Unlike `Executor.map`, it lets few results pile up."""
    waiting: deque[Future[Any]] = deque()
    for number in range(tasks):
        waiting.append(pool.start(number))
        if len(waiting) > 2 * pool.workers:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
