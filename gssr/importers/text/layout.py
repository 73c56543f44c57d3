"""What a header says: which tool wrote it, and what each column holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from gssr.importers.text.columns import CPU, DMON, LIMITS, NAMING, TIMING, Field, field_of
from gssr.metrics import SATURATION_METRICS

#: The formats of logs, as reports name them.
QUERY, SMI_DMON, SMI_TABLE = "nvidia-smi-query", "nvidia-smi-dmon", "nvidia-smi-table"
DCGMI, RECORD, GPUSTAT, WANDB, TABLE = "dcgmi-dmon", "gssr-record", "gpustat", "wandb", "table"
#: Starts the target of gssr-record's minimum of a metric. It matters only where it proves a mean of 0 false.
LEAST = "least "
_NO_READINGS = {"", CPU, *NAMING, *TIMING, *LIMITS, "mem_free_bytes", "mem_reserved_bytes"}
#: A cell of a row, or of a command that the shell echoed.
_NO_NAME = re.compile(r"nvidia-smi|--|^[-+]?[0-9][0-9.]*([ %]|$)")
#: Other tables have a `time` and a `power` too, so the header of a GPU's log has one of these in it.
_GPU_WORD = re.compile(r"gpu|mib|vram|uuid|^(power[._ ]?draw|memory\.|clocks[._]|utilization\.|ecc\.)", re.IGNORECASE)
_DMON_ONLY = {"pwr", "sm", "fb", "mclk", "rxpci", "pviol", "dbecc", "smutil", "mmaact"}
_RECORD_NAME = re.compile("(DCGM_FI_.*)_(min|avg|max)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    format: str
    names: tuple[str, ...]
    #: None for a column that gssr has no use for.
    fields: tuple[Field | None, ...]

    @property
    def targets(self) -> list[str]:
        return [field.target if field else "" for field in self.fields]

    @property
    def has_readings(self) -> bool:
        return bool(set(self.targets) - _NO_READINGS)

    @property
    def has_tools_names(self) -> bool:
        """Whether a tool named the readings. A script's names could be misunderstood."""
        readings = [name for name, target in zip(self.names, self.targets, strict=True) if target not in _NO_READINGS]
        return self.format not in (QUERY, TABLE) or all("." in name for name in readings)

    @property
    def is_about_gpus(self) -> bool:
        known = [name for name, field in zip(self.names, self.fields, strict=True) if field and field.target != CPU]
        if self.format in (SMI_DMON, DCGMI, RECORD) or set(self.targets) & set(SATURATION_METRICS):
            return True
        if len(known) == 1:
            return bool(_GPU_WORD.search(known[0])) and (len(self.names) == 1 or "." in known[0])
        has_gpu_word = any(map(_GPU_WORD.search, self.names))
        return bool(known) and (has_gpu_word or ("gpu_util" in self.targets and len(known) > 2))

    def after_stamp(self) -> "Layout":
        """Without the date and time in front, for the rows in which they were taken for a stamp."""
        count = 0
        while count < len(self.names) - 1 and (self.targets[count] in TIMING or self.names[count].lower() == "date"):
            count += 1
        return Layout(self.format, self.names[count:], self.fields[count:])


def layout_of(names: Sequence[str], spaced: bool = False) -> Layout | None:
    """None if these cells cannot be a header."""
    return _layout_of(tuple(names), spaced)


@lru_cache(maxsize=16)
def _layout_of(names: tuple[str, ...], spaced: bool) -> Layout | None:
    if not names or any(map(_NO_NAME.search, names)):
        return None
    names = (names[0].lstrip("# "), *names[1:])
    lowered = [name.lower() for name in names]
    fields = [field_of(name) for name in names]
    for target in TIMING:
        # Only the best column for the date, and for the time, is read.
        rivals = sorted((field.choice, at) for at, field in enumerate(fields) if field and field.target == target)
        for _, at in rivals[1:]:
            fields[at] = None
    tools_own = [name for name in lowered if name not in TIMING]
    if "pid" in lowered and (spaced or not any(field and field.target == "gpu_util" for field in fields)):
        # Such a list has a row for each process.
        return Layout(TABLE, names, (None,) * len(names))
    if any(map(_RECORD_NAME.fullmatch, names)) and "gpuid" in lowered:
        return _record_layout(names)
    if spaced and lowered[0] == "entity" and "time" not in [field.target for field in fields if field]:
        # dcgmi writes an entity as two words, such as `GPU 0`.
        return Layout(DCGMI, ("", *names), (Field("entity"), *fields))
    is_dmon = tools_own[:1] == ["gpu"] and not _DMON_ONLY.isdisjoint(lowered)
    if is_dmon or "sm" in lowered:
        fields = [DMON.get(name, field) for name, field in zip(lowered, fields, strict=True)]
    if is_dmon:
        # A date without a time, as `dmon -o D` gives, times nothing.
        fields = [None if field == field_of("date") and "time" not in lowered else field for field in fields]
        return Layout(SMI_DMON, names, tuple(fields))
    per_gpu = [field if field and field.gpu is not None else None for field in fields]
    if any(per_gpu) and not any(field and field.gpu is None and field.target == "gpu_util" for field in fields):
        fields = [f if f and (f.gpu is not None or f.target in (*TIMING, CPU)) else None for f in fields]
        is_wandb = any(name.startswith(("system.gpu.", "system/gpu.", "gpu.")) for name in names)
        return Layout(WANDB if is_wandb else TABLE, names, tuple(fields))
    fields = [None if its else field for field, its in zip(fields, per_gpu, strict=True)]
    # Only nvidia-smi's readings, under its names or a script's, are taken to come from its queries.
    from_dcgm = any(field and field.target in SATURATION_METRICS for field in fields)
    return Layout(TABLE if spaced or from_dcgm else QUERY, names, tuple(fields))


def _record_layout(names: tuple[str, ...]) -> Layout:
    """gssr-record has a minimum, a mean and a maximum of each field. The mean is the reading."""
    fields: list[Field | None] = []
    for name in names:
        match = _RECORD_NAME.fullmatch(name)
        field = field_of(match[1] if match else name)
        statistic = match[2].lower() if match else "avg"
        if match and re.search("_(IMMA|HMMA|DFMA)_", name, re.IGNORECASE):
            field = Field(name.lower().split("_")[-3], "fraction")
        # The energy's rise misses the time between rows, so power × time is nearer the truth.
        if not field or statistic == "max" or field.target == "energy_j":
            fields.append(None)
        elif statistic == "min":
            fields.append(None if field.unit == "b/s" else Field(LEAST + field.target, field.unit))
        else:
            fields.append(field)
    # Notes list each field once, by the part of its name that differs.
    shown = [re.sub("(?i).*_(min|max)$|^DCGM_FI_(DEV|PROF)_|_avg$", "", name) for name in names]
    return Layout(RECORD, tuple(shown), tuple(fields))
