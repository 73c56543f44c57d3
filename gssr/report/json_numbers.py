"""Numbers as the JSON gives them."""

import math


def rounded(value: float | None, digits: int = 7) -> float | None:
    """Samples are 32-bit floats, so further digits would be noise."""
    return float(f"{value:.{digits}g}") if value is not None and math.isfinite(value) else None


def known(values: dict[str, float | None]) -> dict[str, float | None]:
    return {name: rounded(v, 15 if name == "mem_used_bytes" else 7) for name, v in values.items() if v is not None}
