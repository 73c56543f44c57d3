"""gssr's few lines on the job's standard error."""

import contextlib
import os
import select

_MOST_WARNINGS = 5


class Messages:
    def __init__(self) -> None:
        self._warned: set[str] = set()

    def warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(text)
            self.say(f"warning: {text}")

    def say(self, text: str) -> None:
        # A full pipe must not hold up the job's signals.
        with contextlib.suppress(OSError):
            if select.select([], [2], [], 0.1)[1]:
                os.write(2, f"gssr: {text}".encode(errors="backslashreplace")[: select.PIPE_BUF - 1] + b"\n")
