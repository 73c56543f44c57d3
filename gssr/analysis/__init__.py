"""From run files to one summary per run."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gssr.analysis.inputs import nothing_readable, read_inputs
from gssr.analysis.result import Analysis, Run
from gssr.analysis.runs import group_into_runs
from gssr.analysis.summary import DamagedSamples, summarise
from gssr.errors import UnreadableFile
from gssr.store.recording import RunFile


def analyze(inputs: Iterable[Path]) -> Analysis:
    """Raises GssrError if there is nothing to analyse."""
    files, unreadable = read_inputs(inputs)
    runs = list(_summaries(files, unreadable))
    if not runs:
        raise nothing_readable(unreadable)
    return Analysis(sorted(runs, key=lambda run: run.start_unix_s), unreadable)


def _summaries(files: list[RunFile], unreadable: list[UnreadableFile]) -> Iterator[Run]:
    for members in group_into_runs(files):
        try:
            yield summarise(members)
        except DamagedSamples as damage:
            unreadable += damage.errors
            damaged = {error.path for error in damage.errors}
            yield from _summaries([file for file in members.files if file.path not in damaged], unreadable)
