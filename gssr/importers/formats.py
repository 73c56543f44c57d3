"""Telling a file's format from its content."""

import contextlib
import re
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gssr.errors import UnreadableFile
from gssr.importers import cscs, gssr_record, job_log, tensorboard
from gssr.importers.limits import MOST_BYTES, MOST_BYTES_IN_MEMORY, check_size
from gssr.importers.options import ImportOptions, UnreadableImport
from gssr.importers.refusals import check_columns, refusal
from gssr.importers.text import screens
from gssr.importers.text.gpu_identity import MOST_GPUS
from gssr.importers.text.headers import Header, find_header, named_header
from gssr.importers.text.layout import RECORD
from gssr.importers.text.log import Log
from gssr.importers.text.recordings import recordings_of
from gssr.importers.text.source import TextFile
from gssr.importers.text.table import Table
from gssr.note import Note
from gssr.store.runfile import RunFile
from gssr.store.schema import SUFFIX

#: A log's first header or table lies within this many blocks.
_FIRST_BLOCKS = 4
#: `srun --label` and pdsh put a task's number or a host's name before each line. A longer number is a time.
_LABELLED = re.compile(r"^ *([0-9]{1,6}|[A-Za-z][\w.-]{0,62}): (.*\n?)", re.MULTILINE)
_SQLITE = "SQLite format 3"
#: A job's output often has nvidia-smi's table in it. With fewer rows, it counts only where there is nothing better.
ROWS_OF_A_LOOP = 25
#: A job's first step is looked for this far: in any file, and in one that the user named and that is nothing else.
_GLANCE_BYTES, _SEARCH_BYTES = 2 << 20, 64 << 20


def is_a_log(path: Path, least_printed: int = 1) -> bool:
    """Whether it starts as a log or an export does. What a tool printed for people needs so many rows."""
    with contextlib.suppress(OSError, UnreadableFile):
        source = TextFile(path)
        if source.start.startswith(_SQLITE):
            return "process_metadata" in source.start
        head = _LABELLED.sub(r"\2", source.head) if _is_labelled(source.head) else source.head
        return bool(find_header([head]) or screens.format_of(head, least_printed))
    return False


def is_a_job_log(path: Path, options: ImportOptions) -> bool:
    """Whether it starts with a job's lines that gssr knows."""
    with contextlib.suppress(OSError, UnreadableFile):
        if path.is_file() and tensorboard.is_event_file(path):
            return tensorboard.is_a_jobs(path)
        return path.is_file() and bool(job_log.read(TextFile(path), options, _GLANCE_BYTES, takes_bars=False))
    return False


def read(path: Path, options: ImportOptions) -> list[RunFile]:
    if tensorboard.is_event_file(path):
        check_size(path, MOST_BYTES)
        return [tensorboard.read(path)]
    source = TextFile(path)
    is_json = re.search(r'\{\s*"(metadata|data)"\s*:\s*\{', source.start) or re.search(r"_proc_\d+\.json", path.name)
    check_size(path, MOST_BYTES_IN_MEMORY if is_json else MOST_BYTES)
    if source.start.startswith(_SQLITE):
        return cscs.read_export(source, options)
    if is_json:
        return [cscs.read_json(path, options)]
    if path.suffix == SUFFIX and not source.start.startswith("\ufffdHDF") and not is_a_log(path):
        return []
    header = find_header([source.head])
    if header and header.layout.format == RECORD:
        return _read_log(source, header, options)  # no job writes into gssr-record's files
    has_gpus = bool(options.columns) or is_a_log(path, ROWS_OF_A_LOOP)
    output = job_log.read(source, options, _GLANCE_BYTES if has_gpus else _SEARCH_BYTES, takes_bars=not has_gpus)
    found = [output] if output else []
    if output and not has_gpus:
        return found
    try:
        logs = _read_labelled(source, options) if _is_labelled(source.head) else _read_log(source, header, options)
        return found + logs
    except UnreadableImport:
        if not found:
            raise
        return found


def _read_log(source: TextFile, header: Header | None, options: ImportOptions, node: str = "") -> list[RunFile]:
    """`header` is the one in the file's first lines."""
    named = named_header(options.columns, source.head, header)
    if named and (named.fitting_rows(source.head) or not (header or screens.format_of(source.head))):
        check_columns(source, named, options.columns)
        return recordings_of(Log(Table(source, named, named_by_user=True), options), node)
    header = header or find_header(islice(source.blocks(), _FIRST_BLOCKS))
    if header and header.layout.format == RECORD:
        return gssr_record.read(Table(source, header), options)
    table = Table(source, header) if header else screens.as_table(source, _FIRST_BLOCKS)
    if not table:
        raise refusal(source)
    return recordings_of(Log(table, options), node)


def _is_labelled(text: str) -> bool:
    lines = [line for line in text.split("\n") if line.strip()]
    return len(_LABELLED.findall(text)) > max(1, 0.8 * len(lines))


def _read_labelled(source: TextFile, options: ImportOptions) -> list[RunFile]:
    """Each label's lines are a log of their own."""
    import pandas as pd

    files: list[RunFile] = []
    failures: dict[str, UnreadableImport] = {}
    with tempfile.TemporaryDirectory() as folder:
        copies: dict[str, Path] = {}
        for block in source.blocks():
            lines = pd.DataFrame(_LABELLED.findall(block), columns=["label", "line"]).groupby("label", sort=False)
            if len(copies.keys() | lines.groups.keys()) > MOST_GPUS:
                cause = f"its lines start with over {MOST_GPUS:,} different labels"
                raise UnreadableImport(source.path, cause, "Remove what stands before the colons.")
            for label, its_lines in lines["line"]:
                with copies.setdefault(str(label), Path(folder, str(len(copies)))).open("a", encoding="utf-8") as copy:
                    copy.writelines(its_lines)
        options = replace(options, most_rows=options.most_rows // len(copies))
        for label, stored in copies.items():
            log, node = TextFile(source.path, stored), f"task{label}" if label.isdigit() else label
            try:
                files += _read_log(log, find_header([log.head]), options, node)
            except UnreadableImport as error:
                failures[label] = error
    if not files:
        raise next(iter(failures.values()))
    notes = [Note("labels", "Each label before the lines is taken for a node. Line numbers count that label's lines.")]
    for label, failure in islice(failures.items(), 3):
        notes.append(Note("unreadable_label", f"The lines labelled {label} were left out: {failure.cause}."))
    return [replace(file, origin=replace(file.origin, notes=(*notes, *file.origin.notes))) for file in files]
