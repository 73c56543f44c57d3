"""A process's rank inside the job."""

import os
import sys

_LARGEST = 2**31 - 1


class Rank:
    def __init__(self) -> None:
        self._of_group: int | None = None

    def find(self) -> tuple[int | None, bool]:
        """The rank, and whether it is surely this process's own: a batch script may export one RANK to every task."""
        if self._of_group is None:
            self._of_group = _in_process_group()
        if self._of_group is not None:
            return self._of_group, True
        text = os.environ.get("RANK", "")
        rank = int(text) if text.isascii() and text.isdigit() and len(text) < len(str(_LARGEST)) else None
        return rank, "LOCAL_WORLD_SIZE" in os.environ


def _in_process_group() -> int | None:
    """Workers of torch.multiprocessing.spawn have a rank that no variable tells."""
    try:
        # Whatever is loaded, and no more: the main thread may be halfway through importing it.
        distributed = vars(sys.modules["torch.distributed"])
        if distributed["is_initialized"]() and distributed["get_world_size"]() > 1:
            return int(distributed["get_rank"]())
    except Exception:
        pass
    return None
