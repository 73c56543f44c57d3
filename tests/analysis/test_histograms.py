"""The histograms beside the plots over time."""

import pytest

from gssr.analysis.per_gpu import reduce
from gssr.pipeline import analyze
from tests.support.synthetic import write_rank


@pytest.mark.parametrize("stride", [1, 2, 4, 7])
def test_a_stride_cannot_keep_in_step_with_the_job(tmp_path, monkeypatch, stride):
    """Every fourth sample dips, on all GPUs at once."""
    for rank in range(8):
        load = {"sm_active": lambda time: 0.2 + 0.7 * (time % 2 > 0)}
        write_rank(tmp_path, {rank % 4: load}, 280, node=f"n{rank // 4}", rank=rank, size=8)
    monkeypatch.setattr(reduce, "_ENOUGH_FOR_A_HISTOGRAM", 8 * 559 // stride)
    (result,) = analyze([tmp_path]).results
    seconds = result.summary.histograms["sm_active"].seconds
    assert seconds.sum() == pytest.approx(8 * 280 / stride)
    assert (seconds[[16, 72]] / seconds.sum()).tolist() == pytest.approx([0.25, 0.75])
