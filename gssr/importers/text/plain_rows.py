"""Rows that hold nothing but plain numbers, as a C program prints them.

pandas takes several times as long over them, because it first copies every cell, also of the columns that nobody wants.
"""

import numpy as np

from gssr.importers.downsample import Array

_COMMA, _POINT, _NEWLINE, _ZERO = b",.\n0"
#: A float holds any whole number of this many digits exactly.
_LONGEST = 15
_WORD_BYTES = 8
#: Each cell is fetched with what stands before it, so the first needs something there too.
_PADDING = b"0" * 2 * _WORD_BYTES
#: By a cell's length, which of the bytes that end with it are its own.
_IS_IN_CELL = np.tri(_LONGEST + 1, 2 * _WORD_BYTES, -1, np.uint8)[:, ::-1]


class NotPlain(Exception):
    pass


class PlainRows:
    """Whole lines of `width` cells with commas between them. Raises NotPlain for any other text."""

    def __init__(self, text: str, width: int) -> None:
        self._characters = characters = np.frombuffer(_PADDING + text.encode(), np.uint8)
        ends = np.flatnonzero(characters <= _COMMA)
        if not text.endswith("\n") or len(ends) % width:
            raise NotPlain
        self._ends = ends.reshape(-1, width)
        commas = np.count_nonzero(characters == _COMMA)
        if commas != len(ends) - len(self._ends) or (characters[self._ends[:, -1]] != _NEWLINE).any():
            raise NotPlain

    def column(self, at: int, rows: Array | slice = slice(None)) -> Array:
        """Raises NotPlain unless its cells in those rows are digits, all with the same number of decimals."""
        before = self._ends[:, at - 1] if at else np.r_[len(_PADDING) - 1, self._ends[:-1, -1]]
        ends = self._ends[rows, at].copy()
        return _numbers(self._characters, ends, ends - before[rows] - 1) if len(ends) else np.empty(0)


def _numbers(characters: Array, ends: Array, lengths: Array) -> Array:
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest < 1 or longest > _LONGEST:
        raise NotPlain
    size = _WORD_BYTES if longest <= _WORD_BYTES else 2 * _WORD_BYTES
    digits = _right_aligned(characters, ends, lengths, size)
    decimals = int(np.argmax(digits[0, ::-1] > 9))
    if decimals:
        points = digits[:, -1 - decimals]
        if shortest < decimals + 2 or (points != _POINT ^ _ZERO).any():
            raise NotPlain
        points[:] = 0
    if digits.max() > 9:
        raise NotPlain
    numbers = _joined(digits)
    if decimals:
        # The point was read as a digit 0.
        numbers -= 9 * 10**decimals * (numbers // 10 ** (decimals + 1))
    return np.asarray(numbers / 10**decimals if decimals else numbers, float)


def _right_aligned(characters: Array, ends: Array, lengths: Array, size: int) -> Array:
    """A row of `size` bytes for each cell: its digits, after zeros. Any other character gives more than 9."""
    windows: Array = np.ndarray(len(characters) - size + 1, f"V{size}", characters.data, strides=(1,))
    digits = windows[ends - size].view(np.uint8).reshape(-1, size)
    digits ^= _ZERO
    digits *= _IS_IN_CELL[:, -size:].take(lengths, axis=0)
    return np.asarray(digits)


def _joined(digits: Array) -> Array:
    """Each row as a number. One product joins all neighbouring digits, the next all pairs, and the third all fours."""
    words = digits
    for count in (1, 2, 4):
        words = words.view(f"<u{2 * count}")
        words *= words.dtype.type(1 + (10**count << 8 * count))
        words >>= words.dtype.type(8 * count)
    words = words.view("<i8")
    return np.asarray(words[:, 0] if words.shape[1] == 1 else words[:, 0] * 10**_WORD_BYTES + words[:, 1])
