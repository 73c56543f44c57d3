"""Values with their units."""

import math
from typing import NamedTuple


class Scale(NamedTuple):
    factor: float
    label: str


_STEPS = {
    "bytes": (1024, ("B", "KiB", "MiB", "GiB", "TiB")),
    "bytes/s": (1000, ("B/s", "kB/s", "MB/s", "GB/s", "TB/s")),
}


def scale_for(unit: str, largest: float) -> Scale:
    if unit == "fraction":
        return Scale(100.0, "%")
    base, labels = _STEPS.get(unit, (1, (unit,)))
    step = sum(largest >= base**power for power in range(1, len(labels)))
    return Scale(float(base) ** -step, labels[step])


def time_scale(duration_s: float) -> Scale:
    for seconds, label, beyond in ((86400, "days", 4), (3600, "h", 3), (60, "min", 5)):
        if duration_s > beyond * seconds:
            return Scale(1 / seconds, label)
    return Scale(1.0, "s")


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    if value == 0:
        return "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def quantity(value: float | None, unit: str) -> str:
    if value is None or math.isnan(value):
        return "–"
    factor, label = scale_for(unit, value)
    if unit == "fraction":
        return f"{value * factor:.1f}%"
    if unit in ("cores", "count"):
        return f"{value:.2f}" + " cores" * (unit == "cores")
    return f"{figure(value * factor) if unit in _STEPS else f'{value:.0f}'} {label}"


def energy(joules: float | None) -> str:
    if joules is None:
        return "–"
    return f"{figure(joules / 3.6e6)} kWh" if joules >= 3600 or not joules else f"{figure(joules / 3600)} Wh"
