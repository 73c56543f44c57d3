"""The analysis's time and memory, each beside its baseline. Run: python -m benchmarks.analysis"""

import argparse
import contextlib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from benchmarks.imports import READ_WIDE, write, write_wide
from benchmarks.recordings import PERIOD_S, write_run
from tests.support.command import GSSR, descendants
from tests.support.synthetic import START

HOUR = 3600
MIB = 2**20
#: CSCS's names for the metrics that it records.
_CSCS = {
    "gpu_utilization": "gpu_util",
    "fb_used": "mem_used_bytes",
    "sm_active": "sm_active",
    "sm_occupancy": "sm_occupancy",
    "tensor_active": "tensor_active",
    "fp64_active": "fp64_active",
    "fp32_active": "fp32_active",
    "fp16_active": "fp16_active",
    "dram_active": "dram_active",
    "pcie_tx_bytes": "pcie_tx_bytes_s",
    "pcie_rx_bytes": "pcie_rx_bytes_s",
    "nvlink_tx_bytes": "nvlink_tx_bytes_s",
    "nvlink_rx_bytes": "nvlink_rx_bytes_s",
}


class Cost(NamedTuple):
    seconds: float
    #: Of all its processes. On a loaded machine it says more than the time does.
    cpu_s: float
    memory: float

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.cpu_s:.2f} s of CPU), {self.memory / MIB:,.0f} MiB"


def _pss(pid):
    with contextlib.suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return 0


def _children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(command, folder, watch):
    """Memory is the peak of the summed PSS of all its processes. Watching costs time, so it is optional."""
    start, cpu_before, peak = time.perf_counter(), _children_cpu_s(), 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while watch and process.poll() is None:
            peak = max(peak, sum(map(_pss, [process.pid, *descendants(process.pid)])))
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{command} ended with {process.returncode}")
    return Cost(time.perf_counter() - start, _children_cpu_s() - cpu_before, peak)


def measure(commands, folder, rounds):
    """Medians of turns, after one turn that warms the caches and takes the memory."""
    memory = [run_once(command, folder, True).memory for command in commands]
    costs = np.median([[run_once(command, folder, False) for command in commands] for _ in range(rounds)], axis=0)
    return [Cost(seconds, cpu_s, peak) for (seconds, cpu_s, _), peak in zip(costs, memory, strict=True)]


def report_of(run):
    return [GSSR, "analyze", run, "--report", "-f", "-o", f"{run.name}.pdf"]


def against_floor(folder, options):
    run = write_run(folder / "256x1h", 256, HOUR)
    summary = [GSSR, "analyze", run, "--json", "-"]
    floor = [sys.executable, Path(__file__).with_name("floor.py"), run]
    least, alone, ours = measure([floor, [*summary, "--jobs", "1"], summary], folder, options.rounds)
    print(f"--json, 256 GPUs × 1 h: {ours}; with --jobs 1: {alone}; the floor: {least}")
    print(f"  {ours.seconds / least.seconds:.1f} times the floor; {alone.seconds / least.seconds:.1f} with --jobs 1")
    return ours.seconds <= 4 * least.seconds


def against_imports(folder, options):
    run = write_run(folder / "8x12min", 8, 720)
    imports = [sys.executable, "-c", "import matplotlib.figure, reportlab.platypus, h5py"]
    least, ours = measure([imports, report_of(run)], folder, options.rounds)
    print(f"--report, 8 GPUs × 12 min: {ours}; importing matplotlib, ReportLab and h5py: {least}")
    print(f"  {ours.seconds / least.seconds:.1f} times that; {ours.cpu_s / least.cpu_s:.1f} in CPU time")
    return ours.seconds <= 2.8 * least.seconds


def against_pandas(folder, options):
    """CSCS's gssr-analyze is not on PyPI, so it runs only if it is named."""
    files = folder / "gssr_report"
    if not files.exists():
        write(write_wide, files, 256)
        meta = {"gssr-record-version": "2.1", "date": "2026-01-01T13:00:00+0100", "cluster": "alps", "jobid": "1"}
        meta |= {"jobname": "benchmark", "executable": "python", "arguments": ["train.py"], "ngpus": "4"}
        meta |= {"nnodes": "64", "ntasks": "256", "step_nnodes": "64", "step_ntasks": "256"}
        (files / "alps_1/step_0/proc_0.meta.txt").write_text(json.dumps(meta, indent=1))
    commands = [report_of(files), [sys.executable, "-c", READ_WIDE, files]]
    if options.gssr_analyze:
        commands.append([sys.executable, options.gssr_analyze.resolve(), files, "-o", "theirs.pdf"])
    ours, pandas, *theirs = measure(commands, folder, options.rounds)
    print(f"--report, 256 GPUs × 1 h of gssr-record's CSV: {ours}; pandas reads the files in {pandas}")
    print(f"  {ours.seconds / pandas.seconds:.1f} times that; {ours.cpu_s / pandas.cpu_s:.1f} in CPU time")
    for other in theirs:
        print(f"  CSCS's gssr-analyze: {other}")
        print(f"  {other.seconds / ours.seconds:.1f} times as fast; {other.cpu_s / ours.cpu_s:.1f} in CPU time")
    return ours.seconds <= 1.2 * pandas.seconds and all(other.seconds >= 3 * ours.seconds for other in theirs)


