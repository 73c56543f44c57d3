"""The runs of one job, taken together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gssr.many.limits import limits_of, sharing_notes
from gssr.many.record import RunRecord, record_of
from gssr.many.restarts import RestartedJob, find_restarts
from gssr.many.totals import Totals
from gssr.note import Note
from gssr.pipeline import Result


@dataclass(frozen=True)
class JobSteps:
    job: str
    results: list[Result]

    @cached_property
    def _records(self) -> list[RunRecord]:
        return [record_of(result) for result in self.results]

    @cached_property
    def totals(self) -> Totals:
        """The time between the steps was not recorded, and does not count."""
        return Totals.of(self._records)

    @cached_property
    def restarts(self) -> RestartedJob | None:
        return find_restarts(self._records)

    @property
    def notes(self) -> list[Note]:
        """What a reader must know of the total."""
        return [*sharing_notes(self.totals), *limits_of(self._records)]


def jobs_with_steps(results: Sequence[Result]) -> list[JobSteps]:
    """Those that have more than one."""
    by_job: dict[tuple[str, bool], list[Result]] = {}
    for result in results:
        if result.run.job_key:
            by_job.setdefault((result.run.job_key, result.summary.simulated), []).append(result)
    return [JobSteps(members[0].run.job_id or "", members) for members in by_job.values() if len(members) > 1]
