"""From a log's rows to each GPU's samples: whose each row is, and which time it stands for."""

from collections.abc import Iterator

import numpy as np

from gssr.importers.downsample import Array, Batch, Downsampler, Kept, count_distinct, groups, join, size, take
from gssr.importers.options import ImportOptions, UnreadableImport
from gssr.importers.text import intervals
from gssr.importers.text.clock import Clock
from gssr.importers.text.derived import Derived
from gssr.importers.text.gpu_identity import IDENTIFIERS, MOST_GPUS, Roster
from gssr.importers.text.layout import DCGMI, GPUSTAT, SMI_DMON, SMI_TABLE, WANDB
from gssr.importers.text.rounds import Rounds
from gssr.importers.text.table import Table
from gssr.metrics import GPU_METRICS

_BATCH_CELLS = 2_000_000
#: Each is kept, so a column that changes in every row would fill the memory.
_MOST_TEXTS = 100_000
_NAME_COLUMNS = "Name all the columns with --columns, and write - for a column to ignore."
_NOTHING_FOUND = {
    "tool_errors": ("the log has no samples, and its tool said", "Put that right, and log again."),
    "damaged_times": ("its times cannot be read, as", "Write them as 2024-01-31 09:15:02, or give --interval SECONDS."),
    "damaged_rows": ("no row fits the columns, as", _NAME_COLUMNS),
}
_INTERVAL_HINTS = {
    SMI_DMON: " (dmon's -d, which is 1 unless given)",
    DCGMI: " (dcgmi's -d is in milliseconds, and 1 second unless given)",
}


