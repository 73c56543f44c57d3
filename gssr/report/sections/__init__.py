"""The report on one run. A section is one file here, and one line in `SECTIONS`."""

from gssr.formatting import shorten_middle
from gssr.report import labels
from gssr.report.document import Document
from gssr.report.kernels import section as kernels
from gssr.report.sections import (
    definitions,
    findings,
    gpus,
    heatmaps,
    job_steps,
    over_time,
    proposal,
    provenance,
    summary,
    workload,
)
from gssr.report.subject import Limits, Subject

SECTIONS = (
    summary.section,
    findings.section,
    workload.section,
    kernels.section,
    proposal.section,
    job_steps.section,
    over_time.gpu_section,
    heatmaps.section,
    over_time.host_section,
    gpus.section,
    provenance.section,
)

WEB_LIMITS = Limits(
    findings_with_plots=32, heatmaps=8, heatmap_rows=1024, table_rows=1024, script_rows=200, script_plots=16
)
#: Each is tried in turn, until the PDF fits. With more rows in a heatmap, an odd one would be too thin to see.
_PDF_LIMITS = (
    Limits(findings_with_plots=6, heatmaps=5, heatmap_rows=128, table_rows=32, script_rows=8, script_plots=6),
    Limits(findings_with_plots=3, heatmaps=3, heatmap_rows=128, table_rows=16, script_rows=5, script_plots=3),
    Limits(findings_with_plots=2, heatmaps=1, heatmap_rows=128, table_rows=4, script_rows=3, script_plots=3),
)


def run_document(subject: Subject, limits: Limits = WEB_LIMITS) -> Document:
    run, numbers = subject.result.run, subject.result.summary
    title, command = labels.title(run), labels.command(run)
    subtitles = [labels.identity(run), labels.owner(run), labels.gpu_models(numbers)]
    if command != title:
        subtitles.append(shorten_middle(command, labels.LONGEST_SUBTITLE))
    sections = [section(subject, limits) for section in SECTIONS]
    return Document(
        title=title,
        sections=[*sections, definitions.section(subject.result, sections)],
        subtitles=[line for line in subtitles if line],
        simulated=numbers.simulated,
    )


def most_pages(subject: Subject) -> int:
    """The kernel traces and the job's other steps each get one more."""
    pages = 5 if subject.result.summary.allocation.gpus <= 1 else 8
    return pages + bool(subject.result.kernels) + bool(subject.job_steps)


def pdf_document(subject: Subject) -> Document:
    """With as much detail as fits in `most_pages`."""
    # A web page and the terminal do not need the time that this import takes.
    from gssr.report.pdf.render import count_pages

    for limits in _PDF_LIMITS:
        document = run_document(subject, limits)
        if count_pages(document) <= most_pages(subject):
            break
    return document
