"""The document of `gssr summary`."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from gssr.diagnosis.kinds import LEDGER_LABELS
from gssr.diagnosis.model import UNEXPLAINED
from gssr.formatting import count, listing, percent, shorten, three_digits
from gssr.many.nodes import SuspectNode
from gssr.many.overview import MONTH, TAG_PREFIX, JobTotal, Overview
from gssr.many.totals import Totals
from gssr.report.document import Block, Bullets, Document, Pairs, Row, Section, Table, Text, Tiles, Verdict
from gssr.report.ledger import total_bar
from gssr.report.many import cells
from gssr.report.many.restarts import restart_sentences
from gssr.report.terminal_block import screen_size, to_text
from gssr.thresholds import LEAST_LOSS


class Limits(NamedTuple):
    groups: int
    jobs: int
    nodes: int
    #: The restarted jobs that get sentences of their own.
    restarted: int
    #: The kinds of note, of the runs' own.
    notes: int


_REPORT = Limits(200, 20, 50, 20, 50)
#: The first that fits the screen is used.
_SCREENS = (
    Limits(20, 5, 5, 0, 8),
    Limits(12, 3, 3, 0, 4),
    Limits(8, 3, 2, 0, 3),
    Limits(6, 2, 2, 0, 2),
    Limits(5, 1, 1, 0, 2),
)
_TROUBLES = {"straggler": "slow", "throttling": "throttled", "gpu_fault": "faulty"}
#: A hang is told by its finding.
_ENDINGS = {"failed": "It failed.", "killed": "It was killed."}


def summary_text(overview: Overview) -> str:
    height = screen_size().lines
    for limits in _SCREENS:
        text = to_text(summary_document(overview, limits))
        # The prompt takes a line too.
        if len(text.splitlines()) < height:
            break
    return text


def summary_document(overview: Overview, limits: Limits = _REPORT) -> Document:
    total = overview.total
    top: list[Block] = [_verdict(total)]
    if total.ledger:
        top.append(total_bar(total))
    top += [_tiles(overview), _groups(overview, limits.groups)]
    sections = [
        Section("Totals", top),
        Section("The jobs that lost the most", _worst_jobs(overview.jobs, limits.jobs)),
        Section("Nodes with trouble in several jobs", _nodes(overview.suspect_nodes, limits.nodes)),
        Section("Restarts", _restarts(overview, limits.restarted)),
        Section("Notes", _notes(overview, limits.notes)),
    ]
    title = f"{count(total.runs, 'run')} of {count(len(overview.jobs), 'job')}"
    return Document(title, sections, _dates(overview), overview.simulated)


def _notes(overview: Overview, most: int) -> list[Block]:
    texts = [note.text for note in (*overview.notes, *overview.limits[:most])]
    if len(overview.limits) > most:
        texts.append(f"--json lists {count(len(overview.limits) - most, 'more note')}.")
    return [Bullets(texts)] if texts else []


def _dates(overview: Overview) -> list[str]:
    starts = [record.start_unix_s for record in overview.records if record.start_unix_s is not None]
    if not starts:
        return []
    first, last = (f"{datetime.fromtimestamp(start, timezone.utc):%Y-%m-%d}" for start in (min(starts), max(starts)))
    return [f"started on {first}" if first == last else f"started from {first} to {last}"]


def _verdict(total: Totals) -> Verdict:
    if total.score is None or total.lost_gpu_hours is None:
        return Verdict("No GPU activity was recorded, so nothing can be said of how the GPUs were used.")
    at_most = "at most " if total.is_upper_bound else ""
    at_least = "at least " if total.may_have_lost_more else ""
    hours = f"{three_digits(total.gpu_hours)} GPU-hours"
    if total.is_partly_recorded:
        hours = f"the {hours} that were recorded"
    text = (
        f"The GPUs worked {at_most}{percent(total.score)} of the time, "
        f"and lost {at_least}{three_digits(total.lost_gpu_hours)} of {hours}."
    )
    return Verdict(text, f"{at_most}{percent(total.score)}", _main_cause(total))


def _main_cause(total: Totals) -> str:
    if total.main_cause is None:
        return f"No cause took {LEAST_LOSS:.0%} or more."
    share = percent(total.ledger[total.main_cause])
    if total.main_cause == UNEXPLAINED:
        return f"The largest part, {share} of the time, is unexplained."
    was = "was probably" if total.main_cause in total.confidence else "was"
    return f"The largest cause {was} {LEDGER_LABELS[total.main_cause]}, with {share} of the time."


def _tiles(overview: Overview) -> Tiles:
    total = overview.total
    return Tiles(
        [
            (f"{len(overview.jobs):,}", "jobs"),
            (cells.gpu_hours(total), "GPU-hours"),
            (cells.lost(total), "GPU-hours lost"),
            (cells.gpu_energy(total), "GPU energy"),
        ]
    )


def _groups(overview: Overview, most: int) -> Table:
    shown = overview.groups if len(overview.groups) <= most else overview.groups[: most - 1]
    rows = [_row(shorten(group.key, 80) if group.key else "(none)", group.totals) for group in shown]
    rest = [group.totals for group in overview.groups[len(shown) :]]
    if rest:
        rows.append(_row(f"({len(rest):,} more)", Totals.added(rest)))
    head = "Job name" if overview.by == "name" else overview.by.capitalize()
    if overview.by.startswith(TAG_PREFIX):
        head = f"Tag {overview.by.removeprefix(TAG_PREFIX)}"
    order = "The most lost time comes first."
    if overview.by == MONTH:
        order = "A run counts in the month in which it started (UTC)."
    return Table(
        [head, "Runs", "GPU-hours", "Lost", "Worked", "Energy", "Main cause", "Where the time went"],
        rows,
        caption=f"Lost is in GPU-hours. {order}",
        text_columns=(0, 6, 7),
    )


def _row(name: str, totals: Totals) -> Row:
    return [
        name,
        f"{totals.runs:,}",
        cells.gpu_hours(totals),
        cells.lost(totals),
        cells.worked(totals),
        cells.gpu_energy(totals),
        cells.main_cause(totals),
        total_bar(totals),
    ]


def _worst_jobs(jobs: Sequence[JobTotal], most: int) -> list[Block]:
    rows = []
    #: The jobs of a sweep often need the same change, which is then told once.
    first_with: dict[str, str] = {}
    for job in [job for job in jobs if job.totals.lost_gpu_hours and job.worst.needs_a_look][:most]:
        name = cells.job_name(job.worst)
        parts = [f"{cells.lost(job.totals)} GPU-hours lost.", _ENDINGS.get(job.outcome or "", "")]
        if job.finding is None or job.finding.harmless:
            parts.append("No cause stands out.")
        elif job.finding.advice in first_with:
            parts += [f"{job.finding.title}.", f"Change the same as in {first_with[job.finding.advice]}."]
        else:
            parts += [f"{job.finding.title}.", job.finding.advice]
            first_with[job.finding.advice] = job.worst.job_id or name
        rows.append((name, " ".join(filter(None, parts))))
    return [Pairs(rows)] if rows else []


def _nodes(nodes: Sequence[SuspectNode], most: int) -> list[Block]:
    if not nodes:
        return []
    rows = []
    for node in nodes[:most]:
        *others, last = (_TROUBLES[kind] for kind in node.kinds)
        troubles = f"{', '.join(others)} or {last}" if others else last
        text = f"It was {troubles} in {node.troubled_jobs:,} of its {count(node.jobs, 'job')}."
        if node.gpus:
            text += f" GPUs: {listing([f'{gpu.label} ({gpu.troubled_jobs:,} jobs)' for gpu in node.gpus])}."
        rows.append((node.name, text))
    more = f"--json lists {count(len(nodes) - most, 'more node')}. " if len(nodes) > most else ""
    return [Pairs(rows), Text(f"{more}Ask the operators to check these. In Slurm, --exclude avoids a node.")]


def _restarts(overview: Overview, most: int) -> list[Block]:
    jobs = overview.restarted
    if not jobs:
        return []
    at_least = "at least" if any(job.is_upper_bound for job in jobs) else "about"
    cost = three_digits(sum(job.lost_gpu_hours for job in jobs))
    goodput = "" if jobs[0].goodput is None else f" (goodput {cells.goodput(jobs[0])})"
    text = (
        f"The restarts of {count(len(jobs), 'job')} cost {at_least} {cost} GPU-hours, "
        f"most in job {jobs[0].job_id}{goodput}."
    )
    stories = [(job.job_id, " ".join(restart_sentences(job))) for job in jobs[:most]]
    return [Text(text), Pairs(stories)] if stories else [Text(text)]