def against_cscs(folder, options):
    run, theirs = write_run(folder / "256x1h", 256, HOUR), folder / "cscs"
    program = folder / "cscs-venv/bin/gssr"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", program.parents[1]], check=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", "gssr==0.4.0"], check=True)
    _as_cscs(run, theirs)
    other = run_once([program, "analyze", "-i", theirs, "--report"], folder, True)
    (ours,) = measure([report_of(run)], folder, options.rounds)
    print(f"--report, 256 GPUs × 1 h: {ours}; CSCS's gssr 0.4.0: {other}")
    print(f"  {other.seconds / ours.seconds:.1f} times as fast, in 1/{other.memory / ours.memory:.1f} of the memory")
    return other.seconds >= 12 * ours.seconds and other.memory >= 8 * ours.memory


def _as_cscs(run, folder):
    step = folder / "benchmark_job_7_step_0"
    step.mkdir(parents=True, exist_ok=True)
    for path in run.glob("*/*.h5"):
        with h5py.File(path) as file:
            rows, place = file["gpu"][:], json.loads(file.attrs["placement"])
        rank, scales = place["rank"], {"gpu_util": 100, "mem_used_bytes": 1 / MIB}
        samples = {
            key: (rows[name].astype(float) * scales.get(name, 1)).round(6).tolist() for key, name in _CSCS.items()
        }
        samples |= {"fb_total": [81920] * len(rows), "fb_resv": [0] * len(rows)}
        samples["fb_free"] = [81920 - used for used in samples["fb_used"]]
        metadata = {"job_id": 7, "step_id": 0, "label": step.name, "proc_id": rank, "hostname": place["node"]}
        metadata |= {"n_gpus": 1, "gpu_ids": [place["local_rank"]], "n_samples": len(rows), "cmd": "python train.py"}
        metadata |= {"start_time": START, "end_time": START + HOUR, "elapsed": HOUR, "sampling_time": 1000 * PERIOD_S}
        content = {"metadata": metadata, "data": {place["local_rank"]: samples}}
        (step / f"{step.name}_proc_{rank}.json").write_text(json.dumps(content))


def _scaling(name, large, small, folder, earlier=None):
    runs = [write_run(folder / f"{gpus}x{seconds}s", gpus, seconds) for gpus, seconds in (large, small)]
    commands = [report_of(run) for run in runs]
    if earlier:
        commands.append([earlier.resolve(), "analyze", runs[0], "-f", "-o", "earlier.pdf"])
    whole, tenth, *others = measure(commands, folder, 1)
    size = (folder / f"{runs[0].name}.pdf").stat().st_size
    print(f"--report, {name}: {whole}, a PDF of {size / 1e6:.2f} MB; a tenth of it: {tenth}")
    print(f"  {whole.seconds / tenth.seconds:.1f} times the time")
    for other in others:
        print(f"  The earlier gssr: {other}; this one takes {whole.seconds / other.seconds:.2f} of its time")
    is_better = all(whole.seconds <= other.seconds / 2 and whole.memory <= other.memory for other in others)
    return is_better and whole.memory <= 1e9 and size < 3e6 and whole.seconds <= 12 * tenth.seconds


PARTS = {
    "floor": against_floor,
    "small": against_imports,
    "csv": against_pandas,
    "cscs": against_cscs,
    "wide": lambda folder, options: _scaling("4,096 GPUs × 1 h", (4096, HOUR), (408, HOUR), folder, options.earlier),
    "long": lambda folder, _: _scaling("8 GPUs × 7 days", (8, 168 * HOUR), (8, 168 * HOUR // 10), folder),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gssr-analyze", type=Path, metavar="FILE", help="CSCS's gssr-analyze.py, to run beside gssr")
    parser.add_argument("--earlier", type=Path, metavar="PROGRAM", help="gssr 1.0.0, to run beside this one")
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs (10 GB) stay for the next time")
    options = parser.parse_args()
    folder = (options.keep or Path(tempfile.mkdtemp())).resolve()
    folder.mkdir(exist_ok=True)
    try:
        missed = [name for name in options.only or PARTS if not PARTS[name](folder, options)]
    finally:
        if not options.keep:
            shutil.rmtree(folder)
    print(f"Missed the target: {', '.join(missed)}" if missed else "All targets are met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
