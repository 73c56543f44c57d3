"""The summary on the terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gssr.analysis.model import Summary
from gssr.formatting import count, duration, energy, listing, number, percent, quantity, three_digits
from gssr.many.job_steps import JobSteps, jobs_with_steps
from gssr.metrics import GPU_METRICS
from gssr.pipeline import Result
from gssr.report import labels, ledger
from gssr.report.kernels.section import overview
from gssr.report.many import cells
from gssr.report.many.restarts import restart_sentences
from gssr.report.sections import findings, workload
from gssr.report.terminal_block import block, ledger_text, screen_size, unbroken

_MEANS = ("sm_active", "gpu_util", "tensor_active", "dram_active", "mem_used_bytes", "power_w")
_MOST_ITEMS, _MOST_LINES = 6, 3
#: For the command above the summary, and for the reports' paths and the prompt below it.
_SPARE_LINES = 4

#: How readily a row is left out when the screen is full. A row that is `_VERBOSE` is left out in any case.
_ALWAYS, _IMPORTANT, _USEFUL, _DETAIL, _VERBOSE = range(5)


class _Row(NamedTuple):
    label: str
    text: str
    level: int = _ALWAYS


def summaries(results: Sequence[Result], verbose: bool = False) -> str:
    parts = [summary(result, verbose) for result in results]
    parts += [_overview(steps) for steps in jobs_with_steps(results)]
    return "\n\n".join(parts)


def summary(result: Result, verbose: bool = False) -> str:
    """Without `verbose`, it leaves out what is least important until it fits on the screen."""
    heading = f"{labels.title(result.run)} ({labels.identity(result.run)})"
    rows = [
        *_outcome(result),
        *_means(result.summary),
        *_script(result.summary),
        *_kernels(result),
        *_findings(result),
        *_notes(result),
    ]
    shown = rows if verbose else [row for row in rows if row.level != _VERBOSE]
    room = screen_size().lines - _SPARE_LINES
    while True:
        pairs = [(row.label, row.text) for row in shown]
        if len(shown) < len(rows):
            pairs.append(("More", "Add --verbose to see what this summary leaves out."))
        text = block(heading, result.summary.simulated, pairs)
        least_important = max(reversed(shown), key=lambda row: row.level)
        if verbose or len(text.splitlines()) <= room or least_important.level == _ALWAYS:
            return text
        shown = [row for row in shown if row is not least_important]


def _outcome(result: Result) -> Iterator[_Row]:
    numbers = result.summary
    yield _Row("Verdict", result.diagnosis.verdict)
    if numbers.score:
        yield _Row("Score", f"{labels.score(numbers)} {labels.score_meaning(numbers)}", _USEFUL)
        yield _Row("Ledger", ledger_text(ledger.bar_of(result)))
    time = duration(result.run.duration_s)
    if numbers.coverage is not None:
        gpus = count(numbers.allocation.gpus, "GPU")
        if numbers.allocation.fraction < 1:
            gpus = f"{percent(numbers.allocation.fraction)} of {gpus}"
        if numbers.allocation.share and numbers.allocation.share.fraction is None:
            gpus = f"at most {gpus}"
        elif numbers.allocation.cost_is_estimate:
            gpus = f"about {gpus}"
        time = f"{gpus} for {time} = {three_digits(numbers.gpu_hours)} GPU-hours"
        time += labels.unrecorded(numbers)
    yield _Row("Time", time)
    owner = labels.owner(result.run)
    if owner:
        yield _Row("Job", owner, _DETAIL)


def _means(numbers: Summary) -> Iterator[_Row]:
    if numbers.gpus:
        models = f"{labels.gpu_models(numbers)} (source: {numbers.source})."
        yield _Row("GPUs", f"{models} {labels.spread(numbers)}", _DETAIL)
        recorded = [GPU_METRICS[name] for name in _MEANS if numbers.mean(name) is not None]
        means = [f"{metric.title} {quantity(numbers.mean(metric.name), metric.unit)}" for metric in recorded]
        if numbers.whole and numbers.whole.mfu_estimate is not None:
            means.append(f"estimated MFU {percent(numbers.whole.mfu_estimate)}")
        yield _Row("Means", unbroken(means), _DETAIL)
    if numbers.energy_j is not None:
        used = energy(numbers.energy_j)
        if numbers.energy_is_estimate:
            used += " (estimate)"
        if numbers.idle_energy_j is not None:
            used += f", of which {energy(numbers.idle_energy_j)} idle"
        yield _Row("Energy", used, _DETAIL)
    cores, allowed = numbers.host_mean("cpu_cores"), numbers.host_mean("cpus_allowed")
    if cores is not None and allowed:
        allowed = min(allowed, numbers.run.cpus_per_rank)
        yield _Row("CPU", f"{cores:.2f} of {allowed:.3g} allowed cores per rank. {labels.cpu_counts(numbers)}", _DETAIL)


def _script(numbers: Summary) -> Iterator[_Row]:
    script = numbers.workload
    if script is None:
        return
    sentences = workload.sentences(numbers)
    if sentences:
        yield _Row("Script", " ".join(sentences), _IMPORTANT)
    if script.values:
        lasts = [f"{name} {number(script.values[name].last)}" for name in script.values]
        yield _Row("Logged", f"last {_first_items(lasts)}", _USEFUL)
    if script.phases:
        phases = [
            f"{name} {workload.share_of_run(numbers, phase)} ({phase.count:,}×)"
            for name, phase in script.phases.items()
        ]
        yield _Row("Phases", f"Of the host's time: {_first_items(phases)}", _USEFUL)
    idled = workload.gpus_idled(script)
    for position, (site, (idle, host)) in enumerate(list(workload.line_shares(numbers, script).items())[:_MOST_LINES]):
        share = f"{percent(idle)} of the GPU time idle (estimate)" if idled else f"{percent(host)} of the sampled time"
        place = f"{site.frame}, {site.activity}" if site.activity else str(site.frame)
        if position == 0:
            yield _Row("Waited" if idled else "Lines", f"{share} at {place}", _USEFUL)
        else:
            yield _Row("", f"{share} at {place}", _DETAIL)
    if script.traces:
        yield _Row("Traces", listing(script.traces), _USEFUL)


def _kernels(result: Result) -> Iterator[_Row]:
    if result.kernels and result.kernels.gpus:
        yield _Row("Kernels", overview(result.kernels), _IMPORTANT)


def _first_items(items: list[str]) -> str:
    return unbroken(items if len(items) <= _MOST_ITEMS else [*items[:_MOST_ITEMS], "…"])


def _findings(result: Result) -> Iterator[_Row]:
    if result.diagnosis.post_mortem:
        yield _Row("Ending", result.diagnosis.post_mortem.text)
    for position, finding in enumerate(result.diagnosis.findings):
        # The later a finding, the sooner it shrinks to its first line.
        evidence_level = min(_IMPORTANT + position, _DETAIL)
        yield _Row(f"Finding {position + 1}", f"{finding.summary} {finding.gain}".strip())
        yield _Row("  Why", finding.evidence, evidence_level)
        yield _Row("", findings.certainty(finding), _VERBOSE)
        yield _Row("  Do", finding.advice, evidence_level - 1)


def _notes(result: Result) -> Iterator[_Row]:
    for note in result.diagnosis.notes:
        yield _Row("Note", note.text, _VERBOSE if note.minor else _ALWAYS)
    for questions, lack in labels.not_checked(result):
        yield _Row("Note", f"Not checked: {questions}. This needs {lack}.", _VERBOSE)


def _overview(steps: JobSteps) -> str:
    rows = []
    for result in steps.results:
        parts = [labels.title(result.run), f"{three_digits(result.summary.gpu_hours)} GPU-hours"]
        parts.append(f"worked {labels.score(result.summary)}" if result.summary.score else "no score")
        entries = ledger.parts_of(result)
        parts += [entries[finding.kind].label for finding in result.diagnosis.findings[:1] if finding.kind in entries]
        rows.append((labels.step_name(result.run), ", ".join(parts)))
    total = f"{cells.gpu_hours(steps.totals)} GPU-hours"
    if steps.totals.energy_j:
        total += f", {cells.gpu_energy(steps.totals)}"
    rows += [("Total", total), ("Ledger", ledger_text(ledger.total_bar(steps.totals)))]
    if steps.restarts:
        rows.append(("Restarts", " ".join(restart_sentences(steps.restarts))))
    return block(f"Job {steps.job}: overview of {len(steps.results)} steps", steps.results[0].summary.simulated, rows)
