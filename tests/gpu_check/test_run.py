"""The command, with PyTorch on the CPU over the stand-in driver."""

import json
from pathlib import Path

import pytest

from tests.support.command import PYTHON, needs_torch
from tests.support.standins import uuid

pytestmark = needs_torch
ROOT = Path(__file__).parents[2]
#: What the stand-in driver reports by default.
SMI = "90, 30, 10240, 300.00, 61, 1755, 2619"


@pytest.fixture
def check(shell, tmp_path_factory):
    """Runs it from a folder that holds nothing else."""
    tools = tmp_path_factory.mktemp("tools")
    (tools / "benchmarks").symlink_to(ROOT / "benchmarks")
    (tools / "nvidia-smi").write_text(f'#!/bin/sh\n[ "$1" = --id={uuid(2)} ] && echo "{SMI}"\n')
    (tools / "nvidia-smi").chmod(0o755)
    shell.env |= {"PATH": f"{tools}:{shell.env['PATH']}", "PYTHONPATH": tools, "OMP_NUM_THREADS": 1}
    shell.env["CUDA_VISIBLE_DEVICES"] = "2,3"
    return lambda *arguments, **options: shell.run(PYTHON, "-m", "benchmarks.gpu_check", *arguments, **options)


def test_it_refuses_without_a_gpu(check, shell):
    done = check(status=2)
    assert "no NVIDIA GPU can be read" in done.stderr and "Run on a GPU node" in done.stderr
    assert list(shell.folder.iterdir()) == []


def test_a_driver_that_pytorch_cannot_use_is_no_gpu(check, shell, driver):
    assert "cannot use the NVIDIA H100" in check(status=2).stderr
    assert not list(shell.folder.glob("*.json"))


def test_a_rehearsal_says_so_and_finds_the_stand_in_out(check, shell, driver):
    job = {"SLURM_JOB_ID": 5, "SLURM_STEP_ID": 0, "SLURM_GPUS_ON_NODE": 4}
    done = check("--rehearse", "4", "--only", "idle", status=3, env=job)
    (path,) = shell.folder.glob("gpu-check-rehearsal-*.json")
    results = json.loads(path.read_text())
    assert results["verdict"] == "rehearsal" and "REHEARSAL" in results["note"] and "REHEARSAL" in done.stdout
    run = results["evidence"]["idle"]["whole"]
    assert ([gpu["uuid"] for gpu in run["gpus"]], run["gpus_allocated"]) == ([uuid(2)], 1)
    assert "rehearsal" in run["label"]
    outcomes = {each["subject"]: each["outcome"] for each in results["checks"] if each["workload"] == "idle"}
    # The stand-in counts energy rightly, and is 90% busy whatever runs.
    assert (outcomes["energy"], outcomes["gpu_util"], outcomes["findings"]) == ("passed", "FAILED", "FAILED")


def test_every_workload_runs_and_counts_its_work(shell):
    names = ["bf16", "fp32", "copy", "tiny", "starved", "idle"]
    script = ROOT / "benchmarks/gpu_check/workloads.py"
    counted = json.loads(shell.run(PYTHON, script, *names, "--device", "cpu", "--seconds", "0.2").stdout)
    assert [name for name in names if counted[name]["launches"]] == names[:-1]
    assert counted["fp32"]["flops"] == counted["fp32"]["launches"] * 2 * 128**3
    assert 1.3 <= counted["starved"]["waited_s"] < counted["starved"]["seconds"]
