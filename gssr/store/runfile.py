"""A recording as the analysis sees it, whether it was read from a run file, imported or simulated."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gssr.note import Note
from gssr.store.header import Header
from gssr.store.masking import mask_header, mask_settings_json
from gssr.store.schema import TABLES, Kind, blank

Rows = np.ndarray[Any, np.dtype[Any]]
#: Some of a table's columns, each an array as long as `time` or one value for all rows.
Columns = Mapping[str, Any]

#: A file written to this recently may belong to a running job.
GROWING_S = 15.0
#: Starts the stand-in for a UUID that the input does not hold.
NO_UUID = "#"


@dataclass(frozen=True)
class Device:
    """One GPU or MIG instance. Limits that are not known are NaN."""

    number: int
    #: What makes it the same GPU in several recordings.
    uuid: str
    index: int
    name: str = ""
    own: bool = True
    mem_total_bytes: float = math.nan
    power_limit_w: float = math.nan
    max_sm_clock_mhz: float = math.nan
    mig_parent: str = ""
    mig_instance: int = -1
    mig_share: float = math.nan
    #: Where an importer averaged the samples into fewer rows, how many there were.
    samples_read: int | None = None
    #: Only for a compute instance that is a part of its GPU instance.
    mig_compute_instance: int = -1

    @property
    def real_uuid(self) -> str | None:
        return None if self.uuid.startswith(NO_UUID) else self.uuid


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    subject: str = ""
    device: Device | None = None
    code: int = -1
    text: str = ""

    def __post_init__(self) -> None:
        if self.kind == Kind.CONFIG:
            object.__setattr__(self, "text", mask_settings_json(self.text))


@dataclass(frozen=True)
class Origin:
    """How a recording differs from a whole run file."""

    #: The foreign format that it was imported from.
    format: str = ""
    #: What a reader must know about how the file was read, and about the part that was picked.
    notes: tuple[Note, ...] = ()
    #: False where the input does not tell the date, so that the start only serves to align recordings.
    dated: bool = True
    #: Whether the job ran before it, and after it: the user chose a time span, or gssr attached to the job.
    cut_before: bool = False
    cut_after: bool = False
    #: Whether one file covers a whole node, however many ranks ran there.
    whole_node: bool = False


@dataclass(frozen=True, eq=False)
class RunFile:
    """All of one rank's recording but its samples, which are read on demand."""

    path: Path
    header: Header
    devices: list[Device]
    events: list[Event]
    #: The time of the last row.
    last_time: float
    #: Gives whole tables by name, with every column that this version knows. Raises UnreadableFile.
    tables: Callable[[Sequence[str]], list[Rows]]
    recently_written: bool = False
    origin: Origin = field(default_factory=Origin)
    #: Where the rows are averages: reads the input again, keeping only what lies between two of its times.
    reread: "Callable[[float, float], RunFile] | None" = None
    #: Gives the bytes that rows point into. Call it after reading them. Raises UnreadableFile.
    text: Callable[[], bytes] = bytes

    def __post_init__(self) -> None:
        # Older recordings and other tools' files may hold secrets.
        object.__setattr__(self, "header", mask_header(self.header))

    def first(self, kind: Kind) -> Event | None:
        return next((event for event in self.events if event.kind == kind), None)

    @property
    def closed(self) -> bool:
        return self.first(Kind.CLOSED) is not None

    @property
    def is_attached(self) -> bool:
        """Whether `gssr attach` made it, which sees no exit status."""
        return self.first(Kind.ATTACHED) is not None

    @property
    def start(self) -> float:
        return self.header.start_unix_s

    @property
    def end(self) -> float:
        """When the recording ended, in Unix seconds."""
        ending = self.first(Kind.MAX_RUNTIME) or self.first(Kind.EXIT) or self.first(Kind.DETACHED)
        return self.start + (ending.time if ending else self.last_time)

    def may_be_growing(self, run_end: float) -> bool:
        return not self.closed and self.recently_written and run_end - self.end < GROWING_S

    def read(self, *tables: str) -> list[Rows]:
        return self.tables(tables)


class TablesOnDisk(ABC):
    """`RunFile.tables` for a file that may be too large to read whole."""

    #: The rows in each table when the file was first opened.
    sizes: Mapping[str, int]
    #: By table and row, what stands in for the damaged times that were found then.
    repairs: Mapping[str, dict[int, float]] = {}

    @abstractmethod
    def __call__(self, names: Sequence[str]) -> list[Rows]: ...

    @abstractmethod
    def of_device(self, number: int) -> Rows:
        """That GPU's rows of the `gpu` table."""


def rows_of(table: str, parts: Sequence[Columns]) -> Rows:
    """The parts one after the other, with blanks in the columns that they lack."""
    columns = TABLES[table]
    blank_row = np.array([tuple(blank(c.dtype) for c in columns)], [(c.name, c.dtype) for c in columns])
    count = sum(len(part["time"]) for part in parts)
    # As bytes, since NumPy would copy the row column by column.
    rows: Rows = np.tile(blank_row.view(np.uint8), count).view(blank_row.dtype)
    at = 0
    for part in parts:
        piece, at = rows[at : at + len(part["time"])], at + len(part["time"])
        with np.errstate(over="ignore"):
            for name in (column.name for column in columns if column.name in part):
                piece[name] = part[name]
    rows["whole"] = 1
    return rows


@dataclass(frozen=True)
class HeldTables:
    """`RunFile.tables` for samples in memory. They stay as bare columns until they are asked for."""

    parts: Mapping[str, Sequence[Columns]]

    def __call__(self, names: Sequence[str]) -> list[Rows]:
        return [rows_of(name, self.parts.get(name, ())) for name in names]
