"""Running the workloads with and without gssr. Nothing is judged here."""

import json
import sys
import time
from pathlib import Path

from benchmarks.gpu_check import smi
from benchmarks.gpu_check.machine import GSSR, Stopped, last_json, output_of

#: One is paced by the GPU, and the other by the host and the driver, which gssr shares with it.
TIMED = ("bf16", "tiny")
_LEAST_PAIRS, _MOST_PAIRS = 2, 8


def _job(machine, names, seconds):
    script = str(Path(__file__).with_name("workloads.py"))
    return [sys.executable, script, *names, "--device", machine.device, "--seconds", str(seconds)]


def _profile(machine, label, folder):
    label = label if machine.device == "cuda" else f"{label} (rehearsal on the CPU)"
    return [*GSSR, "profile", "-l", label, "-o", str(folder), "--"]


def _analysis(folder, *options):
    runs = json.loads(output_of([*GSSR, "analyze", str(folder), "--json", "-", *options]))["runs"]
    if len(runs) != 1:
        raise Stopped(f"{folder} holds {len(runs)} runs for one launch")
    return runs[0]


def observe(machine, name, seconds, folder):
    """One workload as four witnesses saw it. `window` is gssr's view of the time that the workload counted."""
    job = [*_job(machine, [name], seconds), "--energy-of", str(machine.index)]
    with smi.watching(machine.uuid) as readings:
        counted = last_json(output_of([*_profile(machine, name, folder), *job], machine.uuid))[name]
    start, end = counted["start_unix_s"], counted["start_unix_s"] + counted["seconds"]
    return {
        "counted": counted,
        "nvidia_smi": smi.means(readings, start, end),
        "whole": _analysis(folder),
        "window": _analysis(folder, "--from", f"{start:.3f}", "--to", f"{end:.3f}"),
    }


def time_pairs(machine, seconds, folder, deadline):
    """Seconds per launch without and with gssr, in as many pairs of runs as fit before the deadline."""
    job = _job(machine, TIMED, seconds)
    commands = {"without": job, "with": [*_profile(machine, "overhead", folder), *job]}
    times = {name: {side: [] for side in commands} for name in TIMED}
    for pair in range(1, _MOST_PAIRS + 1):
        began = time.monotonic()
        # Taking turns to go first cancels the drift of a GPU that warms up.
        for side in sorted(commands, reverse=pair % 2):
            for name, counted in last_json(output_of(commands[side], machine.uuid)).items():
                times[name][side].append(counted["seconds"] / counted["launches"])
        if pair >= _LEAST_PAIRS and 2 * time.monotonic() - began > deadline:
            break
    return times
