"""A synchronous training job as one GPU lives it: start-up, then steps with a checkpoint now and then."""

import math
import random
from collections.abc import Iterator

NAME = "Simulated GPU"
MEMORY_BYTES = 80.0 * 2**30
POWER_LIMIT_W = 700.0
TOP_CLOCK_MHZ = 1980.0

_IDLE_W = 75.0
_STARTUP_S, _LOAD_S, _COMPUTE_S, _REDUCE_S, _CHECKPOINT_S = 1.0, 0.03, 0.26, 0.04, 0.9
_STEPS_PER_CHECKPOINT = 9
_THERMAL_S = 4.0

#: What the counters show while the GPU does each thing; those left out are 0.
_ACTIVITY = {
    "idle": {},
    "load": {"pcie_rx_bytes_s": 2.0e10},
    "compute": {
        "gpu_util": 1.0,
        "gr_active": 1.0,
        "sm_active": 0.93,
        "sm_occupancy": 0.31,
        "tensor_active": 0.58,
        "dram_active": 0.42,
        "mem_util": 0.55,
        "fp32_active": 0.07,
        "fp16_active": 0.02,
    },
    "reduce": {
        "gpu_util": 1.0,
        "gr_active": 1.0,
        "sm_active": 0.12,
        "sm_occupancy": 0.03,
        "dram_active": 0.08,
        "mem_util": 0.1,
        "nvlink_tx_bytes_s": 2.2e11,
        "nvlink_rx_bytes_s": 2.2e11,
    },
    "checkpoint": {"pcie_tx_bytes_s": 1.2e10},
}
_COUNTERS = {"fp64_active", *(name for counters in _ACTIVITY.values() for name in counters)}


class SimulatedGpu:
    def __init__(self, seed: str) -> None:
        self._timeline = _timeline(speed=random.Random(seed).uniform(0.82, 1.0))
        self._doing, self._until = next(self._timeline)
        self._now = 0.0
        self._energy_j = 0.0
        self._temp_c = 33.0

    def sample(self, now: float) -> dict[str, float]:
        """Means since the previous sample."""
        elapsed = now - self._now
        values = dict.fromkeys(_COUNTERS, 0.0)
        while self._now < now:
            if self._now >= self._until:
                self._doing, seconds = next(self._timeline)
                self._until += seconds
            stop = min(now, self._until)
            for name, level in _ACTIVITY[self._doing].items():
                values[name] += level * (stop - self._now) / elapsed
            self._now = stop
        load = 0.35 * values["sm_active"] + 0.8 * values["tensor_active"] + 0.3 * values["dram_active"]
        power_w = _IDLE_W + (POWER_LIMIT_W - _IDLE_W) * load
        self._energy_j += power_w * elapsed
        self._temp_c += (30 + power_w / 15 - self._temp_c) * (1 - math.exp(-elapsed / _THERMAL_S))
        return values | {
            "mem_used_bytes": 0.7 * MEMORY_BYTES * min(1.0, now / _STARTUP_S),
            "power_w": power_w,
            "energy_j": self._energy_j,
            "temp_c": self._temp_c,
            "sm_clock_mhz": TOP_CLOCK_MHZ,
            "mem_clock_mhz": 2619.0,
            "throttle_mask": 0.0,
        }


def _timeline(speed: float) -> Iterator[tuple[str, float]]:
    """All GPUs keep the same steps: one that computes faster waits longer in the collective."""
    yield "idle", _STARTUP_S
    while True:
        for _ in range(_STEPS_PER_CHECKPOINT):
            yield "load", _LOAD_S
            yield "compute", _COMPUTE_S * speed
            yield "reduce", _REDUCE_S + _COMPUTE_S * (1 - speed)
        yield "checkpoint", _CHECKPOINT_S
