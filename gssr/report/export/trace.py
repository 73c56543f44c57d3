"""A trace in Chrome's JSON format, which Perfetto opens: a process for each run, GPU and rank."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from gssr.analysis.merged import Piece, pieces_of
from gssr.analysis.result import Run
from gssr.analysis.runs import RunFiles
from gssr.metrics import GPU_METRICS, HOST_METRICS, Metric

#: Neighbouring samples meet this closely.
_GAP_S = 1e-3


def write(path: Path, runs: Sequence[tuple[Run, RunFiles]]) -> None:
    with path.open("w", encoding="ascii") as file:
        file.write('{"traceEvents":[')
        file.writelines(f"{',' * bool(number)}\n{event}" for number, event in enumerate(_events(runs)))
        file.write('\n],"displayTimeUnit":"ms"}\n')


def _events(runs: Sequence[tuple[Run, RunFiles]]) -> Iterator[str]:
    pids = count(1)
    zero = min((run.start_unix_s for run, _ in runs if run.origin.dated), default=0.0)
    for number, (run, files) in enumerate(runs):
        offset = run.start_unix_s - zero if run.origin.dated else 0.0
        yield from _overview(next(pids), number, run, offset)
        prefix = f"run {number}, " * (len(runs) > 1)
        for piece in pieces_of(run, files):
            position = piece.owner.get("gpu")
            name = run.gpus[position].label if isinstance(position, int) else f"host of rank {piece.owner['rank']}"
            yield _named(pid := next(pids), prefix + name)
            yield from _counters(pid, piece, GPU_METRICS if piece.is_gpu else HOST_METRICS, offset)


def _overview(pid: int, number: int, run: Run, offset: float) -> Iterator[str]:
    yield _named(pid, f"run {number}: {run.header.label or ' '.join(run.header.command)}")
    yield _slice(pid, 0, "run", offset, offset + run.duration_s, verdict=run.diagnosis.verdict)
    for tid, finding in enumerate(run.diagnosis.findings, 1):
        start, end = (offset + moment for moment in finding.span)
        yield _named(pid, finding.kind, tid)
        yield _slice(pid, tid, finding.title, start, end, evidence=finding.evidence, advice=finding.advice)
    for event in run.occurrences:
        moment = {"ph": "i", "s": "p", "pid": pid, "tid": 0, "ts": _microseconds(offset + event.time_s)}
        name, details = f"{event.kind} {event.subject}".strip(), {"text": event.text, "where": event.places}
        yield json.dumps({**moment, "name": name, "args": details})


def _counters(pid: int, piece: Piece, metrics: Mapping[str, Metric], offset: float) -> Iterator[str]:
    end = offset + piece.columns["time_s"]
    start = end - piece.columns["interval_s"]
    # A counter holds its value until the next, so a gap has to be drawn.
    for at in np.flatnonzero(start[1:] > end[:-1] + _GAP_S):
        yield _slice(pid, 0, "no samples", end[at], start[at + 1])
    for name, metric in metrics.items():
        if not len(rows := np.flatnonzero(~np.isnan(piece.columns[name]))):
            continue
        values = piece.columns[name][rows]
        changed = np.r_[True, values[1:] != values[:-1]]
        times = np.rint(1e6 * np.maximum(np.r_[start[rows][changed], end[rows[-1]]], 0)).astype(np.int64)
        opening = f'{{"ph":"C","pid":{pid},"tid":0,"name":"{name}","args":{{{json.dumps(metric.unit)}:'
        for time, value in zip(times.tolist(), np.r_[values[changed], values[-1]].tolist(), strict=True):
            yield f'{opening}{value}}},"ts":{time}}}'


def _named(pid: int, name: str, tid: int = 0) -> str:
    what = "thread_name" if tid else "process_name"
    return json.dumps({"ph": "M", "pid": pid, "tid": tid, "name": what, "args": {"name": name}})


def _slice(pid: int, tid: int, name: str, start: float, end: float, **details: str) -> str:
    times = {"ts": _microseconds(start), "dur": _microseconds(end - start)}
    return json.dumps({"ph": "X", "pid": pid, "tid": tid, "name": name, **times, "args": details})


def _microseconds(seconds: float) -> int:
    return max(0, round(1e6 * float(seconds)))
