"""Whether a last line that has all its cells but no line end was cut."""

from collections.abc import Sequence

from gssr.importers.text.lines import Splitter
from gssr.importers.text.memo import TO_SHAPE

#: A killed writer leaves a multiple of its buffer's size.
_BUFFER_BYTES = 4096


def is_cut(line: bytes, above: Sequence[bytes], splitter: Splitter, file_bytes: int) -> bool:
    """`above` are the rows before it. In doubt it is cut: a lost row does less harm than a wrong number."""
    cell = splitter.cells([line])[-1].strip()
    earlier = [splitter.cells([row])[-1].strip() for row in above]
    if not earlier:
        return False
    if splitter.dialect.spaced and (line.endswith(b" ") or len(line) == len(above[-1].rstrip())):
        return False
    if cell in earlier and not cell[-1:].isdigit():
        return False
    if any(other.startswith(cell) and other != cell for other in earlier):
        return True
    if _ending(cell) not in map(_ending, earlier):
        # A unit or decimals are missing, unless the rows above were blank.
        return any(other[:1].isdigit() for other in earlier) and not cell.endswith(b"]")
    if cell.isdigit() and cell != b"0":
        return file_bytes % _BUFFER_BYTES == 0 or len(cell) < min(map(len, earlier))
    return False


def _ending(cell: bytes) -> bytes:
    """What follows the whole part of a number."""
    return cell.translate(TO_SHAPE).lstrip(b"0")
