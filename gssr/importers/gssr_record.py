"""The CSV files of gssr-record 2.0 and 2.1, one per node."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from gssr.errors import UnreadableFile
from gssr.importers.downsample import Batch, size
from gssr.importers.options import ImportOptions, storable
from gssr.importers.text.derived import Derived
from gssr.importers.text.layout import LEAST
from gssr.importers.text.log import Log
from gssr.importers.text.recordings import recordings_of
from gssr.importers.text.source import TextFile
from gssr.importers.text.table import Table
from gssr.metrics import GPU_METRICS, SATURATION_METRICS
from gssr.note import Note
from gssr.store.header import Header, Placement
from gssr.store.runfile import RunFile

_UNSET = ("", "(null)")
_NO_META = Note("meta_file", "The step's meta file is missing or empty, so its date and number of nodes are unknown.")
_PIPES = ("imma", "hmma", "dfma")
_RATES = [name for name, metric in GPU_METRICS.items() if metric.unit == "bytes/s"]
#: With more of a rate's values lost than this, the mean of the rest would mislead.
_MOST_LOST = 0.01


class RecordRows(Derived):
    """gssr-record writes 0 for any value over 2e9: for DCGM's blanks, and for fast links."""

    sums_up = True

    def refine(self, batch: Batch, texts: dict[str, int]) -> Batch:
        self._seen["rows"] += size(batch)
        for name in [name for name in batch if LEAST + name in batch]:
            batch[name][(batch[name] == 0) & (batch.pop(LEAST + name) > 0)] = np.nan
        if {"mem_used_bytes", "mem_free_bytes"} <= batch.keys():
            silent = batch["mem_used_bytes"] + batch["mem_free_bytes"] == 0
            for name in batch.keys() & {"mem_used_bytes", "mem_free_bytes", "gpu_util", *SATURATION_METRICS}:
                batch[name][silent & (batch[name] == 0) & ~np.greater(batch.get("power_w", np.nan), 0)] = np.nan
            batch["mem_used_bytes"][silent] = np.nan
        for name in batch.keys() & {"power_w", *_RATES}:
            batch[name][batch[name] == 0] = np.nan
            self._seen[f"blank {name}"] += int(np.isnan(batch[name]).sum())
        if "tensor_active" not in batch and batch.keys() >= set(_PIPES):
            batch["tensor_active"] = np.minimum(1, sum(batch[pipe] for pipe in _PIPES))
            self._seen["summed pipes"] += size(batch)
        self._seen["busy"] += int(np.sum(batch.get("gpu_util", 0) > 0.5))
        self._seen["active"] += sum(int((batch[name] > 0).sum()) for name in batch.keys() & SATURATION_METRICS)
        return batch

    def unreliable(self) -> list[str]:
        rates = [name for name in _RATES if self._seen[f"blank {name}"] > _MOST_LOST * self._seen["rows"]]
        return [*rates, *SATURATION_METRICS] if self._seen["busy"] and not self._seen["active"] else rates

    def notes(self) -> Iterator[Note]:
        rates = ", ".join(name for name in self.unreliable() if name in _RATES)
        if rates:
            yield Note("lost_rates", f"Left out, as gssr-record writes 0 for any rate over 2 GB/s: {rates}.")
        if "sm_active" in self.unreliable():
            text = "The profiling counters read 0 throughout while the GPUs were busy, so they count as unknown."
            yield Note("blank_counters", text)
        elif self._seen["summed pipes"]:
            yield Note("tensor_estimate", "Tensor activity is an estimate: the sum of the IMMA, HMMA and DFMA pipes.")


def read(table: Table, options: ImportOptions) -> list[RunFile]:
    """What the step's meta file does not say is taken from the names of its folders."""
    folder = table.source.path.absolute().parent
    meta, arguments = _meta(folder)
    start = _unix_time(meta.get("date", ""))
    options = replace(options, window=(options.window[0] - start, options.window[1] - start), interval_s=None)
    file = recordings_of(Log(table, options, RecordRows))[0]

    job_folder, step_folder, name = map(storable, (folder.parent.name, folder.name, table.source.path.name))
    step = step_folder.removeprefix("step_") if step_folder.startswith("step_") else ""
    job = meta.get("jobid") or (job_folder.rpartition("_")[2] if step and "_" in job_folder else "")
    rank = re.match("proc_([0-9]{1,7})", name)
    nodes = re.fullmatch("[0-9]{1,6}", meta.get("step_nnodes", ""))
    place = Placement(
        launcher="gssr-record",
        job=None if job in _UNSET else job,
        step=None if step in _UNSET else step,
        launch=str(folder),
        rank=int(rank[1]) if rank else None,
        nodes=int(nodes[0]) if nodes else None,
    )
    command = [meta["executable"], *arguments] if "executable" in meta else []
    label = meta.get("jobname", "")
    if not (label or command):
        label = f"{job_folder}/{step_folder}" if step else name
    header = Header(place, start + file.start, file.header.period_s, command, label)
    notes = file.origin.notes if meta else (_NO_META, *file.origin.notes)
    return [replace(file, header=header, origin=replace(file.origin, notes=notes, dated=bool(start)))]


def _meta(folder: Path) -> tuple[dict[str, str], list[str]]:
    """The values in the meta file, and the command's arguments. Names are not escaped, so it need not be JSON."""
    text = ""
    for path in filter(Path.is_file, (folder / "proc_0.meta.txt.gz", folder / "proc_0.meta.txt")):
        with contextlib.suppress(OSError, UnreadableFile):
            text = TextFile(path).start
    pairs = re.findall(r'"([\w-]+)"\s*:\s*"(.*?)"\s*(?=,\s*"[\w-]+"\s*:|,?\s*$|\}\s*$)', text, re.MULTILINE)
    meta = {key: _unescaped(value) for key, value in pairs if value not in _UNSET}
    # The arguments are a list in later files, and a string of quoted words in early ones.
    listed = re.search(r'"arguments"\s*:\s*\[(.*)\]', text, re.DOTALL)
    if listed:
        return meta, [_unescaped(word) for word in re.findall(r'"((?:[^"\\]|\\.)*)"', listed[1])]
    with contextlib.suppress(ValueError):
        return meta, shlex.split(meta.get("arguments", ""))
    return meta, meta["arguments"].split()


def _unix_time(date: str) -> float:
    """0 if it is not known."""
    with contextlib.suppress(ValueError):
        moment = datetime.strptime(date, "%Y-%m-%dT%H:%M:%S%z")
        return moment.timestamp() if 1970 < moment.year < 2200 else 0.0
    return 0.0


def _unescaped(value: str) -> str:
    with contextlib.suppress(ValueError):
        value = json.loads(f'"{value}"')
    return storable(value)
