"""The first page, which stands alone: how fast the job was, what to change, and what that would gain."""

from dataclasses import replace

from gssr.analysis.model import Summary
from gssr.diagnosis.verdict import remark
from gssr.formatting import count, duration, energy, joined, percent, quantity, shorten, step_length, three_digits, when
from gssr.metrics import HOST_METRICS
from gssr.pipeline import Result
from gssr.report import charts, labels, ledger
from gssr.report.document import Block, Bullets, Heading, Heatmap, Pairs, Section, Text, Tiles, Verdict
from gssr.report.marks import strip_of
from gssr.report.sections import findings, heatmaps
from gssr.report.subject import Limits, Notes, Subject

_DAY_S = 86400
_HOST_MEANS = ("cpu_cores", "cpus_allowed", "busiest_thread", "rss_bytes", "read_bytes_s", "write_bytes_s")


def section(subject: Subject, limits: Limits) -> Section:
    result, summary = subject.result, subject.result.summary
    blocks: list[Block] = [_verdict(result), Tiles([*_speed(summary), *_cost(summary)])]
    if result.diagnosis.ledger:
        blocks += [Heading("Where the GPU time went"), ledger.bar_of(result)]
    blocks += [*_ending(result), *_findings(result)]
    if not summary.gpus:
        blocks.append(_host_means(summary))
    elif summary.score:
        blocks.append(_heatmap(result, summary.score.basis, limits))
    return Section("Summary", [*blocks, *_first_notes(subject.notes)], own_page=True)


def _verdict(result: Result) -> Verdict:
    summary, diagnosis = result.summary, result.diagnosis
    if summary.score is None:
        return Verdict(diagnosis.verdict)
    text = joined("of the GPU time did work.", remark(summary, diagnosis))
    return Verdict(text, labels.score(summary), labels.score_basis(summary))


def _speed(summary: Summary) -> list[tuple[str, str]]:
    workload = summary.workload
    if workload is None:
        return []
    figures = []
    for unit, its in workload.throughput.items():
        if unit == "ns":
            figures.append((three_digits(its.per_s * _DAY_S), "ns per day"))
        else:
            figures.append((three_digits(its.per_s), f"{unit} per second in the steady state"))
    if workload.steps_per_s and not figures:
        figures.append((three_digits(workload.steps_per_s), "steps per second in the steady state"))
    if workload.step_time_s is not None:
        steps = f", for {count(workload.step_count, 'step')}" if workload.step_count else ""
        figures.append((step_length(workload.step_time_s), f"per step{steps}"))
    return figures


def _cost(summary: Summary) -> list[tuple[str, str]]:
    estimate = when(summary.allocation.cost_is_estimate, " (estimate)")
    figures = [(duration(summary.run.duration_s), f"on {count(summary.allocation.gpus, 'GPU')}{estimate}")]
    if summary.gpu_hours:
        figures.append((three_digits(summary.gpu_hours), f"GPU-hours{estimate}{labels.unrecorded(summary)}"))
    if summary.energy_j is not None:
        name = f"GPU energy{when(summary.energy_is_estimate, ' (estimate)')}"
        if summary.energy_j and summary.idle_energy_j is not None:
            name += f", {percent(summary.idle_energy_j / summary.energy_j)} of it while idle"
        figures.append((energy(summary.energy_j), name))
    return figures


def _ending(result: Result) -> list[Block]:
    end = result.diagnosis.post_mortem
    return [Heading("How the job ended"), Text(shorten(end.text, 1000))] if end else []


def _findings(result: Result) -> list[Block]:
    found = result.diagnosis.findings
    if not found:
        return []
    heading = "What to change first"
    if len(found) > findings.MOST_ON_FIRST_PAGE:
        heading += f" ({findings.MOST_ON_FIRST_PAGE} of {len(found)} findings)"
    first = enumerate(found[: findings.MOST_ON_FIRST_PAGE], 1)
    return [Heading(heading), *(findings.in_brief(number, finding) for number, finding in first)]


def _heatmap(result: Result, metric: str, limits: Limits) -> Heatmap:
    strip = strip_of(result)
    lead = when(strip, "The strip at the top shows where the GPU time went at each moment, in the colours of the bar.")
    if result.summary.allocation.gpus > 1:
        lead = joined(lead, charts.heatmap_layout(result.summary, limits.heatmap_rows))
    return replace(heatmaps.heatmap(result.summary, metric, limits, lead), strip=strip)


def _host_means(summary: Summary) -> Pairs:
    rows = []
    for name in _HOST_MEANS:
        mean = summary.host_mean(name)
        if mean is not None:
            rows.append((HOST_METRICS[name].title, quantity(mean, HOST_METRICS[name].unit)))
    return Pairs(rows, "Means per rank")


def _first_notes(notes: Notes) -> list[Block]:
    if not notes.first:
        return []
    more = [f"See “How it was recorded” for {count(len(notes.further), 'more note')}."] if notes.further else []
    return [Heading("Notes"), Bullets([*notes.first, *more])]
