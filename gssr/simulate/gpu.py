"""A model of one GPU: what its counters show while it does each thing, and the power that this draws."""

from collections.abc import Mapping
from typing import NamedTuple

NAME = "Simulated GPU"
MEMORY_BYTES = 80.0 * 2**30
POWER_LIMIT_W = 700.0
TOP_CLOCK_MHZ = 1980.0
MEMORY_CLOCK_MHZ = 2619.0
IDLE_W = 75.0
#: The temperature follows the power with this delay.
THERMAL_S = 4.0


class Kernels(NamedTuple):
    """A program's kernels: the share of SMs that they keep active, and each pipe's load on those SMs."""

    density: float = 0.92
    tensor: float = 0.6
    dram: float = 0.42
    fp32: float = 0.08
    fp64: float = 0.0

    def counters(self) -> dict[str, float]:
        loads = {"sm_active": 1.0, "sm_occupancy": 0.33, "tensor_active": self.tensor, "dram_active": self.dram}
        loads |= {"fp32_active": self.fp32, "fp64_active": self.fp64, "fp16_active": self.tensor / 30}
        loads |= {"mem_util": min(1.0, 1.3 * self.dram)}
        return {**_RUNNING, **{name: self.density * load for name, load in loads.items()}}


def waiting(sms: float) -> dict[str, float]:
    """A collective's kernel, on that share of the SMs, before the last rank has joined."""
    return {**_RUNNING, "sm_active": sms, "sm_occupancy": sms / 4}


def exchanging(sms: float, link: str, bytes_s: float) -> dict[str, float]:
    dram = 2 * bytes_s / 3.35e12
    return {**waiting(sms), "dram_active": dram, "mem_util": dram} | {
        f"{link}_{w}_bytes_s": bytes_s for w in ("tx", "rx")
    }


def copying(way: str, bytes_s: float) -> dict[str, float]:
    """Between host and GPU, which needs no kernel."""
    return {f"pcie_{way}_bytes_s": bytes_s}


def load_of(counters: Mapping[str, float]) -> float:
    """The share of the power above idle that is drawn at the top clock."""
    weights = {"gpu_util": 0.08, "sm_active": 0.22, "tensor_active": 0.8, "dram_active": 0.3}
    weights |= {"fp32_active": 0.4, "fp64_active": 0.6}
    return sum(weight * counters.get(name, 0.0) for name, weight in weights.items())


_RUNNING = {"gpu_util": 1.0, "gr_active": 1.0}
#: All that the states above can move.
COUNTERS = (*Kernels().counters(), *(f"{link}_{way}_bytes_s" for link in ("pcie", "nvlink") for way in ("tx", "rx")))
