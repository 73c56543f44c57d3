"""How a run was recorded, and what could not be."""

from gssr import __version__
from gssr.analysis.model import Summary
from gssr.formatting import as_ranges, capitalised, count, duration, exit_status, listing, ranks, when
from gssr.metrics import GPU_METRICS, HOST_METRICS, SATURATION_METRICS
from gssr.report import labels
from gssr.report.charts import METRICS
from gssr.report.document import Block, Bullets, Heading, Pairs, Section
from gssr.report.subject import Limits, Subject
from gssr.runs.events import RunEvent
from gssr.runs.model import Run
from gssr.store.schema import Kind
from gssr.store.sources import SOURCES

#: These events are told in the other tables.
_TOLD_ELSEWHERE = (Kind.DRIVER, Kind.FRAMEWORK, Kind.NO_METRIC)
_MOST_STATUSES, _MOST_REASONS = 10, 3


def section(subject: Subject, limits: Limits) -> Section:
    result = subject.result
    not_checked = [(capitalised(questions), f"This needs {lack}.") for questions, lack in labels.not_checked(result)]
    blocks: list[Block] = [
        _facts(result.summary),
        *_further_notes(subject.notes.further, limits.table_rows),
        Pairs(not_checked, "What could not be checked"),
        Pairs(_missing_metrics(result.summary), "Metrics that are missing on some or all GPUs and nodes"),
        Pairs(_events(result.run, limits.table_rows), "Events"),
    ]
    return Section("How it was recorded", blocks)


def _facts(summary: Summary) -> Pairs:
    """Those that do not stand in full under the report's title."""
    run, header, place = summary.run, summary.run.header, summary.run.header.placement
    folders = list(dict.fromkeys(str(path.parent) for path in run.paths))
    files = list(dict.fromkeys(run.paths))
    versions = f"analysed with {__version__}"
    if header.gssr_version:
        versions = f"recorded with {header.gssr_version}, {versions}"
    facts = {
        "Job id": when(run.job_id != place.job, place.job or ""),
        "Job name": when(place.job_name != labels.title(run), place.job_name or ""),
        "Command": when(len(labels.command(run)) > labels.LONGEST_SUBTITLE, labels.command(run)),
        "Owner and tags": when(len(labels.owner(run)) > labels.LONGEST_SUBTITLE, labels.owner(run)),
        "Exit status": _exit_statuses(run) or "not recorded",
        "Launcher": None if run.origin.format else place.launcher,
        "Frameworks": ", ".join(event.subject for event in run.events if event.kind == Kind.FRAMEWORK),
        "Nodes": listing([node for node in run.nodes if node]),
        "Allocation": ", ".join(f"{name}={value}" for name, value in place.allocation.items()),
        "Driver": listing([event.text for event in run.events if event.kind == Kind.DRIVER and event.text]),
        "Source": _source(summary),
        "Sampling": f"every {header.period_s * 1000:g} ms; {sum(gpu.samples for gpu in summary.gpus):,} GPU samples",
        "Files": str(files[0]) if len(files) == 1 else f"{count(len(files), 'file')} in {listing(folders)}",
        "gssr": versions,
    }
    return Pairs([(name, text) for name, text in facts.items() if text])


def _source(summary: Summary) -> str:
    if summary.run.origin.format:
        return f"imported ({summary.run.origin.format})"
    used = SOURCES[summary.source].description if summary.source else "no GPU was recorded"
    return f"{used} (--source {summary.run.header.requested_source})"


def _exit_statuses(run: Run) -> str:
    by_code: dict[int, list[int]] = {}
    for rank, code in run.exit_codes.items():
        by_code.setdefault(code, []).append(rank)
    statuses = [f"{exit_status(code)} on {ranks(as_ranges(members))}" for code, members in sorted(by_code.items())]
    return "; ".join(statuses[:_MOST_STATUSES])


def _further_notes(notes: list[str], most: int) -> list[Block]:
    if not notes:
        return []
    shown = notes[:most]
    if len(notes) > most:
        shown.append(f"--json has {len(notes) - most:,} more.")
    return [Heading("Further notes"), Bullets(shown)]


def _events(run: Run, most: int) -> list[tuple[str, str]]:
    events = [event for event in run.events if event.kind not in _TOLD_ELSEWHERE]
    rows = [(duration(event.time_s), f"{_describe(event)} ({listing(event.places)})") for event in events[:most]]
    if len(events) > most:
        rows.append(("", f"--json has {len(events) - most:,} more."))
    return rows


def _describe(event: RunEvent) -> str:
    source = event.subject.upper()
    through = f" through {event.text}" if event.text else ""
    wordings: dict[str, str] = {
        Kind.SOURCE_ON: f"{source} gives counters{through}",
        Kind.SOURCE_OFF: f"{source} is not available: {event.text}",
        Kind.SIGNAL: f"The job was sent {event.text}",
        Kind.MAX_RUNTIME: "--max-runtime ended the recording",
    }
    return wordings.get(event.kind, event.text or event.kind)


def _missing_metrics(summary: Summary) -> list[tuple[str, str]]:
    """Each reason, with the metrics that are missing for it."""
    by_reason: dict[str, list[str]] = {}
    lacking = _lacking(summary)
    for name, metric in METRICS.items():
        if name in lacking:
            by_reason.setdefault(_reason(summary, name), []).append(metric.title)
    return [(capitalised(reason), ", ".join(titles)) for reason, titles in by_reason.items()]


def _lacking(summary: Summary) -> set[str]:
    """A metric that a second source supplied is not lacking."""
    lacking = {name for name in HOST_METRICS if summary.host_mean(name) is None}
    averaged = {name for name, metric in GPU_METRICS.items() if metric.kind in ("point", "mean")}
    for gpu in summary.gpus:
        lacking |= averaged - gpu.series.keys()
        if "thermal" not in gpu.series:
            lacking.add("throttle_mask")
        if gpu.energy is None or gpu.energy.basis != "counter":
            lacking.add("energy_j")
    return lacking


def _reason(summary: Summary, metric: str) -> str:
    events = [event for event in summary.run.events if event.kind == Kind.NO_METRIC and event.subject == metric]
    # Without the name of the driver's call, metrics that fail in the same way share a row.
    reasons = list(dict.fromkeys(event.text.rpartition(": ")[2] for event in events))
    if reasons:
        return "; ".join(reasons[:_MOST_REASONS])
    if summary.simulated:
        return "not simulated"
    if summary.run.origin.format:
        return "not in the input"
    if metric in SATURATION_METRICS or metric.startswith("c2c"):
        return "needs GPM or DCGM"
    return "no reading"
