"""A job's steps side by side."""

from gssr.formatting import duration, shorten_middle, three_digits
from gssr.pipeline import Result
from gssr.report import labels, ledger
from gssr.report.document import Block, Bullets, Cell, Row, Section, Table, Text
from gssr.report.many.cells import gpu_hours
from gssr.report.many.restarts import restart_sentences
from gssr.report.subject import Limits, Subject

_HEADS = ("Step", "Name", "GPUs", "Duration", "GPU-hours", "Where the GPU time went")


def section(subject: Subject, limits: Limits) -> Section:
    steps, own = subject.job_steps, subject.result
    if steps is None:
        return Section("Overview of the job", [])
    largest = sorted(steps.results, key=lambda result: (result is not own, -result.summary.gpu_hours))
    listed = sorted(largest[: limits.table_rows], key=lambda result: result.run.start)
    rows = [_row(result, bold=result is own) for result in listed]
    total = ledger.total_bar(steps.totals)
    rows.append([f"all {len(steps.results):,}", "", "", "", gpu_hours(steps.totals), total])
    caption = "The step of this report is in bold. The time between the steps was not recorded."
    if len(listed) < len(steps.results):
        caption += f" Only the {len(listed):,} largest steps are listed."
    blocks: list[Block] = [Table(_HEADS, rows, caption=caption, text_columns=(0, 1, 5))]
    if steps.notes:
        blocks.append(Bullets([note.text for note in steps.notes[: limits.table_rows]]))
    if steps.restarts:
        blocks.append(Text(" ".join(restart_sentences(steps.restarts))))
    return Section(f"Overview of job {steps.job}", blocks)


def _row(result: Result, bold: bool) -> Row:
    cells = [
        labels.step_name(result.run),
        shorten_middle(labels.title(result.run), 50),
        f"{result.summary.allocation.gpus:,}",
        duration(result.run.duration_s),
        three_digits(result.summary.gpu_hours),
    ]
    return [*(Cell(text, bold) for text in cells), ledger.bar_of(result)]
