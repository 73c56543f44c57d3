"""A comparison on the terminal."""

from gssr.analysis.compare.result import Comparison, Gate
from gssr.report.compare import words
from gssr.report.terminal import block


def summary(comparison: Comparison, gate: Gate | None) -> str:
    top = [(name.capitalize(), words.about(side)) for name, side in comparison.sides.items()]
    top.append(("Verdict", words.verdict(comparison)))
    top += [("Gate", words.gate(comparison, gate))] if gate else []
    rest = [("Went", finding.summary) for finding in comparison.went]
    for finding in comparison.came:
        rest += [("Came", f"{finding.summary} {finding.evidence}"), ("  Do", finding.advice)]
    rest += [("Stayed", finding.summary) for finding in comparison.stayed]
    rest += [("Note", note) for note in comparison.notes]
    measures, ledger = words.measure_rows(comparison), list(words.ledger_rows(comparison).values())
    widths = [max((len(row[at]) for row in [*measures, *ledger] if at < len(row)), default=0) for at in range(6)]
    parts = [
        block(words.heading(comparison), comparison.simulated, top),
        *("\n".join(_line(row, widths) for row in table) for table in (measures, ledger)),
        block("", False, rest).lstrip("\n"),
    ]
    return "\n\n".join(filter(None, parts))


def _line(row: list[str], widths: list[int]) -> str:
    cells = (format(cell, f"{side}{width}") for cell, side, width in zip(row, "<>>>><", widths, strict=False))
    return f"  {'  '.join(cells)}".rstrip()
