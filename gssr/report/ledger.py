"""The ledger's entries, with their names and colours."""

from collections.abc import Mapping

from gssr.diagnosis.kinds import LEDGER_LABELS, LOSSES
from gssr.diagnosis.model import UNEXPLAINED, WORKING
from gssr.many.totals import Totals
from gssr.pipeline import Result
from gssr.report import palette
from gssr.report.document import LedgerBar, Part

#: A smaller share would be shown as 0%.
_LEAST_SHOWN = 0.0005


def colour_of(kind: str) -> str:
    if kind in LOSSES:
        return LOSSES[kind].colour
    return {WORKING: palette.BLUE, UNEXPLAINED: palette.RULE}[kind]


def ledger_parts(shares: Mapping[str, float], upper_bound: bool, confidence: Mapping[str, str]) -> dict[str, Part]:
    """By kind: working, then the losses from the largest down, then the unexplained time."""
    parts = {}
    for kind in sorted(shares, key=lambda kind: (kind != WORKING, kind == UNEXPLAINED, -shares[kind])):
        name = LEDGER_LABELS[kind]
        if kind == WORKING and upper_bound:
            name = f"{name} (at most)"
        if confidence.get(kind) == "likely":
            name = f"probably {name}"
        if shares[kind] >= _LEAST_SHOWN or kind == WORKING:
            parts[kind] = Part(name, shares[kind], colour_of(kind))
    return parts


def total_bar(totals: Totals) -> LedgerBar:
    return LedgerBar(list(ledger_parts(totals.ledger, totals.is_upper_bound, totals.confidence).values()))


def parts_of(result: Result) -> dict[str, Part]:
    """Each loss is named with as much certainty as its finding has."""
    score, diagnosis = result.summary.score, result.diagnosis
    return ledger_parts(diagnosis.ledger, bool(score and score.is_upper_bound), diagnosis.confidence)


def bar_of(result: Result) -> LedgerBar:
    return LedgerBar(list(parts_of(result).values()))
