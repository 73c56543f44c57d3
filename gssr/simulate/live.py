"""A training job as one GPU lives it, in real time and without numpy, for `--source simulate`."""

import math
import random
from collections.abc import Iterator

from gssr.simulate import gpu

_STARTUP_S, _LOAD_S, _COMPUTE_S, _REDUCE_S, _CHECKPOINT_S = 1.0, 0.01, 0.28, 0.03, 0.9
_STEPS_PER_CHECKPOINT = 9
_SMS_OF_A_COLLECTIVE = 0.12


class SimulatedGpu:
    def __init__(self, seed: str) -> None:
        self._timeline = _timeline(speed=random.Random(seed).uniform(0.96, 1.0))
        self._counters, self._until = next(self._timeline)
        self._now = 0.0
        self._energy_j = 0.0
        self._temp_c = 33.0

    def sample(self, now: float) -> dict[str, float]:
        """Means since the previous sample."""
        elapsed = now - self._now
        values = dict.fromkeys(gpu.COUNTERS, 0.0)
        while self._now < now:
            if self._now >= self._until:
                self._counters, seconds = next(self._timeline)
                self._until += seconds
            stop = min(now, self._until)
            for name, level in self._counters.items():
                values[name] += level * (stop - self._now) / elapsed
            self._now = stop
        power_w = gpu.IDLE_W + (gpu.POWER_LIMIT_W - gpu.IDLE_W) * gpu.load_of(values)
        self._energy_j += power_w * elapsed
        self._temp_c += (30 + power_w / 15 - self._temp_c) * (1 - math.exp(-elapsed / gpu.THERMAL_S))
        return values | {
            "mem_used_bytes": 0.7 * gpu.MEMORY_BYTES * min(1.0, now / _STARTUP_S),
            "power_w": power_w,
            "energy_j": self._energy_j,
            "temp_c": self._temp_c,
            "sm_clock_mhz": gpu.TOP_CLOCK_MHZ,
            "mem_clock_mhz": gpu.MEMORY_CLOCK_MHZ,
            "throttle_mask": 0.0,
        }


def _timeline(speed: float) -> Iterator[tuple[dict[str, float], float]]:
    """All GPUs keep the same steps: one that computes faster waits longer in the collective."""
    yield {}, _STARTUP_S
    while True:
        for _ in range(_STEPS_PER_CHECKPOINT):
            yield gpu.copying("rx", 2e10), _LOAD_S
            yield gpu.Kernels().counters(), _COMPUTE_S * speed
            yield gpu.waiting(_SMS_OF_A_COLLECTIVE), _COMPUTE_S * (1 - speed)
            yield gpu.exchanging(_SMS_OF_A_COLLECTIVE, "nvlink", 2.2e11), _REDUCE_S
        yield gpu.copying("tx", 1.2e10), _CHECKPOINT_S
