"""What a sound gssr must have seen. The bounds follow from the counters' definitions; no GPU has tuned them."""

import math
import statistics
from dataclasses import dataclass, field

from gssr.analysis.workload.peaks import peak_tflops

PASSED, FAILED, NOT_CHECKED = "passed", "FAILED", "not checked"


@dataclass(frozen=True)
class Check:
    workload: str
    subject: str
    outcome: str
    detail: str


@dataclass(frozen=True)
class Character:
    #: The kinds of finding that name the cause. One of them must be given.
    causes: tuple[str, ...] = ()
    #: The least and the most of each mean.
    means: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: Readings of work that comes in bursts depend on the moment, so their tolerances are multiplied by this.
    slack: float = 1.0


_FULL, _NONE = {"gpu_util": (0.9, 1), "sm_active": (0.8, 1)}, (0, 0.05)
CHARACTERS = {
    # First, while the GPU is cool and still.
    "idle": Character(("unused_gpu",), dict.fromkeys(("gpu_util", "sm_active", "tensor_active"), _NONE)),
    "tiny": Character(("launch_bound", "small_kernels"), {"sm_active": (0, 0.4), "tensor_active": _NONE}, 1.5),
    "copy": Character(("memory_bound",), _FULL | {"dram_active": (0.6, 1), "tensor_active": _NONE}),
    "fp32": Character(("no_tensor",), _FULL | {"fp32_active": (0.5, 1), "tensor_active": _NONE, "fp64_active": _NONE}),
    "starved": Character(("input_stall",), slack=3),
    "bf16": Character((), _FULL | {"tensor_active": (0.4, 1), "fp32_active": (0, 0.2)}),
}
#: True of any short run of these workloads, or of the machine.
_INCIDENTAL = {"startup", "idle_tail", "memory_headroom", "throttling"}
#: Against nvidia-smi: an amount, plus a share of its mean.
_TOLERANCES = {
    "gpu_util": (0.05, 0),
    "mem_util": (0.05, 0),
    "mem_used_bytes": (64 * 2**20, 0.02),
    "power_w": (3, 0.05),
    "temp_c": (2, 0),
    "sm_clock_mhz": (15, 0.05),
    "mem_clock_mhz": (15, 0.05),
}
_ENERGY_SHARE, _MFU_POINTS, _BUSY_POINTS, _LOSS_SHARE = 0.05, 0.1, 0.1, 0.25
MOST_OVERHEAD = 0.02
#: Student's t for a one-sided 95%, by the number of pairs.
_T = {2: 6.31, 3: 2.92, 4: 2.35, 5: 2.13, 6: 2.02, 7: 1.94, 8: 1.89}


def _between(value, low, high, source):
    """A reading that is due and missing is a failure."""
    if value is None:
        return FAILED, "gssr has no value"
    return PASSED if low <= value <= high else FAILED, f"gssr {value:.4g}; {source}"


def _near(value, truth, tolerance, witness):
    return _between(value, truth - tolerance, truth + tolerance, f"{witness} {truth:.4g} ± {tolerance:.3g}")


def _against_nvidia_smi(character, seen):
    for name, (amount, share) in _TOLERANCES.items():
        if (truth := seen["nvidia_smi"].get(name)) is None:
            yield f"{name} against nvidia-smi", NOT_CHECKED, "nvidia-smi gave too few readings"
        else:
            tolerance = character.slack * (amount + share * truth)
            yield f"{name} against nvidia-smi", *_near(seen["window"]["mean"].get(name), truth, tolerance, "nvidia-smi")


def _energy(character, seen):
    if not (truth := seen["counted"]["energy_j"]):
        yield "energy", NOT_CHECKED, "the GPU has no energy counter"
    else:
        yield "energy", *_near(seen["window"]["energy_j"], truth, character.slack * _ENERGY_SHARE * truth, "counter")


