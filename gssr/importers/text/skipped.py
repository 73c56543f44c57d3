"""Keeping count of the lines that were left out, so that the reader can be told."""

from typing import Any

import numpy as np

from gssr.importers.text import numbers

_QUOTED_LENGTH = 120


class Skipped:
    """Lines that were left out for one reason."""

    def __init__(self) -> None:
        self.count = 0
        self.first_line = 0
        self.first_text = ""

    def add(self, lines: "np.ndarray[Any, Any]", text: bytes = b"") -> None:
        if len(lines) and (not self.count or lines[0] < self.first_line):
            self.first_line, self.first_text = int(lines[0]), quote(text)
        self.count += len(lines)

    def __str__(self) -> str:
        where = f"line {self.first_line:,}" + (f": {self.first_text}" if self.first_text else "")
        return f"{self.count:,}, the first on {where}" if self.count > 1 else f"1, on {where}"


def quote(line: bytes) -> str:
    text = " ".join(numbers.decode(line[: 4 * _QUOTED_LENGTH], b",").split())
    text = "".join(character if character.isprintable() else "?" for character in text)
    return text and f"`{text[:_QUOTED_LENGTH]}{'…' * (len(text) > _QUOTED_LENGTH)}`"
