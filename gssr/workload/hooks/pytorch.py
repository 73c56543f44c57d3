"""PyTorch's optimizer steps, and the time blocked in its DataLoader."""

import sys
import threading
import weakref
from time import monotonic
from typing import Any

from gssr.workload import session, stacks
from gssr.workload.wrapping import compiling, disguise

#: Those that have stepped since the last step was counted.
_stepped: "weakref.WeakSet[Any]" = weakref.WeakSet()
_waiting = threading.local()


def count_steps(torch: Any) -> None:
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(_after_optimizer)


def _after_optimizer(optimizer: Any, args: object, kwargs: object) -> None:
    if not compiling():
        _count(optimizer)


def _count(optimizer: Any) -> None:
    """With several optimizers, as in a GAN, a step is one round of them."""
    if (current := session.current) is None or not current.hooked or type(optimizer).__hash__ is None:
        return
    if optimizer in _stepped or not _stepped:
        current.optimizer_step()
        if len(_stepped) == 1:
            return
        _stepped.clear()
    _stepped.add(optimizer)


def time_loaders(torch: Any) -> None:
    loaders = sys.modules["torch.utils.data.dataloader"]
    # Starting the workers at each epoch blocks the loop too.
    loaders.DataLoader.__iter__ = _timed(loaders.DataLoader.__iter__)
    loaders._BaseDataLoaderIter.__next__ = _timed(loaders._BaseDataLoaderIter.__next__)


def _timed(method: Any) -> Any:
    is_compiling, begin, end = compiling, _begin_wait, _end_wait

    def timed(self: Any) -> Any:
        if is_compiling() or (started := begin()) is None:
            return method(self)
        try:
            return method(self)
        finally:
            end(started)

    return disguise(timed, method)


def _begin_wait() -> float | None:
    """None unless the loop itself waits: a loader may also be read by a prefetching thread or by another loader."""
    current = session.current
    if current is None or not current.hooked or threading.get_ident() != current.main_thread[0]:
        return None
    if getattr(_waiting, "now", False):
        return None
    if not current.sampled and sys.modules["torch.utils.data"].get_worker_info() is not None:
        return None
    _waiting.now = current.sampled = True
    return monotonic()


def _end_wait(started: float) -> None:
    _waiting.now, now = False, monotonic()
    if (current := session.current) is not None:
        current.span("loader", (now, now - started, current.thread.id, 0, stacks.caller(sys._getframe(2))))
