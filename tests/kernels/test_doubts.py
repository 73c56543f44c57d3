"""Traces that lack kernels or contradict themselves."""

import random

import pytest

from gssr.diagnosis.traces import find_in_traces
from gssr.report.kernels.document import kernels_document
from tests.kernels.traces import ALL_REDUCE, GEMM, LOADER, TorchTrace, split_us, summarise, training_ranks


def read(trace, tmp_path):
    summary = summarise(trace.save(tmp_path / "trace.json"))
    return summary.gpus[0], {finding.kind: finding.share for finding in find_in_traces(summary)}


def starved(steps=50):
    """Each step has 5 ms in the loader, and then five kernels of 1 ms."""
    trace = TorchTrace()
    for step in range(0, steps * 10_000, 10_000):
        trace.host(LOADER, step, step + 4990)
        for number in range(5):
            start = step + 5000 + 1000 * number
            trace.kernel(GEMM, start, start + 1000, launch=(step + 4990 + 2 * number, step + 4991 + 2 * number))
    return trace


def kernels_of(trace):
    return [event for event in trace.events if event["cat"] == "kernel"]


def test_doubt_is_defined_only_in_a_report_that_has_some(tmp_path):
    def terms(trace):
        document = kernels_document(summarise(trace.save(tmp_path / "trace.json")))
        return {term for term, _ in document.sections[-1].blocks[-1].rows}

    lacking = starved()
    for kernel in kernels_of(lacking)[2::5]:
        lacking.events.remove(kernel)
    assert terms(lacking) - terms(starved()) == {"In doubt"}


@pytest.mark.parametrize("seed", range(10))
def test_lost_kernels_of_a_busy_gpu_give_no_cause(tmp_path, seed):
    chance = random.Random(seed)
    trace = TorchTrace()
    lost_share = chance.choice([0.02, 0.04, 0.3, 0.9])
    for number in range(200):
        start = number * 2000
        trace.host("forward", start - 10, start + 1990)
        trace.kernel(GEMM, start, start + 2000, launch=(start - 5, start - 1))
        trace.events[-1]["name"] = chance.choice(["cudaLaunchKernel", "cuLaunchKernelEx", "hipGraphLaunch"])
        if 0 < number < 199 and chance.random() < lost_share:
            del trace.events[-2]
    gpu, findings = read(trace, tmp_path)
    assert findings == {}
    assert gpu.doubtful_s == pytest.approx(gpu.idle_s) and gpu.lost_kernels == 200 - len(kernels_of(trace))


def test_one_lost_kernel_leaves_the_other_gaps_their_cause(tmp_path):
    trace = starved()
    trace.events.remove(kernels_of(trace)[52])
    gpu, findings = read(trace, tmp_path)
    assert (gpu.doubtful_s, findings) == (pytest.approx(0.001), {"input_stall": pytest.approx(0.495, abs=0.005)})


def test_launches_that_give_no_kernel_by_right_are_no_doubt(tmp_path):
    trace = starved()
    for event in kernels_of(trace)[-100:]:
        trace.events.remove(event)
    trace.host("cudaStreamBeginCapture", 10_000, 10_001, "cuda_runtime", correlation=9000)
    for number in range(1, 50):
        trace.host("cudaLaunchKernel", 10_000 + 2 * number, 10_001 + 2 * number, "cuda_runtime", correlation=number)
    trace.host("cudaStreamEndCapture", 10_200, 10_201, "cuda_runtime", correlation=9001)
    trace.host("cudaLaunchHostFunc", 20_000, 20_001, "cuda_runtime", correlation=9002)
    trace.host("cuLaunchKernel", 24_990.2, 24_990.9, "cuda_driver", correlation=9003)
    gpu, findings = read(trace, tmp_path)
    assert (gpu.doubtful_s, gpu.lost_kernels, list(findings)) == (0, 0, ["input_stall"])


def test_a_host_that_waits_for_an_idle_gpu_is_no_cause(tmp_path):
    """Each graph has only its first kernel."""
    trace = TorchTrace()
    for start in range(0, 100_000, 10_000):
        trace.kernel(GEMM, start, start + 1000)
        trace.host("cudaStreamSynchronize", start, start + 9990, "cuda_runtime")
    gpu, findings = read(trace, tmp_path)
    assert (findings, gpu.doubtful_s) == ({}, pytest.approx(9 * 0.00899))


def test_kernels_before_their_launches_give_no_cause(tmp_path):
    trace = starved()
    for event in kernels_of(trace):
        event["ts"] -= 3000
    assert read(trace, tmp_path)[1] == {}


def test_a_kernel_timed_by_another_clock_stays_out_of_the_span(tmp_path):
    trace = starved()
    kernels_of(trace)[1]["ts"] -= 1e11
    gpu, findings = read(trace, tmp_path)
    assert (split_us(gpu)[0], list(findings)) == (495_000, ["input_stall"])


def test_a_duration_that_cannot_be_gives_no_cause(tmp_path):
    trace = TorchTrace()
    trace.kernel(ALL_REDUCE, 0, 90_000)
    trace.kernel(ALL_REDUCE, 1000, 2000)
    trace.kernel(GEMM, 90_000, 100_000)
    gpu, findings = read(trace, tmp_path)
    assert (gpu.kernels_in_doubt, findings) == (True, {})


def test_no_rank_is_blamed_if_one_lacks_kernels(tmp_path):
    path = training_ranks(tmp_path) / "worker0.pt.trace.json"
    path.write_text(path.read_text().replace(f'"cat": "kernel", "name": "{GEMM}"', '"cat": "lost", "name": ""'))
    summary = summarise(tmp_path)
    assert [gpu.kernels_in_doubt for gpu in summary.gpus] == [True, False, False, False]
    assert all(finding.kind != "straggler" and 0 not in finding.gpus for finding in find_in_traces(summary))
