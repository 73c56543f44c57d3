"""The JSON files of CSCS's gssr 0.3 and 0.4, one per rank, and its SQLite exports of one or more steps."""

import contextlib
import json
import math
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gssr.importers.downsample import Batch, Downsampler
from gssr.importers.options import ImportOptions, UnreadableImport, storable
from gssr.importers.text.source import TextFile
from gssr.metrics import SATURATION_METRICS
from gssr.note import Note
from gssr.store.header import MAX_COUNT, Header, Placement
from gssr.store.runfile import NO_UUID, Device, Event, Origin, RunFile
from gssr.store.schema import Kind

#: Their name, ours, and the factor between their unit and ours.
_METRICS = {
    "gpu_utilization": ("gpu_util", 0.01),
    "fb_used": ("mem_used_bytes", 2.0**20),
    "fb_total": ("mem_total_bytes", 2.0**20),
    **{name: (name, 1.0) for name in SATURATION_METRICS},
    **{f"{link}_{way}_bytes": (f"{link}_{way}_bytes_s", 1.0) for link in ("pcie", "nvlink") for way in ("tx", "rx")},
}
_DATABASE_ERRORS = (sqlite3.Error, sqlite3.Warning)
_RANK = "job_id, step_id, proc_id"
_FROM_JSON = "Analyse the JSON folder that it was made from."
_NO_ZONE = Note("time_zone", "The export names no time zone; its times are taken as UTC.", minor=True)
_LOST_GPUS = Note("lost_gpus", f"The export has only each rank's last GPU; the others' time is unknown. {_FROM_JSON}")
_LAST_PART = Note("last_part", "Some ranks' samples cover only part of their time; they are taken to be the last part.")


def read_json(path: Path, options: ImportOptions) -> RunFile:
    text = "".join(TextFile(path).text()).replace("\0", "")
    # A job's output may stand above the document.
    first_line = re.search(r"^[\ufffd\s]*(\{)", text[:4096], re.MULTILINE)
    with _refusing(path, "the JSON is broken, as when a rank is killed while it writes", "Do without that rank."):
        document, _ = json.JSONDecoder().raw_decode(text, first_line.start(1) if first_line else 0)
    with _refusing(path, "JSON, but not as CSCS's gssr writes it", "Name the folder that its `profile` wrote."):
        data = document["data"]
        length = max((len(its[name]) for its in data.values() for name in _METRICS.keys() & its), default=0)
        gpus = {}
        for index, its in data.items():
            # The lists end together, so a shorter one lacks its beginning.
            lists = {name: [None] * (length - len(its[name])) + its[name] for name in _METRICS.keys() & its}
            gpus[index] = {name: np.array(values, float) for name, values in lists.items()}
            gpus[index]["sample_index"] = np.arange(length)
        return _recording(path, document["metadata"], gpus, options, Origin("cscs-json"))


