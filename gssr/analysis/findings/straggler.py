"""A few GPUs set the pace, and the others spin while they wait for them."""

from typing import NamedTuple

import numpy as np

from gssr.analysis.finding import Finding, Line, Proof
from gssr.analysis.findings.books import FULL_DENSITY, IN_COLLECTIVES, THIN_DENSITY
from gssr.analysis.findings.case import Case
from gssr.analysis.findings.host import Host
from gssr.analysis.findings.links import SILENT_BYTES_S, links_busy
from gssr.analysis.findings.outliers import high_outliers, lasting, share_by_bin, unwavering
from gssr.analysis.findings.straggler_cause import Cause, slow_gpu_cause, slow_host_cause
from gssr.analysis.samples import Mask
from gssr.analysis.signals import PIPES
from gssr.analysis.stretches import mean_of
from gssr.analysis.tracks import Floats
from gssr.analysis.wording import percent, sentence

#: The others must lose this share of their time; more if the slow ones are so many that they may be a stage.
_LEAST_WAIT, _LEAST_WAIT_FOR_MANY = 0.08, 0.18
_LEAST_DIFFERENCE = 0.025
#: With no outlier, a load balance (mean ÷ maximum) below this is uneven work.
_UNEVEN = 0.8
#: A GPU that spins is at least as busy as the one that it waits for, give or take this.
_BUSY_TOLERANCE = 0.1
_NEVER_IDLE = 0.97
#: A rank that idles this many times as much as starved ones has a cause of its own.
_FAR_BEHIND = 5.0


class _Found(NamedTuple):
    slow: Mask
    waiting: Mask
    #: Seconds per GPU and bin: lost, and of those the ones with a kernel running.
    time: Floats
    busy: Floats


def find(case: Case) -> Finding | None:
    books = case.books
    if len(case.run.gpus) < 2:
        return None
    case.need_utilisation()
    # Utilisation alone shows a slow host, but a slow GPU is as busy as those that wait for it.
    known = ~np.isnan(books.busy_share())
    by_pipes = _slow_among_thin(case, known) if known.sum() > 1 and books.pipes_tell_more() else None
    by_host = _slow_host(case, known) if known.sum() > 1 and not by_pipes else None
    if by_host is None:
        case.need_sm()
    if (found := by_pipes or by_host or (_slow_gpu(case, known) if known.sum() > 1 else None)) is None:
        return None
    slow, others = books.gpus(found.slow), books.gpus(found.waiting)
    work, busy = books.work_share(), books.busy_share()
    others_busy = percent(mean_of(busy[found.waiting]))
    cause: Cause = slow_host_cause(case, slow, others) if by_host else slow_gpu_cause(case, slow, others)
    if by_host:
        evidence = f"{_they(slow)} busy {percent(mean_of(busy[found.slow]))} of the time, and the others {others_busy}"
        evidence += ", though they did no more work." if case.basis == "sm_active" else "; they probably spun."
    elif by_pipes:
        pipes = [percent(mean_of(books.pipes_share()[rows])) for rows in (found.slow, found.waiting)]
        evidence = (
            f"{_they(slow)} doing arithmetic {pipes[0]} of the time, and the others {pipes[1]} though "
            f"busy {others_busy} of the time: they spun."
        )
    else:
        evidence = (
            f"{_they(slow)} at {percent(mean_of(work[found.slow]))} SM activity, and the others at "
            f"{percent(mean_of(work[found.waiting]))} though busy {others_busy} of the time: they spun."
        )
    taken = books.take("straggler", found.time, found.busy) if case.basis == "sm_active" else _take_idle(case, found)
    if mean_of(books.each("link_bytes_s")) < SILENT_BYTES_S:
        evidence += " The links were silent; if these GPUs run separate tasks, none waited."
    shown = "gpu_util" if by_host and case.has("gpu_util") else "gr_active" if by_host else "sm_active"
    shown = max(PIPES, key=lambda name: np.nan_to_num(case.mean(name, slow))) if by_pipes else shown
    lines = [Line("slow", shown, slow), Line("others", shown, others)]
    reading = (
        "The slow one idles while the others spin." if by_host else "The highest line is the slow one: it never waits."
    )
    return Finding(
        "straggler",
        sentence(f"{case.names(slow)} held the others back")[:-1],
        f"{evidence} {cause.evidence}".strip(),
        cause.advice,
        slow,
        books.span_of(taken),
        Proof([lines, cause.lines], (0.0, case.run.duration_s), reading),
        cause.name,
    )


def _they(gpus: list[int]) -> str:
    return "It was" if len(gpus) == 1 else "They were"


