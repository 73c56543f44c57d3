"""Each finding with the plots that prove it."""

from xml.etree.ElementTree import Element

from gssr.analysis.finding import Finding, Proof
from gssr.analysis.result import Run
from gssr.analysis.wording import duration
from gssr.report.html import plots, shared
from gssr.report.html.markup import caption, tag


def findings(run: Run) -> list[Element]:
    articles = [
        tag(
            "article",
            tag("h3", f"{number}. {finding.summary}"),
            tag("p", finding.evidence),
            tag("p", tag("b", "Do: ", class_="do"), finding.advice),
            *(_proof(run, finding, finding.proof) if finding.proof else ()),
        )
        for number, finding in enumerate(run.diagnosis.findings, 1)
    ]
    return [*plots.marks_key(run), *articles] if articles else []


def _proof(run: Run, finding: Finding, proof: Proof) -> list[Element]:
    start, end = map(float, proof.window if proof.window[1] > proof.window[0] else run.edges[[0, -1]])
    panels, owners, several = [], {}, False
    for lines in proof.panels:
        curves = []
        for line in lines:
            if curve := shared.proof_curve(run, line, (start, end)):
                curves.append(curve)
                several |= len(line.members) > 1
                if len(line.members) == 1:
                    owners[shared.owner_of(run, line)] = True
        if curves:
            limit = shared.limit_of(run, curves[0].metric)
            panels.append(plots.panel(run, shared.proof_title(curves), curves, limit, window=(start, end)))
    first, last = map(duration, finding.span)
    words = [
        proof.reading,
        f"Shown alone: {', '.join(owners)}." * bool(owners and len(run.gpus) > 1),
        "For several, the line is the median and the band the middle 80%." * several,
        f"The finding spans {first} to {last}." * (first != last),
    ]
    return [plots.side_by_side(panels), caption(" ".join(filter(None, words)))] if panels else []
