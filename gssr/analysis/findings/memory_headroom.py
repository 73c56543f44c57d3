"""Little memory in use, and little work done."""

import numpy as np

from gssr.analysis.finding import Finding, Line, Proof
from gssr.analysis.findings.case import Case, Unchecked
from gssr.analysis.units import quantity
from gssr.analysis.wording import percent

_SMALL_PEAK, _LOW_WORK = 0.35, 0.5
#: Room for the allocator's waste.
_SAFE_FILL = 0.85


def find(case: Case) -> Finding | None:
    case.need_activity()
    case.need("GPU memory readings", "mem_used_bytes")
    run, gpus = case.run, case.books.positions
    sized = [gpu for p in gpus if "mem_used_bytes" in (gpu := run.gpus[p]).series and gpu.device.mem_total_bytes > 0]
    if len(sized) < len(gpus):
        raise Unchecked("the size of the GPUs' memory")
    if not sized:
        return None
    # All ranks share one batch size, so the fullest GPU sets the room.
    fullest = max(sized, key=lambda gpu: gpu.series["mem_used_bytes"].peak / gpu.device.mem_total_bytes)
    peak, size, work = fullest.series["mem_used_bytes"].peak, fullest.device.mem_total_bytes, case.mean(case.basis)
    if not (0 < peak < _SMALL_PEAK * size and work < _LOW_WORK):
        return None
    factor = int(np.clip(_SAFE_FILL * size / peak, 2, 8))
    return Finding(
        "memory_headroom",
        "Most GPU memory was free",
        f"The peak was {quantity(peak, 'bytes')} of {quantity(size, 'bytes')}, "
        f"with {case.basis_title} at {percent(work)}.",
        f"Try a batch up to {factor} times as large" + (", or fewer GPUs." if len(gpus) > 1 else ", or share the GPU."),
        gpus,
        case.steady,
        Proof(
            [[Line("", "mem_used_bytes", gpus)], case.activity(gpus)],
            (0.0, run.duration_s),
            "The dashed line is the GPU's size.",
        ),
    )
