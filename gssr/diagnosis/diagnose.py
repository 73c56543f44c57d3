"""From a run's summary to its findings: evidence, then the ledger, then the sentences."""

from dataclasses import replace

import numpy as np

from gssr import thresholds
from gssr.analysis.model import Summary
from gssr.diagnosis.attribute import Charge, attribute, close_ledger
from gssr.diagnosis.evidence import (
    collectives,
    counters,
    episodes,
    health,
    host,
    job_log,
    ranks,
    script,
    serving,
    slowdown,
    trace,
)
from gssr.diagnosis.facts import Facts
from gssr.diagnosis.job import JobFacts
from gssr.diagnosis.kinds import KINDS, LOSSES
from gssr.diagnosis.model import Diagnosis, Evidence, EvidencePlots, Finding, Line
from gssr.diagnosis.notes import write_notes
from gssr.diagnosis.postmortem import find_post_mortem
from gssr.diagnosis.verdict import write_verdict
from gssr.formatting import duration, joined
from gssr.kernels.model import KernelSummary
from gssr.runs.request import WorkloadKind
from gssr.timeseries.track import Floats

#: The strongest evidence first. Each lost second goes to the first claim that covers it.
SOURCES = (
    serving.server_readings,
    script.named_causes,
    collectives.late_ranks,
    job_log.logged_pauses,
    host.saves,
    script.slow_lines,
    trace.traced_causes,
    ranks.differences,
    slowdown.fall_in_work,
    job_log.timing_table,
    host.busy_host,
    episodes.plain_episodes,
    counters.thin_kernels,
    counters.open_symptoms,
    health.without_loss,
    job_log.divergence,
)


def diagnose(
    summary: Summary,
    kernels: KernelSummary | None = None,
    still_running: bool = False,
    workload: WorkloadKind | None = None,
) -> Diagnosis:
    """`workload` is what the user says that the job is."""
    facts = Facts(summary, JobFacts.of(summary, workload), kernels)
    charges = attribute((evidence for source in SOURCES for evidence in source(facts)), summary, facts.symptoms)
    ledger, over_time = close_ledger(charges, summary)
    by_kind: dict[str, list[Charge]] = {}
    for charge in sorted(charges, key=lambda charge: -charge.seconds.sum()):
        by_kind.setdefault(charge.evidence.kind, []).append(charge)
    findings = [_finding(its, ledger.get(kind), facts) for kind, its in by_kind.items() if _counts(kind, ledger, facts)]
    post_mortem = find_post_mortem(summary)
    if still_running and post_mortem and post_mortem.outcome != "hung":
        # The end of one rank is not the end of the job.
        post_mortem = None
    lacking = {name: [need for need in kind.needs if need in facts.lacks] for name, kind in KINDS.items()}
    if len(summary.gpus) < 2:
        del lacking["straggler"], lacking["taking_turns"]
    diagnosis = Diagnosis(
        ledger=ledger,
        confidence={kind: its[0].evidence.confidence for kind, its in by_kind.items() if kind in ledger},
        over_time=over_time,
        findings=sorted(findings, key=lambda finding: (-(finding.share or 0.0), list(KINDS).index(finding.kind))),
        unchecked={kind: needs[0] for kind, needs in lacking.items() if needs and kind not in by_kind},
        post_mortem=post_mortem,
        notes=[*write_notes(summary, still_running), *trace.notes(kernels)],
    )
    return replace(diagnosis, verdict=write_verdict(summary, diagnosis))


def _counts(kind: str, ledger: dict[str, float], facts: Facts) -> bool:
    """A small loss stays in the ledger, as do gssr's own trace and a few seconds at either end."""
    if kind not in LOSSES:
        return True
    share = ledger.get(kind, 0.0)
    is_brief = kind in ("startup", "idle_tail") and _lost_s_per_gpu(share, facts) < thresholds.LASTING_S
    return share >= thresholds.LEAST_LOSS and kind != "profiler" and not is_brief


def _lost_s_per_gpu(share: float, facts: Facts) -> float:
    return share * facts.summary.accounted_s / max(1, len(facts.used))


