"""Reading a stack: which of the user's lines it is at, and what the libraries below are doing."""

import os
import re
from typing import NamedTuple

LOADING, RAY_DATA, SAVING, IMPORTING = "in the DataLoader", "in Ray Data", "saving", "importing"
_COLLECTIVE, _BACKWARD, _SYNCHRONISING = "in a collective", "in backward", "synchronising"
#: While the host does one of these, it gives the GPU nothing to do; in these others, it may wait for a GPU.
STARVING, WAITING = (LOADING, RAY_DATA, SAVING, IMPORTING), (_COLLECTIVE, _BACKWARD, _SYNCHRONISING)

#: Matched against `path:function` of library frames. The first that any frame matches wins.
_ACTIVITIES = {
    LOADING: r"/torch/utils/data/",
    RAY_DATA: r"/ray/data/",
    SAVING: r"/torch/serialization\.py:_?save|/checkpoint/.*:(async_)?save|/safetensors/.*:save|:save_pretrained",
    "compiling": r"/torch/_dynamo/convert_frame|/torch/_inductor/compile_fx|/triton/compiler/|/jax/_src/compiler",
    IMPORTING: r"^<frozen importlib",
    _COLLECTIVE: r"/torch/distributed/(distributed_c10d|c10d_logger)\.py",
    _BACKWARD: r"/torch/autograd/.*backward$",
    _SYNCHRONISING: r":(synchronize|block_until_ready)$",
    "in the optimizer": r"/torch/optim/",
}


class Frame(NamedTuple):
    own: bool
    path: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.line}"


class Site(NamedTuple):
    """The user's innermost frame or, in a program that is all library, the innermost."""

    frame: Frame
    activity: str = ""

    def __str__(self) -> str:
        return f"{self.frame}, {self.activity}" if self.activity else str(self.frame)


def parse(stack: str) -> tuple[Frame, ...]:
    """Outermost first. What is no frame is left out."""
    found = (re.fullmatch(r"([ul])\t([^\t]*)\t(-?[0-9]{1,9})\t(.*)", line) for line in stack.split("\n"))
    return tuple(Frame(match[1] == "u", match[2], int(match[3]), match[4]) for match in found if match)


def telling_position(frames: tuple[Frame, ...]) -> int:
    """That of the frame that a `Site` names."""
    own = [position for position, frame in enumerate(frames) if frame.own]
    # Libraries run generated code from strings, and `python -c` has nothing else.
    own = [position for position in own if frames[position].path != "<string>"] or own
    return own[-1] if own else len(frames) - 1


def site_of(frames: tuple[Frame, ...]) -> Site:
    at = telling_position(frames)

    def shows(activity: str) -> bool:
        # A dataset's code runs inside the loader, but a whole training loop may run inside an import.
        within = frames if activity == LOADING or not frames[at].own else frames[at:]
        return any(re.search(_ACTIVITIES[activity], f"{f.path}:{f.function}") for f in within if not f.own)

    return Site(frames[at], next(filter(shows, _ACTIVITIES), ""))
