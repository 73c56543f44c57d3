"""A table's cells as columns of numbers."""

import csv
import io
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gssr.formatting import printable, shorten
from gssr.importers.downsample import Array, Batch, count_distinct, factorize
from gssr.importers.text.columns import INDEX, NAMING, SHARE, TIMING, UNITS, Field
from gssr.importers.text.headers import BREAK_IN_CELL, IN_CELL, Header
from gssr.importers.text.layout import Layout
from gssr.metrics import ROUNDING, SATURATION_METRICS

if TYPE_CHECKING:
    import pandas as pd

#: How NVIDIA's tools begin a message of error.
TOOL_ERROR = re.compile(r'^ *(Error|Unable to|Failed to|NVIDIA-SMI has|No devices|Field ".*" is not).*', re.MULTILINE)
#: What nvidia-smi prints in place of the readings of a GPU that fell off the bus.
LOST = "GPU is lost"
_BLANK = re.compile(
    r"|-+|\?+|\[.*\]|#?n/?a|nan|null|none|err!|not .*|unknown.*|insufficient .*|gpu (is lost|requires reset)|\S*\.\.\."
)
_NUMBER = re.compile(r"([-+]?[0-9.,][0-9.,' ]{0,40}?(?:e[-+]?[0-9]{1,2})?) ?([^0-9.,' ].{0,8})?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
#: The tools print these without decimals, so a comma before three digits sets off thousands.
_WHOLE_UNITS = ("MiB", "MB", "KiB", "KB", "bytes", "MHz", "bytes/s", "KB/s", "MB/s", "mJ", "count")
_FLAGS = {"active": 1.0, "true": 1.0, "not active": 0.0, "false": 0.0}


class Cells:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._in_cell = " " if header.spaced else header.separator
        #: Each text that names a GPU, with the number that stands for it in a batch.
        self.texts: dict[str, int] = {}
        #: For each share in an unknown unit: how many of its values lie between 0 and 1, and how many above 1.
        self._share_counts: dict[str, Array] = {}
        #: The first rows decide this for the whole log.
        self._uses_other_index: bool | None = None

    def read(self, rows: str, layout: Layout) -> tuple[Batch, dict[tuple[str, int], Batch]]:
        """The shared columns, and by host and index those of each GPU that has its own. Damage is infinite."""
        fields = {at: field for at, field in enumerate(layout.fields) if field}
        frame = self._split(rows, fields, len(layout.fields))
        shared: Batch = {}
        batches: dict[tuple[str, int], Batch] = {}
        for at in sorted(fields, key=lambda at: fields[at].choice):
            target, unit, _, gpu, host = fields[at]
            cells = frame[at].to_numpy()
            batch = shared if gpu is None else batches.setdefault((host, gpu), {})
            if target in TIMING:
                batch[target] = self._restored(frame[at].to_numpy(na_value=""))
                continue
            if target == "index" and cells.dtype == object and not any(INDEX.fullmatch(str(cell)) for cell in cells):
                # Scripts also head a GPU's UUID or its model with `gpu` or `device`.
                target = "uuid" if str(cells[0]).startswith(("GPU-", "MIG-")) else "name"
            values = self.text_numbers(cells) if target in NAMING else self._numbers(cells, unit)
            if target == "index" and target in batch:
                values = self._telling_index(batch[target], values)
            elif target in batch:
                values = np.where(np.isnan(batch[target]) | np.isinf(values), values, batch[target])
            elif unit == SHARE:
                counts = np.array([((values > 0) & (values < 0.01)).sum(), (values > 0.01 * ROUNDING).sum()])
                self._share_counts[target] = counts + self._share_counts.get(target, 0)
            batch[target] = values
        return shared, batches

    def plain(self, numbers: Array, field: Field) -> Array:
        """As `read` gives a column, from cells that were plain numbers. Times are taken as seconds."""
        if field.target in NAMING:
            # `text_numbers` would import pandas.
            distinct, codes = np.unique(numbers.astype(int), return_inverse=True)
            return np.array([self.texts.setdefault(str(each), len(self.texts)) for each in distinct], float)[codes]
        return numbers if field.target in TIMING else self._numbers(numbers, field.unit)

    def _telling_index(self, better: Array, other: Array) -> Array:
        """A script that asks for each GPU in turn may get index 0 every time, and add a column of its own."""
        if self._uses_other_index is None:
            is_constant = count_distinct(better) == 1
            # A column that counts the rows varies too, but its values do not repeat.
            other_names_gpus = 1 < count_distinct(other) < len(other) / 2
            self._uses_other_index = is_constant and other_names_gpus
        return other if self._uses_other_index else np.where(np.isnan(better), other, better)

    def text_numbers(self, cells: Array) -> Array:
        codes, distinct = factorize(cells)
        texts = [text.strip()[:96] for text in self._restored(distinct.astype(str))]
        numbers = [np.nan if _BLANK.fullmatch(t.lower()) else self.texts.setdefault(t, len(self.texts)) for t in texts]
        return np.array([*numbers, np.nan])[codes]

    def fractions(self) -> Iterator[str]:
        """The shares that were read as percentages, and turned out to be fractions."""
        for target, (between, above) in self._share_counts.items():
            # A few values above 1 are damage. With only 0 and 1, a share is in the unit of the tool that gives it.
            if above <= 0.01 * between and (between or target in SATURATION_METRICS):
                yield target

    def _split(self, rows: str, fields: dict[int, Field], width: int) -> "pd.DataFrame":
        import pandas as pd

        separator = self._header.separator
        text = rows.encode()
        first_row = text[: text.find(b"\n") + 1]
        # With spaces in place of the units that nvidia-smi puts after the numbers, pandas reads them much faster.
        units = {UNITS[field.unit] for field in fields.values() if field.unit}
        for unit in units:
            if [other.quantity for other in units].count(unit.quantity) == 1:
                for ending in (f" {unit.name}{separator}".encode(), f" {unit.name}\n".encode()):
                    if ending in first_row:
                        text = text.replace(ending, ending[-1:].rjust(len(ending)))
        return pd.read_csv(
            io.BytesIO(text),
            sep=r"\s+" if self._header.spaced else separator,
            names=range(width),
            usecols=list(fields),
            dtype={at: object for at, field in fields.items() if field.target in {*NAMING, *TIMING} - {"index"}},
            decimal="," if separator == ";" else ".",
            na_values=["-", "[N/A]", "[Not Supported]"],
            quoting=csv.QUOTE_NONE,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )

    def _restored(self, cells: Array) -> Any:
        text = "".join(cells.tolist())
        if IN_CELL not in text and BREAK_IN_CELL not in text:
            return cells
        return np.array([cell.replace(IN_CELL, self._in_cell).strip(BREAK_IN_CELL) for cell in cells], object)

    def _numbers(self, cells: Array, unit: str) -> Array:
        if cells.dtype.kind in "iuf":
            return cells * UNITS[unit].factor
        codes, distinct = factorize(cells)
        texts = self._restored(distinct.astype(str)).tolist()
        return np.array([*(_number(text, unit, self._header.separator == ";") for text in texts), np.nan])[codes]


def quote(text: str) -> str:
    plain = " ".join(text[:500].replace(IN_CELL, ",").replace(BREAK_IN_CELL, " ").split())
    return f"`{shorten(printable(plain), 120)}`"


@lru_cache(maxsize=1 << 16)
def _number(cell: str, usual_unit: str, dots_group: bool) -> float:
    """A cell that is more than a plain number: it may name its unit, or come from a spreadsheet in any language."""
    text = cell.strip().lower()
    if usual_unit == "flag" and text in _FLAGS:
        return _FLAGS[text]
    if usual_unit == "bits" and re.fullmatch("0x[0-9a-f]{1,16}", text):
        return float(int(text, 16))
    # A cell of several lines holds several values, and nothing says which is whose.
    if _BLANK.fullmatch(text) or BREAK_IN_CELL in text:
        return math.nan
    match = _NUMBER.fullmatch(text)
    unit = UNITS.get(match[2] or usual_unit) if match else None
    if not (match and unit and unit.quantity == UNITS[usual_unit].quantity):
        return math.inf
    digits = match[1]
    grouped = _GROUPED.fullmatch(digits)
    if grouped:
        could_be_decimal = grouped[1] in ".," and digits.count(".") + digits.count(",") == 1
        if not could_be_decimal or (unit.name in _WHOLE_UNITS and (grouped[1] == "," or dots_group)):
            digits = digits.replace(grouped[1], "")
    try:
        return float(digits.replace(",", ".")) * unit.factor
    except ValueError:
        return math.inf
