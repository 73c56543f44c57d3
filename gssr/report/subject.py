"""What the sections of a run's report are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gssr.errors import UnreadableFile
from gssr.many.job_steps import JobSteps
from gssr.pipeline import Result
from gssr.report.marks import RunMarks, marks_of

_MOST_FIRST_NOTES = 3


class Notes(NamedTuple):
    #: For the first page: those that change how far a number can be trusted.
    first: list[str]
    further: list[str]


@dataclass(frozen=True)
class Limits:
    """How much a report has room for."""

    findings_with_plots: int
    heatmaps: int
    #: More GPUs than this share rows.
    heatmap_rows: int
    table_rows: int
    #: Of each table and list on the script.
    script_rows: int
    script_plots: int
    #: Whether to draw a plot that shows no change.
    flat_plots: bool = False


@dataclass(frozen=True)
class Subject:
    result: Result
    #: The files that may belong to the run, and could not be read.
    unreadable: Sequence[UnreadableFile] = ()
    #: All steps of the run's job, if it has several.
    job_steps: JobSteps | None = None

    @cached_property
    def marks(self) -> RunMarks:
        return marks_of(self.result)

    @cached_property
    def notes(self) -> Notes:
        unread = [f"This file could not be read: {error}." for error in self.unreadable]
        notes = self.result.diagnosis.notes
        if self.result.diagnosis.post_mortem:
            # The first page tells how the job ended anyway.
            notes = [replace(note, minor=True) if note.kind == "exit_status" else note for note in notes]
        major = [*unread[:1], *(note.text for note in notes if not note.minor)]
        minor = [note.text for note in notes if note.minor]
        return Notes(major[:_MOST_FIRST_NOTES], [*major[_MOST_FIRST_NOTES:], *minor, *unread[1:]])
