"""Numbers and lists as people read them."""

import re
import signal
from collections.abc import Iterable, Sequence

_MOST_LISTED = 6


def percent(fraction: float) -> str:
    """With a decimal near 0% and 100%, where rounding would hide that there is something."""
    if 0.0005 <= fraction < 0.0095 or 0.9905 < fraction <= 0.9995:
        return f"{100 * fraction:.1f}%"
    return f"{100 * fraction:.0f}%"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s" if seconds >= 0.1 or seconds == 0 else f"{seconds * 1000:.0f} ms"
    if (whole := round(seconds)) < 3600:
        return f"{whole // 60} min" + when(whole % 60, f" {whole % 60} s")
    minutes = round(seconds / 60)
    return f"{minutes // 60} h" + when(minutes % 60, f" {minutes % 60} min")


def about(seconds: float) -> str:
    """A time that is only a rough aim."""
    size, unit = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return f"{float(f'{seconds / size:.2g}'):,g} {unit}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def listing(items: Sequence[str]) -> str:
    if len(items) > _MOST_LISTED:
        return f"{', '.join(items[: _MOST_LISTED - 1])} and {len(items) - _MOST_LISTED + 1:,} more"
    return ", ".join(items)


def as_ranges(numbers: Iterable[int]) -> list[range]:
    ranges: list[range] = []
    for number in sorted(numbers):
        if ranges and ranges[-1].stop == number:
            ranges[-1] = range(ranges[-1].start, number + 1)
        else:
            ranges.append(range(number, number + 1))
    return ranges


def ranks(ranges: Sequence[range]) -> str:
    """As in `rank 3` or `ranks 0–3, 7`."""
    parts = [str(r.start) if len(r) == 1 else f"{r.start}{', ' if len(r) == 2 else '–'}{r[-1]}" for r in ranges]
    return ("rank " if sum(map(len, ranges)) == 1 else "ranks ") + listing(parts)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def exit_status(code: int) -> str:
    # A shell that outlives its child reports the signal in the same way.
    return f"{code} ({signal_name(code - 128)})" if 128 < code < 160 else str(code)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))


def when(condition: object, text: str) -> str:
    return text if condition else ""


def natural(name: str) -> list[str | int]:
    """Puts n2 before n10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]{1,18})", name))]
