"""How far the diagnosis goes on the evidence that it has, on hand-made recordings."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gssr.compare import compare
from gssr.diagnosis import diagnose, kinds
from gssr.diagnosis.model import Evidence
from gssr.many.job_steps import jobs_with_steps
from gssr.pipeline import analyze
from gssr.report.compare.sections import ledger_rows
from gssr.report.ledger import total_bar
from gssr.runs.request import Request
from gssr.simulate.job import Recorder
from gssr.simulate.scenarios import SCENARIOS, scenario
from tests.analysis.test_workload import BUSY, LOADER, at, idle_when, loop, span
from tests.support import jobs
from tests.support.synthetic import write_rank

UNKNOWN_JOB = {"command": ["./a.out"]}


def result(folder, workload=None):
    return analyze([folder], Request.of(workload=workload)).results[0]


def found(folder, workload=None):
    return {finding.kind: finding for finding in result(folder, workload).diagnosis.findings}


def levels(condition, then, otherwise):
    return {name: lambda t, name=name: np.where(condition(t - 0.25), then[name], otherwise[name]) for name in then}


WORKS = {"gpu_util": 0.95, "power_w": 520}
SPINS = {"gpu_util": 1.0, "power_w": 140}
SAVES = {"gpu_util": 0.05, "power_w": 130}


def test_power_reveals_spinning_and_the_score_leaves_it_out(tmp_path):
    def saving(times):
        return times % 50 > 30

    write_rank(tmp_path, {0: levels(saving, SAVES, WORKS), 1: levels(saving, SPINS, WORKS)}, 280)
    diagnosis = result(tmp_path).diagnosis
    assert diagnosis.ledger["working"] == pytest.approx(0.95 * 180 / 280 + 0.025 * 100 / 280, abs=0.01)
    assert [(each.kind, each.confidence) for each in diagnosis.findings] == [("checkpoint_stall", "likely")]
    assert "probably to saving checkpoints" in diagnosis.verdict


def test_lighter_work_at_full_utilisation_is_no_spinning(tmp_path):
    light = {"gpu_util": 1.0, "power_w": lambda t: np.where(t < 100, 520, 260 + 30 * np.sin(7 * t))}
    write_rank(tmp_path, {0: light, 1: light}, 200)
    assert result(tmp_path).diagnosis.ledger["working"] == 1


def test_steady_work_at_half_the_power_of_a_large_gpu_is_no_spinning(tmp_path):
    lighter = {"gpu_util": 1.0, "power_w": lambda t: np.where(t < 100, 690, 390)}
    write_rank(tmp_path, {0: lighter, 1: lighter}, 200)
    assert result(tmp_path).diagnosis.ledger["working"] == 1


def test_a_wait_for_other_ranks_before_the_model_is_loaded_is_start_up(tmp_path):
    util = {"gpu_util": lambda t: np.where((t > 10) & (t <= 25) | (t > 60), 0.98, 0)}
    memory = {"mem_used_bytes": lambda t: np.where(t > 60, 40e9, np.where(t > 5, 0.9e9, 0))}
    write_rank(tmp_path, {0: util | memory}, 300)
    assert list(found(tmp_path)) == ["startup"]
    assert result(tmp_path).diagnosis.ledger["startup"] == pytest.approx(45 / 300, abs=0.01)


@pytest.mark.parametrize(("later_bytes", "kind"), [(0.3e9, "idle_tail"), (0.9e9, "between_runs")])
def test_activity_after_the_memory_was_freed_is_work_only_if_it_takes_memory(tmp_path, later_bytes, kind):
    util = {"gpu_util": lambda t: np.where(t <= 100, 0.95, np.where((t > 150) & (t <= 190), 0.7, 0))}
    memory = {
        "mem_used_bytes": lambda t: np.where(t <= 100, 20e9, np.where((t > 150) & (t <= 190), later_bytes, 0.3e9))
    }
    write_rank(tmp_path, {0: util | memory}, 200)
    assert next(iter(found(tmp_path))) == kind


@pytest.mark.parametrize(("last_s", "hangs"), [(15, False), (100, True)])
def test_a_last_wait_is_a_hang_only_if_it_outlasts_the_others(tmp_path, last_s, hangs):
    def waiting(times):
        return (times % 50 > 30) | (times > 230)

    gpus = {0: levels(waiting, SAVES, WORKS), 1: levels(waiting, SPINS, WORKS)}
    write_rank(tmp_path, gpus, 230 + last_s, exit_code=143)
    assert ("hang" in found(tmp_path)) == hangs


@pytest.mark.parametrize(("worked_s", "unused"), [(0, False), (2, False), (60, True)])
def test_the_gpu_that_the_others_wait_for_is_unused_only_beside_lasting_work(tmp_path, worked_s, unused):
    """The job hangs. The first GPU took at most its first 2 seconds of work."""
    for rank in range(4):
        stop = 20 + (worked_s if rank else min(worked_s, 2))
        gpu = {
            "sm_active": lambda t, stop=stop, rank=rank: (t > 20) * np.where(t <= stop, 0.8, 0.05 * bool(rank)),
            "gpu_util": lambda t, stop=stop, rank=rank: (t > 20) * np.where(t <= stop, 0.95, bool(rank)),
            "tensor_active": lambda t, stop=stop: 0.4 * (t > 20) * (t <= stop),
        }
        write_rank(tmp_path, {rank: gpu}, 600, rank=rank, size=4, exit_code=143)
    findings = found(tmp_path)
    assert (next(iter(findings)), "unused_gpu" in findings) == ("hang", unused)


def test_a_job_that_loads_its_model_and_never_works_is_told_its_line(tmp_path):
    gpu = {"gpu_util": lambda t: 0.9 * (t > 20) * (t <= 22), "mem_used_bytes": lambda t: 30e9 * (t > 15)}
    write_rank(tmp_path, {0: gpu}, 600, script=[span("stack", 22, 600, at(77))], exit_code=143)
    (finding,) = found(tmp_path).values()
    assert (finding.kind, finding.line.line) == ("unused_gpu", 77)
    assert "what keeps the script at train.py:77" in finding.advice
    assert "If the job is a server" in finding.advice
    assert (finding.title, finding.gain) == ("The GPU did next to no work", "")


def test_a_cause_that_is_only_likely_stays_so_in_a_total_and_a_comparison(tmp_path):
    def saving(times):
        return times % 50 > 30

    for step in range(2):
        gpus = {0: levels(saving, SAVES, WORKS), 1: levels(saving, SPINS, WORKS)}
        write_rank(tmp_path, gpus, 280, start=300 * step, step=str(step))
    results = analyze([tmp_path]).results
    (steps,) = jobs_with_steps(results)
    assert "probably checkpoints" in [part.name for part in total_bar(steps.totals).parts]
    assert ledger_rows(compare(*results))["checkpoint_stall"][0] == "probably checkpoints"


def test_regular_pauses_alone_are_no_checkpoints(tmp_path):
    write_rank(tmp_path, {0: idle_when(lambda t: t % 100 > 80)}, 560, header=UNKNOWN_JOB)
    (pauses,) = found(tmp_path).values()
    assert (pauses.kind, pauses.confidence) == ("pauses", "open")
    assert pauses.candidates == ("checkpoint_stall", "evaluation", "input_stall")


@pytest.mark.parametrize("from_s", [0, 40, 140])
def test_counters_that_read_zero_on_a_busy_gpu_are_left_out(tmp_path, from_s):
    counters = {name: lambda t: 0.6 * (t <= from_s) for name in ("sm_active", "tensor_active", "gr_active")}
    counters["gr_active"] = lambda t: 0.9 * (t <= from_s)
    write_rank(tmp_path, {0: {"gpu_util": 0.9, "power_w": 450, **counters}}, 200)
    found = result(tmp_path)
    expected = ("sm_active", 0.6) if from_s > 100 else ("gpu_util", 0.9)
    assert (found.summary.score.basis, pytest.approx(found.summary.score.value)) == expected
    assert found.diagnosis.findings == []
    assert "false_zeros" in [note.kind for note in found.diagnosis.notes]


def test_sm_activity_without_utilisation_leaves_little_unexplained(tmp_path):
    write_rank(tmp_path, {0: {"sm_active": lambda t: 0.08 * (t > 8)}}, 200, header=UNKNOWN_JOB)
    diagnosis = result(tmp_path).diagnosis
    assert (diagnosis.findings[0].kind, diagnosis.findings[0].candidates[0]) == ("idle_gaps", "launch_bound")
    assert diagnosis.ledger["unexplained"] < 0.05


@pytest.mark.parametrize(("seconds", "period", "expected"), [(0.9, 0.03, []), (480, 30.0, ["idle_gaps"])])
def test_a_runs_length_counts_in_seconds(tmp_path, seconds, period, expected):
    write_rank(tmp_path, {0: {"gpu_util": 0.3}}, seconds, period=period)
    assert list(found(tmp_path)) == expected


def test_one_short_spell_in_a_long_log_is_work(tmp_path):
    write_rank(tmp_path, {0: {"gpu_util": lambda t: 0.98 * ((t > 30) & (t < 76))}}, 3 * 3600, period=2.0)
    assert list(found(tmp_path)) == ["idle_tail"]


def test_no_cause_is_called_the_largest_beside_more_unexplained_time(tmp_path):
    write_rank(tmp_path, {0: {"gpu_util": lambda t: 1.0 * (t > 10), "sm_active": lambda t: 0.7 * (t > 10)}}, 200)
    assert result(tmp_path).diagnosis.verdict.endswith("5% was lost to start-up, and 29% is unexplained.")


def test_saves_in_a_phase_are_not_laid_on_a_loader_that_keeps_up(tmp_path):
    saves = [span("phase", start, start + 10, "checkpoint") for start in (20, 50, 80, 110)]
    waits = [span("loader", start, start + 0.02, at(8)) for start in np.arange(0.5, 140) if start % 30 < 20]
    host = {"cpu_cores": 4, "cpus_allowed": 4, "read_bytes_s": 1e8}
    write_rank(tmp_path, {0: idle_when(lambda t: t % 30 > 20)}, 140, script=saves + waits, host=host)
    (saving,) = found(tmp_path).values()
    assert (saving.kind, saving.confidence) == ("checkpoint_stall", "measured")
    assert saving.share == pytest.approx(40 / 140, abs=0.01)


def test_a_loader_inside_an_evaluation_and_a_save_inside_it_are_told_apart(tmp_path):
    rows = [span("phase", 30, 60, "evaluation"), span("loader", 31, 41, at(8)), span("phase", 50, 60, "checkpoint")]
    write_rank(tmp_path, {0: idle_when(lambda t: (t > 30) & (t < 60) & ~((t > 41) & (t < 50)))}, 100, script=rows)
    shares = {kind: finding.share for kind, finding in found(tmp_path).items()}
    assert shares == pytest.approx({"evaluation": 0.11, "checkpoint_stall": 0.1}, abs=0.01)


def test_idle_time_is_not_laid_on_a_line_that_waits_for_the_gpu(tmp_path):
    reading = at(21, "l\t/site-packages/jax/_src/array.py\t640\t_value")
    rows = loop({"u\t/home/train.py\t12\taugment": 0.04, reading: 0.06})
    write_rank(tmp_path, {0: {"sm_active": 0.54, "gpu_util": 0.6}}, 60, script=rows)
    (waiting,) = found(tmp_path).values()
    assert (waiting.kind, waiting.confidence) == ("host_work", "measured")
    assert (waiting.line.function, waiting.speedup) == ("augment", pytest.approx(1 / 0.6, rel=0.03))


def test_lines_that_the_samples_cannot_tell_apart_are_not_blamed(tmp_path):
    write_rank(tmp_path, {0: {"sm_active": 0.54, "gpu_util": 0.6}}, 60, script=loop({at(12): 0.04, at(21): 0.06}))
    assert list(found(tmp_path)) == ["idle_gaps"]


def test_a_wait_for_the_loader_that_the_gpu_works_through_costs_nothing(tmp_path):
    write_rank(tmp_path, {0: BUSY}, 60, script=loop({at(8, LOADER): 0.05, at(9): 0.05}))
    assert result(tmp_path).diagnosis.verdict.startswith("This job is healthy")


@pytest.mark.parametrize(
    ("workload", "kind"), [("training", "input_stall"), ("simulation", "host_work"), (None, "idle_gaps")]
)
def test_the_kind_of_job_decides_what_a_busy_host_is_doing(tmp_path, workload, kind):
    host = {"cpu_cores": 4, "cpus_allowed": 4, "read_bytes_s": 1e8}
    write_rank(tmp_path, {0: {"sm_active": 0.54, "gpu_util": 0.6}}, 60, host=host, header=UNKNOWN_JOB)
    assert list(found(tmp_path, workload)) == [kind]


def test_a_new_kind_is_never_under_a_verdict_of_health(tmp_path, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "odd", replace(kinds.KINDS["gpu_fault"], headline="Something odd happened"))
    monkeypatch.setattr(diagnose, "SOURCES", [lambda facts: [Evidence("odd", "measured", "It did.", "Look.")]])
    write_rank(tmp_path, {0: BUSY}, 60)
    assert result(tmp_path).diagnosis.verdict == "The GPU worked 90% of the time. Something odd happened."


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "batch_limit"])
@pytest.mark.parametrize("workload", [None, "simulation", "inference"])
def test_loaders_and_batches_are_named_only_to_training_or_behind_an_if(name, workload):
    job = replace(scenario(name, 2), steady_s=200)
    if workload is None:
        job = replace(job, recorder=Recorder(sees="counters"))
    diagnosis = jobs.diagnose(job, workload)[0].diagnosis
    text = " ".join(f"{each.title}. {each.evidence} {each.advice}" for each in diagnosis.findings)
    sentences = re.split(r"(?<=\.) ", text)
    assert [each for each in sentences if re.search("(?i)loader|batch(?!.*--dep)", each) and each[:3] != "If "] == []
    assert [kind for kind in kinds.KINDS if "_" in kind and kind in f"{text} {diagnosis.verdict}"] == []
