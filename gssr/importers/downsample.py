"""Holding a file's samples in bounded memory: past a number of rows they are averaged, weighted by time."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from gssr.importers.options import ImportOptions
from gssr.metrics import GPU_METRICS, HOST_METRICS
from gssr.note import Note
from gssr.store.impossible import ceiling_of, drop_impossible
from gssr.store.runfile import Columns, HeldTables

Array = np.ndarray[Any, Any]
#: Columns of equal length, by name.
Batch = dict[str, Array]
#: A log gives the host's CPU use in the rows of its GPUs.
READINGS = GPU_METRICS | {"cpu_cores": HOST_METRICS["cpu_cores"]}


@dataclass
class Kept:
    """One GPU's samples. The count and the bounds include those outside the window."""

    parts: list[Batch] = field(default_factory=list)
    seen: int = 0
    start: float = math.inf
    end: float = -math.inf
    usual_s: float = math.nan


class Downsampler:
    def __init__(self, options: ImportOptions) -> None:
        self._options = options
        self.gpus: dict[int, Kept] = {}
        #: The time that each row averages; 0 while rows are samples.
        self.step_s = 0.0
        self._rows = 0
        self._impossible = Counter[str]()

    def add(self, gpu: int, end: Array, length: Array, columns: Batch) -> None:
        """Samples that each stand for the `length` before their `end`, in the order of time."""
        if gpu not in self.gpus:
            self.gpus[gpu] = Kept(usual_s=float(np.median(length)))
        kept = self.gpus[gpu]
        kept.seen += len(end)
        kept.start = min(kept.start, float((end - length).min()))
        kept.end = max(kept.end, float(end.max()))
        with np.errstate(over="ignore"):
            part = {name: columns[name].astype(m.dtype) for name, m in READINGS.items() if name in columns}
        part |= {"time": end, "interval_s": length, "samples": np.ones(len(end), np.int32)}
        low, high = self._options.window
        part = take(part, (end > low) & (end - length < high))
        if not size(part):
            return
        kept.parts.append(self._averaged(part) if self.step_s else part)
        self._rows += len(kept.parts[-1]["time"])
        while self._rows > max(self._options.most_rows, 4 * len(self.gpus)):
            self.step_s = 2 * (self.step_s or max(float(f"{kept.usual_s:.1g}"), 1e-3))
            for each in self.gpus.values():
                each.parts = [self._averaged(_sorted(each.parts))] if each.parts else []
            self._rows = sum(len(part["time"]) for each in self.gpus.values() for part in each.parts)

    def scale(self, metrics: Sequence[str], factor: float) -> None:
        """Corrects what only the whole file could show. A factor of NaN makes the readings unknown."""
        for part in chain.from_iterable(kept.parts for kept in self.gpus.values()):
            for name in part.keys() & metrics:
                part[name] = part[name] * factor

    def tables(self, gpus: Sequence[int], start: float) -> HeldTables:
        """Each GPU's `device` is its own number, and times count from `start`."""
        parts: list[Columns] = []
        for gpu in gpus:
            if gpu in self.gpus and self.gpus[gpu].parts:
                part = _sorted(self.gpus[gpu].parts)
                self.gpus[gpu].parts = [part]
                parts.append({**part, "time": part["time"] - start, "device": gpu})
        host = [part for part in parts[:1] if not np.isnan(part.get("cpu_cores", np.nan)).all()]
        return HeldTables({"gpu": parts, "host": host})

    def samples_read(self, gpu: int) -> int | None:
        is_averaged = self.step_s and gpu in self.gpus
        return sum(int(part["samples"].sum()) for part in self.gpus[gpu].parts) if is_averaged else None

    def notes(self) -> Iterator[Note]:
        if self.step_s:
            yield Note(
                "averaged",
                f"The input is long, so its samples were averaged over steps of {self.step_s:g} s. Means and energy "
                "stay right, but shorter pauses and peaks are hidden. Use --from and --to to see a part in detail.",
            )
        for name, number in (+self._impossible).items():
            yield Note("impossible_readings", f"Impossible readings of {name} were left out: {number:,}.")

    def _averaged(self, part: Batch) -> Batch:
        length = part["interval_s"]
        steps = np.floor(part["time"] / self.step_s)
        starts = np.flatnonzero(np.r_[True, steps[1:] != steps[:-1]])
        result = {name: np.add.reduceat(part[name], starts) for name in ("interval_s", "samples")}
        result["time"] = np.maximum.reduceat(part["time"], starts)
        for name in part.keys() & READINGS.keys():
            metric, values = READINGS[name], part[name].copy()
            self._impossible[name] += drop_impossible(values, ceiling_of(metric))
            known = ~np.isnan(values)
            if metric.kind in ("total", "mask"):
                # The last mask is a fair sample of the step, where all of them together would overstate.
                last = np.maximum.reduceat(np.where(known, np.arange(len(values)), -1), starts)
                result[name] = np.where(last < 0, np.nan, values[last]).astype(metric.dtype)
            else:
                seconds = np.add.reduceat(length * known, starts)
                sums = np.add.reduceat(length * np.where(known, values, 0), starts)
                result[name] = (sums / np.where(seconds > 0, seconds, np.nan)).astype(metric.dtype)
        return result


def _sorted(parts: Sequence[Batch]) -> Batch:
    whole = join(parts)
    is_sorted = (np.diff(whole["time"]) >= 0).all()
    return whole if is_sorted else take(whole, np.argsort(whole["time"], kind="stable"))


def size(batch: Batch) -> int:
    return len(next(iter(batch.values()), ()))


def take(batch: Batch, rows: Any) -> Batch:
    """The result may share its columns with `batch`."""
    if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
        rows = slice(None)
    return {name: column[rows] for name, column in batch.items()}


def join(batches: Sequence[Batch]) -> Batch:
    """With NaN in the columns that some lack."""
    if len(batches) == 1:
        return batches[0]
    names = dict.fromkeys(chain.from_iterable(batches))
    blanks = [np.full(size(each), np.nan) for each in batches]
    return {
        name: np.concatenate([each.get(name, blank) for each, blank in zip(batches, blanks, strict=True)])
        for name in names
    }


def groups(keys: Array) -> list[tuple[int, Array]]:
    """Each key, the lowest first, with the positions at which it stands."""
    if not len(keys):
        return []
    # NumPy sorts narrow integers by counting, which is far quicker.
    narrow = (keys - keys.min()).astype(np.min_scalar_type(np.ptp(keys)))
    order = np.argsort(narrow, kind="stable")
    return [(int(keys[rows[0]]), rows) for rows in np.split(order, np.flatnonzero(np.diff(narrow[order])) + 1)]


def count_distinct(values: Array) -> int:
    """Of those that are known."""
    return len(np.unique(values[~np.isnan(values)]))


def factorize(cells: Array) -> tuple[Array, Array]:
    """Each cell's place among the distinct cells, or -1 if it is missing; and those, in the order of the file."""
    import pandas as pd

    return pd.factorize(cells)
