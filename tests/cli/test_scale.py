"""Large runs: on several cores, on Dask, interrupted, and a week long."""

import contextlib
import contextvars
import json
import os
import pty
import re
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.recordings import write_run
from gssr.pipeline import analyze
from gssr.progress import LISTENER
from gssr.report.pdf.render import render
from gssr.report.sections import run_document
from gssr.report.subject import Subject
from gssr.runs.request import Request
from tests.support.command import BIN, GSSR, PYTHON, descendants, require, state, wait_for
from tests.support.synthetic import write_rank

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Eight tasks for each pass."""
    return write_run(tmp_path_factory.mktemp("large"), 64, 3600)


def summary(shell, *arguments):
    return shell.gssr("analyze", *arguments, "--json", "-").stdout


@pytest.mark.long
@pytest.mark.parametrize("part", [[], ["--from", "10m", "--to", "55m"]], ids=["whole", "part"])
def test_the_result_does_not_depend_on_the_processes(shell, large, part):
    alone = summary(shell, large, *part, "--jobs", "1")
    assert json.loads(alone)["runs"][0]["findings"][0]["gpus"] == [21]
    assert summary(shell, large, *part, "--jobs", "3") == alone


@pytest.mark.long
def test_a_file_that_fails_in_a_worker_is_named_and_the_rest_reported(shell):
    (path, *_) = sorted(write_run(shell.folder / "run", 16, 3600).glob("*/*_rank9_*"))
    content = bytearray(path.read_bytes())
    # The host table's second chunk index, which the first look at a file does not need.
    content[content.index(b"EADB") + 20] ^= 0xFF
    path.write_bytes(content)
    result = json.loads(summary(shell, "run", "--jobs", "2"))
    assert [Path(file["path"]).name for file in result["unreadable"]] == [path.name]
    assert result["runs"][0]["missing_ranks"] == [9]


def _is_reading(pid):
    with contextlib.suppress(OSError):  # closed or ended meanwhile
        return any(os.readlink(fd).endswith(".h5") for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


def _stopped_at_work(process):
    """Each pass has its own workers, and one that has done its last task would not be missed."""
    for pid in filter(_is_reading, descendants(process.pid)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
            wait_for(lambda pid=pid: state(pid) in "TZ", "the worker's stop", 0.0005)
            if _is_reading(pid):
                return pid
            os.kill(pid, signal.SIGCONT)
    return None


def _with_workers(shell, large, **options):
    process = shell.start(GSSR, "analyze", large, "--report", "--jobs", "2", **options)
    return process, wait_for(lambda: len(found := descendants(process.pid)) == 2 and list(found), "workers", 0.005)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_leaves_no_process_and_no_file(shell, large, number):
    process, workers = _with_workers(shell, large)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    assert shell.wait(process, 130 if number == signal.SIGINT else -number).stderr == ""
    wait_for(lambda: {state(pid) for pid in workers} == {"Z"}, "the workers' end")
    assert list(shell.folder.iterdir()) == []


def test_a_worker_that_is_killed_gets_a_message(shell, large):
    process, _ = _with_workers(shell, large)
    os.kill(wait_for(lambda: _stopped_at_work(process), "a task", 0.0005), signal.SIGKILL)
    assert "--jobs 1" in shell.wait(process, 2).stderr


@pytest.mark.long
def test_a_terminal_shows_progress(shell, large):
    ours, theirs = pty.openpty()
    process, workers = _with_workers(shell, large, stderr=theirs)
    os.kill(workers[0], signal.SIGSTOP)
    time.sleep(0.6)
    os.kill(workers[0], signal.SIGCONT)
    assert "Report: " in shell.wait(process).stdout
    os.set_blocking(ours, False)
    assert re.search(rb"Pass 2 of 2: +\d+%", os.read(ours, 65536))


@pytest.mark.long
def test_drawing_tells_how_far_it_has_come(tmp_path):
    (run,) = analyze([write_run(tmp_path, 2, 60)], Request()).results
    told, context = [], contextvars.copy_context()
    context.run(LISTENER.set, lambda what, done, total: told.append(done / total))
    context.run(render, run_document(Subject(run)))
    assert len(set(told)) > 10 and 0 <= min(told) < 0.1 and max(told) == told[-1] == 1


@pytest.fixture
def cluster(shell):
    """Two workers on the loopback address, in another folder than the command's."""
    require(str(BIN / "dask"))
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", file := shell.folder / "scheduler.json"]
    with (shell.folder / "dask.log").open("w") as log:
        quiet = {"stdout": log, "stderr": log, "cwd": "/", "env": {"DASK_TEMPORARY_DIRECTORY": shell.folder}}
        shell.start(BIN / "dask", "scheduler", "--port", "0", *local, **quiet)
        workers = [shell.start(BIN / "dask", "worker", "--nthreads", "1", "--no-nanny", *local, **quiet) for _ in "ab"]
    wait_for(lambda: (shell.folder / "dask.log").read_text().count("Registered to:") == 2, "Dask's workers")
    return json.loads(file.read_text())["address"], workers


