"""Running a pass over a run's nodes: in this process, on its cores, or on any executor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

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


@dataclass(frozen=True)
class Runner:
    #: Is given the work, its tasks, and the most samples that one GPU has. Gives the results in order.
    spread: Callable[[Callable[[Any], Any], list[Any], int], Iterator[Any]] = lambda work, tasks, _: map(work, tasks)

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
        results = self.spread(work, tasks, samples) if samples is not None and len(tasks) > 1 else map(work, tasks)
        for done, result in enumerate(results, 1):
            report_progress(what, done, len(tasks))
            yield result


def _tasks(nodes: list[NodeFiles]) -> list[list[NodeFiles]]:
    tasks: list[list[NodeFiles]] = []
    samples = enough = max(_TASK_SAMPLES, sum(node.samples for node in nodes) // _MOST_TASKS)
    for node in nodes:
        if samples >= enough:
            tasks.append([])
            samples = 0
        tasks[-1].append(node)
        samples += node.samples
    return tasks


def _guarded(work: Callable[[list[NodeFiles]], T], task: list[NodeFiles]) -> T | DamagedSamples:
    try:
        return work(task)
    except UnreadableFile as error:
        return DamagedSamples([error])
