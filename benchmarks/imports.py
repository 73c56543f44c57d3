"""The time and memory that `gssr analyze` takes for large logs. Run: python -m benchmarks.imports"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np

from tests.support.command import GSSR
from tests.support.foreign import BEGAN

MOST_BYTES = 500e6
#: How much longer a megabyte of the largest log may take than one of the smallest.
MOST_SLOWING = 1.5
GPUS = 8
#: A header, and a row of a time, an index, percent, MiB and watts.
FORMATS = {
    "query": (
        "timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W]\n",
        "{0:%Y/%m/%d %H:%M:%S}.250, {1}, NVIDIA H200, {2} %, {3} MiB, {4:.2f} W\n",
    ),
    "dmon": (
        "#Date Time gpu pwr gtemp mtemp sm mem enc dec mclk pclk fb\n",
        " {0:%Y%m%d   %H:%M:%S} {1:6} {4:6.0f}     43      - {2:6}     30      0      0   2619   1980 {3:6}\n",
    ),
    "dcgmi": ("#Entity GPUTL FBUSD POWER\nID W\n", "GPU {1}     {2:<12}{3:<12}{4:<12.3f}\n"),
}


def write_log(path, name, size):
    """Gives its mean utilisation."""
    (header, row), random = FORMATS[name], np.random.default_rng(0)
    stamp, _, rest = row.partition("}") if "{0:" in row else ("", "", row)
    # A pool of seeded rounds, since making each row anew would take longer than reading it.
    values = random.integers((30, 10_000, 10_000), (100, 80_000, 70_000), (20_011, GPUS, 3))
    pool = [[rest.format(0, gpu, u, m, w / 100) for gpu, (u, m, w) in enumerate(rows)] for rows in values.tolist()]
    with path.open("w") as file:
        written = file.write(header)
        for second in count():
            front = stamp and (stamp + "}").format(BEGAN + timedelta(seconds=second))
            written += file.write(front + front.join(pool[second % len(pool)]))
            if written >= size:
                break
    means = values[:, :, 0].mean(axis=1) / 100
    return float(np.resize(means, second + 1).mean())


def measure(path, truth):
    """CPU seconds and peak bytes."""
    result = path.with_suffix(".json")
    command = [GSSR, "analyze", path, "--interval", "1", "--silent", "--json", result, "--report", "-o", path.parent]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status or abs(json.loads(result.read_text())["runs"][0]["score"] - truth) > 1e-4:
        sys.exit(f"{path.name} was misread")
    return usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--megabytes", nargs="+", type=int, default=[250, 1000])
    options, passed = parser.parse_args(), True
    print(f"{'Made-up log':<12}{'MB':>6}{'CPU s':>8}{'MB/s':>7}{'peak MB':>9}")
    for name in options.formats:
        rates = []
        for megabytes in sorted(options.megabytes):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"{name}.log")
                seconds, peak = measure(path, write_log(path, name, megabytes * 1e6))
            rates.append(megabytes / seconds)
            print(f"{name:<12}{megabytes:>6}{seconds:>8.1f}{rates[-1]:>7.1f}{peak / 1e6:>9.0f}", flush=True)
            passed &= peak < MOST_BYTES and rates[0] / rates[-1] <= MOST_SLOWING
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
