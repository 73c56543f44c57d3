"""The terms that the other sections use and do not explain, for a reader who does not know gssr."""

import re
from collections.abc import Sequence

from gssr.diagnosis.kinds import KINDS
from gssr.diagnosis.model import UNEXPLAINED
from gssr.formatting import capitalised
from gssr.pipeline import Result
from gssr.report import ledger
from gssr.report.document import Pairs, Section, text_in

#: Each with the pattern of its use, and what it means.
_TERMS = {
    "Kernel": (r"\b[Kk]ernels?\b", "A function that runs on the GPU."),
    "SM": (r"\bSMs?\b", "A streaming multiprocessor. A GPU has about a hundred of them, and they run the kernels."),
    "Warp": (r"\bwarps?\b", "A group of 32 threads that an SM runs together."),
    "Rank": (r"\b[Rr]anks?\b", "One process of a parallel job."),
    "Accounted time": (
        r"\baccounted\b",
        "The GPU time that was recorded, or is known to be idle because no rank could use the GPU.",
    ),
    "Steady state": (r"\bsteady state\b", "The time from the first sustained work to the last."),
}
_UNEXPLAINED = "Time for which gssr found no cause. Even good kernels leave some SMs idle, so 10–25% is normal."


def section(result: Result, others: Sequence[Section]) -> Section:
    causes = _causes(result)
    text = text_in([others, causes])
    terms = [(term, meaning) for term, (use, meaning) in _TERMS.items() if re.search(use, text)]
    return Section("Definitions", [Pairs([*terms, *causes])] if terms or causes else [])


def _causes(result: Result) -> list[tuple[str, str]]:
    """A finding explains its own cause."""
    found = result.diagnosis.findings
    named = {*ledger.parts_of(result), *(kind for finding in found for kind in finding.candidates)}
    named -= {finding.kind for finding in found}
    rows = [(capitalised(rule.title), rule.definition) for kind, rule in KINDS.items() if kind in named]
    if UNEXPLAINED in named:
        rows.append(("Unexplained", _UNEXPLAINED))
    return rows
