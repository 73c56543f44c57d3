"""`analyze --json`. Keys may be added; none is renamed, removed or given a new meaning."""

import json
import math
from typing import Any

from gssr.analysis.finding import Finding, PostMortem
from gssr.analysis.result import Analysis, Figures, GpuSummary, Run
from gssr.analysis.use import Running
from gssr.analysis.workload.frames import Frame
from gssr.analysis.workload.result import NotFinite, Phase, Value, Workload
from gssr.metrics import GPU_METRICS, HOST_METRICS, THROTTLE_BITS

#: How every output starts, which tells it from other files.
OPENING = '{\n "schema": 1,\n "runs": ['
_MOST_MISSING_RANKS = 10_000
_MOST_LINES = 50


def to_json(analysis: Analysis) -> str:
    document = {
        "schema": 1,
        "runs": [_run(run) for run in analysis.runs],
        "unreadable": [{"path": str(error.path), "reason": error.reason} for error in analysis.unreadable],
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _number(value: float | None, digits: int = 7) -> float | None:
    """Samples are 32-bit floats, so further digits would be noise."""
    return float(f"{value:.{digits}g}") if value is not None and math.isfinite(value) else None


def _known(values: dict[str, float | None]) -> dict[str, float | None]:
    return {name: _number(v, 15 if name == "mem_used_bytes" else 7) for name, v in values.items() if v is not None}


def _run(run: Run) -> dict[str, Any]:
    place, score, diagnosis = run.header.placement, run.score, run.diagnosis
    missing = [rank for ranks in run.missing_ranks for rank in ranks[:_MOST_MISSING_RANKS]]
    return {
        "label": run.header.label or None,
        "job": place.job,
        "step": place.step,
        "restart": place.restart,
        "run_id": run.header.run_id or None,
        "command": run.header.command,
        "source": run.source,
        "simulated": run.simulated,
        "start_unix_s": round(run.start_unix_s, 3) if run.origin.dated else None,
        "duration_s": _number(run.duration_s),
        "gpus_allocated": run.allocation.gpus,
        "gpus_allocated_is_estimate": run.allocation.is_estimate,
        "gpu_hours": _number(run.gpu_hours),
        "coverage": _number(run.coverage),
        "energy_j": _number(run.energy_j, 10),
        "ranks": {
            "expected": run.ranks_expected,
            "found": len(run.paths),
            "incomplete": len(run.incomplete_ranks),
        },
        "missing_ranks": missing[:_MOST_MISSING_RANKS],
        "incomplete_ranks": run.incomplete_ranks,
        "exit_codes": {str(rank): code for rank, code in run.exit_codes.items()},
        "score": _number(score.value, 12) if score else None,
        "score_basis": score.basis if score else None,
        "verdict": diagnosis.verdict,
        "ledger": {kind: _number(share, 12) for kind, share in diagnosis.ledger.items()} or None,
        **_figures(run.whole),
        "idle_energy_j": _number(run.idle_energy_j, 10),
        "steady": _steady(run),
        "findings": [_finding(finding) for finding in diagnosis.findings],
        "unchecked": diagnosis.unchecked,
        "post_mortem": _post_mortem(diagnosis.post_mortem) if diagnosis.post_mortem else None,
        "mean": _known({name: run.mean(name) for name in GPU_METRICS}),
        "host_mean": _known({name: run.host_mean(name) for name in HOST_METRICS}),
        "gpus": [_gpu(gpu) for gpu in run.gpus],
        "workload": _workload(run.workload) if run.workload else None,
        "notes": run.notes,
        "events": [
            {
                "time_s": round(e.time_s, 3),
                "kind": e.kind,
                "subject": e.subject,
                "text": e.text,
                "where": e.places,
            }
            for e in run.occurrences
        ],
    }


def _figures(figures: Figures | None) -> dict[str, Any]:
    names = {
        "mfu_estimate": "mfu_estimate",
        "pipe_activity": "pipes",
        "gpu_balance": "gpu_balance",
        "node_balance": "node_balance",
    }
    return {key: _number(getattr(figures, name, None)) for key, name in names.items()}


def _steady(run: Run) -> dict[str, Any] | None:
    if run.steady is None or run.shape.steady is None:
        return None
    return {
        **dict(zip(("start_s", "end_s"), map(_number, run.shape.steady), strict=True)),
        "gpu_hours": _number(run.steady.gpu_hours),
        "score": _number(run.steady.score),
        **_figures(run.steady),
        "energy_j": _number(run.steady.energy_j, 10),
        "mean": _known({name: run.mean(name, steady=True) for name in GPU_METRICS}),
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "cause": finding.cause,
        "lost_gpu_hours": _number(finding.lost_gpu_hours),
        "gpus": finding.gpus,
        "start_s": _number(finding.span[0]),
        "end_s": _number(finding.span[1]),
        "evidence": f"{finding.summary} {finding.evidence}",
        "advice": finding.advice,
    }


def _post_mortem(end: PostMortem) -> dict[str, Any]:
    return {
        "outcome": end.outcome,
        "rank": end.rank,
        "host": end.node,
        "time_s": _number(end.time_s),
        "exit_code": end.exit_code,
        "mem_used_bytes": _number(end.gpu_used, 15),
        "mem_total_bytes": _number(end.gpu_total, 15),
        "mem_charged_bytes": _number(end.host_used),
        "mem_limit_bytes": _number(end.host_limit),
        "text": end.text,
    }


def _gpu(gpu: GpuSummary) -> dict[str, Any]:
    device = gpu.device
    mig = {"parent": device.mig_parent, "instance": device.mig_instance, "share": _number(device.mig_share)}
    return {
        "host": gpu.host or None,
        "index": device.index,
        "uuid": device.real_uuid,
        "name": device.name or None,
        "mig": mig if device.mig_parent else None,
        "rank": gpu.rank,
        "recorded_by": gpu.recorded_by,
        "samples": gpu.samples,
        "recorded_s": _number(gpu.recorded_s),
        "energy_j": _number(gpu.energy.joules, 10) if gpu.energy else None,
        "energy_basis": gpu.energy.basis if gpu.energy else None,
        "mean": _known({name: gpu.series[name].mean for name in GPU_METRICS if name in gpu.series}),
        "stalls": _stalls(gpu.use.running) if gpu.use.running and gpu.use.running.plateau > 0 else None,
        "throttled": _known({cause: gpu.series[cause].mean for cause in THROTTLE_BITS if cause in gpu.series}),
    }


def _stalls(running: Running) -> dict[str, Any]:
    return {
        "count": running.dips,
        "total_s": _number(running.dipped.sum()),
        "longest": [
            {"start_s": _number(start, 10), "duration_s": _number(length)} for start, length in running.longest_dips
        ],
    }


def _workload(workload: Workload) -> dict[str, Any]:
    slow, ranks = workload.slow_rank, sorted({*workload.steps, *workload.loader_s})
    return {
        "steps": workload.step_count,
        "step_time_s": _number(workload.step_time_s),
        "values": {name: _value(value, workload.not_finite.get(name)) for name, value in workload.values.items()},
        "phases": {name: _phase(phase) for name, phase in workload.phases.items()},
        "config": workload.config,
        "mfu": _number(workload.mfu),
        "ranks": {
            str(rank): {
                "steps": steps.count if (steps := workload.steps.get(rank)) else None,
                "step_time_s": _number(steps.median_s) if steps else None,
                "loader_wait_s": _number(workload.loader_s.get(rank)),
            }
            for rank in ranks
        },
        "lines": [
            {
                **_frame(site.frame),
                "activity": site.activity or None,
                "host_s": _number(spent.host_s.sum()),
                "idle_gpu_s": _number(spent.idle_s.sum()) if workload.knows_idle else None,
            }
            for site, spent in list(workload.sites.items())[:_MOST_LINES]
        ],
        "slow_rank": {"rank": slow.rank, **_frame(slow.site.frame)} if slow else None,
        "last_stacks": [
            {"ranks": stack.ranks, "frames": [_frame(frame) for frame in stack.frames]}
            for stack in workload.last_stacks
        ],
        "traces": workload.traces,
        "dropped": sum(workload.dropped.values()),
    }


def _value(value: Value, first: NotFinite | None) -> dict[str, Any]:
    """A logged number is given as it was logged."""
    return {
        "count": value.count,
        "last": _number(value.last, 17),
        "min": _number(value.lowest, 17),
        "max": _number(value.highest, 17),
        "mean": _number(value.mean, 12),
        "not_finite_from_s": _number(first.time_s) if first else None,
    }


def _phase(phase: Phase) -> dict[str, Any]:
    return {
        "count": phase.count,
        "total_s": _number(phase.total_s),
        "mean": _known({**phase.means}),
        "energy_j": _number(phase.total("power_w")),
    }


def _frame(frame: Frame) -> dict[str, Any]:
    return {"file": frame.path, "line": frame.line, "function": frame.function}
