"""A cell as a number in gssr's units."""

import math
import re
from collections.abc import Callable

#: What a cell gives that is neither a number nor a blank.
BAD = -math.inf
#: Stands for the separator within a quoted cell.
QUOTED_SEPARATOR = b"\x1f"

#: By unit: the quantity that it measures, and the factor to gssr's unit.
UNITS = {
    "%": ("share", 0.01),
    "fraction": ("share", 1.0),
    **dict.fromkeys(("b", "bytes"), ("size", 1.0)),
    **{f"{prefix}ib": ("size", 1024.0**power) for power, prefix in enumerate("kmg", 1)},
    **{f"{prefix}b": ("size", 1000.0**power) for power, prefix in enumerate("kmg", 1)},
    **{f"{prefix}b/s": ("rate", 1000.0**power) for power, prefix in enumerate(("", "k", "m", "g"))},
    "mib/s": ("rate", 2.0**20),
    **dict.fromkeys(("w", "watts"), ("power", 1.0)),
    "mw": ("power", 1e-3),
    "j": ("energy", 1.0),
    "mj": ("energy", 1e-3),
    **dict.fromkeys(("c", "°c"), ("temperature", 1.0)),
    "mhz": ("clock", 1.0),
    "ghz": ("clock", 1e3),
    "count": ("count", 1.0),
}
#: The tools print these without decimals, so a comma before three digits sets off thousands.
_WHOLE = ("mib", "mb", "kib", "kb", "b", "bytes", "mhz", "b/s", "kb/s", "mb/s", "mj", "count")
_BLANK = re.compile(
    r"|-+|\[.*\]|#?n/?a|nan|null|none|err!|not .*|unknown.*|insufficient .*|gpu (is lost|requires reset)|\S*\.\.\."
)
_NUMBER = re.compile(r"([-+]?[0-9.,][0-9.,' ]{0,40}?(?:e[-+]?[0-9]{1,2})?) ?([^0-9.,' ].{0,8})?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_FLAGS = {"active": 1.0, "true": 1.0, "1": 1.0, "not active": 0.0, "false": 0.0, "0": 0.0}


def is_blank(text: str) -> bool:
    return bool(_BLANK.fullmatch(text.lower()))


def decode(cell: bytes, separator: bytes) -> str:
    return cell.replace(QUOTED_SEPARATOR, separator).decode(errors="replace").strip()


def parser(unit: str, separator: bytes) -> Callable[[bytes], float]:
    """For cells that are in `unit` unless they name another. Beside UNITS there are `flag` and `bits`."""
    factor = UNITS.get(unit, ("", 1.0))[1]

    def parse(cell: bytes) -> float:
        if unit != "flag" and len(cell) < 30 and (bare := cell.strip()).isdigit():
            return float(bare) * factor
        text = decode(cell, separator).lower()
        if unit == "flag" and text in _FLAGS:
            return _FLAGS[text]
        if unit == "bits" and re.fullmatch("0x[0-9a-f]{1,16}", text):
            return float(int(text, 16))
        if _BLANK.fullmatch(text):
            return math.nan
        if unit not in UNITS or not (match := _NUMBER.fullmatch(text)):
            return BAD
        its_unit = match[2] or unit
        if UNITS.get(its_unit, ("",))[0] != UNITS[unit][0]:
            return BAD
        return _number(match[1], its_unit in _WHOLE, dot_groups=separator == b";") * UNITS[its_unit][1]

    return parse


def _number(text: str, whole: bool, dot_groups: bool) -> float:
    if grouped := _GROUPED.fullmatch(text):
        mark = grouped[1]
        could_be_decimal = mark in ".," and text.count(".") + text.count(",") == 1
        if not could_be_decimal or (whole and (mark == "," or dot_groups)):
            text = text.replace(mark, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return BAD
