"""Each finding with the plots that prove it."""

import numpy as np
from reportlab.platypus import Flowable, KeepTogether, Spacer

from gssr.analysis.finding import Finding, Line, Proof
from gssr.analysis.result import Run
from gssr.analysis.wording import duration
from gssr.metrics import HOST_METRICS
from gssr.report import headline
from gssr.report.pdf import style
from gssr.report.pdf.heatmap import limit_of
from gssr.report.pdf.marks import marks_key
from gssr.report.pdf.panel import METRICS, WIDTH, Curve, Panel, curve_across, side_by_side

_MOST_POINTS = 400
_MOST_CHARACTERS = 700


def finding_text(number: int, finding: Finding, size: float = 8) -> list[Flowable]:
    def paragraph(words: str, lead: str = "") -> Flowable:
        return style.text(headline.shorten(words, _MOST_CHARACTERS), size, lead=lead, leftIndent=13, spaceBefore=1)

    heading = headline.shorten(finding.summary, 240)
    return [
        style.text(heading, size + 1, bold=True, lead=f"{number}. ", leftIndent=13, firstLineIndent=-13, spaceBefore=6),
        paragraph(finding.evidence),
        paragraph(finding.advice, "Do: "),
    ]


def findings(run: Run, most_plots: int) -> list[Flowable]:
    parts: list[Flowable] = []
    for number, finding in enumerate(run.diagnosis.findings, 1):
        proof = _proof(run, finding, finding.proof) if finding.proof and number <= most_plots else []
        parts.append(KeepTogether([*finding_text(number, finding), *proof]))
    return [*marks_key(run), *parts] if parts else []


def _proof(run: Run, finding: Finding, proof: Proof) -> list[Flowable]:
    window = proof.window if proof.window[1] > proof.window[0] else (0.0, float(run.edges[-1]))
    drawn = [[(line, curve) for line in lines if (curve := _curve(run, line, window))] for lines in proof.panels]
    if not (drawn := [pairs for pairs in drawn if pairs]):
        return []
    plots = []
    for pairs in drawn:
        curves = [curve for _, curve in pairs]
        width = WIDTH if len(drawn) > 1 else style.WIDTH
        plots.append(Panel(run, _title(curves), curves, limit_of(run, curves[0].metric), window, width=width).plot())
    lines = [line for pairs in drawn for line, _ in pairs]
    alone = dict.fromkeys(_owner(run, line) for line in lines if len(line.members) == 1)
    words = [proof.reading]
    if alone and (len(run.gpus) > 1):
        words.append(f"Shown alone: {', '.join(alone)}.")
    if any(len(line.members) > 1 for line in lines):
        words.append("For several, the line is the median and the band the middle 80%.")
    start, end = map(duration, finding.span)
    words.append(f"The finding spans {start} to {end}." * (start != end))
    return [Spacer(0, 5), side_by_side([*plots]) if len(plots) > 1 else plots[0], style.caption(" ".join(words))]


def _title(curves: list[Curve]) -> str:
    metrics = [METRICS[curve.metric] for curve in curves]
    if len(set(metrics)) == 1:
        return metrics[0].title
    return {"fraction": "Activity", "bytes/s": "Sent", "cores": "CPUs"}.get(metrics[0].unit, metrics[0].title)


def _owner(run: Run, line: Line) -> str:
    (member,) = line.members
    return f"rank {member}" if line.metric in HOST_METRICS else headline.shorten(run.gpus[member].label, 60)


def _curve(run: Run, line: Line, window: tuple[float, float]) -> Curve | None:
    of_host = line.metric in HOST_METRICS
    series = [run.rank_series[member] if of_host else run.gpus[member].series for member in line.members]
    coarse, cells = curve_across(run, series, line.metric, line.label), (window[1] - window[0]) / run.shape.grid.step_s
    zoomed = window[1] - window[0] < 0.8 * run.duration_s and run.shape.grid.cells >= len(run.edges)
    if coarse is None or len(series) > 1 or not zoomed:
        return coarse
    edges = np.linspace(*window, max(1, min(_MOST_POINTS, round(4 * cells))) + 1)
    if of_host:
        values = run.closeups.of_rank(line.members[0], line.metric, edges)
    else:
        gpu = run.gpus[line.members[0]]
        values = run.closeups.of_gpu(gpu.device.uuid, gpu.first_recorder, line.metric, edges)
    return coarse if values is None else Curve(line.label, line.metric, edges, np.tile(values, (3, 1)))
