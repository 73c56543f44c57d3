"""A thread's stack as text: a line per frame, with the user's own code told from libraries'."""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__) + os.sep, os.path.join(sys.prefix, "bin", ""))
_LIBRARY_MARKS = ("/site-packages/", "/dist-packages/", "/torchinductor_")
#: Images often hold these as source checkouts.
_FRAMEWORKS = ("torch", "jax", "tensorflow", "ray", "gssr")
_TYPED_IN = ("<string>", "<stdin>", "<ipython-input", "<python-input")
#: A process that waits here has started the real workers.
_LAUNCHERS = (("/torch/multiprocessing/spawn.py", "join"), ("/torch/distributed/launcher/api.py", "launch_agent"))
#: Of library frames in a row, how many are kept at each end. Those between make each stack a new text.
_LIBRARY_ENDS = 3
_MOST_FRAMES = 48
_DEEPEST = 400
_MOST_KNOWN = 10_000
_LONGEST_PATH = 300
#: Before 3.12 a collection can start inside these calls, and deadlock or crash the interpreter.
_GC_IS_UNSAFE = sys.version_info < (3, 12)

#: By file name, how a frame's line starts; nothing for gssr's own wrappers.
_starts: dict[str, str] = {}


def sample(thread: int) -> str:
    """Nothing if the thread has ended, or only waits for workers."""
    paused = _GC_IS_UNSAFE and gc.isenabled()
    if paused:
        gc.disable()
    try:
        lines = _lines(sys._current_frames().get(thread))
    finally:
        if paused:
            gc.enable()
    return "\n".join(reversed(_shortened(lines)))


def caller(frame: FrameType | None) -> str:
    """The innermost frame of the user's own, or else the innermost."""
    innermost = ""
    while frame is not None:
        if (start := _start(frame)).startswith("u"):
            return _line(start, frame)
        innermost = innermost or (start and _line(start, frame))
        frame = frame.f_back
    return innermost


def _lines(frame: FrameType | None) -> list[str]:
    """Innermost first."""
    lines: list[str] = []
    while frame is not None and len(lines) < _DEEPEST:
        code = frame.f_code
        for path, function in _LAUNCHERS:
            if code.co_name == function and code.co_filename.endswith(path):
                return []
        if start := _start(frame):
            lines.append(_line(start, frame))
        frame = frame.f_back
    return lines


def _shortened(lines: list[str]) -> list[str]:
    kept: list[str] = []
    run: list[str] = []
    for line in (*lines, "u"):
        if line[0] == "l":
            run.append(line)
            continue
        kept += run if len(run) <= 2 * _LIBRARY_ENDS else run[:_LIBRARY_ENDS] + run[-_LIBRARY_ENDS:]
        kept.append(line)
        run = []
    return kept[:-1][:_MOST_FRAMES]


def _line(start: str, frame: FrameType) -> str:
    return f"{start}{frame.f_lineno or 0}\t{frame.f_code.co_name}"


def _start(frame: FrameType) -> str:
    path = frame.f_code.co_filename
    if (start := _starts.get(path)) is None:
        if len(_starts) >= _MOST_KNOWN:
            _starts.clear()
        shown = path[-_LONGEST_PATH:].replace("\t", " ").replace("\n", " ")
        owner = "l" if _is_library(path, str(frame.f_globals.get("__name__"))) else "u"
        start = _starts[path] = "" if path.startswith(_OWN_FOLDER) else f"{owner}\t{shown}\t"
    return start


def _is_library(path: str, module: str) -> bool:
    if path.startswith("<"):
        return not path.startswith(_TYPED_IN)
    marked = path.startswith(_LIBRARY_FOLDERS) or any(mark in path for mark in _LIBRARY_MARKS)
    return marked or module.partition(".")[0] in _FRAMEWORKS
