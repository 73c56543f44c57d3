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
        if torch.autograd._profiler_enabled():
            raise RuntimeError("the script's own profiler is running")
        rank = Rank().find()[0]
        name = f"{'' if rank is None else f'rank{rank}_'}pid{self._pid}"
        save = torch.profiler.tensorboard_trace_handler(self._folder, name)
        # A schedule, even this one, makes the profiler mark each step.
        recording = torch.profiler.ProfilerAction.RECORD
        self._profiler = torch.profiler.profile(on_trace_ready=save, schedule=lambda _: recording)
        self._profiler.step_num = self._first
        self._profiler.start()
        atexit.register(self._try, self._stop)

    def _stop(self) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is not None and os.getpid() == self._pid:
            profiler.stop()