def _finding(charges: list[Charge], share: float | None, facts: Facts) -> Finding:
    """The largest charge speaks for all of its kind, and the notable ones add their sentences."""
    seconds = sum((charge.seconds for charge in charges[1:]), charges[0].seconds)
    notable = [each.evidence for each in charges if each.seconds.sum() >= thresholds.NOTABLE * charges[0].seconds.sum()]
    main = notable[0]
    gpus = facts.notable(seconds) if main.gpus is None else main.gpus
    headline = main.headline or KINDS[main.kind].headline
    finding = Finding(
        kind=main.kind,
        title=headline.replace("{probably}", "probably " if main.confidence == "likely" else ""),
        evidence=joined(*dict.fromkeys(each.text for each in notable)),
        advice=main.advice,
        gpus=gpus,
        span=main.span or _span_of(seconds, facts),
        proof=main.plots or _plots(main, seconds, facts),
        cause=main.cause,
        confidence=main.confidence,
        candidates=main.candidates,
        line=next((each.line for each in notable if each.line), None),
        rank=main.rank,
    )
    if share is None:
        return finding
    finding = replace(finding, share=share, lost_gpu_hours=facts.summary.paid_hours(share * facts.summary.accounted_s))
    return _with_gain(finding, share, sum(charge.thin_s for charge in charges), facts)


def _with_gain(finding: Finding, share: float, thin_s: float, facts: Facts) -> Finding:
    """The run gets shorter by what its GPUs lost on average."""
    summary, saves = facts.summary, LOSSES[finding.kind].saves
    if finding.kind == "idle_tail" and summary.run.origin.format:
        return finding  # the logger may have outlived the job
    if not facts.used:
        return finding  # the fix may be to use the GPUs, or to give them up
    # A server runs for as long as it is asked to.
    if saves == "gpus" or (facts.job.kind == "inference" and finding.confidence == "open"):
        return replace(finding, gpus_saved=3600 * (finding.lost_gpu_hours or 0.0) / facts.whole[1])
    thin_s /= max(1, len(facts.used))
    gain_s = _lost_s_per_gpu(share, facts) - thin_s
    if finding.kind != "launch_bound":
        # Faster kernels help only until the GPUs wait for host work that they hide today.
        stalls = summary.workload.stalls if summary.workload else []
        ranks_seen = max(1, len({stall.rank for stall in stalls}))
        hidden_s = sum(stall.hidden_s for stall in stalls) / ranks_seen
        busy_s = float(facts.symptoms.busy.sum()) / max(1, len(facts.used))
        gain_s += min(thin_s, max(0.0, busy_s - hidden_s))
    if finding.kind in ("host_work", "launch_bound", "small_kernels", "checkpoint_stall") and summary.workload:
        # The loader's workers need their time all the same.
        busy = max((work.busy for work in summary.workload.loader_work.values()), default=0.0)
        if busy:
            gain_s = min(gain_s, (1 - busy) * (facts.steady[1] - facts.steady[0]))
    if saves is None or not 0 < gain_s < thresholds.WELL_FED * facts.whole[1]:
        return finding
    return replace(finding, speedup=facts.whole[1] / (facts.whole[1] - gain_s))


def _span_of(seconds: Floats, facts: Facts) -> tuple[float, float]:
    """The time that holds nearly all of a loss."""
    total, edges = np.cumsum(seconds.sum(axis=0)), facts.summary.edges
    if not total[-1]:
        return facts.steady
    first, last = np.searchsorted(total, np.array([thresholds.RARE, 1 - thresholds.RARE]) * total[-1])
    return float(edges[first]), float(edges[last + 1])


def _plots(main: Evidence, seconds: Floats, facts: Facts) -> EvidencePlots | None:
    """The GPU that idled the most, in the stretch of the run in which the most was lost."""
    gpus, edges = facts.notable(seconds), facts.summary.edges
    if not gpus:
        return None
    # A GPU that spins loses as much, but its utilisation does not show it.
    name = "gpu_util" if facts.summary.has("gpu_util") else facts.basis
    series = [facts.summary.gpus[position].series.get(name) for position in gpus]
    worst = [gpus[int(np.argmin([each.mean if each else 1.0 for each in series]))]]
    lost = seconds.sum(axis=0)
    # Wide enough for the longest episode, and otherwise narrow enough for single samples to show.
    is_lost = np.r_[False, lost > lost.max() / 2, False]
    longest = int(np.diff(np.flatnonzero(np.diff(is_lost)))[::2].max())
    width = round(120 * facts.timeline.grid.step_s / edges[1])
    if longest < len(lost) / 2:
        width = max(width, 3 * longest)
    width = min(max(width, 1), len(lost))
    first = int(np.argmax(np.convolve(lost, np.bartlett(width + 2)[1:-1], "valid")))
    window = (float(edges[first]), float(edges[first + width]))
    reading = f"The plots show {duration(window[0])} to {duration(window[1])}, where the most of this time was lost."
    return EvidencePlots([facts.activity(worst), main.beside or [Line("", "power_w", worst)]], window, reading)