class Log:
    def __init__(self, table: Table, options: ImportOptions, derived: type[Derived] = Derived) -> None:
        """Reads the whole table."""
        self.table = table
        self.options = options
        self.derived = derived()
        self.path = table.source.path
        self.roster = Roster()
        self.rounds = Rounds(options.gpu_count)
        self.downsampler = Downsampler(options)
        #: What times the rows, or None where --interval does.
        self.clock: Clock | None = None
        #: The targets that had a value in some row.
        self.filled: set[str] = set()
        #: Whether --interval gave the length of a lone reading.
        self.uses_interval = False
        self._round = 0
        self._in_round: set[int] = set()
        self._read()

    def _read(self) -> None:
        # Rows are put in order only within a batch, so batches are large.
        waiting: list[Batch] = []
        for batch in self.table.batches():
            if len(self.table.cells.texts) > _MOST_TEXTS:
                cause = f"the columns that name its GPUs hold over {_MOST_TEXTS:,} different texts"
                raise UnreadableImport(self.path, cause, _NAME_COLUMNS)
            batch = self.derived.refine(batch, self.table.cells.texts)
            if size(batch) and sum(size(each) * len(each) for each in waiting) > _BATCH_CELLS:
                self._add(join(waiting), last=False)
                waiting = []
            if size(batch):
                waiting.append(batch)
        if waiting:
            self._add(join(waiting), last=True)
        if not self.downsampler.gpus:
            raise self._nothing_found()
        self.downsampler.scale(list(self.table.cells.fractions()), 100)
        self.downsampler.scale(self.derived.unreliable(), np.nan)

    def _add(self, batch: Batch, last: bool) -> None:
        if not self.filled:
            self._check_percentages(batch)
            # All rows have one time after a spreadsheet saved a short log without its seconds.
            if "time" in batch and (not self.options.interval_s or count_distinct(batch["time"]) > 1):
                self.clock = self.table.clock
        if self.clock is self.table.clock:
            batch = self._with_times(batch, self.clock.straighten(batch.get("time", batch["line"] * np.nan)))
        else:
            batch.pop("time", None)
        if size(batch) and all(np.isnan(batch[name]).all() for name in batch.keys() & IDENTIFIERS):
            batch, broken_lines = self.rounds.place(batch, last)
            self.table.leave_out("broken_rounds", broken_lines)
            batch["index"] = self.table.cells.text_numbers(batch["place"])
        if not size(batch):
            return
        batch["gpu"] = self.roster.numbers(batch, list(self.table.cells.texts))
        self.table.leave_out("damaged_rows", batch["line"][batch["gpu"] < 0])
        batch = take(batch, batch["gpu"] >= 0)
        found = len(self.roster.gpus)
        if found > MOST_GPUS or (not self.filled and 32 < found == size(batch)):
            cause = f"it seems to name {found:,} GPUs (the limit is {MOST_GPUS:,}), as when `index` counts the rows"
            raise UnreadableImport(self.path, cause, _NAME_COLUMNS)
        if size(batch) and self.clock is not self.table.clock:
            batch = self._timed_by_rounds(batch)
        self.filled.update(name for name in batch.keys() - self.filled if not np.isnan(batch[name]).all())
        self._keep(batch)

    def _with_times(self, batch: Batch, times: Array) -> Batch:
        # The cells that are no time at all were counted as they were read.
        known = ~np.isnan(times)
        self.table.leave_out("damaged_times", batch["line"][~known & ~np.isnan(batch.get("time", 0.0))])
        return take(batch | {"time": times}, known)

    def _timed_by_rounds(self, batch: Batch) -> Batch:
        if "round" not in batch:
            batch["round"] = np.array([self._round_of(gpu) for gpu in batch["gpu"].tolist()])
        if self.options.interval_s:
            return batch | {"time": (batch["round"] + 1) * self.options.interval_s}
        if not self.filled and count_distinct(batch["time_above"]) < max(2, 0.45 * np.ptp(batch["round"]) + 1):
            raise self._needs_interval("the log has no times")
        self.clock = self.table.clock_above
        return self._with_times(batch, batch["time_above"])

    def _round_of(self, gpu: int) -> int:
        """A round begins where a GPU comes again."""
        if gpu in self._in_round:
            self._round += 1
            self._in_round.clear()
        self._in_round.add(gpu)
        return self._round

    def _keep(self, batch: Batch) -> None:
        gpus = dict(self._in_order(batch))
        steps = [kept.usual_s for kept in self.downsampler.gpus.values()]
        steps += [float(np.ptp(rows["time"])) / (size(rows) - 1) for rows in gpus.values() if np.ptp(rows["time"])]
        usual_s = min(steps, default=self.options.interval_s)
        for gpu, rows in gpus.items():
            self.roster.gpus[gpu].note_limits(rows)
            last_end = self.downsampler.gpus[gpu].end if gpu in self.downsampler.gpus else -np.inf
            if self.derived.sums_up:
                end, length = intervals.trailing(rows["time"], last_end)
            elif not self.clock:
                end, length = rows["time"], np.full(size(rows), self.options.interval_s)
            elif usual_s:
                self.uses_interval |= not steps
                is_printed = self.table.header.layout.format in (SMI_TABLE, GPUSTAT)
                times = intervals.spread(rows["time"]) if is_printed else rows["time"]
                end, length = intervals.centred(times, usual_s, last_end)
            elif size(rows) == 1:
                advice = "Log in a loop, as with nvidia-smi -l 1, or let it count for --interval SECONDS."
                raise UnreadableImport(self.path, "it holds only one reading of each GPU", advice)
            else:
                raise self._needs_interval("all of each GPU's rows have one time")
            self.roster.gpus[gpu].note_loss(rows, end - length / 2)
            # A header that comes seldom marks the logger's start, and a loop prints one in each round.
            under_header = np.flatnonzero(np.diff(rows["mark"])) + 1
            if 10 * len(under_header) < size(rows):
                self.roster.gpus[gpu].started_at += end[under_header].tolist()
            self.downsampler.add(gpu, end, length, rows)

    def _in_order(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        for gpu, at in groups(batch["gpu"]):
            kept = self.downsampler.gpus.get(self.roster.latest.get(gpu, gpu), Kept())
            again = intervals.restarts(batch["time"][at], kept.start, kept.end - 2 * np.nan_to_num(kept.usual_s))
            for turn, rows in enumerate(np.split(at, again)):
                if turn:
                    self.roster.start_again(gpu)
                by_time = np.argsort(batch["time"][rows], kind="stable")
                if len(rows):
                    yield self.roster.latest.get(gpu, gpu), _with_readings(take(batch, rows[by_time]))

    def _check_percentages(self, batch: Batch) -> None:
        """NVIDIA's tools print whole percentages, so small fractions alone mean that something rescaled them."""
        units = {field.unit for field in self.table.header.layout.fields if field and field.target == "gpu_util"}
        if "%" in units and "gpu_util" in batch and self.table.header.layout.format != WANDB:
            values = batch["gpu_util"][batch["gpu_util"] > 0]
            if len(values) and values.max() <= 0.01 and values.min() < 0.01:
                advice = "If those are fractions, say so, as in: --columns 'timestamp,index,utilization.gpu [fraction]'"
                raise UnreadableImport(self.path, "its utilisation lies between 0 and 1 where % is expected", advice)

    def _needs_interval(self, cause: str) -> UnreadableImport:
        hint = _INTERVAL_HINTS.get(self.table.header.layout.format, "")
        return UnreadableImport(self.path, cause, f"Give the time between its rounds with --interval SECONDS{hint}.")

    def _nothing_found(self) -> UnreadableImport:
        for reason, (cause, advice) in _NOTHING_FOUND.items():
            if reason in self.table.left_out:
                line, text = self.table.first_left_out[reason]
                return UnreadableImport(self.path, f"{cause} in line {line:,} {text}".rstrip(), advice)
        return UnreadableImport(self.path, "it has a header but no samples", "Check that its tool ran for a while.")


def _with_readings(rows: Batch) -> Batch:
    """A script may write a row for each step, and read the GPU in few of them. The others are no samples."""
    is_read = np.zeros(size(rows), bool)
    for name in rows.keys() & GPU_METRICS:
        is_read |= ~np.isnan(rows[name])
        if is_read.all():
            return rows
    is_between = np.maximum.accumulate(is_read) & np.flip(np.maximum.accumulate(np.flip(is_read))) & ~is_read
    return take(rows, ~is_between) if 4 * is_between.sum() > size(rows) else rows
