"""What recording costs, over the stand-in driver, whose calls cost next to nothing. Run: make bench"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support import standins
from tests.support.command import GSSR, PYTHON, Shell, descendants

GPUS, PROCESSES, SECONDS, REPEATS = 4, 32, 60, 15


def delays(shell, *wrapper):
    """Median seconds from the launch to the job's first step, and from its last to the exit."""
    before, after = [], []
    for _ in range(REPEATS):
        launched = time.time()
        first, last = map(float, shell.run(*wrapper, "sh", "-c", "date +%s.%N; sleep 1; date +%s.%N").stdout.split())
        after.append(time.time() - last)
        before.append(first - launched)
    return statistics.median(before), statistics.median(after)


def cpu_s(pids):
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def pss_mib(pids):
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def steady_state(shell):
    job = f"for i in $(seq {PROCESSES - 1}); do sleep {SECONDS + 8} & done; wait"
    process = shell.start(GSSR, "profile", "sh", "-c", job)
    time.sleep(5)
    pids = [process.pid, *(pid for pid, name in descendants(process.pid).items() if name not in ("sh", "sleep"))]
    before = cpu_s(pids)
    time.sleep(SECONDS)
    share, memory = (cpu_s(pids) - before) / SECONDS, pss_mib(pids)
    shell.wait(process)
    return share, memory


def main():
    with tempfile.TemporaryDirectory() as name:
        shell = Shell(folder := Path(name))
        (builds := folder / "builds").mkdir()
        standins.build(builds)
        standins.Driver(builds, folder, shell.env).set(count=GPUS)
        bare = delays(shell, PYTHON, "-c", "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])")
        wrapped = delays(shell, GSSR, "profile")
        share, memory = steady_state(shell)
    print(f"{os.cpu_count()} CPUs; stand-in driver with {GPUS} GPUs; a job of {PROCESSES} processes")
    print(f"Delay before the job: {1000 * wrapped[0]:.0f} ms (through bare Python: {1000 * bare[0]:.0f} ms)")
    print(f"Delay after the job: {1000 * wrapped[1]:.0f} ms")
    print(f"CPU: {share:.2%} of a core")
    print(f"Memory: {memory:.0f} MiB (PSS)")


if __name__ == "__main__":
    main()