def _means(character, seen):
    run = seen["window"]
    for name, (low, high) in character.means.items():
        # GPM has every counter, while DCGM drops those that cannot be read together.
        due = name == "gpu_util" or run["source"] == "gpm" or (run["source"], name) == ("dcgm", "sm_active")
        if name in run["mean"] or due:
            yield name, *_between(run["mean"].get(name), low, high, f"expected {low} to {high}")
        else:
            yield name, NOT_CHECKED, f"the source, {run['source']}, has no such counter here"


def _findings(character, seen):
    run, causes = seen["whole"], set(character.causes)
    found = {finding["kind"] for finding in run["findings"]}
    detail = f"expected {' or '.join(character.causes) or 'none'}; found {', '.join(sorted(found)) or 'none'}"
    if causes and causes <= run["unchecked"].keys() and run["source"] != "gpm":
        yield "findings", NOT_CHECKED, f"needs {run['unchecked'][character.causes[0]]}; {detail}"
    else:
        right = (found & causes or not causes) and found <= causes | _INCIDENTAL
        yield "findings", PASSED if right else FAILED, detail


def _mfu(seen):
    counted, run = seen["counted"], seen["window"]
    tflops = counted["flops"] / counted["seconds"] / 1e12
    if "tensor_active" not in run["mean"]:
        yield "MFU estimate", NOT_CHECKED, f"no tensor counter; {tflops:.3g} TFLOP/s were counted"
    elif not (peak := peak_tflops(run["gpus"][0]["name"] or "")):
        yield "MFU estimate", NOT_CHECKED, f"the model's peak is not known; {tflops:.3g} TFLOP/s were counted"
    else:
        witness = f"{tflops:.3g} of {peak:g} TFLOP/s ="
        yield "MFU estimate", *_near(run["mfu_estimate"], tflops / peak, _MFU_POINTS, witness)


def _stall(seen):
    waited_s, seconds = seen["counted"]["waited_s"], seen["counted"]["seconds"]
    busy = seen["window"]["mean"].get("gpu_util")
    yield "gpu_util against the clock", *_near(busy, 1 - waited_s / seconds, _BUSY_POINTS, "clock")
    lost = (each["lost_gpu_hours"] * 3600 for each in seen["whole"]["findings"] if each["kind"] == "input_stall")
    yield "seconds lost to input", *_near(next(lost, None), waited_s, _LOSS_SHARE * waited_s, "clock")


def judge_workload(name, seen):
    character, run = CHARACTERS[name], seen["whole"]
    whole = not run["simulated"] and len(run["gpus"]) == 1 and not run["ranks"]["incomplete"]
    if not whole:
        return [Check(name, "recording", FAILED, "it is not a closed recording of one real GPU")]
    rows = [("coverage", *_between(seen["window"]["coverage"], 0.95, 1, "expected 0.95 or more"))]
    for judge in (_against_nvidia_smi, _energy, _means, _findings):
        rows += judge(character, seen)
    rows += _mfu(seen) if name in ("bf16", "starved") else ()
    rows += _stall(seen) if name == "starved" else ()
    return [Check(name, *row) for row in rows]


def judge_overhead(name, times):
    """Noise neither passes nor fails: the whole interval must lie on one side of the limit."""
    slower = [under / bare - 1 for bare, under in zip(times["without"], times["with"], strict=True)]
    mean, margin = statistics.mean(slower), _T[len(slower)] * statistics.stdev(slower) / math.sqrt(len(slower))
    detail = f"{mean:+.2%} ± {margin:.2%} over {len(slower)} pairs of runs; the limit is {MOST_OVERHEAD:.0%}"
    if abs(mean - MOST_OVERHEAD) < margin:
        return Check(name, "overhead", NOT_CHECKED, f"too noisy to tell: {detail}")
    return Check(name, "overhead", PASSED if mean <= MOST_OVERHEAD else FAILED, detail)


def verdict(checks, rehearsal):
    outcomes = {check.outcome for check in checks}
    if rehearsal:
        return "rehearsal"
    if FAILED in outcomes or PASSED not in outcomes:
        return "failed"
    return "passed in part" if NOT_CHECKED in outcomes else "passed"
