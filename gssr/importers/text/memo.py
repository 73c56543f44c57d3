"""Logs repeat themselves, so each distinct cell or line shape is parsed once."""

from collections.abc import Callable
from typing import TypeVar

V = TypeVar("V")

_MOST_BYTES = 2 << 20
#: Turns a line into its shape.
TO_SHAPE = bytes.maketrans(b"123456789", b"000000000")


class Memo(dict[bytes, V]):
    """Unlike `functools.cache`, bounded by the size of its keys, and twice as fast through `map`."""

    def __init__(self, parse: Callable[[bytes], V]) -> None:
        self._parse = parse
        self._bytes = 0

    def __missing__(self, key: bytes) -> V:
        self._bytes += len(key) + 32
        if self._bytes > _MOST_BYTES:
            self.clear()
            self._bytes = 0
        value = self[key] = self._parse(key)
        return value
