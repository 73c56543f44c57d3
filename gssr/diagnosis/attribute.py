"""Charging each lost GPU-second to one cause. This holds the ledger's arithmetic, and no rule."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gssr import thresholds
from gssr.analysis.model import Summary
from gssr.analysis.symptoms import IN_RUNNING, THIN, Symptoms
from gssr.diagnosis.model import UNEXPLAINED, WORKING, Evidence
from gssr.timeseries.track import Floats

_GPUS_AT_ONCE = 64


class Charge(NamedTuple):
    evidence: Evidence
    #: By GPU and bin.
    seconds: Floats
    #: The part of all those in which thin kernels ran.
    thin_s: float


def attribute(evidence: Iterable[Evidence], summary: Summary, symptoms: Symptoms) -> list[Charge]:
    """In the order given, each claim gets what it covers of what is left of its symptoms."""
    left = dict(symptoms.lost)
    running_s = symptoms.time.sum(axis=1)
    bins = len(summary.edges) - 1
    width = -(-thresholds.BLOCK_CELLS * bins // summary.timeline.grid.cells)
    charges = []
    for claim in evidence:
        asked = np.minimum(np.broadcast_to(claim.seconds, symptoms.time.shape), summary.run.duration_s)
        is_claimed = asked.sum(axis=1) > 0
        taken = {name: _take(asked, left[name], width) for name in claim.symptoms if name in left}
        total = sum(taken.values(), np.zeros_like(symptoms.time))
        if claim.symptoms and not total.sum() > claim.least_share * running_s[is_claimed].sum():
            continue
        for name, seconds in taken.items():
            left[name] = left[name] - seconds
            running_s = running_s - seconds.sum(axis=1) * (name in IN_RUNNING)
        charges.append(Charge(claim, total, float(taken[THIN].sum()) if THIN in taken else 0.0))
    return charges


def _take(asked: Floats, offered: Floats, width: int) -> Floats:
    """What is taken, which `asked` then loses. It goes by few GPUs at a time, which fit in a core's cache."""
    taken = np.zeros_like(offered)
    concerned = np.flatnonzero(asked.any(axis=1) & offered.any(axis=1))
    for at in range(0, len(concerned), _GPUS_AT_ONCE):
        gpus = concerned[at : at + _GPUS_AT_ONCE]
        taken[gpus], asked[gpus] = _matched(asked[gpus], offered[gpus], width)
    return taken


def _matched(asked: Floats, offered: Floats, width: int) -> tuple[Floats, Floats]:
    """What is taken, and what is still asked for. Samples lag, so they meet in blocks, and again across their edges."""
    if width == 1:
        granted = np.minimum(asked, offered)
        return granted, asked - granted
    taken = np.zeros_like(offered)
    for offset in (0, width // 2):
        block = (np.arange(offered.shape[1]) + offset) // width
        firsts = np.flatnonzero(np.diff(block, prepend=-1))
        wanted, there = (np.add.reduceat(each, firsts, axis=1) for each in (asked, offered - taken))
        granted = np.minimum(wanted, there)
        taken += (offered - taken) * (granted / np.maximum(there, 1e-9))[:, block]
        asked = asked * (1 - granted / np.maximum(wanted, 1e-9))[:, block]
    return taken, asked


def close_ledger(charges: list[Charge], summary: Summary) -> tuple[dict[str, float], dict[str, Floats]]:
    """Each entry's share of the accounted time, the largest loss first: of the whole run, and of each bin."""
    if summary.score is None or not summary.accounted_s:
        return {}, {}
    grid = summary.timeline.grid
    unseen = grid.per_bin(np.ones(grid.cells)) * sum(summary.allocation.unseen.values())
    lost = {"unused_gpu": unseen}
    for charge in charges:
        lost[charge.evidence.kind] = lost.get(charge.evidence.kind, 0.0) + charge.seconds.sum(axis=0, dtype=float)
    lost = {kind: lost[kind] for kind in sorted(lost, key=lambda kind: -lost[kind].sum()) if lost[kind].sum() > 0}
    shares = _fitted(
        np.array(summary.score.value), {kind: each.sum() / summary.accounted_s for kind, each in lost.items()}
    )
    time = sum((gpu.use.time for gpu in summary.gpus), unseen)
    time = np.where(time > 0, time, np.nan)
    working = sum((gpu.use.work for gpu in summary.gpus), np.zeros(len(time))) / time
    over_time = _fitted(working, {kind: seconds / time for kind, seconds in lost.items()})
    return {kind: float(share) for kind, share in shares.items()}, over_time


def _fitted(working: Floats, losses: dict[str, Floats]) -> dict[str, Floats]:
    """Losses are read from cells and spread over their margins, so they can exceed the time without work by a hair."""
    room, total = np.maximum(1 - working, 0.0), sum(losses.values(), np.zeros_like(working))
    scale = np.minimum(room / np.maximum(total, 1e-9), 1.0)
    fitted = {kind: share * scale for kind, share in losses.items()}
    return {WORKING: working, **fitted, UNEXPLAINED: np.maximum(room - total * scale, 0.0)}
