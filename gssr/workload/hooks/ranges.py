"""NVTX ranges and PyTorch's record_function as phases. Each still does what it did."""

import sys
from _thread import get_ident
from collections.abc import Callable
from typing import Any

from gssr.workload import session
from gssr.workload.wrapping import compiling, disguise, in_phase


def follow_record_function(torch: Any) -> None:
    _follow_block(torch.autograd.profiler.record_function, _begin_record_function)


def _begin_record_function(block: Any) -> None:
    # PyTorch marks every optimizer step, batch and DDP pass itself, which would bury the script's own.
    if not str(sys._getframe(2).f_globals.get("__name__")).startswith("torch."):
        _begin(block, block.name)


def follow_cuda_nvtx(torch: Any) -> None:
    nvtx = torch.cuda.nvtx
    nvtx.range_push = _then(nvtx.range_push, lambda _, msg: _begin(("cuda", get_ident()), msg))
    nvtx.range_pop = _then(nvtx.range_pop, lambda _: _end(("cuda", get_ident())))
    nvtx.range_start = _then(nvtx.range_start, lambda number, msg: _begin(("cuda range", number), msg))
    nvtx.range_end = _then(nvtx.range_end, lambda _, range_id: _end(("cuda range", range_id)))


def follow_nvtx(nvtx: Any) -> None:
    if not nvtx.enabled():
        return
    annotate, decorate = nvtx.annotate, nvtx.annotate.__call__

    def remember(_: None, block: Any, message: object = None, *args: object, **kwargs: object) -> None:
        block._gssr_name = message

    def decorate_with_phase(block: Any, function: Any) -> Any:
        name = getattr(block, "_gssr_name", None) or getattr(function, "__name__", "nvtx")
        return in_phase(decorate(block, function), name, _begin_call, session.end)

    def push(_: None, message: object = None, color: object = None, domain: object = None, *a: Any, **k: Any) -> None:
        _begin(("nvtx", domain, get_ident()), message or "nvtx")

    annotate.__init__ = _then(annotate.__init__, remember)
    annotate.__call__ = decorate_with_phase
    _follow_block(annotate, lambda block: _begin(block, getattr(block, "_gssr_name", None) or "nvtx"))
    nvtx.push_range = _then(nvtx.push_range, push)
    nvtx.pop_range = _then(nvtx.pop_range, lambda _, domain=None: _end(("nvtx", domain, get_ident())))
    # Pickle finds a function by its module, which must hold the same one.
    vars(nvtx.nvtx).update(push_range=nvtx.push_range, pop_range=nvtx.pop_range)


def _follow_block(cls: Any, begin: Callable[[Any], None]) -> None:
    enter, leave, is_compiling, end = cls.__enter__, cls.__exit__, compiling, _end

    def entered(self: Any) -> Any:
        result = enter(self)
        if not is_compiling():
            begin(self)
        return result

    def left(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            end(self)
        return leave(self, *args, **kwargs)

    cls.__enter__, cls.__exit__ = disguise(entered, enter), disguise(left, leave)


def _then(function: Any, follow: Callable[..., None]) -> Any:
    """`follow` gets the result and the arguments."""
    is_compiling, anything = compiling, Exception

    def followed(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if not is_compiling():
            try:
                follow(result, *args, **kwargs)
            except anything:
                return result  # another version's arguments
        return result

    return disguise(followed, function)


def _begin(owner: object, name: object) -> None:
    if (current := session.current) is not None and current.hooked:
        current.begin(owner, name)


def _begin_call(name: object) -> object:
    _begin(owner := object(), name)
    return owner


def _end(owner: object) -> None:
    if (current := session.current) is not None and current.open:
        current.end(owner)
