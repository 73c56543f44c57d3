"""Seeing steps, waits, ranges and stacks with no edit to the script."""

from __future__ import annotations

import os
import sys

from gssr.workload import TRACE_STEPS, session
from gssr.workload.hooks.importing import after_import

#: The rank variable as the nearest Python ancestor saw it.
_ANCESTOR = "GSSR_PARENT_RANK"
_LAUNCHERS = {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed"}

_installed = False


def start_with_process() -> None:
    if (current := session.current) is None:
        return
    rank = os.environ.get("RANK", "none")
    # A child with its parent's rank is a helper, such as a loader's worker, until it takes a step.
    works = os.environ.get(_ANCESTOR) != rank
    if _LAUNCHERS.isdisjoint(os.path.basename(word) for word in sys.orig_argv[1:3]):
        os.environ[_ANCESTOR] = rank
    else:
        works = False
    switch_on(current, works)
    if steps := os.environ.get(TRACE_STEPS):
        from gssr.workload.hooks.trace import StepTrace

        current.after_step = trace = StepTrace(current, *map(int, steps.split(":")))
        after_import({"torch": trace.give_way})


def switch_on(current: session.Session, sample: bool) -> None:
    """The wrappers stay for good, and do nothing in a session that has not asked for them."""
    global _installed
    current.hooked, current.sampled = True, sample
    if not _installed:
        _installed = True
        after_import({"torch": _patch, "nvtx": _patch})
    if sample:
        current.wake()


def _patch(module: object, name: str) -> None:
    from gssr.workload.hooks import pytorch, ranges

    patches = {
        "torch": (pytorch.count_steps, pytorch.time_loaders, ranges.follow_record_function, ranges.follow_cuda_nvtx),
        "nvtx": (ranges.follow_nvtx,),
    }
    for patch in patches[name]:
        try:
            patch(module)
        except Exception as error:
            if session.current is not None:
                what = patch.__name__.replace("_", " ")
                session.current.note(f"gssr cannot {what} in this {name} ({type(error).__name__}: {error})")
