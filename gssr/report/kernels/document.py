"""The report on kernel traces."""

from dataclasses import replace

from gssr.diagnosis.traces import find_in_traces, summary_of
from gssr.formatting import capitalised, percent, shorten, shorten_middle
from gssr.kernels import names
from gssr.kernels.model import KernelSummary, TracedGpu
from gssr.report import palette
from gssr.report.document import (
    Advice,
    Block,
    Bullets,
    Document,
    Group,
    Heading,
    LedgerBar,
    Pairs,
    Part,
    Section,
    Table,
    Text,
    Verdict,
    text_in,
)
from gssr.report.kernels import tables
from gssr.report.ledger import colour_of

_SPLIT_COLOURS = (palette.BLUE, colour_of("communication"), palette.GREEN, palette.RULE, palette.MUTED)
_GROUP_COLOURS = {
    names.MATRIX_PRODUCTS: palette.BLUE,
    names.ATTENTION: "#56b4e9",
    names.ELEMENTWISE: "#e69f00",
    names.REDUCTIONS: "#cc79a7",
    names.COLLECTIVES: colour_of("communication"),
    names.COPIES: palette.GREEN,
    names.OTHER: palette.MUTED,
}
_MOST_GPUS = 64
_MOST_ROWS = 20
_DEFINITIONS = [
    ("Compute", "At least one kernel ran that is not a collective."),
    ("Exposed communication", "A collective ran, and no compute did. This includes waiting for other ranks."),
    ("Copies", "Only memory copies ran. A kernel that copies or transposes counts as compute."),
    ("Idle", "Nothing ran on the GPU."),
    ("In doubt", "The trace shows nothing on the GPU, but lacks kernels there or contradicts itself."),
    ("Delay after a launch", "The host had launched the next kernel, and the GPU had not started it yet."),
    ("Group", "It is guessed from the kernel's name. Convolutions count as matrix products."),
]


def kernels_document(summary: KernelSummary) -> Document:
    compute = tables.split_of(summary.gpus)["compute"]
    verdict = Verdict(tables.verdict(summary), percent(compute))
    files = [cycle.path for gpu in summary.gpus for cycle in gpu.cycles]
    paths = [shorten_middle(str(path), 200) for path in dict.fromkeys(files)]
    if len(paths) > _MOST_GPUS:
        paths[_MOST_GPUS:] = [f"and {len(paths) - _MOST_GPUS:,} more"]
    sections = [
        Section("Summary", [verdict, split_bar(summary.gpus), *findings(summary), *notes(summary, _MOST_ROWS)]),
        Section("GPUs", _gpus(summary)),
        Section("Kernels", kernels(summary, _MOST_ROWS)),
        Section("Gaps", with_rows(tables.idle_table(summary, most_names=3))),
        Section("Collectives", with_rows(tables.collective_table(summary, _MOST_ROWS))),
    ]
    text = text_in(sections).lower()
    terms = [(term, meaning) for term, meaning in _DEFINITIONS if term.lower() in text]
    sections.append(Section("Files and definitions", [Bullets(paths), Pairs(terms)]))
    return Document("Kernel traces", sections, [capitalised(tables.what_was_traced(summary))])


def split_bar(gpus: list[TracedGpu]) -> LedgerBar:
    shares = tables.split_of(gpus).items()
    parts = [Part(name, share, colour) for (name, share), colour in zip(shares, _SPLIT_COLOURS, strict=True)]
    return LedgerBar([part for part in parts if part.share])


def findings(summary: KernelSummary) -> list[Block]:
    return [
        Advice(number, summary_of(finding), finding.evidence, finding.advice)
        for number, finding in enumerate(find_in_traces(summary), 1)
    ]


def notes(summary: KernelSummary, most: int) -> list[Block]:
    texts = [f"{shorten(path.name, 120)} was skipped. {capitalised(reason)}." for path, reason in summary.skipped]
    texts += [note.text for note in summary.notes]
    if len(texts) > most:
        texts[most:] = [f"{len(texts) - most:,} more notes are in --json."]
    return [Heading("Notes"), Bullets(texts)] if texts else []


def kernels(summary: KernelSummary, most: int) -> list[Block]:
    shares = tables.group_shares(summary)
    bar = LedgerBar([Part(tables.GROUP_NAMES[group], share, _GROUP_COLOURS[group]) for group, share in shares.items()])
    caption = Text("The time of all kernels and copies, by group.", "caption")
    return [Group([caption, bar]), *with_rows(tables.kernel_table(summary, most, longest_name=75))]


def with_rows(table: Table) -> list[Block]:
    return [table] if table.rows else []


def _gpus(summary: KernelSummary) -> list[Block]:
    table = tables.gpu_table(summary, _MOST_GPUS)
    if len(summary.gpus) == 1:
        return [table]
    bars = [split_bar([summary.gpus[position]]) for position in tables.shown_gpus(summary, _MOST_GPUS)]
    rows = [[*row, bar] for row, bar in zip(table.rows, bars, strict=True)]
    return [replace(table, heads=[*table.heads, ""], rows=rows, text_columns=(0, len(table.heads)))]