@pytest.mark.long
def test_dask_gives_the_local_result_though_a_worker_is_killed(shell, large, cluster):
    address, workers = cluster
    (shell.folder / "run").symlink_to(large)
    process = shell.start(GSSR, "analyze", "run", "--json", "-", "--scheduler", address)
    wait_for(lambda: _is_reading(workers[0].pid), "a task on the first worker", 0.0005)
    workers[0].kill()
    assert shell.wait(process).stdout == summary(shell, "run", "--jobs", "1")


@pytest.mark.long
def test_dask_gives_the_local_totals_of_many_jobs(shell, cluster):
    for job in range(6):
        write_rank(shell.folder / "jobs", {0: {"sm_active": 0.1 * job, "gpu_util": 1.0}}, 60, job=str(job))
    # Each call has its own cache, or the second would only read the first one's results.
    local, remote = (
        shell.gssr("summary", "jobs", "--json", "-", *options, env={"XDG_CACHE_HOME": shell.folder / name}).stdout
        for name, options in (("local", ["--jobs", "1"]), ("remote", ["--scheduler", cluster[0]]))
    )
    assert remote == local and json.loads(remote)["total"]["runs"] == 6


@pytest.mark.long
def test_a_scheduler_that_is_not_one(shell, large):
    require(str(BIN / "dask"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in ("nonsense://", f"tcp://127.0.0.1:{deaf.getsockname()[1]}"):
            assert "Dask scheduler" in shell.gssr("analyze", large, "--scheduler", address, status=2).stderr


def test_the_example_for_dask_on_slurm(shell, slurm, large):
    pytest.importorskip("dask_jobqueue")
    conf = shell.folder / "slurm" / "slurm.conf"
    conf.write_text(conf.read_text().replace("CPUs=8", "CPUs=8 RealMemory=4096"))
    options = f"--workers 2 --cores 1 --memory 1GB --interface lo -- {large} --json dask.json"
    slurm(f"{PYTHON} {EXAMPLES}/dask_slurm.py {options}")
    assert json.loads((shell.folder / "dask.json").read_text())["runs"] == json.loads(summary(shell, large))["runs"]


@pytest.mark.long
def test_a_stall_of_three_seconds_in_a_week(shell):
    week, start = 7 * 86400, 400_000
    for rank in range(2):
        working = {"sm_active": 0.9, "gpu_util": 1.0}
        if rank:
            working = {name: lambda t, v=v: v * (np.abs(t - start - 1.75) > 1.5) for name, v in working.items()}
        write_rank(shell.folder / "profile_out", {rank: working}, week, rank=rank, size=2)
    text = shell.report("profile_out", "--json", "week.json")
    (run,) = json.loads((shell.folder / "week.json").read_text())["runs"]
    assert run["ledger"]["idle_gaps"] * 2 * week == pytest.approx(3)
    assert run["score"] == pytest.approx(float(np.float32(0.9)) * (1 - 1.5 / week), abs=1e-9)
    assert [gpu["stalls"]["longest"] for gpu in run["gpus"]] == [[], [{"start_s": start, "duration_s": 3}]]
    assert "A red dot marks a stall" in text and "took 3.0 s on n1:1 at 111 h 7 min" in text
