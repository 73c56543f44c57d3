"""--trace-steps: PyTorch's profiler for a few steps. It starts and stops in the thread that steps."""

from __future__ import annotations

import atexit
import os
import sys

from gssr.workload import TRACE_DIR
from gssr.workload.rank import Rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from gssr.workload.session import Session


class StepTrace:
    def __init__(self, session: Session, first: int, end: int) -> None:
        """Steps are counted from 0, and `end` is left out."""
        self._session, self._first, self._end = session, first, end
        self._folder = os.environ.get(TRACE_DIR, "")
        self._pid = os.getpid()
        self._profiler: Any = None
        self._starting = self._script_profiles = False

    def give_way(self, torch: Any, name: str) -> None:
        """Two profilers at once would leave the script's own with nothing."""
        if (prepare := getattr(torch.autograd.profiler.profile, "_prepare_trace", None)) is None:
            return

        def prepare_alone(*args: Any, **kwargs: Any) -> Any:
            if not self._starting:
                self._script_profiles = True
                self._try(self._stop)
            return prepare(*args, **kwargs)

        torch.autograd.profiler.profile._prepare_trace = prepare_alone

    def __call__(self, steps_taken: int) -> None:
        if steps_taken == self._first:
            self._try(self._start)
        elif steps_taken == self._end:
            self._try(self._stop)
        elif self._profiler is not None:
            self._try(self._profiler.step)

    def _try(self, action: Any) -> None:
        try:
            action()
        except Exception as error:
            self._profiler = None
            self._session.note(f"--trace-steps failed: {error}")

    def _start(self) -> None:
        if (torch := sys.modules.get("torch")) is None:
            raise RuntimeError("the script has not imported PyTorch")
        if self._script_profiles or torch.autograd._profiler_enabled():
            raise RuntimeError("the script runs a profiler of its own")
        rank = Rank().find()[0]
        name = f"{'' if rank is None else f'rank{rank}_'}pid{self._pid}"
        save = torch.profiler.tensorboard_trace_handler(self._folder, name)
        # A schedule, even this one, makes the profiler mark each step.
        recording = torch.profiler.ProfilerAction.RECORD
        self._profiler = torch.profiler.profile(on_trace_ready=save, schedule=lambda _: recording)
        self._profiler.step_num = self._first
        self._starting = True
        try:
            self._profiler.start()
        finally:
            self._starting = False
        atexit.register(self._try, self._stop)

    def _stop(self) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is not None and os.getpid() == self._pid:
            profiler.stop()