def _take_idle(case: Case, found: _Found) -> Floats:
    """Where the score is utilisation, spinning counts as working, so only the idle time can be charged."""
    return case.books.take("straggler", found.time * found.slow[:, None], found.busy * 0)


def _least_wait(slow: Mask, known: Mask) -> float:
    return _LEAST_WAIT_FOR_MANY if slow.sum() > max(1, known.sum() / 4) else _LEAST_WAIT


def _slow_host(case: Case, known: Mask) -> _Found | None:
    books, slow = case.books, np.zeros(len(known), bool)
    busy, work = books.busy_share(), books.work_share()
    slow[known] = high_outliers(-busy[known], _LEAST_DIFFERENCE)
    if not slow.any():
        return None
    waiting = known & ~slow
    wait = float(np.median(busy[waiting]) - busy[slow].mean())
    gap = share_by_bin(books.busy, books.time, waiting) - share_by_bin(books.busy, books.time, slow)
    if (others_idle := 1 - np.median(busy[waiting])) > 1 - _NEVER_IDLE:
        # If all ranks are short of input, one is the last to get it, and which one drifts.
        starved = Host.of(case, books.gpus(waiting)).loader_is_full and wait < _FAR_BEHIND * others_idle
        if starved or not unwavering(gap):
            return None
    if case.basis == "sm_active":
        # Others that also do more work are not waiting for it.
        if np.median(work[waiting]) - work[slow].mean() > 0.5 * wait * books.density()[slow].mean():
            return None
    elif not (links_busy(case)[waiting].all() and busy[waiting].min() >= 0.9):
        return None
    if wait < _least_wait(slow, known) * np.median(busy[waiting]) or not lasting(gap):
        return None
    time = books.time * gap * known[:, None]
    # The little SM activity of a waiting kernel is already in the score.
    extra_work = np.clip((np.median(work[waiting]) - work[slow].mean()) / wait, 0, 0.5) * waiting[:, None]
    return _Found(slow, waiting, time * (1 - extra_work), time * (1 - extra_work) * waiting[:, None])


def _slow_gpu(case: Case, known: Mask) -> _Found | None:
    books, slow = case.books, np.zeros(len(known), bool)
    busy, work = books.busy_share(), books.work_share()
    peers = known & (busy >= busy[known][np.argmax(work[known])] - _BUSY_TOLERANCE)
    slow[peers] = high_outliers(work[peers], _LEAST_DIFFERENCE)
    if not (slow.any() and 1 - np.median(work[peers & ~slow]) / work[slow].mean() >= _least_wait(slow, peers)):
        if not work[peers].mean() < _UNEVEN * work[peers].max():
            return None
        slow = peers & (work >= (1 - _LEAST_WAIT) * work[peers].max())
    waiting, pace = peers & ~slow, share_by_bin(books.work, books.time, slow)
    if not lasting(pace - share_by_bin(books.work, books.time, waiting)):
        return None
    density = float(books.density()[slow].mean())
    # If the slow GPU communicates too, its kernels are denser than its mean shows.
    density = FULL_DENSITY if density < THIN_DENSITY and links_busy(case)[slow].all() else density
    time = (books.time * pace - books.work) / density * waiting[:, None]
    return _Found(slow, waiting, time, time)


def _slow_among_thin(case: Case, known: Mask) -> _Found | None:
    books, slow = case.books, np.zeros(len(known), bool)
    busy, pipes = books.busy_share(), books.pipes_share()
    slow[known] = high_outliers(pipes[known], _LEAST_WAIT * pipes[known].max())
    waiting, pace = known & ~slow, share_by_bin(books.pipes, books.time, slow)
    if not slow.any() or busy[waiting].min() < busy[slow].mean() - _BUSY_TOLERANCE:
        return None
    lead = pace - share_by_bin(books.pipes, books.time, waiting)
    if 1 - np.median(pipes[waiting]) / pipes[slow].mean() < _least_wait(slow, known) or not lasting(lead):
        return None
    # The slow one's SM activity is all work, and its time too, but for stalls and collectives.
    computing = 1 - books.dipped[slow].sum() / books.time[slow].sum() - IN_COLLECTIVES
    if links_busy(case)[slow].all():
        computing = books.work_share()[slow].mean() / FULL_DENSITY
    missing = (books.time * pace - books.pipes) / pipes[slow].mean()
    spinning = books.work - books.pipes * (books.work_share()[slow].mean() / pipes[slow].mean())
    time = (missing * computing - spinning) * waiting[:, None]
    return _Found(slow, waiting, time, time)
