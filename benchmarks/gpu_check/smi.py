"""A second opinion from nvidia-smi, read with none of gssr's code."""

import contextlib
import random
import subprocess
import threading
import time

#: By gssr's name: nvidia-smi's, and what turns its unit into gssr's.
FIELDS = {
    "gpu_util": ("utilization.gpu", 0.01),
    "mem_util": ("utilization.memory", 0.01),
    "mem_used_bytes": ("memory.used", 2**20),
    "power_w": ("power.draw", 1),
    "temp_c": ("temperature.gpu", 1),
    "sm_clock_mhz": ("clocks.sm", 1),
    "mem_clock_mhz": ("clocks.mem", 1),
}
#: Fewer readings make no mean to judge by.
_LEAST_READINGS = 8


def parse(line):
    """Cells such as [N/A] are left out."""
    values = {}
    for (name, (_, scale)), cell in zip(FIELDS.items(), line.split(","), strict=False):
        with contextlib.suppress(ValueError):
            values[name] = float(cell) * scale
    return values


def read(uuid):
    """One call for each reading, since nvidia-smi's own loop does not promise to flush."""
    query = ",".join(field for field, _ in FIELDS.values())
    command = ["nvidia-smi", f"--id={uuid}", f"--query-gpu={query}", "--format=csv,noheader,nounits"]
    try:
        return parse(subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout)
    except (OSError, subprocess.SubprocessError):
        return {}


@contextlib.contextmanager
def watching(uuid):
    """Gives a list that fills with pairs of Unix time and reading."""
    readings, stop = [], threading.Event()

    def poll():
        # Uneven pauses cannot fall in step with the workload.
        while not stop.wait(random.uniform(0.05, 0.25)):
            values = read(uuid)
            readings.append((time.time(), values))

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield readings
    finally:
        stop.set()
        thread.join()


def means(readings, start, end):
    within = [values for moment, values in readings if start <= moment <= end]
    columns = {name: [values[name] for values in within if name in values] for name in FIELDS}
    return {name: sum(column) / len(column) for name, column in columns.items() if len(column) >= _LEAST_READINGS}
