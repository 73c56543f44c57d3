"""A file as blocks of text lines."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import webencodings
from xopen import xopen

from gssr.importers.options import UnreadableImport
from gssr.progress import report_progress

_HEAD_BYTES, _BLOCK_BYTES, _BLOCK_LINES = 64 << 10, 4 << 20, 200_000
#: Terminal codes, and the byte order marks of programs that appended to the log.
_NOISE = re.compile(r"\x1b(\[[0-9;?]*[A-Za-z]|\(B|[78])|\ufeff|^\ufffd\ufffd", re.MULTILINE)
_LOST = re.compile(r"(?<![^\r\n])[^\r\n]*\0{4}")


class TextFile:
    def __init__(self, path: Path, stored: Path | None = None) -> None:
        """`stored` is where to read, if that is a copy of a part of `path`."""
        self.path = path
        self.stored = stored or path
        #: How many unpacked bytes were read so far, and whether a packed file ended before its end mark.
        self.size = 0
        self.cut_short = False

    @cached_property
    def start(self) -> str:
        """The first characters, whether or not they make lines."""
        return next(self.text(_HEAD_BYTES), "").replace("\0", "")

    @cached_property
    def head(self) -> str:
        """The first lines, if the first ends within 64 MiB."""
        return next(self.blocks(_HEAD_BYTES, 1024), "")

    def unpacked(self, block_bytes: int = 0) -> Iterator[bytes]:
        block_bytes = block_bytes or _BLOCK_BYTES
        pieces: list[bytes] = []
        self.size = given = 0
        # The file is opened without its name, so that xopen goes by the content and not by the extension.
        with open(os.open(self.stored, os.O_RDONLY), "rb") as file, xopen(file, "rb", threads=0) as stream:
            try:
                # The piece that runs into a cut is lost, so each is a small part of what was read before it.
                while piece := stream.read(block_bytes if stream is file else 1 + self.size // 1024):
                    self.size += len(piece)
                    pieces.append(piece)
                    if self.size - given >= block_bytes:
                        report_progress("Importing", file.tell(), self.stored.stat().st_size)
                        yield b"".join(pieces)
                        pieces, given = [], self.size
            except EOFError:
                self.cut_short = True
            except Exception as error:  # Each kind of packing has its own class of error.
                raise UnreadableImport(self.path, f"it cannot be unpacked ({error})", "Copy it again.") from None
        yield b"".join(pieces)

    def text(self, block_bytes: int = 0) -> Iterator[str]:
        yield from webencodings.iter_decode(self.unpacked(block_bytes), "utf-8")[0]

    def blocks(self, block_bytes: int = 0, most: int | None = None) -> Iterator[str]:
        """Whole lines that end in LF. A last line without a line end is a block of its own."""
        rest = ""
        for text in islice(self.text(block_bytes), most):
            text = rest + text
            if "\0" in text:
                # A run of NULs stands for bytes that a killed job lost, so the line that runs into it is lost too.
                text = _LOST.sub("", text).replace("\0", "")
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            if "\x1b" in text or not text.isascii():
                text = _NOISE.sub("", text).replace("\xa0", " ").replace("\u202f", " ")
            end = text.rfind("\n") + 1
            rest = text[end:][:_BLOCK_BYTES]
            # Each line costs memory, however short it is, so a block has only so many. NumPy counts them quicker.
            if np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")) > _BLOCK_LINES:
                yield from re.findall(f"(?:.*\n){{1,{_BLOCK_LINES}}}", text[:end])
            elif end:
                yield text[:end]
        if rest:
            yield rest
