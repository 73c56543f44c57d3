"""The GPUs of a log, and which of them each row is of."""

from dataclasses import dataclass, field

import numpy as np

from gssr.importers.downsample import Array, Batch, groups, size
from gssr.importers.text.columns import INDEX, LIMITS, NAMING

MOST_GPUS = 4096
#: From the surest way to tell a GPU to the least sure.
IDENTIFIERS = ("uuid", "bus", "serial", "index")


@dataclass
class LoggedGpu:
    host: str
    #: Its UUID, bus id, serial number and index, as far as the log has them.
    known_as: dict[str, str]
    name: str
    is_instance: bool
    limits: dict[str, float] = field(default_factory=dict)
    #: When the log first says that it is lost.
    lost_at: float | None = None
    #: The times of the rows under a header that the logger printed when it started.
    started_at: list[float] = field(default_factory=list)
    #: How often the log's clock had started again before these rows.
    turn: int = 0

    def note_loss(self, rows: Batch, times: Array) -> None:
        if self.lost_at is None and "lost" in rows and (rows["lost"] == 1).any():
            self.lost_at = float(times[rows["lost"] == 1][0])

    def note_limits(self, rows: Batch) -> None:
        if "mem_total_bytes" not in rows and {"mem_used_bytes", "mem_free_bytes"} <= rows.keys():
            reserved = np.nan_to_num(rows.get("mem_reserved_bytes", 0))
            rows = rows | {"mem_total_bytes": rows["mem_used_bytes"] + rows["mem_free_bytes"] + reserved}
        for name in rows.keys() & LIMITS:
            values = rows[name][(rows[name] > 0) & (rows[name] < 1e15)]
            if len(values):
                # Not the largest, which may be a damaged cell.
                high = float(np.quantile(values, 0.99, method="lower" if len(values) > 2 else "higher"))
                self.limits[name] = max(high, self.limits.get(name, 0))


class Roster:
    def __init__(self) -> None:
        self.gpus: list[LoggedGpu] = []
        self._numbers: dict[tuple[str, bool, str, str], int] = {}
        #: A GPU gets a new position each time that its clock starts again.
        self.latest: dict[int, int] = {}

    def start_again(self, number: int) -> None:
        gpu = self.gpus[self.latest.get(number, number)]
        self.latest[number] = len(self.gpus)
        self.gpus.append(LoggedGpu(gpu.host, gpu.known_as, gpu.name, gpu.is_instance, turn=gpu.turn + 1))

    def numbers(self, batch: Batch, texts: list[str]) -> Array:
        """Each row's position in `gpus`, or -1 if nothing in it names a GPU."""
        alike, group_of = [np.arange(size(batch))], np.zeros(size(batch), np.int64)
        for name in batch.keys() & {"host", "entity", *IDENTIFIERS}:
            keys = group_of * (len(texts) + 1) + np.fmax(batch[name], -1).astype(np.int64)
            alike = [rows for _, rows in groups(keys)]
            for group, rows in enumerate(alike):
                group_of[rows] = group
        numbers = np.empty(size(batch), np.int64)
        for rows in sorted(alike, key=lambda rows: rows[0]):
            first = {name: batch[name][rows[0]] for name in NAMING if name in batch}
            numbers[rows] = self._number({name: texts[int(code)] for name, code in first.items() if code >= 0})
        return numbers

    def _number(self, cells: dict[str, str]) -> int:
        if "index" in cells:
            index = INDEX.fullmatch(cells["index"])
            if not index:
                return -1
            cells["index"] = str(int(index[1]))
        known_as = {name: cells[name] for name in IDENTIFIERS if name in cells}
        if not known_as:
            return -1
        host = cells.get("host", "")
        is_instance = cells.get("entity", "GPU") != "GPU"
        aliases = [(host, is_instance, *pair) for pair in known_as.items()]
        surest = next(iter(known_as))
        for alias in aliases:
            # The same index with another UUID is another GPU.
            number = self._numbers.get(alias)
            if number is not None and self.gpus[number].known_as.get(surest, known_as[surest]) == known_as[surest]:
                self.gpus[number].known_as = known_as | self.gpus[number].known_as
                break
        else:
            number = len(self.gpus)
            self.gpus.append(LoggedGpu(host, known_as, cells.get("name", ""), is_instance))
        for alias in aliases:
            self._numbers.setdefault(alias, number)
        return number
