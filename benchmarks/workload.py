"""What gssr costs inside the script, each figure beside its baseline.

python -m benchmarks.workload [PART...]
"""

import statistics
import subprocess
import time

import numpy as np

from benchmarks.overhead import mean_and_interval, run
from tests.support.command import GSSR, PYTHON

IMPORT = """
import time
began = time.perf_counter()
import gssr
imported = time.perf_counter()
gssr.log(loss=1.0)
print(imported - began, time.perf_counter() - began)
"""
#: With PyTorch loaded, as that adds a check to each call. The pauses let the queues empty.
CALLS = """
import statistics, time, nvtx, torch, gssr
loss = torch.ones(())
def in_phase():
    with gssr.phase("eval"): pass
def in_range():
    with nvtx.annotate("eval"): pass
calls = {
    "nothing": lambda: None,
    "gssr.log of one float": lambda: gssr.log(loss=0.3),
    "gssr.log of six": lambda: gssr.log(a=0.3, b=0.3, c=0.3, d=3, e=3, f=3),
    "gssr.log of a CPU tensor": lambda: gssr.log(loss=loss),
    "gssr.step": lambda: gssr.step(),
    "with gssr.phase": in_phase,
    "with nvtx.annotate": in_range,
}
for name, call in calls.items():
    times = []
    for number in range(3000):
        began = time.perf_counter(); call(); times.append(time.perf_counter() - began)
        if number % 100 == 0: time.sleep(0.01)
    print(f"{name}: {1e6 * statistics.median(times):.2f}")
"""
#: A step is real PyTorch work, topped up to 10 ms by Python that holds the GIL.
#: That part is counted in the thread's own CPU time, so that waiting for gssr's thread adds to it.
LOOP = """
import sys, time, nvtx, torch
torch.set_num_threads(1)
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(torch.utils.data.DataLoader(torch.randn(1, 64).expand(10**7, 64), batch_size=8))
for line in sys.stdin:
    steps, filler_s = int(line.split()[0]), float(line.split()[1])
    began, used = time.perf_counter(), time.process_time()
    for _ in range(steps):
        batch = next(batches)
        with nvtx.annotate("forward"): loss = model(batch).square().mean()
        with torch.profiler.record_function("backward"): loss.backward()
        until = time.thread_time() + filler_s
        while time.thread_time() < until: pass
        optimizer.step(); optimizer.zero_grad()
    print((time.perf_counter() - began) / steps, (time.process_time() - used) / steps, flush=True)
"""


def imports(shell, driver):
    for name, wrapper in (("no recording", []), ("recording", [GSSR, "profile"])):
        times = [map(float, shell.run(*wrapper, PYTHON, "-c", IMPORT).stdout.split()) for _ in range(11)]
        alone, with_call = (1000 * statistics.median(column) for column in zip(*times, strict=True))
        print(f"import gssr, {name}: {alone:.1f} ms; with the first call {with_call:.1f} ms")


def calls(shell, driver):
    off, on = (shell.run(*wrapper, PYTHON, "-c", CALLS).stdout for wrapper in ([], [GSSR, "profile", "--python"]))
    for without, recording in zip(off.splitlines(), on.splitlines(), strict=True):
        print(f"{recording} µs in the median; with no recording {without.rpartition(' ')[2]} µs")


def loop(shell, driver, launches=4, pairs=24, steps=25):
    """The two take turns, a block of steps at a time, so that the machine's drift cancels."""
    added, plain = [], []

    def step_s(job, filler_s):
        """By the clock, and in CPU time of all the script's threads."""
        print(steps, filler_s, file=job.stdin, flush=True)
        return np.array(job.stdout.readline().split(), float)

    for _ in range(launches):
        wrappers = ([], [GSSR, "profile", "--python"])
        jobs = [shell.start(*wrapper, PYTHON, "-c", LOOP, stdin=subprocess.PIPE) for wrapper in wrappers]
        filler_s = 0.019 - min(step_s(job, 0.009)[1] for job in jobs * 2)
        time.sleep(8)  # a young process is sampled more often
        for pair in range(pairs):
            found = {job: step_s(job, filler_s) for job in jobs[:: 1 if pair % 2 else -1]}
            plain.append(found[jobs[0]][1])
            added.append(found[jobs[1]] / found[jobs[0]] - 1)
        for job in jobs:
            shell.wait(job)
    print(f"--python on steps of {1000 * statistics.median(plain):.1f} ms, over {len(added)} pairs (95% interval):")
    for name, values in zip(("time", "CPU time"), np.transpose(added).tolist(), strict=True):
        mean, within = mean_and_interval(values)
        print(f"  {name}: {mean:+.2%} ± {within:.2%}, median {statistics.median(values):+.2%}")


if __name__ == "__main__":
    run({part.__name__: part for part in (imports, calls, loop)}, __doc__)