def read_export(source: TextFile, options: ImportOptions) -> list[RunFile]:
    refusing = _refusing(source.path, "an SQLite file, but not a whole export of CSCS's gssr", _FROM_JSON)
    # SQLite works on a copy, so the user's file is never changed, and may be packed.
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(source.unpacked())
        copy.flush()
        with refusing, contextlib.closing(sqlite3.connect(copy.name)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            database.row_factory = sqlite3.Row
            return list(_exported_ranks(source.path, database, options))


def _exported_ranks(path: Path, database: sqlite3.Connection, options: ImportOptions) -> Iterator[RunFile]:
    import pandas as pd

    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if {"samples", "runs"} <= tables:
        raise UnreadableImport(path, "it is an export of gssr", "Analyse the recordings that it was made from.")
    missing = {"data", "process_metadata", "job_metadata"} - tables
    if missing:
        raise ValueError(f"it has no {min(missing)} table, as after a failed export")
    database.execute(f"CREATE INDEX by_rank ON data ({_RANK})")
    steps = {(row["job_id"], row["step_id"]): dict(row) for row in database.execute("SELECT * FROM job_metadata")}
    ranks = [dict(row) for row in database.execute("SELECT * FROM process_metadata")]
    query = f"SELECT DISTINCT job_id, step_id, hostname, gpu_id FROM data JOIN process_metadata USING ({_RANK})"
    recorded = {(*row[:3], str(row[3])) for row in database.execute(query)}
    if not ranks:
        raise ValueError("it lists no rank")
    options = replace(options, most_rows=options.most_rows // len(ranks))
    for rank in ranks:
        step = (rank["job_id"], rank["step_id"])
        query = "SELECT * FROM data WHERE job_id = ? AND step_id = ? AND proc_id = ? ORDER BY sample_index"
        cursor = database.execute(query, (*step, rank["proc_id"]))
        rows = pd.DataFrame(map(tuple, cursor), columns=[column[0] for column in cursor.description])
        names = [name for name in rows.columns if name in _METRICS or name == "sample_index"]
        gpus = {index: {name: its[name].to_numpy(float) for name in names} for index, its in rows.groupby("gpu_id")}
        listed = re.findall("[0-9]+", str(rank["gpu_ids"]))
        # These were allocated, so they count, with no samples.
        lost = [index for index in listed if (*step, rank["hostname"], index) not in recorded]
        rank["start_time"] = pd.to_datetime(str(rank["start_time"]), utc=True).timestamp()
        origin = Origin("cscs-sqlite", (_LOST_GPUS, _NO_ZONE) if lost else (_NO_ZONE,))
        yield _recording(path, steps[step] | rank, gpus | {index: {} for index in lost}, options, origin)


@contextlib.contextmanager
def _refusing(path: Path, cause: str, advice: str) -> Iterator[None]:
    """A value that their tool never writes raises one of these errors on the way."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, *_DATABASE_ERRORS) as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:120]
        raise UnreadableImport(path, f"{cause} ({detail})", advice) from None


def _recording(
    path: Path, metadata: Mapping[str, Any], gpus: Mapping[Any, Batch], options: ImportOptions, origin: Origin
) -> RunFile:
    """`gpus` has each GPU's `sample_index` and readings, in their tool's names and units."""
    job, step, node = (storable(str(metadata[key])) for key in ("job_id", "step_id", "hostname"))
    label, command = (storable(str(metadata.get(key) or "")) for key in ("label", "cmd"))
    label = label.removesuffix(f"_job_{job}_step_{step}")
    rank, start, elapsed = int(metadata["proc_id"]), float(metadata["start_time"]), float(metadata["elapsed"])
    period_s = float(metadata["sampling_time"]) / 1000
    if not (0 <= rank <= MAX_COUNT and 0 <= start < 1e11 and 1e-6 < period_s < 1e6 and 0 < elapsed < 3.2e8):
        raise ValueError("its rank or one of its times is impossible")
    place = Placement(node=node, launcher="slurm", job=job, step=step, launch=step, rank=rank)
    header = Header(place, start, period_s, command.split(), label="" if label == "unlabeled" else label)

    numbers = np.concatenate([[], *(its.get("sample_index", []) for its in gpus.values())])
    if not ((numbers >= 0) & (numbers < 100 * MAX_COUNT)).all():
        raise ValueError("a sample's number is impossible")
    length = int(numbers.max(initial=-1)) + 1
    # Their loop reads and then pauses, so samples lie a little further apart than asked.
    # Much further means that, after a blank reading, their writer dropped the oldest entries of every list.
    spacing = elapsed / max(length, 1)
    if length and spacing > 1.25 * period_s + 0.02 and (length + 2) * period_s < elapsed:
        spacing = period_s
        origin = replace(origin, notes=(*origin.notes, _LAST_PART))
    downsampler = Downsampler(options)
    devices = []
    for number, (name, its) in enumerate(gpus.items()):
        with np.errstate(over="ignore"):
            readings = {ours: its[theirs] * factor for theirs, (ours, factor) in _METRICS.items() if theirs in its}
        if length and readings:
            ends = start + elapsed - spacing * (length - 1 - its["sample_index"])
            downsampler.add(number, ends, np.full(len(ends), spacing), readings)
        index = int(str(name))
        if not 0 <= index < 2**15:
            raise ValueError("a GPU index is impossible")
        sizes = readings.get("mem_total_bytes", np.empty(0))
        size = float(sizes[sizes < 1e15].max(initial=0)) or math.nan
        # Ranks may share GPUs, which only the host and the index tell.
        device = Device(number, f"{NO_UUID}{node}/{index}", index, mem_total_bytes=size)
        devices.append(replace(device, samples_read=downsampler.samples_read(number)))
    origin = replace(origin, notes=(*origin.notes, *downsampler.notes()))
    tables = downsampler.tables(range(len(devices)), start)
    return RunFile(path, header, devices, [Event(elapsed, Kind.CLOSED)], elapsed, tables, origin=origin)
