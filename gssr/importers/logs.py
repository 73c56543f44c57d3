"""The logs of NVIDIA's tools, told apart by their headers."""

import re
from pathlib import Path

from gssr.importers.dcgmi_dmon import Dcgmi
from gssr.importers.options import ImportOptions, UnreadableImport
from gssr.importers.smi_dmon import Dmon
from gssr.importers.smi_query import Query
from gssr.importers.source import Source
from gssr.importers.text.dialect import Dialect, Layout
from gssr.importers.text.lines import Splitter, blocks_within, find_header, splitters
from gssr.importers.text.log import Log
from gssr.importers.text.recordings import recordings_of
from gssr.importers.text.skipped import quote
from gssr.store.recording import RunFile

_DIALECTS: tuple[type[Dialect], ...] = (Dcgmi, Dmon, Query)
#: How far into a file its first header may lie: one that the user named, and one in a folder.
_HEADER_BYTES, _GLANCE_BYTES = 16 << 20, 64 << 10
_TOOLS_ERROR = re.compile(
    rb'^ *(Error|Unable to|Failed to|NVIDIA-SMI has|No devices|Field ".*" is not).*', re.MULTILINE
)


def has_header(path: Path) -> bool:
    return bool(find_header(Source(path), [dialect() for dialect in _DIALECTS], _GLANCE_BYTES))


def read(path: Path, options: ImportOptions) -> list[RunFile]:
    source = Source(path)
    named = named_layout(options.columns)
    reach = _GLANCE_BYTES if named else _HEADER_BYTES
    splitter, layout = find_header(source, [dialect() for dialect in _DIALECTS], reach) or (None, None)
    # Among several inputs, --columns is for those that it can be meant for.
    if fixed := bool(named and (not splitter or isinstance(splitter.dialect, type(named[0])))):
        assert named
        splitter, layout = splitter or _likeliest_splitter(source, *named), named[1]
    if not (splitter and layout):
        raise _no_header(source)
    return recordings_of(Log.read(source, splitter, layout, options, fixed))


def named_layout(columns: tuple[str, ...]) -> tuple[Dialect, Layout] | None:
    """What --columns stands for: a header in the names of any of the tools."""
    for dialect in (each() for each in _DIALECTS):
        if columns and (layout := dialect.layout(columns)) and layout.has_readings:
            # The fields are counted from the end, as a spaced dialect has none for the time in front.
            pairs = zip(columns[::-1], layout.fields[::-1], strict=False)
            unused = [name for name, field in pairs if not field and name.strip("-")][::-1]
            notes = (f"Of --columns, gssr has no use for: {', '.join(unused)}.",) * bool(unused)
            return dialect, Layout(layout.fields, layout.notes + notes)
    return None


def _likeliest_splitter(source: Source, dialect: Dialect, layout: Layout) -> Splitter:
    """The one that gives the most lines as many cells as there are columns."""
    text = b"".join(blocks_within(source, _GLANCE_BYTES))

    def fitting(splitter: Splitter) -> int:
        return sum(len(splitter.cells([line])) == len(layout.fields) for line in splitter.unquote(text).split(b"\n"))

    return max(splitters(dialect, text), key=fitting) if len(layout.fields) > 1 else Splitter(dialect, b";")


def _no_header(source: Source) -> UnreadableImport:
    text = b"".join(blocks_within(source, _GLANCE_BYTES))
    rows = re.findall(rb"^.{0,400}[0-9] ?(?:%|MiB|W|[,;\t] *[0-9]| +[0-9]+ +[0-9]).*", text, re.MULTILINE)
    if re.search(rb"\| *NVIDIA-SMI [0-9]|NVSMI LOG|# *gpu +pid", text):
        cause = "it holds nvidia-smi's table, report or process list, which gssr does not read"
        advice = "Log with: nvidia-smi --query-gpu=timestamp,index,utilization.gpu,power.draw --format=csv -l 1"
    elif not rows and (error := _TOOLS_ERROR.search(text)):
        cause, advice = f"the log has no samples, and its tool said {quote(error[0])}", "Put that right, and log again."
    elif rows:
        cause = f"no header names the columns of rows like {quote(rows[len(rows) // 2])}"
        advice = "Name them in nvidia-smi's names, as in: --columns timestamp,index,utilization.gpu"
    else:
        cause = "it is no recording, and no log of nvidia-smi or dcgmi"
        advice = "Name such a log, or the folder that `gssr profile` wrote."
    return UnreadableImport(source.path, cause, advice)
